// The error bound of each approximate instruction, and a result that is that far off.
#include "gpu/emulator/instructions/worst_case.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>

#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/machine/grid.h"

namespace hlod::emulator {
namespace {

// Either a number of steps from the correctly rounded result, or a distance from the true one.
struct Bound {
  std::string_view opcode;
  FloatFormat format;
  double (*truth)(double a, double b);
  int ulps = 0;
  double (*distance)(double a, double truth) = nullptr;
};

double Exp2(double a, double) { return std::exp2(a); }
double Tanh(double a, double) { return std::tanh(a); }

template <int kTenthsOfBits>
double Relative(double, double truth) {
  return std::abs(truth) * std::exp2(-kTenthsOfBits / 10.0);
}

// The manual promises nothing beyond 100 pi.
double OfWave(double a, double) {
  return std::exp2(std::abs(a) <= 2 * std::numbers::pi ? -20.5 : -14.7);
}

double OfLogarithm(double a, double truth) {
  return 0x1p-22 * (a > 0.5 && a < 2 ? 1 : std::abs(truth));
}

constexpr Bound kBounds[] = {
    {"cos", kF32, [](double a, double) { return std::cos(a); }, 0, OfWave},
    {"div", kF32, [](double a, double b) { return a / b; }, 2},
    {"ex2", kF32, Exp2, 2},
    {"ex2", kF16, Exp2, 0, Relative<99>},
    {"ex2", kBF16, Exp2, 0, Relative<70>},
    {"lg2", kF32, [](double a, double) { return std::log2(a); }, 0, OfLogarithm},
    {"rcp", kF32, [](double a, double) { return 1 / a; }, 1},
    {"rsqrt", kF32, [](double a, double) { return 1 / std::sqrt(a); }, 0, Relative<229>},
    {"sin", kF32, [](double a, double) { return std::sin(a); }, 0, OfWave},
    {"sqrt", kF32, [](double a, double) { return std::sqrt(a); }, 0, Relative<230>},
    {"tanh", kF32, Tanh, 0, Relative<110>},
    {"tanh", kF16, Tanh, 0, [](double, double) { return std::exp2(-10.987); }},
    {"tanh", kBF16, Tanh, 0, [](double, double) { return 0x1p-8; }},
};

// The error is up or down by a hash of the operands: equal ones give equal results, as on a GPU.
bool ErrsUpward(float a, float b) {
  uint64_t bits = uint64_t{std::bit_cast<uint32_t>(a)} << 32 | std::bit_cast<uint32_t>(b);
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
  return bits >> 63 != 0;
}

float WorstResult(const Bound& bound, float best, float a, float b) {
  // The manual's tables give these results.
  const bool is_tabled = a == 0 || !std::isfinite(a) || !std::isfinite(best) ||
                         (bound.opcode == "tanh" && !std::isnormal(a));
  // It does not promise this, but libdevice makes its powers of two so, even for f64.
  const bool is_power = bound.opcode == "ex2" && a == std::trunc(a);
  if (is_tabled || is_power || (best == 0 && bound.distance == nullptr)) return best;
  const FloatFormat format = bound.format;
  const double truth = bound.truth(a, b);
  const bool upward = ErrsUpward(a, b);
  const uint64_t nearest = Encode(format, Rounding::kNearestEven, truth);
  if (bound.distance == nullptr) {
    const int64_t size = nearest & ~format.sign_mask();
    const int64_t moved = size + (upward ? bound.ulps : -bound.ulps);
    return std::copysign(Decode(format, std::clamp<int64_t>(moved, 0, format.largest())), truth);
  }
  const double distance = bound.distance(a, truth);
  const double edge = Decode(format, upward ? Encode(format, Rounding::kDown, truth + distance)
                                            : Encode(format, Rounding::kUp, truth - distance));
  return std::abs(edge - truth) <= distance ? edge : Decode(format, nearest);
}

void AddError(Warp& warp, const Operation& operation, LaneMask lanes) {
  PerLane<uint32_t> results;
  std::copy_n(warp.Lanes<uint32_t>(operation.input(0)), kWarpSize, results.begin());
  if (warp.grid().options().worst_case) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto input = [&](int i) {
        return std::bit_cast<float>(warp.Lanes<uint32_t>(operation.input(i))[lane]);
      };
      results[lane] =
          ToStorage(WorstResult(kBounds[operation.immediate], input(0), input(1), input(2)));
    }
  }
  warp.Write(operation.regs[0], results, lanes);
}

}  // namespace

Reg WithApproximationError(Decoder& d, FloatFormat format, Reg result, Reg first, Reg last) {
  const Bound* bound = std::ranges::find_if(
      kBounds, [&](const Bound& row) { return row.opcode == d.opcode() && row.format == format; });
  // The manual has no bound for f64.
  if (bound == std::end(kBounds)) return result;
  return d.Compute(AddError, false, {result, first, last}, bound - kBounds);
}

}  // namespace hlod::emulator
