// Complex functions over the whole range, in the evaluator and in kernels, against the C library's
// functions of quadruple precision. docs/numerics.md states the bounds.
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <optional>
#include <random>

#include "compiler/eval/elements/conversion.h"
#include "compiler/formats/read.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

#if defined(__x86_64__)
using Quad = __float128;
#else
using Quad = long double;
#endif
using Exact = decltype(__builtin_complex(Quad{}, Quad{}));

// glibc declares these only for GCC.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Exact cacosf128(Exact), cacoshf128(Exact), casinf128(Exact), casinhf128(Exact), catanf128(Exact),
    catanhf128(Exact), ccosf128(Exact), ccoshf128(Exact), cexpf128(Exact), clogf128(Exact),
    csinf128(Exact), csinhf128(Exact), csqrtf128(Exact), ctanf128(Exact), ctanhf128(Exact);
Quad cabsf128(Exact);
}
// NOLINTEND(readability-identifier-naming)

namespace hlod {
namespace {

using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Exact Make(Quad re, Quad im) { return __builtin_complex(re, im); }
Quad Re(Exact z) { return __real__ z; }
Quad Im(Exact z) { return __imag__ z; }
Exact Widened(eval::Complex z) { return Make(z.real(), z.imag()); }
Exact Times(Exact z, Quad factor) { return Make(Re(z) * factor, Im(z) * factor); }
Exact Over(Exact z, Quad divisor) { return Make(Re(z) / divisor, Im(z) / divisor); }
Exact Conjugated(Exact z) { return Make(Re(z), -Im(z)); }
Quad Size(Quad x) { return x < 0 ? -x : x; }
bool IsFinite(Quad x) { return Size(x) < kInfinity; }
bool IsFinite(Exact z) { return IsFinite(Re(z)) && IsFinite(Im(z)); }
bool IsNan(Quad x) { return std::isnan(static_cast<double>(x)); }
bool HasNan(Exact z) { return IsNan(Re(z)) || IsNan(Im(z)); }
Quad Ln2() { return Re(clogf128(2)); }

// The sum of coefficient(k) z^k from k = 1, for a small z.
Exact Series(Exact z, Quad (*coefficient)(int)) {
  Exact sum = 0;
  for (int k = 8; k > 0; --k) sum = (sum + coefficient(k)) * z;
  return sum;
}

Exact Expm1(Exact z) {
  const Exact power = cexpf128(z);
  const auto coefficient = [](int k) { return 1 / Quad{std::tgamma(k + 1)}; };
  return Make(cabsf128(z) < 0x1p-20 ? Re(Series(z, coefficient)) : Re(power) - 1, Im(power));
}

Exact Log1p(Exact z) {
  const Exact plain = clogf128(Make(Re(z) + 1, Im(z)));
  const Quad excess = Re(z) * (2 + Re(z)) + Im(z) * Im(z);
  if (z == 0) return z;
  if (!(Size(excess) < 0x1p-20)) return plain;
  return Make(Re(Series(excess, [](int k) { return Quad{k % 2 == 0 ? -0.5 : 0.5} / k; })),
              Im(plain));
}

Exact Logistic(Exact z) {
  const Quad x = std::clamp<Quad>(Re(z), -2000, 2000);
  const Exact power = cexpf128(Make(-x, Size(Re(z)) == kInfinity && !IsFinite(Im(z)) ? 0 : -Im(z)));
  const Exact sum = Make(Re(power) + 1, Im(power));
  return Over(Conjugated(sum), cabsf128(sum) * cabsf128(sum));
}

Exact Rsqrt(Exact z) {
  if (cabsf128(z) == kInfinity) return Make(0, std::copysign(0, -static_cast<double>(Im(z))));
  return z == 0 ? Make(kInfinity, kNan) : Over(Conjugated(csqrtf128(z)), cabsf128(z));
}

Exact Atan2(Exact y, Exact x) {
  const Exact i = Make(0, 1);
  const Exact u = x + i * y;
  const Exact squares = Make(Re(u * (x - i * y)), 2 * (Re(x) * Im(x) + Re(y) * Im(y)));
  const Exact angle = -i * clogf128(u / csqrtf128(squares));
  if (cabsf128(angle) < 0x1p-20) return catanf128(y / x);
  // This sum has the sign of sin(2 Re(angle)). Near pi, nothing else is exact enough.
  const bool is_below = Re(x) * Re(y) + Im(x) * Im(y) > 0;
  return Size(Re(angle)) > 2 ? Make(Size(Re(angle)) * (is_below ? -1 : 1), Im(angle)) : angle;
}

// An error is measured by the size of the part that has it, or by the modulus.
enum Measure : uint8_t { kPart, kModulus };

struct Function {
  std::string_view name;
  Measure measure;
  Exact (*unary)(Exact) = nullptr;
  Exact (*binary)(Exact, Exact) = nullptr;
};

constexpr Function kFunctions[] = {
    {"abs", kPart, [](Exact z) { return Make(cabsf128(z), 0); }},
    {"acos", kPart, cacosf128},
    {"acosh", kPart, cacoshf128},
    {"asin", kPart, casinf128},
    {"asinh", kPart, casinhf128},
    {"atan", kPart, catanf128},
    {"atan2", kModulus, nullptr, Atan2},
    {"atanh", kPart, catanhf128},
    {"cbrt", kModulus, [](Exact z) { return cexpf128(Over(clogf128(z), 3)); }},
    {"cosh", kPart, ccoshf128},
    {"cosine", kPart, ccosf128},
    {"divide", kModulus, nullptr, [](Exact a, Exact b) { return a / b; }},
    {"exp2", kModulus, [](Exact z) { return cexpf128(Times(z, Ln2())); }},
    {"exponential", kPart, cexpf128},
    {"exponential-minus-one", kModulus, Expm1},
    {"log", kPart, clogf128},
    {"log-plus-one", kPart, Log1p},
    {"log2", kPart, [](Exact z) { return Over(clogf128(z), Ln2()); }},
    {"logistic", kModulus, Logistic},
    {"power", kModulus, nullptr, [](Exact a, Exact b) { return cexpf128(b * clogf128(a)); }},
    {"rsqrt", kPart, Rsqrt},
    {"sign", kPart, [](Exact z) { return z == 0 ? z : Over(z, cabsf128(z)); }},
    {"sine", kPart, csinf128},
    {"sinh", kPart, csinhf128},
    {"sqrt", kPart, csqrtf128},
    {"tan", kPart, ctanf128},
    {"tanh", kPart, ctanhf128},
};

struct Limits {
  double epsilon, smallest, min_normal, max;
};

template <typename T>
constexpr Limits kLimitsOf = {std::numeric_limits<T>::epsilon(),
                              std::numeric_limits<T>::denorm_min(), std::numeric_limits<T>::min(),
                              std::numeric_limits<T>::max()};

Limits LimitsOf(Type type) { return type == Type::kC64 ? kLimitsOf<float> : kLimitsOf<double>; }

// Where formulas change, and where their steps overflow or underflow.
std::vector<double> EdgeParts(Type type) {
  const auto [epsilon, smallest, min_normal, max] = LimitsOf(type);
  const double overflow = std::log(max);
  std::vector<double> parts = {0,
                               smallest,
                               min_normal / 3,
                               min_normal * 3,
                               std::sqrt(min_normal) / 3,
                               epsilon,
                               1e-3,
                               0.5,
                               std::sqrt(0.5),
                               1 - epsilon / 2,
                               1,
                               1 + epsilon,
                               pi / 2,
                               2,
                               pi,
                               2 * pi,
                               21,
                               overflow + 0.3,
                               overflow * 1.4,
                               overflow * 2.04,
                               overflow / std::numbers::ln2 + 0.2,
                               1e10,
                               std::sqrt(max) * 3,
                               max / 3,
                               max,
                               kInfinity,
                               kNan};
  for (const double part : std::vector(parts)) parts.push_back(-part);
  return parts;
}

// Every pair of edges; parts of any size; and numbers near the circles on which a logarithm is
// zero.
std::vector<eval::Complex> Arguments(Type type) {
  std::vector<eval::Complex> numbers;
  for (const double re : EdgeParts(type)) {
    for (const double im : EdgeParts(type)) numbers.emplace_back(re, im);
  }
  std::mt19937_64 random(static_cast<uint64_t>(type));
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  const Limits limits = LimitsOf(type);
  const auto any = [&] {
    return between(-1, 1) * std::exp2(between(std::log2(limits.smallest), std::log2(limits.max)));
  };
  for (int i = 0; i < 400; ++i) {
    const double size = any();
    const eval::Complex turn = std::polar(1.0, between(-pi, pi) * std::exp2(-(i % 12)));
    numbers.insert(numbers.end(), {{any(), any()},
                                   size * turn,
                                   turn,
                                   turn - 1.0,
                                   {between(-4, 4), between(-4, 4)},
                                   {between(-30, 30), any()}});
  }
  return numbers;
}

struct Operands {
  Literal a;
  Literal b;
};

Operands OperandsOf(Type type, bool is_binary) {
  std::vector<eval::Complex> a = Arguments(type);
  std::vector<eval::Complex> b = a;
  if (is_binary) {
    // Neighbours are often alike in size, and shuffled numbers seldom.
    const std::vector<eval::Complex> all = a;
    std::ranges::shuffle(b, std::mt19937_64(a.size()));
    for (const size_t shift : {0, 1, 6}) {
      a.insert(a.end(), all.begin(), all.end());
      std::ranges::rotate_copy(all, all.begin() + shift, std::back_inserter(b));
    }
  }
  const auto array = [&](const std::vector<eval::Complex>& numbers) {
    Literal wide = Literal::Uninitialized(Type::kC128, {std::ssize(numbers)});
    std::ranges::copy(numbers, wide.mutable_data<eval::Complex>().begin());
    return eval::Convert(wide, type);
  };
  return {array(a), array(b)};
}

std::vector<eval::Complex> Numbers(const Literal& array) {
  const Literal wide = eval::Convert(array, Type::kC128);
  return {wide.data<eval::Complex>().begin(), wide.data<eval::Complex>().end()};
}

struct Expectation {
  Exact value = 0;
  Measure measure = kPart;
  bool signs_count = false;  // Of parts that are zero or infinite.
  double slack = 0;          // An error relative to the modulus that is not counted.
};

// Nothing, where the result has no digits or is a matter of definition.
std::optional<Expectation> Expect(const Function& function, Type type, Exact a, Exact b) {
  Expectation want = {function.unary ? function.unary(a) : function.binary(a, b), function.measure};
  want.signs_count =
      function.unary && !HasNan(a) && !HasNan(want.value) &&
      (IsFinite(a) || Re(a) == 0 || Im(a) == 0 || function.measure == kPart) &&
      (IsFinite(Re(a)) || IsFinite(Im(a)) || (Re(want.value) != 0 && Im(want.value) != 0));
  const auto is_subnormal = [&](Quad x) { return x != 0 && Size(x) < LimitsOf(type).min_normal; };
  if (function.name == "rsqrt" && is_subnormal(Im(a))) want.measure = kModulus;
  if (function.name == "exp2" && IsFinite(Im(a))) want.slack = Size(Im(a)) * 0x1p-52;
  if (function.name == "power" || function.name == "atan2") {
    if (!IsFinite(a) || !IsFinite(b) || !IsFinite(want.value)) return std::nullopt;
    if (function.name == "power") want.slack = cabsf128(b * clogf128(a)) * 0x1p-50;
    // Such a part decides the side of a branch cut or the distance from a pole, and underflows.
    const auto is_lost = [&](Quad x) {
      return x != 0 && Size(x) < cabsf128(a + b) * 0x1p-300 + cabsf128(a - b) * 0x1p-300;
    };
    if (function.name == "atan2" &&
        ((Im(a) == 0 && Im(b) == 0) ||
         std::ranges::any_of(std::array{Re(a), Im(a), Re(b), Im(b)}, is_lost))) {
      return std::nullopt;
    }
  }
  if (!(want.slack < 0x1p-10)) return std::nullopt;
  return want;
}

// In epsilons. Those of a subnormal number are its steps.
double ErrorOf(eval::Complex got, const Expectation& want, const Limits& limits) {
  const auto finite = [](Quad x) { return IsFinite(x) ? Size(x) : 0; };
  const Quad modulus = cabsf128(Make(finite(Re(want.value)), finite(Im(want.value))));
  const auto error = [&](double part, Quad truth, bool signs_count) -> double {
    if (std::isnan(part) || IsNan(truth)) return std::isnan(part) && IsNan(truth) ? 0 : kInfinity;
    if (truth == 0 || !IsFinite(truth)) {
      const bool is_negative = std::signbit(static_cast<double>(truth));
      if (signs_count && std::signbit(part) != is_negative) return kInfinity;
      if (truth != 0) return std::isinf(part) ? 0 : kInfinity;
    }
    // An infinity stands for every number from the largest on.
    const Quad distance =
        std::isinf(part) ? limits.max - (part > 0 ? truth : -truth) : Size(part - truth);
    const Quad scale = want.measure == kPart ? Size(truth) : modulus;
    return (distance - want.slack * modulus) / (scale * limits.epsilon + limits.smallest);
  };
  return std::max(error(got.real(), Re(want.value), want.signs_count && want.measure == kPart),
                  error(got.imag(), Im(want.value), want.signs_count));
}

class ComplexFunctionsTest : public testing::TestWithParam<std::tuple<Function, Type>> {};

TEST_P(ComplexFunctionsTest, HoldOverTheWholeRange) {
  const auto& [function, type] = GetParam();
  const auto [a, b] = OperandsOf(type, function.binary != nullptr);
  const Module module =
      ParseOrDie(fmt::format("a = {0} parameter(0)  b = {0} parameter(1)  r = {1}({2})",
                             ToString(a.shape()), function.name, function.unary ? "a" : "a, b"));
  const std::vector<eval::Complex> x = Numbers(a);
  const std::vector<eval::Complex> y = Numbers(b);
  std::vector<std::pair<size_t, Expectation>> expected;
  for (size_t i = 0; i < x.size(); ++i) {
    if (const auto want = Expect(function, type, Widened(x[i]), Widened(y[i])))
      expected.emplace_back(i, *want);
  }
  ASSERT_GT(expected.size(), 3000);

  const auto check = [&](std::string_view where, const Literal& result, double limit) {
    const std::vector<eval::Complex> got = Numbers(result);
    const auto error = [&](const auto& entry) {
      return ErrorOf(got[entry.first], entry.second, LimitsOf(type));
    };
    const auto worst = std::ranges::max(expected, {}, error);
    const auto& [i, want] = worst;
    RecordProperty(std::string(where), fmt::format("{:.1f}", error(worst)));
    EXPECT_LE(error(worst), limit)
        << std::setprecision(17) << where << ": of " << x[i] << " and " << y[i] << " it gives "
        << got[i] << ", not " << eval::Complex(Re(want.value), Im(want.value));
  };
  ASSERT_OK_AND_ASSIGN(const auto evaluated, EvaluateLeaves(module, {a, b}));
  check("evaluator", evaluated[0], 4);
  for (const Precision precision : {Precision::kDefault, Precision::kHighest}) {
    const std::string name = precision == Precision::kDefault ? "default" : "highest";
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module, {.config = {.precision = precision}, .assemble = false}));
    for (const bool worst_case : {false, true}) {
      ASSERT_OK_AND_ASSIGN(const auto got, Emulate(compiled, {a, b}, {.worst_case = worst_case}));
      check(name + (worst_case ? "_worst_case" : ""), got[0], 8);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, ComplexFunctionsTest,
                         testing::Combine(testing::ValuesIn(kFunctions),
                                          testing::Values(Type::kC64, Type::kC128)),
                         [](const auto& test) {
                           std::string name = fmt::format("{}_{}", std::get<0>(test.param).name,
                                                          Name(std::get<1>(test.param)));
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

// The evaluator and a kernel both give these very numbers.
void ExpectExactly(const Module& module, const std::vector<Literal>& arguments,
                   std::string_view want) {
  ASSERT_OK_AND_ASSIGN(const auto evaluated, EvaluateLeaves(module, arguments));
  ASSERT_OK_AND_ASSIGN(
      const Compiled compiled,
      Compile(module, {.config = {.precision = Precision::kHighest}, .assemble = false}));
  ASSERT_OK_AND_ASSIGN(const auto emulated, Emulate(compiled, arguments, {.worst_case = false}));
  const std::vector<eval::Complex> numbers = Numbers(LiteralOrDie(want));
  for (const Literal& got : {evaluated[0], emulated[0]}) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      EXPECT_THAT(Numbers(got)[i].real(), testing::NanSensitiveDoubleEq(numbers[i].real())) << i;
      EXPECT_THAT(Numbers(got)[i].imag(), testing::NanSensitiveDoubleEq(numbers[i].imag())) << i;
    }
  }
}

TEST(ComplexValuesTest, LimitsAndPartsFarBelowTheModulus) {
  const struct {
    std::string_view op, a, b, want;
  } kCases[] = {
      {"power", "c128[6] {(0,0), (0,0), (1,0), (inf,0), (inf,0), (nan,1)}",
       "c128[6] {(2,1), (-1,0), (nan,inf), (2,0), (-2,0), (0,0)}",
       "c128[6] {(0,0), (inf,0), (1,0), (inf,0), (0,0), (1,0)}"},
      {"power", "c128[4] {(2,0), (2,0), (-0.5,0), (10,0)}",
       "c128[4] {(1000,0), (inf,0), (1e308,0), (-300,0)}",
       "c128[4] {(1.0715086071862673e301,0), (inf,0), (0,0), (1e-300,0)}"},
      {"atan2", "c128[3] {(0,0), (-0,0), (inf,0)}", "c128[3] {(0,0), (-1,0), (1,0)}",
       "c128[3] {(0,0), (-3.141592653589793,0), (1.5707963267948966,0)}"},
      {"divide", "c128[3] {(1e300,1e-300), (1e300,0), (1.7e308,1.7e308)}",
       "c128[3] {(2,0), (1e100,1e-300), (1.7e308,-1.7e308)}",
       "c128[3] {(5e299,5e-301), (1e200,-1e-200), (0,1)}"},
  };
  for (const auto& [op, a, b, want] : kCases) {
    SCOPED_TRACE(want);
    const std::vector<Literal> arguments = {LiteralOrDie(a), LiteralOrDie(b)};
    ExpectExactly(
        ParseOrDie(fmt::format("a = {0} parameter(0)  b = {0} parameter(1)  r = {1}(a, b)",
                               ToString(arguments[0].shape()), op)),
        arguments, want);
  }
}

TEST(ComplexValuesTest, ASquareOverflowsOnlyInThePartThatIsTooLarge) {
  const auto source = formats::DecodeSource("square.mlir", R"(module {
      func.func @main(%z: tensor<3xcomplex<f64>>) -> tensor<3xcomplex<f64>> {
        %0 = chlo.square %z : tensor<3xcomplex<f64>> -> tensor<3xcomplex<f64>>
        return %0 : tensor<3xcomplex<f64>>
      }})");
  ASSERT_OK_AND_ASSIGN(const formats::ReadResult read, formats::ReadModule(*source));
  ExpectExactly(read.module, {LiteralOrDie("c128[3] {(1.5e154,-1e154), (1.7e308,1.7e308), (3,4)}")},
                "c128[3] {(1.25e308,-inf), (0,inf), (-7,24)}");
}

}  // namespace
}  // namespace hlod
