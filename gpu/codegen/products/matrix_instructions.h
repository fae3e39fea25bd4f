// The instructions with which a warp uses the tensor cores of sm_80 and later. Lane 4g + t holds
// word t of line g in each matrix of 8 lines by 16 bytes.
#pragma once

#include <span>
#include <string_view>

#include "gpu/codegen/llvm/ir_builder.h"

namespace hlod::codegen {

Value RoundToTf32(Value x);

// `mma`: adds to 16 by 8 `sums` in f32 the product of two operands of `type` over 32 bytes of k.
// `left` has the upper and lower rows for each half of k, and `right` has each half of k. A lane's
// sums are columns 2t and 2t + 1 of row g, and then of row g + 8.
Values MultiplyTiles(Type type, const Values& left, const Values& right, const Values& sums);
// Likewise, where `sums` is a list of PTX registers, which it updates.
void MultiplyTilesInto(std::string_view sums, Type type, std::span<const Value> left,
                       std::span<const Value> right);
// Likewise for operands of s8 or u8, and sums of s32, which wrap.
void MultiplyByteTilesInto(std::string_view sums, Type left_type, Type right_type,
                           std::span<const Value> left, std::span<const Value> right);

// `ldmatrix`: four matrices from shared memory, where lane 8i + j gives line j of matrix i.
// Transposing treats them as 16-bit elements.
Values LoadTiles(IrBuilder& ir, Pointer line, bool transposed);

}  // namespace hlod::codegen
