// Interns nodes, and folds those whose result is known.
#include "compiler/kernel/graph.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

namespace hlod {
namespace {

uint64_t LowBits(uint64_t bits, int count) {
  return count >= 64 ? bits : bits & ((uint64_t{1} << count) - 1);
}

// The value of an integer constant, or the largest s64 for a u64 above that.
int64_t SaturatedValue(const Node& constant) {
  const int unused = 64 - BitWidth(constant.type);
  if (IsSigned(constant.type)) return (constant.immediate << unused) >> unused;
  return constant.immediate < 0 ? std::numeric_limits<int64_t>::max() : constant.immediate;
}

bool IsExactHalfOfByte(const Graph& graph, const Node& node) {
  if (node.kind != Node::kOp || node.opcode != Opcode::kConvert) return false;
  const Type from = graph[node.operands[0]].type;
  return BitWidth(from) <= 8 &&
         (node.type == Type::kBF16 || (node.type == Type::kF16 && IsInteger(from)));
}

}  // namespace

bool FitsS32(Range range) {
  return range.low >= std::numeric_limits<int32_t>::min() &&
         range.high <= std::numeric_limits<int32_t>::max();
}

bool Node::operator==(const Node& other) const {
  return kind == other.kind && type == other.type && opcode == other.opcode &&
         operands == other.operands && immediate == other.immediate && index == other.index;
}

Graph::Graph() {
  Constant(Type::kPred, 0);
  Constant(Type::kPred, 1);
}

Graph::Graph(IndexPool indices, std::vector<Node> nodes)
    : indices_(std::move(indices)), nodes_(std::move(nodes)) {
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) node_ids_.try_emplace(nodes_[id], id);
}

NodeId Graph::Intern(const Node& node) {
  const auto [entry, is_new] = node_ids_.try_emplace(node, nodes_.size());
  if (is_new) nodes_.push_back(node);
  return entry->second;
}

std::optional<NodeId> Graph::Find(const Node& node) const {
  const auto entry = node_ids_.find(node);
  return entry == node_ids_.end() ? std::nullopt : std::optional(entry->second);
}

NodeId Graph::Add(Node node) {
  if (const std::optional<NodeId> simpler = Fold(node)) return *simpler;
  node.variables = indices_.VariablesOf(node.index);
  for (const NodeId operand : node.operands) {
    if (operand != kNoNode) node.variables |= nodes_[operand].variables;
  }
  return Intern(node);
}

std::optional<NodeId> Graph::Fold(Node& node) {
  switch (node.kind) {
    case Node::kLoad:
      if (node.operands[0] == kFalse) return Zero(node.type);
      break;
    case Node::kIndex:
      if (node.index.is_constant()) return Constant(node.type, node.index.constant);
      break;
    case Node::kIsNonNegative: {
      const Range range = indices_.RangeOf(node.index);
      if (range.low >= 0) return kTrue;
      if (range.high < 0) return kFalse;
      // 4i + 1 >= 0 and 4i + 2 >= 0 are one condition, which lets neighbours share a vector load.
      int64_t divisor = 0;
      for (const auto& term : node.index.terms) divisor = std::gcd(divisor, term.coefficient);
      node.index = indices_.Quotient(node.index, divisor);
      break;
    }
    case Node::kOp:
      return FoldOp(node);
    case Node::kConstant:
    case Node::kFma:
    case Node::kGiven:
    case Node::kArgument:
      break;
  }
  return std::nullopt;
}

std::optional<NodeId> Graph::FoldOp(const Node& node) {
  const auto [a, b, c] = node.operands;
  const Node& first = nodes_[a];
  const bool is_pair = first.kind == Node::kOp && first.opcode == Opcode::kComplex;
  switch (node.opcode) {
    case Opcode::kAnd:
      if (a == kFalse || b == kTrue || a == b) return a;
      if (b == kFalse || a == kTrue) return b;
      break;
    case Opcode::kSelect:
      if (a == kTrue || b == c) return b;
      if (a == kFalse) return c;
      if (b == kTrue && c == kFalse) return a;
      // A guarded load is zero where its guard is false.
      if (nodes_[b].kind == Node::kLoad && nodes_[b].operands[0] == a &&
          nodes_[c].kind == Node::kConstant && nodes_[c].immediate == 0) {
        return b;
      }
      break;
    case Opcode::kConvert:
      // A dequantised weight skips the half that holds it exactly.
      if (node.type == Type::kF32 && IsExactHalfOfByte(*this, first))
        return Convert(first.operands[0], Type::kF32);
      [[fallthrough]];
    case Opcode::kBitcastConvert:
      if (first.type == node.type) return a;
      break;
    case Opcode::kReal:
      if (is_pair) return first.operands[0];
      if (!IsComplex(first.type)) return a;
      break;
    case Opcode::kImag:
      if (is_pair) return first.operands[1];
      if (!IsComplex(first.type)) return Zero(node.type);
      break;
    default:
      break;
  }
  return std::nullopt;
}

NodeId Graph::Constant(Type type, uint64_t bits) {
  return Intern({.type = type, .immediate = static_cast<int64_t>(LowBits(bits, BitWidth(type)))});
}

NodeId Graph::Zero(Type type) {
  if (!IsComplex(type)) return Constant(type, 0);
  const NodeId part = Zero(RealPart(type));
  return Op(Opcode::kComplex, type, std::array{part, part});
}

NodeId Graph::Load(Type type, int64_t input, Index index, NodeId guard) {
  return Add({.kind = Node::kLoad,
              .type = type,
              .operands = {guard, kNoNode, kNoNode},
              .immediate = input,
              .index = std::move(index)});
}

NodeId Graph::IndexValue(Index index) {
  const Type type = FitsS32(indices_.RangeOf(index)) ? Type::kS32 : Type::kS64;
  return Add({.kind = Node::kIndex, .type = type, .index = std::move(index)});
}

NodeId Graph::Given(Type type, VariableSet variables) {
  return Intern({.kind = Node::kGiven,
                 .type = type,
                 .immediate = std::ssize(nodes_),
                 .variables = variables});
}

NodeId Graph::Op(Opcode opcode, Type type, std::span<const NodeId> operands, int64_t immediate) {
  Node node{.kind = Node::kOp, .type = type, .opcode = opcode, .immediate = immediate};
  std::ranges::copy(operands, node.operands.begin());
  return Add(std::move(node));
}

NodeId Graph::Binary(Opcode opcode, NodeId a, NodeId b) {
  return Op(opcode, nodes_[a].type, std::array{a, b});
}

NodeId Graph::Convert(NodeId value, Type type) {
  return Op(Opcode::kConvert, type, std::array{value});
}

NodeId Graph::Compare(Direction direction, NodeId a, NodeId b, bool total_order) {
  const Comparison comparison{static_cast<int32_t>(direction), total_order ? 1 : 0};
  return Op(Opcode::kCompare, Type::kPred, std::array{a, b}, std::bit_cast<int64_t>(comparison));
}

NodeId Graph::Select(NodeId condition, NodeId if_true, NodeId if_false) {
  return Op(Opcode::kSelect, nodes_[if_true].type, std::array{condition, if_true, if_false});
}

NodeId Graph::IsNonNegative(Index index) {
  return Add({.kind = Node::kIsNonNegative, .index = std::move(index)});
}

NodeId Graph::IsWithin(const Index& index, int64_t limit) {
  const NodeId from_start = IsNonNegative(index);
  return And(from_start, IsBelow(index, limit));
}

Index Graph::ClampedIndex(NodeId value, int64_t high) {
  if (high == 0) return 0;
  if (nodes_[value].kind == Node::kConstant) {
    return std::clamp<int64_t>(SaturatedValue(nodes_[value]), 0, high);
  }
  const Type given = nodes_[value].type;
  const int bits = BitWidth(given) <= 32 && FitsS32({0, high}) ? 32 : 64;
  const Type wide = IsSigned(given) ? SignedOfWidth(bits) : UnsignedOfWidth(bits);
  value = Convert(value, wide);
  if (IsSigned(wide)) value = Binary(Opcode::kMaximum, value, Zero(wide));
  value = Binary(Opcode::kMinimum, value, Constant(wide, high));
  return RuntimeIndex(Convert(value, FitsS32({0, high}) ? Type::kS32 : Type::kS64), high);
}

Index Graph::RuntimeIndex(NodeId value, int64_t high) {
  return indices_.Intern({Atom::kRuntime, value, 0, {0, high}, nodes_[value].variables});
}

void Graph::ForEachOperand(NodeId id, absl::FunctionRef<void(NodeId)> visit) const {
  for (const NodeId operand : nodes_[id].operands) {
    if (operand != kNoNode) visit(operand);
  }
  indices_.ForEachRuntimeValue(nodes_[id].index, visit);
}

std::vector<NodeId> Graph::Reachable(std::span<const NodeId> roots) const {
  std::vector<bool> is_needed(nodes_.size());
  for (const NodeId root : roots) is_needed[root] = true;
  std::vector<NodeId> needed;
  for (NodeId id = std::ssize(nodes_) - 1; id >= 0; --id) {
    if (!is_needed[id]) continue;
    needed.push_back(id);
    ForEachOperand(id, [&](NodeId operand) { is_needed[operand] = true; });
  }
  std::ranges::reverse(needed);
  return needed;
}

}  // namespace hlod
