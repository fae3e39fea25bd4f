// Finds the loads that move with a loop's counter.
#include "compiler/plan/loops/loop_prefetch.h"

#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

constexpr int64_t kIterationsAhead = 8;

// 1 if the value seems to rise with a counter, -1 if it seems to fall, and else 0. A wrong guess
// costs only traffic.
int DirectionOf(const Graph& graph, NodeId id, absl::FunctionRef<bool(int64_t)> may_be_counter) {
  int direction = 1;
  while (graph[id].kind == Node::kOp) {
    const Node& node = graph[id];
    size_t varying = graph[node.operands[0]].kind == Node::kConstant ? 1 : 0;
    if (node.opcode == Opcode::kSelect) varying = 2;
    if (node.operands[varying] == kNoNode) return 0;
    if (node.opcode == Opcode::kSubtract && varying == 1) direction = -direction;
    id = node.operands[varying];
  }
  const Node& source = graph[id];
  const bool is_scalar = source.kind == Node::kLoad && source.index.is_constant();
  return is_scalar && may_be_counter(source.immediate) ? direction : 0;
}

}  // namespace

void AddPrefetches(Kernel& part, absl::FunctionRef<bool(int64_t)> is_invariant,
                   absl::FunctionRef<bool(int64_t)> may_be_counter) {
  Graph& graph = part.graph;
  const std::vector<int> depths = ReductionDepths(part);
  for (const NodeId id : Loads(part)) {
    const Node load = graph[id];
    if (!is_invariant(load.immediate) || depths[id] > 0) continue;
    for (const auto& [number, coefficient] : load.index.terms) {
      const Atom atom = graph.indices().atoms()[number];
      if (atom.kind != Atom::kRuntime || atom.range.high < 2 * kIterationsAhead) continue;
      const int64_t ahead = kIterationsAhead * DirectionOf(graph, atom.operand, may_be_counter);
      if (ahead == 0) continue;
      const NodeId exists =
          graph.IsWithin(graph.indices().Intern(atom) + ahead, atom.range.high + 1);
      part.prefetches.push_back(graph.Load(load.type, load.immediate,
                                           load.index + ahead * coefficient,
                                           graph.And(load.operands[0], exists)));
      break;
    }
  }
}

}  // namespace hlod::plan
