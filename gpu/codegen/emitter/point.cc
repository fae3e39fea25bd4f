// Evaluates nodes and stores at a point, each once.
#include "gpu/codegen/emitter/point.h"

namespace hlod::codegen {

void Point::Give(const std::vector<NodeId>& nodes, std::span<const NodeId> values) {
  for (size_t i = 0; i < nodes.size(); ++i) Give(nodes[i], values[i]);
}

NodeId Point::WithGuards(NodeId guard, VariableSet variables) {
  for (size_t v = 0; v < coordinates_.size(); ++v) {
    if ((variables & OnlyVariable(v)) != 0) guard = graph_->And(guard, coordinates_[v].guard);
  }
  return guard;
}

NodeId Point::operator()(NodeId id) {
  if (const auto known = copies_.find(id); known != copies_.end()) return known->second;
  Node node = (*graph_)[id];
  if (node.kind == Node::kConstant) return id;
  for (NodeId& operand : node.operands) {
    if (operand != kNoNode) operand = (*this)(operand);
  }
  node.index = (*this)(node.index);
  if (node.kind == Node::kLoad) node.operands[0] = WithGuards(node.operands[0], node.variables);
  const NodeId copy = graph_->Add(std::move(node));
  copies_[id] = copy;
  return copy;
}

std::vector<NodeId> Point::operator()(const std::vector<NodeId>& ids) {
  std::vector<NodeId> copies;
  copies.reserve(ids.size());
  for (const NodeId id : ids) copies.push_back((*this)(id));
  return copies;
}

Index Point::operator()(const Index& index) {
  if (index.is_constant()) return index;
  return graph_->indices().Substitute(index, [&](const Atom& atom) {
    if (atom.kind == Atom::kVariable) return coordinates_[atom.operand].index;
    return graph_->RuntimeIndex((*this)(static_cast<NodeId>(atom.operand)), atom.range.high);
  });
}

Store Point::operator()(const Store& store) {
  Store copy = store;
  copy.index = (*this)(store.index);
  copy.value = (*this)(store.value);
  copy.guard = WithGuards((*this)(store.guard), ~VariableSet{0});
  return copy;
}

}  // namespace hlod::codegen
