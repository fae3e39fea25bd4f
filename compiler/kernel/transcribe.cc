// Rebuilds a graph node by node, with new variables put into its indices.
#include "compiler/kernel/transcribe.h"

#include <optional>
#include <utility>

namespace hlod {
namespace {

MemoryAccess AccessOf(const Node& load) {
  return {false, load.immediate, load.type, load.index, load.operands[0]};
}

MemoryAccess AccessOf(const Graph& graph, const Store& store) {
  return {true, store.output, graph[store.value].type, store.index, store.guard};
}

class Transcriber {
 public:
  Transcriber(const Graph& from, Graph& to, std::span<const Index> variables)
      : from_(from),
        to_(to),
        variables_(variables),
        nodes_(from.nodes().size(), kNoNode),
        atoms_(from.indices().atoms().size()) {}

  // `node` is node `id`, or what that has been redirected to.
  void Add(NodeId id, Node node) {
    if (node.kind == Node::kGiven) {
      nodes_[id] = to_.Given(node.type, VariablesBehind(node.variables));
      return;
    }
    for (NodeId& operand : node.operands) {
      if (operand != kNoNode) operand = nodes_[operand];
    }
    node.index = (*this)(node.index);
    nodes_[id] = to_.Add(std::move(node));
  }

  NodeId operator[](NodeId id) const { return nodes_[id]; }
  std::vector<NodeId> operator()(std::vector<NodeId> ids) const {
    for (NodeId& id : ids) id = nodes_[id];
    return ids;
  }
  Function operator()(const Function& function) const {
    return {(*this)(function.parameters), (*this)(function.results)};
  }
  Index operator()(const Index& index) {
    Index sum = index.constant;
    for (const auto& [id, coefficient] : index.terms) {
      if (!atoms_[id]) atoms_[id] = CopyOf(from_.indices().atoms()[id]);
      sum = sum + *atoms_[id] * coefficient;
    }
    // Flattening joins the digits that belong together.
    return to_.indices().Flatten({&sum, 1}, Dims{1});
  }

 private:
  Index CopyOf(const Atom& atom) {
    if (atom.kind == Atom::kVariable) return variables_[atom.operand];
    if (atom.kind == Atom::kRuntime) return to_.RuntimeIndex(nodes_[atom.operand], atom.range.high);
    const Index dividend = (*this)(atom.dividend);
    return atom.kind == Atom::kQuotient ? to_.indices().Quotient(dividend, atom.operand)
                                        : to_.indices().Remainder(dividend, atom.operand);
  }

  VariableSet VariablesBehind(VariableSet old) const {
    VariableSet variables = 0;
    for (size_t v = 0; v < variables_.size(); ++v) {
      if ((old & OnlyVariable(v)) != 0) variables |= to_.indices().VariablesOf(variables_[v]);
    }
    return variables;
  }

  const Graph& from_;
  Graph& to_;
  std::span<const Index> variables_;
  std::vector<NodeId> nodes_;
  std::vector<std::optional<Index>> atoms_;
};

}  // namespace

std::vector<MemoryAccess> AccessesOf(const Kernel& kernel) {
  std::vector<MemoryAccess> accesses;
  for (const NodeId id : kernel.graph.Reachable(Roots(kernel))) {
    if (kernel.graph[id].kind == Node::kLoad) accesses.push_back(AccessOf(kernel.graph[id]));
  }
  for (const Store& store : kernel.stores) accesses.push_back(AccessOf(kernel.graph, store));
  return accesses;
}

void Transcribe(const Kernel& from, Kernel& to, std::span<const Index> variables,
                absl::FunctionRef<void(MemoryAccess&)> redirect) {
  Transcriber copy(from.graph, to.graph, variables);
  for (const NodeId id : NeededNodes(from)) {
    Node node = from.graph[id];
    if (node.kind == Node::kLoad) {
      MemoryAccess access = AccessOf(node);
      redirect(access);
      node.immediate = access.array;
      node.index = access.index;
    }
    copy.Add(id, std::move(node));
  }
  for (const Reduction& r : from.reductions)
    to.reductions.push_back({copy(r.function), copy(r.terms), copy(r.inits), copy(r.results)});
  for (const Store& store : from.stores) {
    MemoryAccess access = AccessOf(from.graph, store);
    redirect(access);
    to.stores.push_back({access.array, copy(access.index), copy[store.value], copy[store.guard],
                         copy(store.combiner)});
  }
}

}  // namespace hlod
