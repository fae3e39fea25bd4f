// Matrix products of a warp with `mma.sync`, from tiles in shared memory. Operands are bf16, f16 or
// f32, which is rounded to TF32 unless a product is to keep it.
#pragma once

#include <cstdint>
#include <span>

#include <absl/functional/function_ref.h>

#include "compiler/kernel/attention_parts.h"
#include "gpu/codegen/emitter/emitter.h"
#include "gpu/codegen/schedules/matrix_instructions.h"
#include "gpu/codegen/schedules/warp_matrix.h"

namespace hlod::codegen {

// Keeping f32 takes three products: one of the rounded operands, and one of what each has lost.
// Mirrored, it takes them in the order that gives the transposed product the same bits.
enum class F32Operands : uint8_t { kRound, kKeep, kKeepMirrored };

// A matrix of positions by features in shared memory.
class SharedTile {
 public:
  // The tile starts `offset` elements after `memory`.
  SharedTile(Emitter& emitter, const TileLayout& layout, Pointer memory, Index offset = 0)
      : emitter_(&emitter), layout_(layout), memory_(memory), offset_(std::move(offset)) {}

  // The block's threads write the tile. What they can copy straight from global memory arrives
  // only with AwaitTiles.
  using Source = absl::FunctionRef<NodeId(const Index& position, const Index& feature)>;
  void Fill(Source source) const;

  // Sets `products` to those of the warp's positions with every position of `other`.
  void TimesTransposeOf(const SharedTile& other, const Index& warp, const Accumulator& products,
                        F32Operands f32) const;
  // Adds `weights`, from WarpMatrix::Packed, times this tile to `sums`. Their type is the tile's,
  // or f32, to which the tile is then widened.
  void AddWeighted(std::span<const Value> weights, Type type, const Accumulator& sums,
                   F32Operands f32) const;

 private:
  struct Chunk;

  int64_t positions() const { return layout_.is_transposed ? layout_.length : layout_.lines; }
  int64_t features() const { return layout_.is_transposed ? layout_.lines : layout_.length; }
  Pointer At(const Index& position, const Index& feature) const;
  Chunk ChunkOf(const Index& turn, Source source) const;
  void CopyAsync(const Chunk& chunk) const;
  void Write(std::span<const Chunk> chunks) const;
  Values LoadQuarters(const Index& position, int64_t feature, bool positions_first,
                      bool sums_over_positions) const;
  Values LoadWeighed(int64_t position, int64_t feature) const;
  void AddWidened(std::span<const Value> weights, const Accumulator& sums, F32Operands f32) const;

  Emitter* emitter_;
  TileLayout layout_;
  Pointer memory_;
  Index offset_;
};

// Waits until every tile that the block has filled can be read.
void AwaitTiles(IrBuilder& ir);

}  // namespace hlod::codegen
