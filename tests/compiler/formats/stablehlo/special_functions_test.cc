// CHLO's special functions, as the evaluator computes them, against the C++ library's in long
// double.
#include <cmath>
#include <limits>
#include <numbers>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "tests/compiler/formats/reading.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using Real = long double;

// The element type is given as MLIR spells it.
Literal Apply(std::string_view name, std::string_view type, std::vector<Literal> operands) {
  const bool is_binary = operands.size() == 2;
  const std::string text = fmt::format(
      "func.func @main(%a: {1}{2}) -> {1} {{ %r = chlo.{0} %a{3} : {1} return %r : {1} }}", name,
      fmt::format("tensor<{}x{}>", operands[0].element_count(), type),
      is_binary ? fmt::format(", %b: tensor<{}x{}>", operands[0].element_count(), type) : "",
      is_binary ? ", %b" : "");
  return eval::Evaluate(Read(text).value(), std::move(operands)).value();
}

Literal ArrayOf(Type type, const std::vector<double>& values) {
  std::string bytes;
  for (const double value : values) bytes += Literal::FromDouble(type, value).bytes();
  return Literal::FromBytes(type, {std::ssize(values)}, bytes);
}

Real InverseErf(Real x) {
  Real low = 0;
  Real high = 7;
  for (int step = 0; step < 140; ++step) {
    const Real middle = (low + high) / 2;
    const bool is_below = x < 0.5 ? std::erf(middle) < x : std::erfc(middle) > 1 - x;
    (is_below ? low : high) = middle;
  }
  return low;
}

// By the definitions, with so many terms that the first corrections account for the rest.
constexpr int kTerms = 2000;

Real Digamma(Real x) {
  const Real far = x + kTerms;
  Real sum = std::log(far) - 1 / (2 * far) - 1 / (12 * far * far) + 1 / (120 * std::pow(far, 4));
  for (int k = kTerms - 1; k >= 0; --k) sum -= 1 / (x + k);
  return sum;
}

Real Zeta(Real s, Real q) {
  const Real far = q + kTerms;
  Real sum = std::pow(far, -s) * (far / (s - 1) + 0.5L + s / (12 * far) -
                                  s * (s + 1) * (s + 2) / (720 * far * far * far));
  for (int k = kTerms - 1; k >= 0; --k) sum += std::pow(q + k, -s);
  return sum;
}

struct Sweep {
  std::string_view name;
  Real (*truth)(Real);
  double from;  // The points lie in a geometric series.
  double to;
  double epsilons;    // Of the type, relative to the truth or to `floor`.
  double floor = 0;   // Around a zero that is not exact, the error is absolute.
  double first = -1;  // The first of two operands.
};

void ExpectAccurate(const Sweep& sweep, Type type) {
  const bool is_binary = sweep.first >= 0;
  const int count = is_binary ? 40 : 400;
  std::vector<double> points(count);
  for (int i = 0; i < count; ++i) {
    points[i] = sweep.from * std::pow(sweep.to / sweep.from, i / (count - 1.0));
  }
  std::vector<Literal> operands = {ArrayOf(type, points)};
  if (is_binary) operands.insert(operands.begin(), ArrayOf(type, std::vector(count, sweep.first)));
  const Literal results = Apply(sweep.name, Name(type), operands);
  Real worst = 0;
  for (int i = 0; i < count; ++i) {
    const Real truth = sweep.truth(operands.back().DoubleAt(i));
    const Real error = std::abs(results.DoubleAt(i) - truth);
    ASSERT_FALSE(std::isnan(error)) << sweep.name << " of " << points[i];
    if (error > 0) worst = std::max(worst, error / std::max<Real>(std::abs(truth), sweep.floor));
  }
  EXPECT_LE(std::ldexp(worst, Info(type).mantissa_bits), sweep.epsilons)
      << sweep.name << " of " << Name(type) << " from " << sweep.from;
}

TEST(SpecialFunctionsTest, AreWithinAFewEpsilons) {
  const auto erfc = [](Real x) { return std::erfc(x); };
  const auto lgamma = [](Real x) { return std::lgamma(x); };
  const auto i1e = [](Real x) { return std::cyl_bessel_il(1, x) * std::exp(-x); };
  const Sweep kSweeps[] = {
      {"atan", [](Real x) { return std::atan(x); }, 1e-9, 1e9, 4},
      {"erfc", erfc, 1e-6, 9, 4},
      {"erfc", erfc, -1e-6, -40, 4},
      {"erf_inv", InverseErf, 1e-9, 0.5, 4},
      {"erf_inv", InverseErf, 0.5, 0.9999999, 4},
      {"erf_inv", InverseErf, 0.9999, 0.9999999, 4},
      {"bessel_i1e", i1e, 1e-9, 5000, 4},
      {"lgamma", lgamma, 1e-30, 1e30, 4},
      {"lgamma", lgamma, 0.3, 5, 4},
      {"lgamma", lgamma, -0.01, -90.5, 8, 1},
      {"digamma", Digamma, 1e-9, 1e9, 4, 1},
      {"digamma", Digamma, -0.01, -90.5, 8, 1},
      {"zeta", [](Real q) { return Zeta(1.125, q); }, 1e-3, 1e6, 4, 0, 1.125},
      {"zeta", [](Real q) { return Zeta(12, q); }, 0.1, 100, 4, 0, 12},
      {"zeta", [](Real q) { return Zeta(3, q); }, -0.1, -90.3, 4, 1, 3},
      {"polygamma", Digamma, 0.01, 100, 4, 1, 0},
      {"polygamma", [](Real x) { return Zeta(2, x); }, -0.1, -90.3, 4, 0, 1},
      {"polygamma", [](Real x) { return -24 * Zeta(5, x); }, 0.01, 1000, 4, 0, 4},
  };
  for (const Sweep& sweep : kSweeps) {
    for (const Type type : {Type::kF32, Type::kF64}) ExpectAccurate(sweep, type);
  }
  ExpectAccurate({"erfc", erfc, 9, 26, 4}, Type::kF64);
  ExpectAccurate({"erf_inv", InverseErf, 1 - 1e-13, 1 - 1e-16, 4}, Type::kF64);
  ExpectAccurate({"lgamma", lgamma, 0.01, 1000, 0.5}, Type::kBF16);
}

TEST(SpecialFunctionsTest, GiveExactValuesAtTheEdges) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const struct {
    std::string_view name;
    std::vector<double> a, b, want;
  } kCases[] = {
      {"erfc", {-kInf, kInf, 1e30, kNan}, {}, {2, 0, 0, kNan}},
      {"erf_inv", {0, -0.0, 1, -1, 1.5, kNan}, {}, {0, -0.0, kInf, -kInf, kNan, kNan}},
      {"bessel_i1e", {0, kInf, kNan}, {}, {0, 0, kNan}},
      {"lgamma", {1, 2, 0, -3, kInf, -kInf, kNan}, {}, {0, 0, kInf, kInf, kInf, kInf, kNan}},
      {"digamma", {0, -2, kInf, -kInf, kNan}, {}, {kNan, kNan, kInf, kNan, kNan}},
      {"zeta",
       {1, 0.5, 2, 3, 2.5, 1e30, 2},
       {2, 2, -1, -1, -0.5, 1, kInf},
       {kInf, kNan, kInf, kNan, kNan, 1, 0}},
      {"polygamma", {-1, 0.5, 1}, {1, 1, 0}, {kNan, kNan, kInf}},
  };
  for (const auto& [name, a, b, want] : kCases) {
    for (const Type type : {Type::kF32, Type::kF64}) {
      std::vector<Literal> operands = {ArrayOf(type, a)};
      if (!b.empty()) operands.push_back(ArrayOf(type, b));
      const Literal results = Apply(name, Name(type), operands);
      for (size_t i = 0; i < want.size(); ++i) {
        const double got = results.DoubleAt(i);
        const bool is_same = got == want[i] && std::signbit(got) == std::signbit(want[i]);
        EXPECT_TRUE(std::isnan(want[i]) ? std::isnan(got) : is_same)
            << name << " of " << Name(type) << " " << a[i] << " gives " << got;
      }
    }
  }
}

TEST(SpecialFunctionsTest, NextAfterTakesOneStep) {
  const struct {
    std::string_view type, from, toward, want;
  } kCases[] = {
      {"f32", "f32[8] {1, 1, -1, 0, -0, 1e-45, inf, 0}", "f32[8] {2, 0, -2, -1, 1, -1, 0, -0}",
       "f32[8] {1.0000001, 0.99999994, -1.0000001, -1e-45, 1e-45, 0, 3.4028235e38, -0}"},
      {"bf16", "bf16[2] {nan, 1}", "bf16[2] {1, nan}", "bf16[2] {nan, nan}"},
      {"f8E5M2FNUZ", "f8e5m2fnuz[1] {-7.6e-6}", "f8e5m2fnuz[1] {1}", "f8e5m2fnuz[1] {0}"},
  };
  for (const auto& [type, from, toward, want] : kCases) {
    EXPECT_EQ(Apply("next_after", type, {LiteralOrDie(from), LiteralOrDie(toward)}),
              LiteralOrDie(want));
  }
}

}  // namespace
}  // namespace hlod::formats
