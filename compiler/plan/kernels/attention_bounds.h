// What a mask is over a whole tile, by interval arithmetic that the kernel carries out. It covers
// comparisons of positions with each other and with values that are known only at run time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/kernel/graph.h"

namespace hlod::plan {

struct Verdict {
  NodeId may_hold = kTrue;
  NodeId must_hold = kFalse;
};

// Whether the condition holds for some, and for all, values of the `free` variables. Where that
// cannot be told, it may hold and need not.
Verdict BoundCondition(Graph& graph, NodeId condition, VariableSet free);

// The value of one of a Verdict's nodes at a point. Nullopt if it depends on data. `nodes` is all
// that Graph::Reachable gives for it.
std::optional<bool> EvaluateVerdict(const Graph& graph, const std::vector<NodeId>& nodes,
                                    std::span<const int64_t> variables);

}  // namespace hlod::plan
