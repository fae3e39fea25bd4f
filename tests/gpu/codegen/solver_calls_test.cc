// JAX's solver calls that hlod generates loops for, and every solver call on empty arrays.
#include <algorithm>
#include <cmath>
#include <complex>

#include "compiler/eval/elements/conversion.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using Shapes = std::vector<std::string>;

Module CallOf(std::string_view target, const Shapes& operands, std::string_view result,
              std::string_view options = "") {
  std::string hlo;
  std::string names;
  for (size_t i = 0; i < operands.size(); ++i) {
    hlo += fmt::format("p{0} = {1} parameter({0})  ", i, operands[i]);
    names += fmt::format("{}p{}", i == 0 ? "" : ", ", i);
  }
  return ParseOrDie(
      fmt::format(R"({} r = {} custom-call({}), custom_call_target="{}", backend_config={{{}}})",
                  hlo, result, names, target, options));
}

void ExpectAgreement(const Module& module, const std::vector<Literal>& arguments,
                     double tolerance) {
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_TRUE(Agrees(module, compiled, arguments, tolerance));
}

// From the evaluator and from the compiled module.
void ExpectResults(std::string_view target, const Shapes& operands, std::string_view results,
                   std::string_view options = "") {
  SCOPED_TRACE(results);
  std::vector<Literal> arguments;
  Shapes shapes;
  for (const std::string& text : operands) {
    shapes.push_back(ToString(arguments.emplace_back(LiteralOrDie(text)).shape()));
  }
  const Literal want = LiteralOrDie(results);
  const Module module = CallOf(target, shapes, ToString(want.shape()), options);
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> got, EvaluateLeaves(module, arguments));
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_LE(RelativeError(got[i], *Leaves(want)[i]), 1e-14) << i;
  ExpectAgreement(module, arguments, 1e-14);
}

TEST(SolverCallsTest, PivotedQrGivesWhatLapackDoes) {
  ExpectResults("cuhybrid_geqp3",
                {"f64[3,4] {{1,2,0,5}, {3,1,4,0}, {0,2,2,1}}", "s32[4] {0,0,1,0}"},
                R"((f64[3,4] {
      {-4.47213595499958, -0.4472135954999583, -2.6832815729997477, -1.7888543819998315},
      {0.8944271909999159, 5.079370039680118, 0.7481242694102497, 2.2049978466828413},
      {0.4472135954999579, 0.14430659824428027, -1.4967665407535604, 0.9684959969581862}},
      s32[4] {3, 4, 1, 2}, f64[3] {1, 1.9592008294214396, 0}))");
  ExpectResults("cuhybrid_geqp3", {"f64[1,4] {{1,2,3,4}}", "s32[4] {0,7,0,1}"},
                "(f64[1,4] {{2,4,3,1}}, s32[4] {2,4,3,1}, f64[1] {0})");
  ExpectResults("cuhybrid_geqp3", {"f64[2,3] {{0,0,0}, {0,0,0}}", "s32[3] {0,0,0}"},
                "(f64[2,3] {{0,0,0}, {0,0,0}}, s32[3] {1,2,3}, f64[2] {0,0})");
}

TEST(SolverCallsTest, PivotedQrOfBatchesOfAnyShapeAndSize) {
  for (const auto& [type, m, n, scale] :
       {std::tuple{"f32", 9, 5, 1e30}, {"c64", 4, 7, 1e-30}, {"c128", 6, 6, 1.0}}) {
    SCOPED_TRACE(type);
    const Module module = CallOf(
        "cuhybrid_geqp3", {fmt::format("{}[3,{},{}]", type, m, n), fmt::format("s32[3,{}]", n)},
        fmt::format("({0}[3,{1},{2}], s32[3,{2}], {0}[3,{3}])", type, m, n, std::min(m, n)));
    std::vector<Literal> arguments = NormalArguments(module);
    Literal wide = eval::Convert(arguments[0], Type::kC128);
    for (eval::Complex& value : wide.mutable_data<eval::Complex>()) value *= scale;
    arguments[0] = eval::Convert(wide, arguments[0].type());
    for (int32_t& leads : arguments[1].mutable_data<int32_t>()) leads = leads == 3;
    ExpectAgreement(module, arguments, 1e-5);
  }
}

// Gives what a factorization gives, from the last of a loop's two turns.
Module InALoop(std::string_view matrices, std::string_view results, std::string_view call) {
  return ParseOrDie(fmt::format(R"(HloModule m
    again {{ s = (s32[], {0}, {1}) parameter(0)  i = get-tuple-element(s), index=0
             ROOT go = compare(i, s32[] constant(2)), direction=LT }}
    turn {{ s = (s32[], {0}, {1}) parameter(0)  i = get-tuple-element(s), index=0
            a = get-tuple-element(s), index=1  r = {1} custom-call(a), {2}
            ROOT t = tuple(add(i, s32[] constant(1)), add(a, a), r) }}
    ENTRY e {{ a = {0} parameter(0)  none = {1} parameter(1)  s = tuple(s32[] constant(0), a, none)
               w = while(s), condition=again, body=turn  ROOT r = get-tuple-element(w), index=2 }})",
                                matrices, results, call));
}

void ExpectGenerated(const Module& module, const std::vector<Literal>& arguments) {
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_EQ(std::ranges::count(StepKinds(compiled.plan), "resident_loop"), 1);
  EXPECT_TRUE(Agrees(module, compiled, arguments, 1e-12));
}

TEST(SolverCallsTest, SmallLusInALoopAreGenerated) {
  constexpr std::string_view kCall = R"(custom_call_target="cusolver_getrf_ffi")";
  for (const auto& [type, m, n] : {std::tuple{"f64", 8, 8},
                                   {"f64", 3, 5},
                                   {"c128", 6, 2},
                                   {"f64", 4, 4},
                                   {"c128", 3, 2},
                                   {"f64", 1, 3}}) {
    const std::string a = fmt::format("{}[7,{},{}]", type, m, n);
    const Module module =
        InALoop(a, fmt::format("({}, s32[7,{}], s32[7])", a, std::min(m, n)), kCall);
    ExpectGenerated(module, NormalArguments(module));
  }
  const Module module = InALoop("f64[3,3]", "(f64[3,3], s32[3], s32[])", kCall);
  std::vector<Literal> singular = NormalArguments(module);
  singular[0] = LiteralOrDie("f64[3,3] {{1,2,3}, {-2,-4,1}, {2,4,8}}");
  ExpectGenerated(module, singular);
}

TEST(SolverCallsTest, SmallCholeskyFactorsInALoopAreGenerated) {
  for (const bool lower : {true, false}) {
    const Module module = InALoop(
        "c128[3,3]", "(c128[3,3], s32[])",
        fmt::format(R"(custom_call_target="cusolver_potrf_ffi", backend_config={{lower = {}}})",
                    lower));
    std::vector<Literal> arguments = NormalArguments(module);
    // The two triangles are of different matrices.
    arguments[0] = LiteralOrDie(
        "c128[3,3] {{(9,0), (1,2), (0,-1)}, {(2,1), (8,0), (3,1)}, {(-1,1), (1,-2), (7,0)}}");
    ExpectGenerated(module, arguments);

    arguments[0] = LiteralOrDie(
        "c128[3,3] {{(1,0), (2,0), (0,0)}, {(2,0), (1,0), (0,0)}, {(0,0), (0,0), (-1,0)}}");
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> results, Emulate(compiled, arguments));
    EXPECT_EQ(results[1].IntegerAt(0), 2);
  }
}

TEST(SolverCallsTest, SolvesOfSmallOrderInALoop) {
  // Up to order 4 they have no loops of their own.
  for (const int n : {1, 2, 4, 5, 12}) {
    SCOPED_TRACE(n);
    const Module module =
        ParseOrDie(fmt::format(R"(HloModule m
      again {{ s = (s32[], {0}, {1}) parameter(0)  i = get-tuple-element(s), index=0
               ROOT go = compare(i, s32[] constant(2)), direction=LT }}
      turn {{ s = (s32[], {0}, {1}) parameter(0)  i = get-tuple-element(s), index=0
              a = get-tuple-element(s), index=1  b = get-tuple-element(s), index=2
              f = ({0}, s32[3]) custom-call(a), custom_call_target="cusolver_potrf_ffi",
                  backend_config={{lower = true}}
              l = get-tuple-element(f), index=0  u = cholesky(a), lower=false
              y = triangular-solve(l, b), left_side=true, lower=true, unit_diagonal=true
              x = triangular-solve(u, y), left_side=true, lower=false
              ROOT t = tuple(add(i, s32[] constant(1)), add(a, a), x) }}
      ENTRY e {{ a = {0} parameter(0)  b = {1} parameter(1)  s = tuple(s32[] constant(0), a, b)
                 w = while(s), condition=again, body=turn  ROOT x = get-tuple-element(w), index=2 }})",
                               fmt::format("c128[3,{0},{0}]", n), fmt::format("c128[3,{},2]", n)));
    std::vector<Literal> arguments = NormalArguments(module);
    for (int row = 0; row < 3 * n; ++row)
      arguments[0].mutable_data<eval::Complex>()[row * n + row % n] = 4 * n;
    ExpectGenerated(module, arguments);
  }
}

int LibraryCalls(const launch::Sequence& sequence) {
  int calls = 0;
  for (const launch::Step& step : sequence.steps()) {
    calls += (step.has_library() ? 1 : 0) + LibraryCalls(step.loop().body());
    for (const launch::Sequence& branch : step.branch().branches()) calls += LibraryCalls(branch);
  }
  return calls;
}

// One kernel does all the steps of a loop.
void ExpectLoops(const Module& module, const std::vector<Literal>& arguments, double tolerance,
                 int library_calls = 0) {
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_THAT(StepKinds(compiled.plan), testing::Contains("resident_loop"));
  EXPECT_EQ(LibraryCalls(compiled.plan.steps()), library_calls);
  EXPECT_TRUE(Agrees(module, compiled, arguments, tolerance));
}

TEST(SolverCallsTest, QrsInALoopAreGenerated) {
  for (const auto& [type, m, n] : {std::tuple{"f64", 16, 16}, {"c128", 7, 3}, {"f64", 2, 5}}) {
    SCOPED_TRACE(m);
    const std::string a = fmt::format("{}[3,{},{}]", type, m, n);
    const Module module = InALoop(a, fmt::format("({}, {}[3,{}])", a, type, std::min(m, n)),
                                  R"(custom_call_target="cusolver_geqrf_ffi")");
    std::vector<Literal> arguments = NormalArguments(module);
    // A matrix of zeros needs no reflection.
    const int64_t bytes = ByteWidth(arguments[0].type()) * m * n;
    std::string values(arguments[0].bytes());
    values.replace(0, bytes, bytes, '\0');
    arguments[0] = Literal::FromBytes(arguments[0].type(), arguments[0].dims(), values);
    ExpectGenerated(module, arguments);
  }
}

TEST(SolverCallsTest, ABatchOfQsIsGenerated) {
  for (const auto& [type, m, n] : {std::tuple{"f32", 16, 16}, {"c64", 37, 3}}) {
    SCOPED_TRACE(type);
    const Module module = ParseOrDie(fmt::format(R"(a = {0}[2,5,{1},{2}] parameter(0)
        qr = ({0}[2,5,{1},{2}], {0}[2,5,{2}]) custom-call(a), custom_call_target="cusolver_geqrf_ffi"
        packed = get-tuple-element(qr), index=0  tau = get-tuple-element(qr), index=1
        q = {0}[2,5,{1},{2}] custom-call(packed, tau), custom_call_target="cusolver_orgqr_ffi")",
                                                 type, m, n));
    ExpectLoops(module, NormalArguments(module), 1e-6, /*library_calls=*/1);
  }
}

TEST(SolverCallsTest, ABatchOfProductsWithQIsGenerated) {
  for (const bool left : {true, false}) {
    for (const bool transpose : {true, false}) {
      const std::string c = left ? "c128[9,5,2]" : "c128[9,2,5]";
      const Module module = CallOf("cusolver_ormqr_ffi", {"c128[9,5,4]", "c128[9,3]", c}, c,
                                   fmt::format("left = {}, transpose = {}", left, transpose));
      ExpectLoops(module, NormalArguments(module), 1e-13);
    }
  }
}

TEST(SolverCallsTest, ABatchOfOblongLusIsGenerated) {
  const Module module =
      CallOf("cusolver_getrf_ffi", {"f64[12,13,9]"}, "(f64[12,13,9], s32[12,9], s32[12])");
  ExpectLoops(module, NormalArguments(module), 1e-13);
}

TEST(SolverCallsTest, PivotsOutOfRangeSwapNothing) {
  ExpectResults("cu_lu_pivots_to_permutation", {"s32[3,3] {{2,3,3}, {-1,4,0}, {0,1,2}}"},
                "s32[3,4] {{2,3,1,0}, {2,1,0,3}, {0,1,2,3}}");
  ExpectResults("cu_lu_pivots_to_permutation", {"s32[5] {4,5,5,9,4}"}, "s32[6] {4,5,1,3,0,2}");
}

TEST(SolverCallsTest, ABatchOfLongAndNarrowSvdsTakesOneCall) {
  const struct {
    std::string_view target, matrices, rest, options;
  } kCases[] = {
      {"gesvdj", "f64[6,35,3]", "f64[6,3], f64[6,35,35], f64[6,3,3]", "full_matrices = true"},
      {"gesvdj", "c128[6,2,33]", "f64[6,2], c128[6,2,2], c128[6,33,2]", "full_matrices = false"},
      {"gesvd", "c128[6,40,3]", "f64[6,3], c128[6,40,3], c128[6,3,3]", "transposed = false"},
      {"gesvd", "c128[6,3,40]", "f64[6,3], c128[6,3,40], c128[6,3,3]", "transposed = true"},
  };
  for (const auto& [target, matrices, rest, options] : kCases) {
    SCOPED_TRACE(matrices);
    const Module module = CallOf(fmt::format("cusolver_{}_ffi", target), {std::string(matrices)},
                                 fmt::format("({}, {}, s32[6])", matrices, rest),
                                 fmt::format("compute_uv = true, {}", options));
    ExpectLoops(module, NormalArguments(module), 1e-11, 1);
  }
}

// The vectors' signs are free, so this gives the values, the product of the factors, the products
// of u and v with their adjoints, and `info`.
Module SvdMultipliedAgain(std::string_view type, int batch, int m, int n) {
  const auto conjugate = [&](std::string_view x) {
    return type[0] == 'c' ? fmt::format("complex(real({0}), negate(imag({0})))", x)
                          : std::string(x);
  };
  return ParseOrDie(
      fmt::format(R"(a = {0}[{2},{3},{4}] parameter(0)
      svd = ({0}[{2},{3},{4}], {1}[{2},{5}], {0}[{2},{3},{5}], {0}[{2},{4},{5}], s32[{2}])
          custom-call(a), custom_call_target="cusolver_gesvdj_ffi",
          backend_config={{compute_uv = true, full_matrices = false}}
      s = get-tuple-element(svd), index=1  u = get-tuple-element(svd), index=2
      v = get-tuple-element(svd), index=3  info = get-tuple-element(svd), index=4
      scales = {0}[{2},{3},{5}] broadcast({0}[{2},{5}] convert(s)), dimensions={{0,2}}
      again = dot(multiply(u, scales), {7}), {8} lhs_contracting_dims={{2}}, rhs_contracting_dims={{2}}
      uu = dot(u, {6}), {8} lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}
      vv = dot(v, {7}), {8} lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}
      all = tuple(s, again, uu, vv, info))",
                  type, type == "c128" ? "f64" : type, batch, m, n, std::min(m, n), conjugate("u"),
                  conjugate("v"),
                  "operand_precision={highest,highest}, lhs_batch_dims={0}, rhs_batch_dims={0},"));
}

TEST(SolverCallsTest, ABatchOfSvdsByJacobisMethod) {
  for (const auto& [type, batch, m, n, tolerance] :
       {std::tuple{"f32", 4, 33, 35, 5e-6}, {"c128", 600, 4, 4, 1e-14}, {"f32", 800, 2, 2, 1e-6}}) {
    SCOPED_TRACE(m);
    const Module module = SvdMultipliedAgain(type, batch, m, n);
    std::vector<Literal> arguments = NormalArguments(module);
    // One matrix is zero, one has rank 1, and in one the rows fade away.
    Literal wide = eval::Convert(arguments[0], Type::kC128);
    const std::span<eval::Complex> a = wide.mutable_data<eval::Complex>();
    for (int i = 0; i < m * n; ++i) {
      const int row = i / n;
      a[i] = 0;
      a[m * n + i] = 0.25;
      a[2 * m * n + i] *= std::pow(0.1, row);
    }
    arguments[0] = eval::Convert(wide, arguments[0].type());
    ASSERT_OK_AND_ASSIGN(
        const Compiled compiled,
        Compile(module, {.target = batch > 4 ? TinyGpu() : H100(), .assemble = false}));
    for (const launch::Step& step : compiled.plan.steps().steps())
      EXPECT_FALSE(step.library().has_solver());
    EXPECT_TRUE(Agrees(module, compiled, arguments, tolerance));
  }
}

// Random off the diagonal, and `heavy` more on it.
Module TridiagonalSystems(std::string_view type, int batch, int rows, int sides, int heavy) {
  return ParseOrDie(fmt::format(R"(
      below = {0}[{1},{2}] parameter(0)  noise = {0}[{1},{2}] parameter(1)
      above = {0}[{1},{2}] parameter(2)  b = {0}[{1},{2},{3}] parameter(3)
      heavy = f32[{1},{2}] broadcast(f32[] constant({4})), dimensions={{}}
      x = {0}[{1},{2},{3}] custom-call(below, add(noise, {0}[{1},{2}] convert(heavy)), above, b),
          custom_call_target="cusparse_gtsv2_ffi")",
                                type, batch, rows, sides, heavy));
}

TEST(SolverCallsTest, ABatchOfTridiagonalSystemsIsGenerated) {
  for (const auto& [type, rows, sides] : {std::tuple{"f64", 1, 2},
                                          {"f64", 2, 1},
                                          {"c128", 9, 2},
                                          {"f64", 128, 1},
                                          {"c128", 129, 2}}) {
    // Without a heavy diagonal, they need pivoting.
    for (const int heavy : {0, 12}) {
      SCOPED_TRACE(fmt::format("{} rows, {} more on the diagonal", rows, heavy));
      const Module module = TridiagonalSystems(type, 7, rows, sides, heavy);
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
      EXPECT_EQ(LibraryCalls(compiled.plan.steps()), 0);
      EXPECT_EQ(std::ranges::any_of(compiled.plan.steps().steps(), &launch::Step::has_branch),
                rows > 100);
      EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), heavy == 0 ? 1e-11 : 1e-14));
    }
  }
}

TEST(SolverCallsTest, ATridiagonalBatchWithTinyOrZeroPivots) {
  const Module module = TridiagonalSystems("f64", 7, 128, 1, 0);
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  // The first is Poisson's equation, which only just does without pivoting.
  for (const double diagonal : {-2.0, 1e-13, 0.0}) {
    std::vector<Literal> arguments = NormalArguments(module);
    for (const int i : {0, 1, 2})
      std::ranges::fill(arguments[i].mutable_data<double>(), i == 1 ? diagonal : 1);
    EXPECT_TRUE(Agrees(module, compiled, arguments, 1e-11)) << diagonal;
  }
}

constexpr std::string_view kPerturbed = "cu_tridiagonal_solve_perturbed";

TEST(SolverCallsTest, APerturbedSolveOfASingularMatrixGivesWhatJaxDoes) {
  ExpectResults(kPerturbed,
                {"f64[4] {9,-1,-1,-1}", "f64[4] {1,2,2,1}", "f64[4] {-1,-1,-1,0}",
                 "f64[4,1] {{1},{2},{3},{4}}"},
                "f64[4,1] {{4.503599627370496e16}, {4.503599627370496e16}, {4.503599627370496e16}, "
                "{4.503599627370496e16}}");
  ExpectResults(kPerturbed, {"f32[2] {0,0}", "f32[2] {0,0}", "f32[2] {0,0}", "f32[2,1] {{1},{2}}"},
                "f32[2,1] {{8.50705917e37}, {5.67137278e37}}");
}

TEST(SolverCallsTest, PerturbedSolvesOfBatches) {
  for (const auto& [type, n] : {std::pair{"f64", 1}, {"f64", 2}, {"f64", 23}, {"c128", 7}}) {
    const std::string diagonal = fmt::format("{}[2,3,{}]", type, n);
    const std::string rhs = fmt::format("{}[2,3,{},2]", type, n);
    const Module module = CallOf(kPerturbed, {diagonal, diagonal, diagonal, rhs}, rhs);
    ExpectAgreement(module, NormalArguments(module), 1e-11);
  }
}

TEST(SolverCallsTest, LeftEigenvectorsOfADefectiveMatrix) {
  const Module module =
      CallOf("cuhybrid_eig_real", {"f64[4,4]"}, "(f64[4], f64[4], c128[4,4], c128[4,4], s32[])",
             "left = true, right = false");
  const Literal a = LiteralOrDie("f64[4,4] {{2,1,0,0}, {0,2,1,0}, {0,0,2,0}, {0,0,0,5}}");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  for (const auto& results : {EvaluateLeaves(module, {a}), Emulate(compiled, {a})}) {
    ASSERT_OK(results);
    for (int j = 0; j < 4; ++j) {
      const int row = (*results)[0].DoubleAt(j) == 5 ? 3 : 2;
      EXPECT_NEAR(std::abs((*results)[2].data<eval::Complex>()[4 * row + j]), 1, 1e-14) << j;
    }
  }
}

TEST(SolverCallsTest, EmptyMatricesAndEmptyBatches) {
  const struct {
    std::string_view target;
    Shapes operands;
    std::string_view result;
    std::string_view options = "";
  } kCases[] = {
      {"cusolver_potrf_ffi", {"f32[B,N,N]"}, "(f32[B,N,N], s32[B])"},
      {"cusolver_getrf_ffi", {"f32[B,2,N]"}, "(f32[B,2,N], s32[B,N], s32[B])"},
      {"cusolver_geqrf_ffi", {"c64[B,N,2]"}, "(c64[B,N,2], c64[B,N])"},
      {"cuhybrid_geqp3", {"f32[B,N,2]", "s32[B,2]"}, "(f32[B,N,2], s32[B,2], f32[B,N])"},
      {"cuhybrid_geqp3", {"f32[B,2,N]", "s32[B,N]"}, "(f32[B,2,N], s32[B,N], f32[B,N])"},
      {"cusolver_orgqr_ffi", {"c64[B,3,2]", "c64[B,N]"}, "c64[B,3,2]"},
      {"cusolver_ormqr_ffi", {"f32[B,2,2]", "f32[B,N]", "f32[B,2,3]"}, "f32[B,2,3]", "left = true"},
      {"cusolver_syevd_ffi", {"c64[B,N,N]"}, "(c64[B,N,N], f32[B,N], s32[B])"},
      {"cusolver_geev_ffi",
       {"f32[B,N,N]"},
       "(f32[B,N,N], c64[B,N], f32[B,N,N], f32[B,N,N], s32[B])",
       "right = true"},
      {"cuhybrid_eig_comp",
       {"c64[B,N,N]"},
       "(c64[B,N], c64[B,N,N], c64[B,N,N], s32[B])",
       "left = true, right = true"},
      {"cusolver_gesvdj_ffi",
       {"f32[B,N,3]"},
       "(f32[B,N,3], f32[B,N], f32[B,N,N], f32[B,3,3], s32[B])",
       "compute_uv = true, full_matrices = true"},
      {"cusolver_gesvd_ffi",
       {"f32[B,3,N]"},
       "(f32[B,3,N], f32[B,N], f32[B,3,N], f32[B,N,N], s32[B])",
       "compute_uv = true"},
      {"cusolver_syrk_ffi", {"f32[B,2,N]", "f32[B,2,2]", "f32[]", "f32[]"}, "f32[B,2,2]"},
      {"cusolver_sytrd_ffi", {"c64[B,N,N]"}, "(c64[B,N,N], f32[B,N], f32[B,L], c64[B,L], s32[B])"},
      {"cu_cholesky_update_ffi", {"f32[B,N,N]", "f32[B,N]"}, "(f32[B,N,N], f32[B,N])"},
      {"cu_lu_pivots_to_permutation", {"s32[B,N]"}, "s32[B,3]"},
      {"cu_lu_pivots_to_permutation", {"s32[B,N]"}, "s32[B,N]"},
      {"cusparse_gtsv2_ffi", {"f32[B,N]", "f32[B,N]", "f32[B,N]", "f32[B,N,2]"}, "f32[B,N,2]"},
      {kPerturbed, {"f32[B,3]", "f32[B,3]", "f32[B,3]", "f32[B,3,N]"}, "f32[B,3,N]"},
  };
  for (const auto& test : kCases) {
    for (const std::string_view sizes : {"300", "021"}) {
      const auto sized = [&](std::string_view pattern) {
        std::string text(pattern);
        for (int i = 0; i < 3; ++i) std::ranges::replace(text, "BNL"[i], sizes[i]);
        return text;
      };
      SCOPED_TRACE(fmt::format("{} giving {}", test.target, sized(test.result)));
      Shapes operands(test.operands.size());
      std::ranges::transform(test.operands, operands.begin(), sized);
      const Module module = CallOf(test.target, operands, sized(test.result), test.options);
      ExpectAgreement(module, SmallArguments(module), 0);
    }
  }
  ExpectResults("cusolver_orgqr_ffi", {"f32[2,2] {{5,6}, {7,8}}", "f32[0] {}"},
                "f32[2,2] {{1,0}, {0,1}}");
}

TEST(SolverCallsTest, GammaFunctions) {
  ExpectResults("cu_lgamma_ffi", {"f64[2] {0.5, 4}"},
                "f64[2] {0.5723649429247001, 1.791759469228055}");
  ExpectResults("cu_digamma_ffi", {"f64[2] {1, 2}"},
                "f64[2] {-0.5772156649015329, 0.42278433509846713}");
}

}  // namespace
}  // namespace hlod
