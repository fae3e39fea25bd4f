// Widens the factors of tensor cores, and sums their products.
#include "gpu/emulator/instructions/tiles.h"

#include <algorithm>
#include <bit>

#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/worst_case.h"
#include "gpu/emulator/machine/grid.h"

namespace hlod::emulator {
namespace {

constexpr int kM = 2 * kTileRows;
constexpr int kN = kTileRows;

void CheckWholeWarp(Warp& warp, const Operation& operation, LaneMask lanes) {
  if (lanes == kAllLanes) return;
  warp.Fail(operation.line, std::countr_zero(lanes),
            fmt::format("a matrix instruction needs all 32 lanes, but has {:#x}", lanes));
}

HLOD_CLONE_FOR_FMA void Multiply(Warp& warp, const Operation& operation, const FactorRow* a,
                                 const FactorRow* columns, int depth, bool adds) {
  std::array<std::array<double, kN>, FactorRow().size()> b;
  for (int k = 0; k < depth; ++k) {
    for (int n = 0; n < kN; ++n) b[k][n] = columns[n][k];
  }
  std::array<PerLane<uint32_t>, kSumsPerLane> results;
  const Accumulator accumulator = {warp.grid().options().worst_case};
  for (int m = 0; m < kM; ++m) {
    const auto index = [m](int n) { return m / kTileRows * 2 + n % 2; };
    const auto lane = [m](int n) { return m % kTileRows * kLanesPerRow + n / 2; };
    std::array<double, kN> sums{};
    for (int n = 0; n < kN && adds; ++n) {
      sums[n] += std::bit_cast<float>(warp.Lanes<uint32_t>(operation.input(index(n)))[lane(n)]);
    }
    for (int k = 0; k < depth; ++k) {
      for (int n = 0; n < kN; ++n) accumulator.Add(sums[n], a[m][k] * b[k][n]);
    }
    for (int n = 0; n < kN; ++n) results[index(n)][lane(n)] = ToStorage(CanonicalNan(sums[n]));
  }
  for (int i = 0; i < kSumsPerLane; ++i) warp.Write(operation.regs[i], results[i], kAllLanes);
}

}  // namespace

std::optional<Factor> FactorOf(DataType type) {
  if (type.format == kF16) return kHalf;
  if (type.format == kBF16) return kBrainFloat;
  return type.format == kTF32 ? std::optional(kTensorFloat) : std::nullopt;
}

float Widen(Factor factor, uint32_t bits) {
  if (factor == kTensorFloat) return std::bit_cast<float>(bits >> kTF32Padding << kTF32Padding);
  return factor == kHalf ? FromF16(bits) : FromBF16(bits);
}

void UnpackTile(const uint32_t* tile, Factor factor, int position, FactorRow* rows) {
  const auto unpack_halves = [&](auto widen) {
    std::array<float, 2 * kWarpSize> values;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      values[2 * lane] = widen(tile[lane] & 0xffff);
      values[2 * lane + 1] = widen(tile[lane] >> 16);
    }
    for (int row = 0; row < kTileRows; ++row) {
      std::copy_n(&values[8 * row], 8, &rows[row][8 * position]);
    }
  };
  if (factor == kHalf) return unpack_halves([](uint32_t bits) { return FromF16(bits); });
  if (factor == kBrainFloat) return unpack_halves([](uint32_t bits) { return FromBF16(bits); });
  for (int lane = 0; lane < kWarpSize; ++lane) {
    rows[lane / kLanesPerRow][kLanesPerRow * position + lane % kLanesPerRow] =
        Widen(kTensorFloat, tile[lane]);
  }
}

void MultiplyRows(Warp& warp, const Operation& operation, const FactorRow* rows,
                  const FactorRow* columns, int depth, bool adds) {
  Multiply(warp, operation, rows, columns, depth, adds);
}

void RequireWholeWarp(Decoder& d) {
  d.Require("sync");
  d.Require("aligned");
  d.builder().Gather(d.Constant(kAllLanes));
  d.Emit(CheckWholeWarp, {}, {});
}

}  // namespace hlod::emulator
