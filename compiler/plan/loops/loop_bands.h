// Lays a loop's rows over the GPU: who owns how many, and which arrays stay on chip.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/plan/loops/loop_rows.h"
#include "config/target.h"

namespace hlod::plan {

// Shared memory that is set aside for pooling the totals of reductions.
inline constexpr int64_t kMaxPoolBytes = 16 << 10;

struct LoopBands {
  LoopRows rows;
  int64_t band = 1;  // Rows in each.
  bool by_threads = false;
  int64_t serial_points = 1;  // Each thread of a block may do work of so many points for itself.
  int64_t threads = 1;
  std::vector<Placement> arrays;  // Those in global memory have no `start` yet.
  int64_t shared_bytes = 0;
  int64_t code = 0;  // Roughly the kernel's instructions.

  int64_t count() const { return rows.count / band; }
  int64_t blocks() const { return by_threads ? CeilDiv(count(), threads) : count(); }
  int64_t LinesOf(const RowWork& work) const {
    return work.lines_per_row() * (work.is_common() ? 1 : band);
  }
  // Whether every thread does all of the work for itself.
  bool IsSerial(const RowWork& work) const;
};

// Roughly the instructions for one line of the work, and for each of its terms besides.
struct WorkCost {
  int64_t per_line = 1;
  int64_t per_term = 0;
};
WorkCost CostOf(const RowWork& work);

// The division that should be fastest, unless separate launches should be faster still.
std::optional<LoopBands> ChooseBands(const LoopExcerpt& loop, const Target& target);

}  // namespace hlod::plan
