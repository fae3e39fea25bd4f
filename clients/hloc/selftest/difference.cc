// Finds the element of a result that is furthest off.
#include "clients/hloc/selftest/difference.h"

#include <cmath>
#include <limits>

#include "support/format.h"

namespace hlod {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Literal AsReals(const Literal& x) {
  return IsComplex(x.type()) ? x.Reinterpret(RealPart(x.type()), {2 * x.element_count()}) : x;
}

double RootMeanSquare(const Literal& x) {
  double sum = 0;
  for (int64_t i = 0; i < x.element_count(); ++i) {
    if (const double value = x.DoubleAt(i); std::isfinite(value)) sum += value * value;
  }
  return std::sqrt(sum / x.element_count());
}

double FloatError(double got, double want, double typical) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  if (!std::isfinite(got) || !std::isfinite(want)) return kInfinity;
  return std::abs(got - want) / (std::abs(want) + typical);
}

}  // namespace

Difference WorstDifference(const Literal& got, const Literal& want) {
  if (got.bytes() == want.bytes()) return {};
  const Literal a = AsReals(got);
  const Literal b = AsReals(want);
  const size_t width = ByteWidth(b.type());
  const double typical = RootMeanSquare(b);
  double worst = 0;
  int64_t place = 0;
  for (int64_t i = 0; i < b.element_count(); ++i) {
    if (a.bytes().substr(i * width, width) == b.bytes().substr(i * width, width)) continue;
    const double error =
        IsFloat(b.type()) ? FloatError(a.DoubleAt(i), b.DoubleAt(i), typical) : kInfinity;
    if (error <= worst) continue;
    worst = error;
    place = i;
  }
  return {worst, fmt::format("number {} of {} is {}, not {}", place, b.element_count(),
                             a.DoubleAt(place), b.DoubleAt(place))};
}

Difference WorstDifference(std::span<const Literal> got, std::span<const Literal> want) {
  Difference worst;
  for (size_t i = 0; i < want.size(); ++i) {
    const auto [error, where] = WorstDifference(got[i], want[i]);
    if (error > worst.error) worst = {error, fmt::format("in result {}, {}", i, where)};
  }
  return worst;
}

}  // namespace hlod
