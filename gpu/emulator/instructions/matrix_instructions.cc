// Tensor-core instructions. All their operands are tiles of 8 rows by 16 bytes, a register each:
// lane L holds the four bytes at position L % 4 of row L / 4.
#include <array>
#include <bit>
#include <cstdint>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"
#include "gpu/emulator/instructions/worst_case.h"
#include "gpu/emulator/machine/grid.h"

namespace hlod::emulator {
namespace {

constexpr int kTileRows = 8;
constexpr int kLanesPerRow = 4;

void CheckWholeWarp(Warp& warp, const Operation& operation, LaneMask lanes) {
  if (lanes == kAllLanes) return;
  warp.Fail(operation.line, std::countr_zero(lanes),
            fmt::format("a matrix instruction needs all 32 lanes, but has {:#x}", lanes));
}

void RequireWholeWarp(Decoder& d) {
  d.Require("sync");
  d.Require("aligned");
  d.builder().Gather(d.Constant(kAllLanes));
  d.Emit(CheckWholeWarp, {}, {});
}

// Of a tile of 16-bit elements.
void Transpose(Warp& warp, const Operation& operation, LaneMask lanes) {
  const auto* tile = warp.Lanes<uint32_t>(operation.input(0));
  const auto at = [&](int row, int column) {
    return tile[row * kLanesPerRow + column / 2] >> column % 2 * 16 & 0xffff;
  };
  PerLane<uint32_t> transposed;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int row = lane / kLanesPerRow;
    const int column = lane % kLanesPerRow * 2;
    transposed[lane] = at(column, row) | at(column + 1, row) << 16;
  }
  warp.Write(operation.regs[0], transposed, lanes);
}

// From four registers in which lane 8t + r holds row r of tile t, to a register for each tile.
void RowsToTiles(Warp& warp, const Operation& operation, LaneMask lanes) {
  std::array<PerLane<uint32_t>, 4> tiles;
  for (int word = 0; word < kLanesPerRow; ++word) {
    const auto* rows = warp.Lanes<uint32_t>(operation.input(word));
    for (int lane = 0; lane < kWarpSize; ++lane) {
      tiles[lane / kTileRows][lane % kTileRows * kLanesPerRow + word] = rows[lane];
    }
  }
  for (int t = 0; t < operation.output_count; ++t) warp.Write(operation.regs[t], tiles[t], lanes);
}

void TilesToRows(Warp& warp, const Operation& operation, LaneMask lanes) {
  std::array<PerLane<uint32_t>, kLanesPerRow> rows{};
  for (int t = 0; t < operation.reg_count - operation.output_count; ++t) {
    const auto* tile = warp.Lanes<uint32_t>(operation.input(t));
    for (int lane = 0; lane < kWarpSize; ++lane) {
      rows[lane % kLanesPerRow][t * kTileRows + lane / kLanesPerRow] = tile[lane];
    }
  }
  for (int word = 0; word < kLanesPerRow; ++word)
    warp.Write(operation.regs[word], rows[word], lanes);
}

// ldmatrix and stmatrix: the first 8, 16 or 32 lanes each move one row.
void DecodeTileTransfer(Decoder& d) {
  RequireWholeWarp(d);
  d.Require("m8n8");
  d.Require("b16");
  const int count = 1 << d.RequireOneOf({"x1", "x2", "x4"});
  MemoryAccess access{.space = TakeSpace(d),
                      .element_bytes = 4,
                      .elements = kLanesPerRow,
                      .lanes = static_cast<LaneMask>(LowBits(count * kTileRows))};
  d.RefuseUnless(access.space == Space::kShared || access.space == Space::kGeneric);
  const bool loads = d.opcode() == "ldmatrix";
  const Reg address = Address(d, loads, access);
  Regs tiles = loads ? d.Temporaries(count, false) : d.Sources(1, count, kB32);
  if (loads) d.Emit(RowsToTiles, tiles, EmitLoad(d, access, address));
  if (d.Take("trans")) {
    for (Reg& tile : tiles) tile = d.Compute(Transpose, false, {tile});
  }
  if (loads) return d.SetAll(0, kB32, tiles);
  const Regs rows = d.Temporaries(kLanesPerRow, false);
  d.Emit(TilesToRows, rows, tiles);
  EmitStore(d, access, address, rows);
}

void DecodeMoveMatrix(Decoder& d) {
  RequireWholeWarp(d);
  for (const std::string_view modifier : {"m8n8", "trans", "b16"}) d.Require(modifier);
  d.Set(0, kB32, d.Compute(Transpose, false, {d.Source(1, kB32)}));
}

constexpr int kM = 16;
constexpr int kN = 8;
constexpr int kMaxK = 16;
constexpr int kAccumulators = kM * kN / kWarpSize;

enum Element : uint8_t { kHalf, kBrainFloat, kTensorFloat };

using Row = std::array<float, kMaxK>;

// Stores a tile's elements in eight rows, from the `position`th tile's worth of columns on.
void Unpack(const uint32_t* tile, Element element, int position, Row* rows) {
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
  if (element == kHalf) return unpack_halves([](uint32_t bits) { return FromF16(bits); });
  if (element == kBrainFloat) return unpack_halves([](uint32_t bits) { return FromBF16(bits); });
  for (int lane = 0; lane < kWarpSize; ++lane) {
    rows[lane / kLanesPerRow][kLanesPerRow * position + lane % kLanesPerRow] =
        std::bit_cast<float>(tile[lane] >> kTF32Padding << kTF32Padding);
  }
}

// The inputs are the f32 accumulators, then for each step along k the upper and the lower tile of A
// and the tile of B's transpose. Products are exact, and at best the sum is rounded once.
HLOD_CLONE_FOR_FMA void MultiplyTiles(Warp& warp, const Operation& operation, LaneMask lanes) {
  const auto element = static_cast<Element>(operation.immediate);
  const int steps = (operation.reg_count - 2 * kAccumulators) / 3;
  std::array<Row, kM> a;
  std::array<Row, kN> b_transposed;
  for (int step = 0; step < steps; ++step) {
    Row* const destinations[] = {a.data(), a.data() + kTileRows, b_transposed.data()};
    for (int i = 0; i < 3; ++i) {
      const Reg tile = operation.input(kAccumulators + 3 * step + i);
      Unpack(warp.Lanes<uint32_t>(tile), element, step, destinations[i]);
    }
  }
  const int depth = steps * (element == kTensorFloat ? 4 : 8);
  std::array<std::array<double, kN>, kMaxK> b;
  for (int k = 0; k < depth; ++k) {
    for (int n = 0; n < kN; ++n) b[k][n] = b_transposed[n][k];
  }
  std::array<PerLane<uint32_t>, kAccumulators> results;
  const Accumulator accumulator = {warp.grid().options().worst_case};
  for (int m = 0; m < kM; ++m) {
    const auto index = [m](int n) { return m / kTileRows * 2 + n % 2; };
    const auto lane = [m](int n) { return m % kTileRows * kLanesPerRow + n / 2; };
    std::array<double, kN> sums{};
    for (int n = 0; n < kN; ++n) {
      sums[n] += std::bit_cast<float>(warp.Lanes<uint32_t>(operation.input(index(n)))[lane(n)]);
    }
    for (int k = 0; k < depth; ++k) {
      for (int n = 0; n < kN; ++n) accumulator.Add(sums[n], a[m][k] * b[k][n]);
    }
    for (int n = 0; n < kN; ++n) results[index(n)][lane(n)] = ToStorage(CanonicalNan(sums[n]));
  }
  for (int i = 0; i < kAccumulators; ++i) warp.Write(operation.regs[i], results[i], lanes);
}

Regs Accumulators(Decoder& d, DataType type) {
  if (type.format == kF32) return d.Sources(3, kAccumulators, type);
  Regs values;
  for (const Reg pair : d.Sources(3, kAccumulators / 2, kB32)) {
    for (const int half : {0, 1}) values.push_back(WidenFloat(d, Extract(d, pair, 16, half), kF16));
  }
  return values;
}

void DecodeMultiplyAccumulate(Decoder& d) {
  RequireWholeWarp(d);
  d.RefuseUnless(d.TakeOneOf({"row"}) == 0 && d.TakeOneOf({"col"}) == 0, "it needs .row.col");
  const int depth = 4 << d.RequireOneOf({"m16n8k4", "m16n8k8", "m16n8k16"});
  const DataType result = d.TakeType();
  const DataType factor = d.TakeType();
  const bool types_agree =
      d.TakeType().format == factor.format && d.TakeType().format == result.format;
  const int steps = depth * factor.bits / 128;
  const bool known = factor.format == kF16 || factor.format == kBF16 || factor.format == kTF32;
  const bool accumulates =
      result.format == kF32 || (result.format == kF16 && factor.format == kF16);
  if (!types_agree || !known || !accumulates || steps < 1 || steps > 2) {
    return d.Refuse("this shape and these types are not known");
  }
  Regs inputs = Accumulators(d, result);
  const Regs a = d.Sources(1, 2 * steps, kB32);
  const Regs b = d.Sources(2, steps, kB32);
  for (int step = 0; step < steps; ++step) {
    inputs.insert(inputs.end(), {a[2 * step], a[2 * step + 1], b[step]});
  }
  Regs sums = d.Temporaries(kAccumulators, false);
  d.Emit(MultiplyTiles, sums, inputs).immediate = factor.format == kF16    ? kHalf
                                                  : factor.format == kBF16 ? kBrainFloat
                                                                           : kTensorFloat;
  if (result.format == kF16) {
    for (Reg& sum : sums) sum = RoundFloat(d, sum, kF16);
    sums = {Pack(d, std::span(sums).first(2), 16), Pack(d, std::span(sums).last(2), 16)};
  }
  d.SetAll(0, kB32, sums);
}

constexpr InstructionInfo kInstructions[] = {
    {"ldmatrix", DecodeTileTransfer},
    {"mma", DecodeMultiplyAccumulate},
    {"movmatrix", DecodeMoveMatrix},
    {"stmatrix", DecodeTileTransfer},
};

}  // namespace

std::span<const InstructionInfo> MatrixInstructions() { return kInstructions; }

}  // namespace hlod::emulator
