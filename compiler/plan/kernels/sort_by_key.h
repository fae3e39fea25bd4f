// Stable sorts by an unsigned key, of which only the start of each row may be wanted. Top-k is one,
// and so is every sort with one of the usual comparators.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/sort_keys.h"

namespace hlod::plan {

struct KeyedSort {
  // One of the arrays that are permuted together.
  struct Part {
    Type type;
    std::function<NodeId(KernelBuilder&, const Index& row, const Index& place)> read;
    BufferId result = kNoBuffer;  // None if nothing needs it.
  };

  Axis axis;
  std::vector<Part> parts;
  // In words, the most significant first. Only radix passes take more than one.
  std::function<std::vector<SortKey>(Graph&, std::span<const NodeId> parts)> key;
  int64_t kept = 0;           // The ranks that have to be written.
  int64_t result_length = 0;  // Of a row of the results, which is at least that.
  bool from_end = false;      // Whether rank 0 is at the end of such a row.
};

// The row is at most INT32_MAX long, and an element has at most kMaxKeyedBytes.
DraftSequence KeyedSortKernels(const Scope& scope, KeyedSort sort);
inline constexpr int64_t kMaxKeyedBytes = 256;

// Gives the kernel a SortSchedule, with tiles of at most `largest_tile` places.
void TileNetwork(Kernel& kernel, const Axis& axis, int64_t largest_tile, bool merge_only,
                 const Target& target);

}  // namespace hlod::plan
