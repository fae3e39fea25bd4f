// The evaluator's products, transforms and solvers.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <random>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/solvers/solvers.h"
#include "tests/compiler/eval/evaluation.h"

namespace hlod::eval {
namespace {

TEST(LinearAlgebraTest, Products) {
  ExpectValues({
      {"batch, then lhs, then rhs; into a wider type", R"(a = s8[2,2] constant({{100,100},{1,2}})
        b = s8[1,2,2] constant({{{100,3},{100,4}}})
        r = s32[2,1] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={2}, lhs_contracting_dims={1},
            rhs_contracting_dims={1})",
       "s32[2,1] {{20000},{11}}"},
      {"no terms",
       "a = f32[0] constant({})  r = dot(a, a), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
       "f32[] 0"},
      {"an algorithm rounds the operands", R"(a = f32[1] constant({257})
        r = dot(a, a), lhs_contracting_dims={0}, rhs_contracting_dims={0}, algorithm=dot_bf16_bf16_f32)",
       "f32[] 65536"},
      {"ragged rows",
       R"(a = f32[4,1] constant({{1},{2},{3},{4}})  b = f32[2,1,1] constant({{{10}},{{100}}})
        g = s32[2] constant({1,2})
        r = f32[4,1] ragged-dot(a, b, g), lhs_contracting_dims={1}, rhs_contracting_dims={1},
            lhs_ragged_dims={0}, rhs_group_dims={0})",
       "f32[4,1] {{10},{200},{300},{0}}"},
      {"ragged sums", R"(a = f32[1,3] constant({{1,2,3}})  b = f32[3,1] constant({{1},{10},{100}})
        g = s32[2] constant({1,2})
        r = f32[2,1,1] ragged-dot(a, b, g), lhs_contracting_dims={1}, rhs_contracting_dims={0},
            lhs_ragged_dims={1})",
       "f32[2,1,1] {{{1}},{{320}}}"},
      {"scales cover blocks",
       R"(a = f8e4m3fn[1,4] constant({{1,2,3,4}})  s = f8e8m0fnu[1,2] constant({{1,4}})
        r = f32[1,1] scaled-dot(a, a, s, s), lhs_contracting_dims={1}, rhs_contracting_dims={1})",
       "f32[1,1] {{405}}"},
      {"a dilated input and a reversed kernel", R"(x = s32[1,3,1] constant({{{1},{2},{3}}})
        k = s32[2,1,1] constant({{{1}},{{10}}})
        r = s32[1,3,1] convolution(x, k), window={size=2 pad=-1_0 lhs_dilate=2 rhs_reversal=1},
            dim_labels=b0f_0io->b0f)",
       "s32[1,3,1] {{{2},{20},{3}}}"},
      {"feature groups", R"(x = f32[1,2] constant({{1,2}})  k = f32[1,4] constant({{1,10,100,1000}})
        r = f32[1,4] convolution(x, k), dim_labels=bf_io->bf, feature_group_count=2)",
       "f32[1,4] {{1,10,200,2000}}"},
      {"batch groups", R"(x = f32[4,1] constant({{1},{2},{3},{4}})  k = f32[1,2] constant({{1,10}})
        r = f32[2,2] convolution(x, k), dim_labels=bf_io->bf, batch_group_count=2)",
       "f32[2,2] {{1,30},{2,40}}"},
      {"cuBLAS's call", R"(a = f32[1,2] constant({{1,2}})
        r = f32[1,1] custom-call(a, a), custom_call_target="__cublas$gemm",
            backend_config={"gemm_backend_config":{"alpha_real":2,"beta":0,"dot_dimension_numbers":
              {"lhs_contracting_dimensions":["1"],"rhs_contracting_dimensions":["1"]}}})",
       "f32[1,1] {{10}}"},
  });
}

TEST(LinearAlgebraTest, Operations) {
  ExpectValues({
      {"training",
       R"(x = f32[2,1] constant({{1},{5}})  s = f32[1] constant({3})  o = f32[1] constant({10})
        r = batch-norm-training(x, s, o), epsilon=12, feature_index=1)",
       "(f32[2,1] {{8.5},{11.5}}, f32[1] {3}, f32[1] {4})"},
      {"inference", R"(x = f32[1] constant({7})  s = f32[1] constant({3})
        r = batch-norm-inference(x, s, s, s, s), epsilon=1, feature_index=0)",
       "f32[1] {9}"},
      {"gradient",
       R"(x = f32[2,1] constant({{1},{5}})  s = f32[1] constant({4})  m = f32[1] constant({3})
        g = f32[2,1] constant({{0},{8}})  r = batch-norm-grad(x, s, m, s, g), epsilon=12, feature_index=1)",
       "(f32[2,1] {{-3},{3}}, f32[1] {4}, f32[1] {8})"},
      {"a real transform and back", R"(x = f32[4] constant({1,2,3,4})
        s = fft(x), fft_type=RFFT, fft_length={4}  r = fft(s), fft_type=IRFFT, fft_length={4})",
       "f32[4] {1,2,3,4}"},
      {"cholesky reads one triangle",
       "a = f32[2,2] constant({{4,nan},{2,10}})  r = cholesky(a), lower=true",
       "f32[2,2] {{2,0},{1,3}}"},
      {"not positive definite", "a = f32[1,1] constant({{-1}})  r = cholesky(a)",
       "f32[1,1] {{nan}}"},
      {"x transpose(a) = b",
       R"(a = f32[2,2] constant({{2,nan},{1,4}})  b = f32[1,2] constant({{2,9}})
        r = triangular-solve(a, b), lower=true, left_side=false, transpose_a=TRANSPOSE)",
       "f32[1,2] {{1,2}}"},
  });
}

TEST(LinearAlgebraTest, SolverCalls) {
  ExpectValues({
      {"potrf keeps the other triangle, and names the minor that fails",
       R"(a = f32[2,2,2] constant({{{4,2},{7,10}}, {{1,1},{7,1}}})
        r = (f32[2,2,2], s32[2]) custom-call(a), custom_call_target="cusolver_potrf_ffi",
            backend_config={lower = false})",
       "(f32[2,2,2] {{{2,1},{7,3}}, {{1,1},{7,0}}}, s32[2] {0,2})"},
      {"getrf counts from one", R"(a = f32[2,2] constant({{1,2},{2,4}})
        r = (f32[2,2], s32[2], s32[]) custom-call(a), custom_call_target="cusolver_getrf_ffi")",
       "(f32[2,2] {{2,4},{0.5,0}}, s32[2] {2,2}, s32[] 2)"},
      {"pivots", R"(p = s32[2] constant({2,2})
        r = s32[3] custom-call(p), custom_call_target="cu_lu_pivots_to_permutation")",
       "s32[3] {2,0,1}"},
      {"geqrf has LAPACK's signs", R"(a = f32[2,1] constant({{3},{4}})
        r = (f32[2,1], f32[1]) custom-call(a), custom_call_target="cusolver_geqrf_ffi")",
       "(f32[2,1] {{-5},{0.5}}, f32[1] {1.6})"},
      {"gtsv pivots", R"(l = f32[3] constant({nan,1,1})  d = f32[3] constant({0,0,2})
        u = f32[3] constant({1,1,nan})  b = f32[3,1] constant({{2},{4},{8}})
        r = f32[3,1] custom-call(l, d, u, b), custom_call_target="cusparse_gtsv2_ffi")",
       "f32[3,1] {{1},{2},{3}}"},
      {"syrk",
       R"(a = f32[1,2] constant({{1,2}})  c = f32[1,1] constant({{10}})  k = f32[] constant(2)
        r = f32[1,1] custom-call(a, c, k, k), custom_call_target="cusolver_syrk_ffi")",
       "f32[1,1] {{30}}"},
      {"a rank-one update", R"(a = f32[1,1] constant({{3}})  w = f32[1] constant({4})
        c = (f32[1,1], f32[1]) custom-call(a, w), custom_call_target="cu_cholesky_update_ffi"
        r = get-tuple-element(c), index=0)",
       "f32[1,1] {{5}}"},
  });
  EXPECT_THAT(Evaluate(ModuleOf(R"(a = f32[1,2] constant({{1,2}})
                r = (f32[1,2], s32[]) custom-call(a), custom_call_target="cusolver_potrf_ffi")")),
              StatusIs(StatusCode::kInvalidArgument,
                       "in `r`: `cusolver_potrf_ffi` does not take (f32[1,2])"));
}

Literal RandomMatrix(Type type, int64_t rows, int64_t columns) {
  std::mt19937 random(rows * 1000 + columns);
  Literal matrix = Literal::Uninitialized(Type::kC128, {rows, columns});
  for (double& part : matrix.mutable_data<double>()) part = static_cast<int>(random() % 17) - 8;
  return Convert(matrix, type);
}

Literal Times(const Literal& left, const Literal& right) {
  const Literal a = Convert(left, Type::kC128);
  const Literal b = Convert(right, Type::kC128);
  const int64_t depth = a.dims()[1];
  const int64_t columns = b.dims()[1];
  Literal product = Literal::Zeros(Shape::Array(Type::kC128, {a.dims()[0], columns}));
  int64_t at = 0;
  for (Complex& sum : product.mutable_data<Complex>()) {
    const Complex* row = a.data<Complex>().data() + at / columns * depth;
    const Complex* column = b.data<Complex>().data() + at++ % columns;
    for (int64_t k = 0; k < depth; ++k) sum += row[k] * column[k * columns];
  }
  return product;
}

Literal Diagonal(const Literal& values) {
  const int64_t n = values.element_count();
  Literal matrix = Literal::Zeros(Shape::Array(Type::kC128, {n, n}));
  for (int64_t i = 0; i < n; ++i) {
    matrix.mutable_data<Complex>()[i * n + i] = Convert(values, Type::kC128).data<Complex>()[i];
  }
  return matrix;
}

// The values in these tests are below 10,000, so this is a few hundred units in the last place.
void ExpectClose(const Literal& got, const Literal& want) {
  ASSERT_EQ(got.dims(), want.dims());
  const Literal a = Convert(got, Type::kC128);
  const Literal b = Convert(want, Type::kC128);
  for (int64_t i = 0; i < a.element_count(); ++i) {
    ASSERT_LT(std::abs(a.data<Complex>()[i] - b.data<Complex>()[i]), 1e-10) << "element " << i;
  }
}

TEST(LinearAlgebraTest, TiledProductsAreExactAtTheirEdges) {
  for (const Type type : {Type::kF32, Type::kF64}) {
    const Literal a = RandomMatrix(type, 97, 259);
    const Literal b = RandomMatrix(type, 259, 19);
    const Module module = ModuleOf(
        fmt::format("a = {} parameter(0)  b = {} parameter(1)  "
                    "r = dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}",
                    ToString(a.shape()), ToString(b.shape())));
    EXPECT_THAT(Evaluate(module, {a, b}), IsOkAndHolds(Convert(Times(a, b), type)));
  }
}

TEST(LinearAlgebraTest, FftOfAnyLengthIsTheDefinition) {
  for (const int64_t n : {1, 2, 7, 16, 45}) {
    Literal definition = Literal::Uninitialized(Type::kC128, {n, n});
    for (int64_t i = 0; i < n * n; ++i) {
      definition.mutable_data<Complex>()[i] =
          std::polar(1.0, -2 * std::numbers::pi * (i / n * (i % n) % n) / n);
    }
    const Literal x = RandomMatrix(Type::kC128, 2, n);
    const Module module = ModuleOf(fmt::format(
        "x = c128[2,{0}] parameter(0)  r = fft(x), fft_type=FFT, fft_length={{{0}}}", n));
    ASSERT_OK_AND_ASSIGN(const Literal spectrum, Evaluate(module, {x}));
    ExpectClose(spectrum, Times(x, definition));
  }
}

TEST(SolversTest, FactorsMultiplyBack) {
  for (const Type type : {Type::kF64, Type::kC128}) {
    const Literal tall = RandomMatrix(type, 7, 4);
    const QrFactors qr = FactorQr(tall);
    const Literal q = FormQ(qr);
    ExpectClose(Times(q, Times(Adjoint(q), tall)), tall);
    ExpectClose(MultiplyByQ(qr, MultiplyByQ(qr, tall, true, true), true, false), tall);

    for (const Literal& a : {tall, Adjoint(tall)}) {
      const SingularValues svd = FactorSvd(a, false);
      ExpectClose(Times(Times(svd.u, Diagonal(svd.values)), Adjoint(svd.v)), a);
      EXPECT_TRUE(std::ranges::is_sorted(svd.values.data<double>(), std::greater()));
    }

    const Literal hermitian = Convert(Times(Adjoint(tall), tall), type);
    const SymmetricEigenpairs pairs = SolveSymmetricEigenproblem(hermitian, false);
    ExpectClose(Times(Times(pairs.vectors, Diagonal(pairs.values)), Adjoint(pairs.vectors)),
                hermitian);
    EXPECT_TRUE(std::ranges::is_sorted(pairs.values.data<double>()));

    const Literal square = RandomMatrix(type, 5, 5);
    const Eigenpairs general = SolveEigenproblem(square, true);
    ExpectClose(Times(square, general.right), Times(general.right, Diagonal(general.values)));
    ExpectClose(Times(Adjoint(general.left), square),
                Times(Diagonal(general.values), Adjoint(general.left)));
  }
}

}  // namespace
}  // namespace hlod::eval
