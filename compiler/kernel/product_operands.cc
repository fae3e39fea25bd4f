// Cuts the graph of a reduction over pairs where the two operands meet.
#include "compiler/kernel/product_operands.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace hlod {

std::array<std::vector<NodeId>, 2> TiledOperands(const Kernel& kernel) {
  using enum ProductExtents::Variable;
  const Graph& graph = kernel.graph;
  const Reduction& reduction = kernel.reductions[0];
  if (reduction.function.results.empty()) return {{{reduction.terms[0]}, {reduction.terms[1]}}};

  std::vector<NodeId> nodes = graph.Reachable(reduction.terms);
  std::vector<bool> loads(graph.nodes().size());
  for (const NodeId id : nodes) {
    loads[id] = graph[id].kind == Node::kLoad;
    graph.ForEachOperand(id, [&](NodeId operand) { loads[id] = loads[id] || loads[operand]; });
  }
  std::vector<bool> is_needed(graph.nodes().size());
  for (const NodeId term : reduction.terms) is_needed[term] = true;
  std::array<std::vector<NodeId>, 2> operands;
  std::ranges::reverse(nodes);
  for (const NodeId id : nodes) {
    if (!is_needed[id] || !loads[id]) continue;
    const auto has = [&](int variable) {
      return (graph[id].variables & OnlyVariable(variable)) != 0;
    };
    if (has(kK) && has(kM) != has(kN)) {
      operands[has(kM) ? 0 : 1].push_back(id);
    } else {
      graph.ForEachOperand(id, [&](NodeId operand) { is_needed[operand] = true; });
    }
  }
  return operands;
}

int64_t TileVector(const Graph& graph, std::span<const NodeId> values,
                   const ProductSchedule& schedule, int operand) {
  constexpr int64_t kVectorBytes = 16;
  int64_t widest = 2;
  for (const NodeId id : graph.Reachable(values)) {
    if (graph[id].kind == Node::kLoad)
      widest = std::max<int64_t>(widest, ByteWidth(graph[id].type));
  }
  const int64_t side = operand == 0 ? schedule.tile_m : schedule.tile_n;
  const int64_t each = std::bit_floor<uint64_t>(
      CeilDiv(schedule.matrices * side * schedule.depth, schedule.threads()));
  const bool runs_along_k =
      (operand == 0 ? schedule.lhs_runs_along_k : schedule.rhs_runs_along_k) != 0;
  const int64_t line = runs_along_k ? std::gcd(schedule.k, schedule.depth)
                                    : std::gcd(operand == 0 ? schedule.m : schedule.n, side);
  return std::gcd(std::min(each, kVectorBytes / widest), line);
}

}  // namespace hlod
