// The tensor-core instructions of one warp: `mma`, and those that move its tiles.
#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/tiles.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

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

// The inputs are the f32 accumulators, then for each step along k the upper and the lower tile of A
// and the tile of B's transpose.
void MultiplyTiles(Warp& warp, const Operation& operation, LaneMask) {
  const auto factor = static_cast<Factor>(operation.immediate);
  const int steps = (operation.reg_count - 2 * kSumsPerLane) / 3;
  std::array<FactorRow, 3 * kTileRows> rows;
  for (int i = 0; i < 3 * steps; ++i) {
    UnpackTile(warp.Lanes<uint32_t>(operation.input(kSumsPerLane + i)), factor, i / 3,
               &rows[i % 3 * kTileRows]);
  }
  MultiplyRows(warp, operation, rows.data(), &rows[2 * kTileRows], steps * PerTileRow(factor),
               true);
}

// The inputs are the s32 accumulators, A's four tiles and B's two. The immediate's bits say
// whether the bytes of A and of B are signed, and whether sums saturate.
void MultiplyByteTiles(Warp& warp, const Operation& operation, LaneMask lanes) {
  using Bytes = std::array<int16_t, 32>;
  const auto row_of = [&](int first_half, int second_half, int row, bool is_signed) {
    Bytes bytes;
    for (int k = 0; k < std::ssize(bytes); ++k) {
      const Reg tile = operation.input(kSumsPerLane + (k < 16 ? first_half : second_half));
      const uint8_t byte = warp.Lanes<uint32_t>(tile)[row * kLanesPerRow + k % 16 / 4] >> k % 4 * 8;
      bytes[k] = is_signed ? static_cast<int8_t>(byte) : byte;
    }
    return bytes;
  };
  std::array<Bytes, kTileRows> b_transposed;
  for (int n = 0; n < kTileRows; ++n)
    b_transposed[n] = row_of(4, 5, n, (operation.immediate & 2) != 0);
  std::array<PerLane<uint32_t>, kSumsPerLane> results;
  for (int m = 0; m < 2 * kTileRows; ++m) {
    const int half = m / kTileRows;
    const Bytes a = row_of(half, 2 + half, m % kTileRows, (operation.immediate & 1) != 0);
    for (int n = 0; n < kTileRows; ++n) {
      const int index = half * 2 + n % 2;
      const int lane = m % kTileRows * kLanesPerRow + n / 2;
      const int64_t sum =
          std::inner_product(a.begin(), a.end(), b_transposed[n].begin(),
                             int64_t{warp.Lanes<int32_t>(operation.input(index))[lane]});
      const bool saturates = (operation.immediate & 4) != 0;
      results[index][lane] = saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
    }
  }
  for (int i = 0; i < kSumsPerLane; ++i) warp.Write(operation.regs[i], results[i], lanes);
}

void DecodeByteProduct(Decoder& d) {
  const std::array types = {d.TakeType(), d.TakeType(), d.TakeType(), d.TakeType()};
  const auto is_sum = [](DataType type) { return type.is_signed() && type.bits == 32; };
  const auto is_byte = [](DataType type) { return type.is_integer() && type.bits == 8; };
  if (!is_sum(types[0]) || !is_byte(types[1]) || !is_byte(types[2]) || !is_sum(types[3]))
    return d.Refuse("this shape and these types are not known");
  Regs inputs = d.Sources(3, kSumsPerLane, kB32);
  for (const Reg tile : d.Sources(1, 4, kB32)) inputs.push_back(tile);
  for (const Reg tile : d.Sources(2, 2, kB32)) inputs.push_back(tile);
  const Regs sums = d.Temporaries(kSumsPerLane, false);
  d.Emit(MultiplyByteTiles, sums, inputs).immediate = (types[1].is_signed() ? 1 : 0) |
                                                      (types[2].is_signed() ? 2 : 0) |
                                                      (d.Take("satfinite") ? 4 : 0);
  d.SetAll(0, kB32, sums);
}

Regs Accumulators(Decoder& d, DataType type) {
  if (type.format == kF32) return d.Sources(3, kSumsPerLane, type);
  Regs values;
  for (const Reg pair : d.Sources(3, kSumsPerLane / 2, kB32)) {
    for (const int half : {0, 1}) values.push_back(WidenFloat(d, Extract(d, pair, 16, half), kF16));
  }
  return values;
}

void DecodeMultiplyAccumulate(Decoder& d) {
  RequireWholeWarp(d);
  d.RefuseUnless(d.TakeOneOf({"row"}) == 0 && d.TakeOneOf({"col"}) == 0, "it needs .row.col");
  if (d.Take("m16n8k32")) return DecodeByteProduct(d);
  const int depth = 4 << d.RequireOneOf({"m16n8k4", "m16n8k8", "m16n8k16"});
  const DataType result = d.TakeType();
  const DataType factor = d.TakeType();
  const bool types_agree =
      d.TakeType().format == factor.format && d.TakeType().format == result.format;
  const int steps = depth * factor.bits / 128;
  const std::optional<Factor> known = FactorOf(factor);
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
  Regs sums = d.Temporaries(kSumsPerLane, false);
  d.Emit(MultiplyTiles, sums, inputs).immediate = *known;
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
