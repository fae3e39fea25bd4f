// The schedules of generated matrix products. See schedule.h. The kernel's one reduction has an
// element of each operand as its terms, and those of a ragged product then the size of a group.
// A reduction over pairs has the terms and the function of any other.
#pragma once

#include <algorithm>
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

struct ProductExtents {
  enum Variable : uint8_t { kBatch, kM, kN, kK, kGroup };

  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t groups = 1;
  // The variable that is cut into groups, whose sizes are known only at run time, or 0. Each group
  // along kM has its own rhs, and each along kK its own result.
  int64_t ragged = 0;

  int64_t results() const { return ragged == kK ? batch * groups : batch; }
  // Every group of rows starts a tile of its own, and so do the rows after the last group.
  ProductTiles Tiles(int64_t tile_m, int64_t tile_n) const {
    return {ragged == kM ? m / tile_m + groups + 1 : CeilDiv(m, tile_m), CeilDiv(n, tile_n)};
  }
  // Blocks that run together share their tiles of the larger operand, which is then read once.
  bool RowsComeFirst(ProductTiles tiles) const {
    return ragged != kM && tiles.along_m < tiles.along_n;
  }
};

// A block multiplies tiles in shared memory, for one matrix or for several small ones. Each thread
// sums a `patch` by `patch` part of a result.
struct ProductSchedule : ProductExtents {
  static constexpr ScheduleNames kNames = {"product", "batch m n k group",
                                           "batch m n k groups ragged tile_m tile_n depth patch "
                                           "matrices lhs_runs_along_k rhs_runs_along_k"};
  int64_t tile_m = 0;
  int64_t tile_n = 0;
  int64_t depth = 0;  // Of a tile, along k.
  int64_t patch = 0;
  int64_t matrices = 1;
  int64_t lhs_runs_along_k = 0;
  int64_t rhs_runs_along_k = 0;

  ProductTiles tiles() const { return Tiles(tile_m, tile_n); }
  int64_t blocks() const { return CeilDiv(results(), matrices) * tiles().count(); }
  int64_t threads() const { return matrices * (tile_m / patch) * (tile_n / patch); }
};

// Tensor cores multiply one pair of tiles in shared memory while the next pair is being loaded.
struct TensorProductSchedule : ProductExtents {
  static constexpr ScheduleNames kNames = {"tensor_product", "batch m n k group",
                                           "batch m n k groups ragged tile_m tile_n depth width "
                                           "lhs_runs_along_k rhs_runs_along_k"};
  static constexpr int64_t kNarrowTile = 32;
  static constexpr int64_t kSmallTile = 64;
  static constexpr int64_t kLargeTile = 128;
  static constexpr int64_t kWideTile = 256;  // Only along n.
  int64_t tile_m = 0;
  int64_t tile_n = 0;
  int64_t depth = 0;  // Of a tile, along k: 64 or 128 bytes' worth.
  int64_t width = 0;  // The bytes of an operand's element.
  int64_t lhs_runs_along_k = 0;
  int64_t rhs_runs_along_k = 0;

  // An operand's tile in shared memory. Its lines run the way that it does in global memory, but
  // for bytes, which tensor cores take only along k. Eight lines start in different banks.
  struct Lines {
    bool run_along_k;
    int64_t count;
    int64_t length;
    int64_t pitch;

    int64_t elements() const { return count * pitch; }
  };
  Lines LinesOf(int operand) const {
    const int64_t extent = operand == 0 ? tile_m : tile_n;
    if (width == 1 || (operand == 0 ? lhs_runs_along_k : rhs_runs_along_k) != 0)
      return {true, extent, depth, depth + 16 / width};
    return {false, depth, extent, extent + 8};
  }

  ProductTiles tiles() const { return Tiles(tile_m, tile_n); }
  int64_t blocks() const { return results() * tiles().count(); }
  int64_t threads() const {
    return std::min(tile_m, tile_n) > kNarrowTile ? 256 : tile_m == tile_n ? 64 : 128;
  }
  // A warp has this many columns of the tile, and its share of the rows.
  int64_t warp_columns() const { return tile_n == kWideTile ? 64 : 32; }
  int64_t warp_rows() const { return tile_m * tile_n / (threads() / 32) / warp_columns(); }
  int64_t shared_bytes() const {
    return 2 * (LinesOf(0).elements() + LinesOf(1).elements()) * width;
  }
};

// One side of the result is narrow, so the other, wide operand is read only once. It goes from
// memory to the tensor cores without passing through shared memory. A block takes `tile` places of
// the wide side, and its warps share k.
struct SkinnyProductSchedule {
  static constexpr ScheduleNames kNames = {"skinny_product", "batch m n k",
                                           "batch wide narrow k wide_operand wide_runs_along_k "
                                           "tile part0_tiles part1_tiles part2_tiles part3_tiles"};
  static constexpr int64_t kMaxNarrow = 16;
  static constexpr int64_t kNarrowStep = 8;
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

  int64_t narrow_variable() const {
    return wide_operand == 0 ? ProductExtents::kN : ProductExtents::kM;
  }
  ProductTiles tiles() const {
    const int64_t count = CeilDiv(wide, tile);
    return wide_operand == 0 ? ProductTiles{count, 1} : ProductTiles{1, count};
  }
};

}  // namespace hlod
