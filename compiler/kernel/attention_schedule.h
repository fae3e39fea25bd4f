// The schedule of attention and of its gradient. See schedule.h and docs/internals/attention.md.
#pragma once

#include <cstdint>

#include "compiler/kernel/schedule_names.h"

namespace hlod {

// A block owns `warps * warp_rows` rows of the scores, and passes over their columns a tile at a
// time. For each tile it multiplies on tensor cores, turns the products into weights, and adds the
// weighted columns of other matrices to its sums. With several splits, a block takes every
// `splits`th tile. AttentionParts describes the kernel's graph.
struct AttentionSchedule {
  static constexpr ScheduleNames kNames = {"attention",
                                           "batch row column feature split row_tile column_tile",
                                           "batch rows columns warps warp_rows tile_columns splits "
                                           "resident_blocks batch_group last_rows_first"};
  enum Variable : uint8_t {
    kBatch,
    kRow,
    kColumn,
    kFeature,
    kSplit,
    kRowTile,
    kColumnTile,
    kVariableCount,
    // No node depends on it: which of its `batch_group` a block has.
    kMember = kVariableCount + 2
  };
  // Up to this, a number of rows or columns is part of the code, as that of grouped heads is.
  static constexpr int64_t kShort = 16;

  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t warps;
  int64_t warp_rows;
  int64_t tile_columns;
  int64_t splits;
  int64_t resident_blocks;  // How many should fit a multiprocessor's registers.
  // Blocks start in the order of their numbers. This many of the batch run together, sharing the
  // cache, and among them the tiles of rows that have the most to do come first.
  int64_t batch_group;
  int64_t last_rows_first;

  int64_t tile_rows() const { return warps * warp_rows; }
  int64_t row_tiles() const { return (rows + tile_rows() - 1) / tile_rows(); }
  int64_t column_tiles() const { return (columns + tile_columns - 1) / tile_columns; }
};

// A block owns one tile of the scores, 16 rows for each warp. It multiplies `repeats` times, for
// neighbouring parts of the operands' batch, and stores the sum of what it makes of each element.
// The variables are AttentionSchedule's first five, and kSplit counts the repeats.
struct AttentionTermsSchedule {
  static constexpr ScheduleNames kNames = {"attention_terms", "batch row column feature repeat",
                                           "batch rows columns repeats warps tile_columns"};
  static constexpr int64_t kWarpRows = 16;

  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t repeats;
  int64_t warps;
  int64_t tile_columns;

  int64_t tile_rows() const { return warps * kWarpRows; }
  int64_t row_tiles() const { return (rows + tile_rows() - 1) / tile_rows(); }
  int64_t column_tiles() const { return (columns + tile_columns - 1) / tile_columns; }
};

}  // namespace hlod
