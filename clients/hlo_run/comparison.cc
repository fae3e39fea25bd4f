// The tolerances of `--check`, and the parts of a solver's outputs that it passes over.
#include "clients/hlo_run/comparison.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/hlo/literal.h"

namespace hlod {
namespace {

using launch::Solver;

// Relative. Sums in another order and `.approx` instructions stay far within it.
double ToleranceOf(Type type) {
  if (type == Type::kF64) return 1e-9;
  return std::clamp(std::ldexp(4, -Info(type).mantissa_bits), 1e-3, 0.5);
}

Literal Elements(Type type, std::string_view bytes) {
  const int64_t count = std::ssize(bytes) / ByteWidth(type);
  return Literal::FromBytes(type, {count}, bytes.substr(0, count * ByteWidth(type)));
}

// An element that is small by cancellation has the error of a large one. The huge numbers that
// stand for a mask must not count, and they are the same on both sides.
double Scale(const Literal& got, const Literal& want) {
  double largest_that_differs = 0;
  std::vector<double> ordinary;
  for (int64_t i = 0; i < want.element_count(); ++i) {
    const double magnitude = std::abs(want.DoubleAt(i));
    if (magnitude == 0 || !std::isfinite(magnitude)) continue;
    if (magnitude < 1e4) ordinary.push_back(magnitude);
    if (got.DoubleAt(i) != want.DoubleAt(i)) {
      largest_that_differs = std::max(largest_that_differs, magnitude);
    }
  }
  if (ordinary.empty()) return largest_that_differs;
  const auto median = ordinary.begin() + (std::ssize(ordinary) - 1) / 2;
  std::ranges::nth_element(ordinary, median);
  return std::max(*median, largest_that_differs);
}

std::string DifferenceAs(Type type, double tolerance, std::string_view got_bytes,
                         std::string_view want_bytes) {
  const Literal got = Elements(type, got_bytes);
  const Literal want = Elements(type, want_bytes);
  const double allowed = tolerance * Scale(got, want);
  const auto differs = [&](int64_t i) {
    const double a = got.DoubleAt(i);
    const double b = want.DoubleAt(i);
    if (!std::isfinite(a) || !std::isfinite(b)) return a != b && !(std::isnan(a) && std::isnan(b));
    return std::abs(a - b) > allowed;
  };
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < want.element_count(); ++i) {
    if (differs(i) && count++ == 0) first = i;
  }
  if (count == 0) return "";
  return fmt::format("{} of {} elements of {} differ, and element {} is {:.9g} instead of {:.9g}",
                     count, want.element_count(), Name(type), first, got.DoubleAt(first),
                     want.DoubleAt(first));
}

std::string DifferenceOfBytes(std::string_view got, std::string_view want) {
  const size_t first = std::ranges::mismatch(got, want).in1 - got.begin();
  return fmt::format("byte {} of {} is {:#04x} instead of {:#04x}", first, want.size(),
                     static_cast<uint8_t>(got[first]), static_cast<uint8_t>(want[first]));
}

// The other triangle is workspace, and a matrix that is not positive definite is left half done.
void IgnoreAllButTheFactor(const Solver& solver, std::string& got, std::string_view want,
                           std::string_view info) {
  const Literal failures = Elements(Type::kS32, info);
  const int64_t n = solver.n();
  const int64_t width = ByteWidth(static_cast<Type>(solver.type()));
  for (int64_t i = 0; i < solver.batch() * n * n; ++i) {
    const int64_t row = i % n;
    const int64_t column = i / n % n;
    if (failures.IntegerAt(i / (n * n)) != 0 || (solver.lower() ? row < column : row > column)) {
      got.replace(i * width, width, want.substr(i * width, width));
    }
  }
}

}  // namespace

// Each of a kernel's operations is a type and a name, such as "bf16 store".
Comparison::Comparison(const launch::Kernel& kernel) {
  for (const std::string& operation : kernel.operations()) {
    const std::optional<Type> type = TypeFromName(operation.substr(0, operation.find(' ')));
    if (!type || !IsFloat(RealPart(*type))) continue;
    Allow(RealPart(*type));
    if (operation.ends_with(" store")) types_.push_back(RealPart(*type));
  }
}

Comparison::Comparison(const launch::LibraryCall& call) {
  const Type type = RealPart(static_cast<Type>(call.has_matmul() ? call.matmul().result().type()
                                               : call.has_convolution() ? call.convolution().type()
                                               : call.has_fft()         ? call.fft().real_type()
                                                                        : call.solver().type()));
  if (!IsFloat(type)) return;
  types_ = {type};
  Allow(type);
  // TF32 has the mantissa of f16, and a library may truncate to it or round.
  if (call.matmul().allow_tf32() || call.convolution().allow_tf32()) Allow(Type::kF16);
}

void Comparison::Allow(Type type) { tolerance_ = std::max(tolerance_, ToleranceOf(type)); }

std::string Comparison::Difference(std::string_view got, std::string_view want) const {
  if (got == want) return "";
  std::string first;
  for (const Type type : types_) {
    if (want.size() % ByteWidth(type) != 0) continue;
    const std::string difference = DifferenceAs(type, tolerance_, got, want);
    if (difference.empty()) return "";
    if (first.empty()) first = difference;
  }
  return first.empty() ? DifferenceOfBytes(got, want) : first;
}

void IgnoreUnspecified(const launch::LibraryCall& call, std::vector<std::string>& got,
                       const std::vector<std::string>& want) {
  if (!call.has_solver()) return;
  switch (call.solver().routine()) {
    case Solver::POTRF:
      IgnoreAllButTheFactor(call.solver(), got[0], want[0], want[1]);
      break;
    case Solver::GEEV:  // Its values come in any order.
      got[1] = want[1];
      [[fallthrough]];
    case Solver::SYEVD:
    case Solver::GESVD:
    case Solver::GESVDJ:
      // A vector's sign is free. The values are second, and the status last.
      for (size_t i = 0; i + 1 < got.size(); ++i) {
        if (i != 1) got[i] = want[i];
      }
      break;
    default:
      break;
  }
}

}  // namespace hlod
