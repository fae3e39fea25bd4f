// Orders as unsigned numbers, which is what radix sorts and selection work on.
#pragma once

#include <span>
#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/kernel/graph.h"

namespace hlod::plan {

struct SortKey {
  NodeId node = kNoNode;  // A u32, or a u64 if there are more than 32 bits.
  int bits = 0;
};

// Ascends as `value` does. Floats are in total order.
SortKey KeyOf(Graph& graph, NodeId value);
SortKey Reversed(Graph& graph, SortKey key);

// The key of the element with these parts, if the comparator is f(a) < f(b) or f(a) > f(b), or
// breaks the ties of such a comparison with more of them; else nothing. It comes in words of up to
// 64 bits, the most significant first.
std::vector<SortKey> ComparatorKey(Graph& graph, const Computation& comparator,
                                   std::span<const NodeId> parts);

}  // namespace hlod::plan
