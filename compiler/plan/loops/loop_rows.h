// Finds out, from its index expressions, whether a loop works on rows that leave each other alone.
// What belongs to no row, such as a counter, has to follow from invariants and others of its kind,
// so that every row can compute a copy for itself.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/kernel/transcribe.h"
#include "compiler/plan/loops/loop_excerpt.h"

namespace hlod::plan {

// A piece of work whose lines are seen as [outer, row, inner], and whose inputs and outputs are
// numbered as the loop's arrays are.
struct RowWork {
  // The last is spare, for the number of a row within a band.
  enum Variable : uint8_t { kOuter, kRow, kInner, kTerm, kPlace };

  // With one row, the work is the same for all rows.
  RowWork(const LoopWork& work, int64_t rows, int64_t inner);

  Dims extents;  // Of the first four variables.
  std::vector<Index> variables;
  Kernel kernel;

  bool is_common() const { return extents[kRow] == 1; }
  int64_t lines_per_row() const { return extents[kOuter] * extents[kInner]; }
};

struct LoopRows {
  int64_t count = 1;
  // For each array, the bytes from one row to the next: byte b belongs to row b / stride % count.
  // 0 for an array that is common to all rows.
  Dims strides;
  std::vector<RowWork> work;
};

// The ways in which the loop divides, by falling number of rows. The last has one row.
std::vector<LoopRows> FindRows(const LoopExcerpt& loop);

// For an array of `bytes` that is seen as [layer, row, rest]: the layer that an access is in, or
// nullopt unless it provably stays in the work's own row.
std::optional<Index> LayerOf(const RowWork& work, const MemoryAccess& access, int64_t bytes,
                             int64_t stride);

}  // namespace hlod::plan
