// Matrix products from tiles in shared memory: a warp's with `mma.sync`, or those of a group of
// warps with `wgmma` if the tiles are swizzled. Operands are bf16 or f16. For `mma.sync` they may
// be f32, which is rounded to TF32 unless a product is to keep it.
#pragma once

#include <cstdint>
#include <span>

#include <absl/functional/function_ref.h>

#include "compiler/kernel/tiles.h"
#include "gpu/codegen/emitter/emitter.h"
#include "gpu/codegen/products/hopper_instructions.h"
#include "gpu/codegen/products/matrix_instructions.h"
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
  // Of the rest, a thread loads so many pieces of 16 bytes before it stores any.
  static constexpr int64_t kFewChunks = 2;
  void Fill(Source source, int64_t chunks_in_flight = kFewChunks) const;
  // Where the panel of a swizzled tile starts that has this place of each line.
  Pointer Panel(int64_t place) const;

  // Sets `products` to those of the warp's positions with every position of `other`.
  void TimesTransposeOf(const SharedTile& other, const Index& warp, const Accumulator& products,
                        F32Operands f32) const;
  // Adds `weights`, from WarpMatrix::Packed, times this tile to `sums`. Their type is the tile's,
  // or f32, to which the tile is then widened.
  void AddWeighted(std::span<const Value> weights, Type type, const Accumulator& sums,
                   F32Operands f32) const;

  // The same for swizzled tiles, with 16 positions for each warp. They end with AwaitProducts.
  void StartProduct(const SharedTile& other, const Index& warp, const Accumulator& products,
                    bool adds) const;
  void StartWeightedSum(std::span<const Value> weights, const Accumulator& sums) const;

 private:
  struct Chunk;

  int64_t positions() const { return layout_.is_transposed ? layout_.length : layout_.lines; }
  int64_t features() const { return layout_.is_transposed ? layout_.lines : layout_.length; }
  Pointer At(const Index& position, const Index& feature) const;
  Index OffsetOfPanel(const Index& line, const Index& place) const;
  SharedOperand OperandAt(Value start, int64_t position, int64_t feature,
                          bool sums_over_positions) const;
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

// Waits until every tile that the block has filled can be read, but for the latest groups of
// copies.
void AwaitTiles(Emitter& emitter, int64_t groups_left = 0);

}  // namespace hlod::codegen
