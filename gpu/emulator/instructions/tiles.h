// The arithmetic of tensor cores, whose operands in registers are tiles of 8 rows by 16 bytes: lane
// L holds the four bytes at position L % 4 of row L / 4.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "gpu/emulator/instructions/decoder.h"
#include "gpu/emulator/machine/warp.h"

namespace hlod::emulator {

inline constexpr int kTileRows = 8;
inline constexpr int kLanesPerRow = 4;
// A product has two tiles' rows by one tile's columns.
inline constexpr int kSumsPerLane = 4;

enum Factor : uint8_t { kHalf, kBrainFloat, kTensorFloat };

std::optional<Factor> FactorOf(DataType type);
constexpr int PerTileRow(Factor factor) { return factor == kTensorFloat ? 4 : 8; }
float Widen(Factor factor, uint32_t bits);

// Stores a tile's elements in eight rows, from the `position`th tile's worth of columns on.
void UnpackTile(const uint32_t* tile, Factor factor, int position, FactorRow* rows);

// Sets the operation's four outputs to the product of 16 rows and 8 columns, plus its first four
// inputs if it `adds`. Products are exact, and at best the sum is rounded once.
void MultiplyRows(Warp& warp, const Operation& operation, const FactorRow* rows,
                  const FactorRow* columns, int depth, bool adds);

// Takes .sync.aligned. It must come before anything that emits an operation.
void RequireWholeWarp(Decoder& d);

}  // namespace hlod::emulator
