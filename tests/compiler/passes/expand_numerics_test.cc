// The expansions of complex arithmetic, FFTs, solvers and the rarer products, against the
// evaluator.
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <random>
#include <string>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/hlo/verifier.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

using Complex = std::complex<double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Literal Converted(const Literal& x, Type type) {
  Module module;
  Builder b(module, *module.AddComputation("convert"));
  if (x.type() == type) return x;
  return *eval::EvaluateInstruction(*b.Convert(b.Constant(x), type), {x});
}

Literal ArrayOf(const Shape& shape, absl::FunctionRef<Complex(int64_t)> element) {
  Literal array = Literal::Uninitialized(Type::kC128, shape.dims);
  for (int64_t i = 0; i < shape.element_count(); ++i) array.mutable_data<Complex>()[i] = element(i);
  return Converted(array, shape.type);
}

std::vector<Literal> RandomArguments(const Module& module) {
  std::mt19937 random(module.entry->instructions.size());
  const auto draw = [&] { return random() * 0x1p-30 - 2; };
  std::vector<Literal> arguments;
  arguments.reserve(module.parameter_shapes.size());
  for (const Shape& shape : module.parameter_shapes) {
    arguments.push_back(ArrayOf(shape, [&](int64_t) { return Complex{draw(), draw()}; }));
  }
  return arguments;
}

std::vector<Complex> ElementsOf(const Literal& value) {
  std::vector<Complex> elements;
  for (const Literal* leaf : Leaves(value)) {
    const Literal wide = Converted(*leaf, Type::kC128);
    std::ranges::copy(wide.data<Complex>(), std::back_inserter(elements));
  }
  return elements;
}

struct Results {
  std::vector<Complex> before, after;
};

// Evaluates the module as it is and after the expansions, of which its root must be one.
void EvaluateBoth(const Module& module, const std::vector<Literal>& arguments, Results& results) {
  Module expanded = Clone(module);
  for (const auto pass : {ExpandBatchNorms, ExpandStochasticConverts, ExpandDotVariants, ExpandFfts,
                          ExpandSolvers, ExpandComplex}) {
    ASSERT_OK(pass(expanded));
    ASSERT_OK(Verify(expanded));
  }
  using enum Opcode;
  ASSERT_FALSE(Occurs(expanded, {kBatchNormGrad, kBatchNormInference, kBatchNormTraining, kCholesky,
                                 kFft, kScaledDot, kStochasticConvert, kTriangularSolve}));
  for (const auto& computation : expanded.computations) {
    for (const auto& op : computation->instructions) {
      const bool computes = (Has(op->opcode, kElementwise) && op->opcode != kReal &&
                             op->opcode != kImag && op->opcode != kSelect) ||
                            op->opcode == kDot || op->opcode == kConvolution;
      ASSERT_FALSE(computes && IsComplex(op->operands.back()->type())) << Name(op->opcode);
    }
  }
  ASSERT_OK_AND_ASSIGN(const Literal before, eval::Evaluate(module, arguments));
  ASSERT_OK_AND_ASSIGN(const Literal after, eval::Evaluate(expanded, arguments));
  results = {ElementsOf(before), ElementsOf(after)};
}

// The error of each element is within `tolerance` of the largest one.
void ExpectSame(const std::string& hlo, double tolerance,
                const std::vector<Literal>& arguments = {}) {
  SCOPED_TRACE(hlo);
  const Module module = ParseOrDie(hlo);
  Results results;
  ASSERT_NO_FATAL_FAILURE(
      EvaluateBoth(module, arguments.empty() ? RandomArguments(module) : arguments, results));
  double largest = 0;
  for (const Complex z : results.before) largest = std::max(largest, std::abs(z));
  for (size_t i = 0; i < results.before.size(); ++i) {
    ASSERT_LE(std::abs(results.after[i] - results.before[i]), tolerance * largest)
        << "element " << i;
  }
}

// Parts agree if they are the same non-finite number, or close on the scale of the whole.
bool Agree(Complex want, Complex got, double tolerance, double smallest) {
  const auto size = [](double x) { return std::isfinite(x) ? std::abs(x) : 0; };
  const double error = tolerance * std::max(size(want.real()), size(want.imag())) + smallest;
  const auto agree = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= error;
  };
  return agree(want.real(), got.real()) && agree(want.imag(), got.imag());
}

// Applies `op` to every complex number, or pair of them, with parts among `magnitudes`, of both
// signs.
void ExpectAgreement(std::string_view op, int arity, Type type,
                     const std::vector<double>& magnitudes) {
  const int64_t parts = 2 * std::ssize(magnitudes);
  const auto part = [&](int64_t i) { return (i % 2 == 0 ? 1 : -1) * magnitudes[i % parts / 2]; };
  const Shape shape = Shape::Array(type, {static_cast<int64_t>(std::pow(parts, 2 * arity))});
  const auto first = [&](int64_t i) { return Complex{part(i), part(i / parts)}; };
  const auto second = [&](int64_t i) { return first(i / parts / parts); };
  const Module module =
      ParseOrDie(fmt::format("a = {0} parameter(0)  b = {0} parameter(1)  r = {1}({2})",
                             ToString(shape), op, arity == 1 ? "a" : "a, b"));
  Results results;
  ASSERT_NO_FATAL_FAILURE(
      EvaluateBoth(module, {ArrayOf(shape, first), ArrayOf(shape, second)}, results));
  const bool is_single = type == Type::kC64;
  for (size_t i = 0; i < results.before.size(); ++i) {
    ASSERT_TRUE(Agree(results.before[i], results.after[i], is_single ? 2e-6 : 1e-14,
                      is_single ? 1e-44 : 1e-322))
        << op << " " << Name(type) << " of " << first(i) << " and " << second(i) << " is "
        << results.before[i] << ", not " << results.after[i];
  }
}

TEST(ExpandComplexTest, FunctionsHoldAtZerosBranchCutsAndExtremes) {
  for (const Type type : {Type::kC64, Type::kC128}) {
    const bool is_single = type == Type::kC64;
    const std::vector<double> finite = {
        0,    is_single ? 1e-40 : 1e-310, 1e-9, 0.3, 1, 2.5, 30, is_single ? 89.0 : 710.0,
        1e12, is_single ? 3e38 : 1.7e308};
    for (const std::string_view op : {"negate", "exponential-minus-one", "log-plus-one", "rsqrt"}) {
      ExpectAgreement(op, 1, type, {1e-9, 0.3, 1, 2.5, 30});
    }
    ExpectAgreement("logistic", 1, type, {0, 1e-9, 0.3, 1, 2.5, 30});
    ExpectAgreement("cbrt", 1, type, {0, 1e-9, 0.3, 1, 2.5, 30});
    ExpectAgreement("sign", 1, type, {0, 1e-30, 0.3, 1, 1e30});
    std::vector<double> all = finite;
    all.push_back(kInfinity);
    for (const std::string_view op :
         {"abs", "sqrt", "log", "acos", "acosh", "asin", "asinh", "atanh", "tan", "tanh"}) {
      ExpectAgreement(op, 1, type, all);
    }
    for (const std::string_view op : {"exponential", "sine", "cosine", "sinh", "cosh"}) {
      ExpectAgreement(op, 1, type, finite);
    }
    ExpectAgreement("exponential", 1, type, {0, 1, kNan});
  }
}

TEST(ExpandComplexTest, BinaryOperations) {
  for (const Type type : {Type::kC64, Type::kC128}) {
    for (const std::string_view op :
         {"add", "subtract", "multiply", "maximum", "minimum", "power"}) {
      ExpectAgreement(op, 2, type, {0.3, 1, 2.5});
    }
    ExpectAgreement("divide", 2, type, {0, 1e-3, 2.5, kInfinity});
    ExpectAgreement("divide", 2, type, {1e30, type == Type::kC64 ? 3e38 : 1e300});
  }
}

TEST(ExpandComplexTest, DivisionOfTheLargestNumbersDoesNotOverflow) {
  Module module = ParseOrDie(
      "a = c128[] constant((1.7e308, 1.7e308))  b = c128[] constant((2, 2))  r = divide(a, b)");
  ASSERT_OK(ExpandComplex(module));
  EXPECT_THAT(eval::Evaluate(module), IsOkAndHolds(LiteralOrDie("c128[] (8.5e307, 0)")));
}

TEST(ExpandComplexTest, OtherOperations) {
  for (const std::string_view root : {
           "pred[3,3] compare(a, b), direction=LE",
           "pred[3,3] compare(a, a), direction=NE",
           "c64[3,3] clamp(s, a, b)",
           "c64[3,3] atan2(a, b)",
           "c128[3,3] convert(a)",
           "c64[3,3] convert(x)",
           "s32[3,3] convert(a)",
           "pred[3,3] convert(a)",
           "c64[3,3] iota(), iota_dimension=1",
           "c64[3,3] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
           "c64[3,3] dot(x, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
           "c64[3,3] convolution(a, x), dim_labels=bf_io->bf",
           "c64[3] reduce(a, s), dimensions={0}, to_apply=product",
       }) {
    ExpectSame(fmt::format(R"(
      product {{ a = c64[] parameter(0)  b = c64[] parameter(1)  ROOT c = c64[] multiply(a, b) }}
      ENTRY main {{ a = c64[3,3] parameter(0)  b = c64[3,3] parameter(1)  x = f32[3,3] parameter(2)
                    s = c64[] constant((1, 0))  ROOT r = {} }})",
                           root),
               1e-6);
  }
}

TEST(ExpandFftTest, EveryKindAndEveryWayToSplitALength) {
  // One stage, several, a prime radix, Bluestein's method, and roots from two tables.
  for (const int64_t n : {1, 2, 7, 96, 74, 131, 262, 4320}) {
    const auto check = [&](std::string_view from, int64_t size, std::string_view kind,
                           double tolerance) {
      ExpectSame(
          fmt::format("x = {}[2,{}] parameter(0)  r = fft(x), fft_type={}, fft_length={{{}}}", from,
                      size, kind, n),
          tolerance);
    };
    check("c128", n, "FFT", 4e-15);
    check("c64", n, "IFFT", 2e-6);
    check("f32", n, "RFFT", 2e-6);
    check("c128", n / 2 + 1, "IRFFT", 4e-15);
  }
  ExpectSame("x = f64[2,3,4,5] parameter(0)  r = fft(x), fft_type=RFFT, fft_length={3,4,5}", 4e-15);
  ExpectSame("x = c128[3,4,4] parameter(0)  r = fft(x), fft_type=IRFFT, fft_length={3,4,6}", 4e-15);
  ExpectSame("x = c64[3,0] parameter(0)  r = fft(x), fft_type=FFT, fft_length={3,0}", 0);
}

// Two well-conditioned matrices, with NaN in the triangle that must not be read.
Literal Triangles(Type type, int64_t n, bool lower) {
  return ArrayOf(Shape::Array(type, {2, n, n}), [&](int64_t i) -> Complex {
    const int64_t row = i / n % n;
    const int64_t column = i % n;
    if (row == column) return 2 + i % 3;
    return (row > column) == lower ? std::polar(1.0 / n, 1.0 * i * i) : kNan;
  });
}

TEST(ExpandSolversTest, TriangularSolveInEveryForm) {
  for (const int64_t n : {5, 70}) {
    for (int form = 0; form < 24; form += n == 5 ? 1 : 5) {
      const bool left = (form & 1) != 0;
      const bool lower = (form & 2) != 0;
      const Shape rhs = Shape::Array(Type::kC128, {2, left ? n : 3, left ? 3 : n});
      constexpr std::string_view kTransposes[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
      ExpectSame(fmt::format("a = c128[2,{0},{0}] parameter(0)  b = {1} parameter(1)  r = "
                             "triangular-solve(a, b), left_side={2}, lower={3}, unit_diagonal={4}, "
                             "transpose_a={5}",
                             n, ToString(rhs), left, lower, (form & 4) != 0, kTransposes[form / 8]),
                 1e-14, {Triangles(Type::kC128, n, lower), ArrayOf(rhs, [](int64_t i) {
                           return std::polar(1.0, 1.0 * i);
                         })});
    }
  }
}

TEST(ExpandSolversTest, Cholesky) {
  for (const int64_t n : {1, 5, 70}) {
    for (const bool lower : {true, false}) {
      for (const Type type : {Type::kF32, Type::kC64}) {
        ExpectSame(fmt::format("a = {0}[2,{1},{1}] parameter(0)  r = cholesky(a), lower={2}",
                               Name(type), n, lower),
                   2e-6, {Triangles(type, n, lower)});
      }
    }
  }
}

TEST(ExpandSolversTest, AMatrixThatIsNotDefiniteSpoilsOnlyItself) {
  Results results;
  ASSERT_NO_FATAL_FAILURE(
      EvaluateBoth(ParseOrDie("a = f32[2,2,2] parameter(0)  r = cholesky(a), lower=true"),
                   {LiteralOrDie("f32[2,2,2] {{{4, 0}, {2, 10}}, {{0, 0}, {0, 1}}}")}, results));
  for (size_t i = 0; i < 8; ++i) {
    const double want[] = {2, 0, 1, 3, kNan, kNan, kNan, kNan};
    EXPECT_TRUE(Agree(want[i], results.after[i], 0, 0)) << i;
    EXPECT_TRUE(Agree(want[i], results.before[i], 0, 0)) << i;
  }
}

TEST(ExpandBatchNormTest, AllThree) {
  for (const std::string_view root :
       {"batch-norm-inference(x, a, b, b, variance)", "batch-norm-training(x, a, b)",
        "batch-norm-grad(x, a, b, variance, y)"}) {
    ExpectSame(fmt::format(R"(x = f32[4,3,5] parameter(0)  y = f32[4,3,5] parameter(1)
                              a = f32[3] parameter(2)  b = f32[3] parameter(3)  variance = abs(a)
                              r = {}, epsilon=0.1, feature_index=1)",
                           root),
               1e-6);
  }
}

TEST(ExpandStochasticConvertTest, RoundsAsTheEvaluatorDoes) {
  ExpectSame(R"(x = f16[8] constant({1.25, 1.25, -1.25, -1.25, 3, 300, -inf, nan})
                bits = u16[8] constant({16383, 16384, 0, 65535, 0, 0, 0, 0})
                r = s8[8] stochastic-convert(x, bits))",
             0);
}

TEST(ExpandDotVariantsTest, RaggedAndScaled) {
  for (const std::string_view root : {
           "f32[2,5,3] ragged-dot(x, grouped, sizes), lhs_contracting_dims={2}, "
           "rhs_contracting_dims={1}, lhs_ragged_dims={1}, rhs_group_dims={0}",
           "f32[2,5,3] ragged-dot(x, grouped, each), lhs_contracting_dims={2}, "
           "rhs_contracting_dims={1}, lhs_ragged_dims={1}, rhs_group_dims={0}",
           "f32[3,2,4,4] ragged-dot(x, x, each), lhs_batch_dims={0}, rhs_batch_dims={0}, "
           "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={1}",
           "f32[5,2,2] ragged-dot(x, x, whole), lhs_batch_dims={1}, rhs_batch_dims={1}, "
           "lhs_contracting_dims={2}, rhs_contracting_dims={2}, lhs_ragged_dims={1}",
           "f32[2,5,3,3] scaled-dot(x, grouped, scale, one), lhs_contracting_dims={2}, "
           "rhs_contracting_dims={1}",
       }) {
    ExpectSame(fmt::format(R"(
        x = f32[2,5,4] parameter(0)  grouped = f32[3,4,3] parameter(1)
        scale = f32[2,1,2] parameter(2)  one = f32[] constant(1)
        sizes = s32[3] constant({{1, 0, 3}})  whole = s32[2] constant({{2, 3}})
        each = s32[2,3] constant({{{{2, 2, 1}}, {{0, 4, 0}}}})  r = {})",
                           root),
               1e-6);
  }
}

}  // namespace
}  // namespace hlod::passes
