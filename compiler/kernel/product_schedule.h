// The schedules of generated matrix products. See schedule.h. The variables of each are the batch,
// m, n and k, and the kernel's one reduction has an element of each operand as its terms.
#pragma once

#include <cstdint>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/schedule_names.h"

namespace hlod {

// How many blocks share each matrix of the result.
struct ProductTiles {
  int64_t along_m;
  int64_t along_n;

  int64_t count() const { return along_m * along_n; }
};

// A block multiplies tiles in shared memory, and each of its 16 by 16 threads sums a `patch` by
// `patch` part of the result.
struct ProductSchedule {
  static constexpr ScheduleNames kNames = {"product", "batch m n k",
                                           "batch m n k patch lhs_runs_along_k rhs_runs_along_k"};
  static constexpr int64_t kSideThreads = 16;
  static constexpr int64_t kDepth = 16;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t patch;
  int64_t lhs_runs_along_k;
  int64_t rhs_runs_along_k;

  ProductTiles tiles() const {
    return {CeilDiv(m, kSideThreads * patch), CeilDiv(n, kSideThreads * patch)};
  }
};

// Tensor cores multiply one pair of tiles in shared memory while the next pair is being loaded.
struct TensorProductSchedule {
  static constexpr ScheduleNames kNames = {
      "tensor_product", "batch m n k",
      "batch m n k tile_m tile_n lhs_runs_along_k rhs_runs_along_k"};
  static constexpr int64_t kThreads = 256;
  static constexpr int64_t kSmallTile = 64;
  static constexpr int64_t kLargeTile = 128;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t tile_m;
  int64_t tile_n;
  int64_t lhs_runs_along_k;
  int64_t rhs_runs_along_k;

  ProductTiles tiles() const { return {CeilDiv(m, tile_m), CeilDiv(n, tile_n)}; }
};

// One side of the result is narrow, so the other, wide operand is read only once. It goes from
// memory to the tensor cores without passing through shared memory. A block takes `tile` places of
// the wide side, and its warps share k.
struct SkinnyProductSchedule {
  static constexpr ScheduleNames kNames = {"skinny_product", "batch m n k",
                                           "batch wide narrow k wide_operand wide_runs_along_k "
                                           "tile part0_tiles part1_tiles part2_tiles part3_tiles"};
  static constexpr int64_t kMaxNarrow = 16;
  static constexpr int64_t kMaxParts = 4;
  static constexpr int64_t kTileBytes = 128;
  static constexpr int64_t kWarpDepth = 32;  // How much of k a warp takes at a time.
  int64_t batch;
  int64_t wide;
  int64_t narrow;
  int64_t k;
  int64_t wide_operand;  // 0 if m is the wide side, and 1 if n is.
  int64_t wide_runs_along_k;
  int64_t tile;
  // The wide operand may be several arrays side by side, each with code of its own. This many tiles
  // come from each.
  int64_t part_tiles[kMaxParts];

  ProductTiles tiles() const {
    const int64_t count = CeilDiv(wide, tile);
    return wide_operand == 0 ? ProductTiles{count, 1} : ProductTiles{1, count};
  }
};

}  // namespace hlod
