// Walks over a kernel: its roots, the order of its reductions, the names of its operations.
#include "compiler/kernel/kernel.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/digest.h"

namespace hlod {

std::vector<NodeId> Roots(const Graph& graph, const Store& store) {
  std::vector<NodeId> roots = {store.value, store.guard};
  graph.indices().ForEachRuntimeValue(store.index, [&](NodeId id) { roots.push_back(id); });
  return roots;
}

std::vector<NodeId> Roots(const Kernel& kernel) {
  std::vector<NodeId> roots;
  const auto append = [&](const std::vector<NodeId>& more) {
    roots.insert(roots.end(), more.begin(), more.end());
  };
  for (const Store& store : kernel.stores) append(Roots(kernel.graph, store));
  for (const Reduction& reduction : kernel.reductions) {
    append(reduction.terms);
    append(reduction.inits);
  }
  if (kernel.attention) append(kernel.attention->Roots());
  return roots;
}

std::vector<NodeId> NeededNodes(const Kernel& kernel) {
  std::vector<NodeId> roots = Roots(kernel);
  const auto add = [&](const Function& function) {
    std::ranges::copy(function.parameters, back_inserter(roots));
    std::ranges::copy(function.results, back_inserter(roots));
  };
  for (const Store& store : kernel.stores) add(store.combiner);
  for (const Store& store : kernel.riders.stores)
    std::ranges::copy(Roots(kernel.graph, store), back_inserter(roots));
  for (const Reduction& reduction : kernel.reductions) {
    add(reduction.function);
    std::ranges::copy(reduction.results, back_inserter(roots));
  }
  std::ranges::copy(kernel.prefetches, back_inserter(roots));
  return kernel.graph.Reachable(roots);
}

int DepthOf(std::span<const NodeId> roots, const std::vector<int>& depths) {
  int depth = 0;
  for (const NodeId root : roots) depth = std::max(depth, depths[root]);
  return depth;
}

std::vector<int> ReductionDepths(const Kernel& kernel) {
  std::vector<const Reduction*> source(kernel.graph.nodes().size());
  for (const Reduction& reduction : kernel.reductions) {
    for (const NodeId result : reduction.results) source[result] = &reduction;
  }
  std::vector<int> depths(source.size());
  for (NodeId id = 0; id < std::ssize(depths); ++id) {
    if (const Reduction* reduction = source[id]) {
      depths[id] =
          1 + std::max(DepthOf(reduction->terms, depths), DepthOf(reduction->inits, depths));
    }
    kernel.graph.ForEachOperand(
        id, [&](NodeId operand) { depths[id] = std::max(depths[id], depths[operand]); });
  }
  return depths;
}

bool RevisitsTerms(const Kernel& kernel) {
  return std::ranges::any_of(Roots(kernel), [&, depths = ReductionDepths(kernel)](NodeId id) {
    return depths[id] > 0 && (kernel.graph[id].variables & OnlyVariable(1)) != 0;
  });
}

std::vector<std::string> OperationNames(const Kernel& kernel) {
  std::vector<std::string> names;
  std::set<std::pair<Type, std::string_view>> seen;
  const auto add = [&](Type type, std::string_view operation) {
    if (seen.emplace(type, operation).second) {
      names.push_back(fmt::format("{} {}", Name(type), operation));
    }
  };
  for (const Node& node : kernel.graph.nodes()) {
    if (node.kind == Node::kOp) add(node.type, Name(node.opcode));
    if (node.kind == Node::kFma) add(node.type, "multiply-add");
  }
  // `hlo-run --check` learns from these how to read the kernel's outputs.
  for (const Store& store : kernel.stores) add(kernel.graph[store.value].type, "store");
  for (const Store& store : kernel.riders.stores) add(kernel.graph[store.value].type, "store");
  for (const Kernel& part : kernel.parts) {
    for (std::string& name : OperationNames(part)) {
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  }
  return names;
}

std::string KernelName(const Schedule& schedule, std::string_view description) {
  return fmt::format("{}_{}", Name(schedule), Digest::Of(description).Hex().substr(0, 8));
}

}  // namespace hlod
