// Builds the nodes that bound a mask over a tile.
#include "compiler/plan/kernels/attention_bounds.h"

#include <algorithm>
#include <bit>
#include <limits>

#include <absl/container/flat_hash_map.h>

namespace hlod::plan {
namespace {

// Bounds are s64 nodes. They count only while they fit an s32, so computing them cannot overflow.
struct Interval {
  NodeId low;
  NodeId high;
  NodeId is_valid = kTrue;
};

bool IsWord(Type type) { return type == Type::kS32 || type == Type::kS64; }

class Bounder {
 public:
  Bounder(Graph& graph, VariableSet free) : graph_(graph), free_(free) {}

  Verdict Bound(NodeId condition) {
    for (const NodeId id : graph_.Reachable({&condition, 1})) {
      if (graph_[id].type == Type::kPred) {
        verdicts_[id] = VerdictOf(id);
        continue;
      }
      flags_.emplace(id, FlagOf(graph_[id]));
      if (IsWord(graph_[id].type)) intervals_[id] = IntervalOf(id);
    }
    return verdicts_[condition];
  }

 private:
  NodeId Number(int64_t value) { return graph_.Constant(Type::kS64, value); }
  NodeId Wide(const Index& index) {
    if (index.is_constant()) return Number(index.constant);
    return graph_.Convert(graph_.IndexValue(index), Type::kS64);
  }
  NodeId Not(NodeId a) {
    if (a == kTrue || a == kFalse) return a == kTrue ? kFalse : kTrue;
    return graph_.Op(Opcode::kNot, Type::kPred, std::array{a});
  }
  NodeId Or(NodeId a, NodeId b) {
    if (a == kTrue || b == kFalse) return a;
    return b == kTrue || a == kFalse ? b : graph_.Binary(Opcode::kOr, a, b);
  }
  Verdict Not(const Verdict& a) { return {Not(a.must_hold), Not(a.may_hold)}; }
  Verdict And(const Verdict& a, const Verdict& b) {
    return {graph_.And(a.may_hold, b.may_hold), graph_.And(a.must_hold, b.must_hold)};
  }
  Verdict Or(const Verdict& a, const Verdict& b) {
    return {Or(a.may_hold, b.may_hold), Or(a.must_hold, b.must_hold)};
  }

  Interval Checked(Interval x) {
    using Limits = std::numeric_limits<int32_t>;
    const NodeId fits = graph_.And(graph_.Compare(Direction::kGe, x.low, Number(Limits::min())),
                                   graph_.Compare(Direction::kLe, x.high, Number(Limits::max())));
    x.is_valid = graph_.And(x.is_valid, fits);
    return x;
  }

  Interval Times(const Interval& x, int64_t factor) {
    const auto times = [&](NodeId bound) {
      return factor == 1 ? bound : graph_.Binary(Opcode::kMultiply, bound, Number(factor));
    };
    return {times(factor < 0 ? x.high : x.low), times(factor < 0 ? x.low : x.high), x.is_valid};
  }

  // For an operation that never falls as an operand rises.
  Interval Rising(Opcode opcode, const Interval& a, const Interval& b) {
    return {graph_.Binary(opcode, a.low, b.low), graph_.Binary(opcode, a.high, b.high),
            graph_.And(a.is_valid, b.is_valid)};
  }

  Interval IntervalOf(const Atom& atom) {
    const Interval whole = {Number(atom.range.low), Number(atom.range.high)};
    if (atom.kind != Atom::kQuotient && atom.kind != Atom::kRemainder) return whole;
    const Interval dividend = IntervalOf(atom.dividend);
    const Interval divisor = {Number(atom.operand), Number(atom.operand)};
    const Interval quotient = Rising(Opcode::kDivide, dividend, divisor);
    if (atom.kind == Atom::kQuotient) return quotient;
    const NodeId wraps = graph_.Compare(Direction::kNe, quotient.low, quotient.high);
    const Interval remainder = Rising(Opcode::kRemainder, dividend, divisor);
    return {graph_.Select(wraps, whole.low, remainder.low),
            graph_.Select(wraps, whole.high, remainder.high)};
  }

  Interval IntervalOf(const Index& index) {
    Index low = index.constant;
    Index high = index.constant;
    std::vector<Interval> others;
    for (const Index::Term& term : index.terms) {
      const Atom atom = graph_.indices().atoms()[term.atom];
      Index alone;
      alone.terms.push_back(term);
      if ((atom.variables & free_) == 0) {
        low = low + alone;
        high = high + alone;
      } else if (atom.kind == Atom::kVariable) {
        low = low + graph_.indices().RangeOf(alone).low;
        high = high + graph_.indices().RangeOf(alone).high;
      } else {
        others.push_back(Times(IntervalOf(atom), term.coefficient));
      }
    }
    Interval sum = {Wide(low), Wide(high)};
    for (const Interval& other : others) sum = Rising(Opcode::kAdd, sum, other);
    return sum;
  }

  std::optional<Interval> IntervalOf(NodeId id) {
    const Node node = graph_[id];
    if ((node.variables & free_) == 0) {
      const NodeId wide = graph_.Convert(id, Type::kS64);
      return node.type == Type::kS32 ? Interval{wide, wide} : Checked({wide, wide});
    }
    if (node.kind == Node::kIndex && node.type == Type::kS32) return IntervalOf(node.index);
    if (node.kind != Node::kOp) return std::nullopt;
    const std::optional<Interval> a = intervals_[node.operands[0]];
    const std::optional<Interval> b = intervals_[node.operands[1]];
    if (!a || node.opcode == Opcode::kConvert) return a;
    if (node.opcode == Opcode::kNegate) return Checked(Times(*a, -1));
    if (node.opcode == Opcode::kAbs) return Checked(Rising(Opcode::kMaximum, *a, Times(*a, -1)));
    if (!b) return std::nullopt;
    switch (node.opcode) {
      case Opcode::kAdd:
      case Opcode::kMaximum:
      case Opcode::kMinimum:
        return Checked(Rising(node.opcode, *a, *b));
      case Opcode::kSubtract:
        return Checked(Rising(Opcode::kAdd, *a, Times(*b, -1)));
      default:
        return std::nullopt;
    }
  }

  Verdict AtMost(const Interval& a, const Interval& b) {
    const NodeId is_valid = graph_.And(a.is_valid, b.is_valid);
    return {Or(Not(is_valid), graph_.Compare(Direction::kLe, a.low, b.high)),
            graph_.And(is_valid, graph_.Compare(Direction::kLe, a.high, b.low))};
  }

  bool IsNumber(NodeId id, int number) const {
    const Node& node = graph_[id];
    return node.kind == Node::kConstant &&
           node.immediate == (IsFloat(node.type) ? EncodeFloat(node.type, number) : number);
  }

  // Masks often become numbers. If the node is 0 or 1, this is whether it is 1.
  std::optional<Verdict> FlagOf(const Node& node) {
    if (node.kind != Node::kOp || BitWidth(node.type) < 16) return {};
    const auto [a, b, c] = node.operands;
    if (node.opcode == Opcode::kConvert) {
      return graph_[a].type == Type::kPred ? std::optional(verdicts_[a]) : flags_[a];
    }
    if (node.opcode == Opcode::kSelect && IsNumber(b, 1) && IsNumber(c, 0)) return verdicts_[a];
    return {};
  }

  Verdict Compared(const Node& compare) {
    const auto direction =
        static_cast<Direction>(std::bit_cast<Comparison>(compare.immediate).direction);
    if (const std::optional<Verdict> flag = flags_[compare.operands[0]];
        flag && IsNumber(compare.operands[1], 0)) {
      if (direction == Direction::kEq) return Not(*flag);
      if (direction == Direction::kNe || direction == Direction::kGt) return *flag;
    }
    const std::optional<Interval> a = intervals_[compare.operands[0]];
    const std::optional<Interval> b = intervals_[compare.operands[1]];
    if (!a || !b) return {};
    const Verdict at_most = AtMost(*a, *b);
    const Verdict at_least = AtMost(*b, *a);
    switch (direction) {
      case Direction::kLe:
        return at_most;
      case Direction::kGt:
        return Not(at_most);
      case Direction::kGe:
        return at_least;
      case Direction::kLt:
        return Not(at_least);
      case Direction::kEq:
        return And(at_most, at_least);
      case Direction::kNe:
        return Not(And(at_most, at_least));
    }
    return {};
  }

  Verdict VerdictOf(NodeId id) {
    const Node node = graph_[id];
    if ((node.variables & free_) == 0) return {id, id};
    if (node.kind != Node::kOp) return {};
    const Verdict a = verdicts_[node.operands[0]];
    const Verdict b = verdicts_[node.operands[1]];
    const Verdict c = verdicts_[node.operands[2]];
    switch (node.opcode) {
      case Opcode::kCompare:
        return Compared(node);
      case Opcode::kNot:
        return Not(a);
      case Opcode::kAnd:
        return And(a, b);
      case Opcode::kOr:
        return Or(a, b);
      case Opcode::kSelect:
        return Or(And(a, b), And(Not(a), c));
      default:
        return {};
    }
  }

  Graph& graph_;
  VariableSet free_;
  // A node that is in none of these has no bounds, which is what the default values say.
  absl::flat_hash_map<NodeId, Verdict> verdicts_;
  absl::flat_hash_map<NodeId, std::optional<Interval>> intervals_;
  absl::flat_hash_map<NodeId, std::optional<Verdict>> flags_;
};

bool Holds(Direction direction, int64_t a, int64_t b) {
  // In the order of Direction.
  const bool results[] = {a == b, a != b, a >= b, a > b, a <= b, a < b};
  return results[static_cast<int>(direction)];
}

std::optional<int64_t> EvaluateOp(const Node& node, int64_t a, int64_t b, int64_t c) {
  const auto wrapping = [](int64_t x) { return static_cast<uint64_t>(x); };
  switch (node.opcode) {
    case Opcode::kConvert:
      return node.type == Type::kPred ? std::nullopt : std::optional(a);
    case Opcode::kNot:
      return node.type == Type::kPred ? 1 - a : ~a;
    case Opcode::kAnd:
      return a & b;
    case Opcode::kOr:
      return a | b;
    case Opcode::kAdd:
      return wrapping(a) + wrapping(b);
    case Opcode::kMultiply:
      return wrapping(a) * wrapping(b);
    case Opcode::kDivide:
      return b > 0 ? std::optional(a / b) : std::nullopt;
    case Opcode::kRemainder:
      return b > 0 ? std::optional(a % b) : std::nullopt;
    case Opcode::kMaximum:
      return std::max(a, b);
    case Opcode::kMinimum:
      return std::min(a, b);
    case Opcode::kSelect:
      return a != 0 ? b : c;
    case Opcode::kCompare:
      return Holds(static_cast<Direction>(std::bit_cast<Comparison>(node.immediate).direction), a,
                   b);
    default:
      return std::nullopt;
  }
}

}  // namespace

Verdict BoundCondition(Graph& graph, NodeId condition, VariableSet free) {
  return Bounder(graph, free).Bound(condition);
}

std::optional<bool> EvaluateVerdict(const Graph& graph, const std::vector<NodeId>& nodes,
                                    std::span<const int64_t> variables) {
  std::vector<int64_t> values(nodes.back() + 1);
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    if (node.type != Type::kPred && !IsWord(node.type)) return std::nullopt;
    const auto operand = [&](int i) {
      return node.operands[i] == kNoNode ? 0 : values[node.operands[i]];
    };
    std::optional<int64_t> value;
    if (node.kind == Node::kConstant) {
      value = node.type == Type::kS32 ? static_cast<int32_t>(node.immediate) : node.immediate;
    } else if (node.kind == Node::kIndex) {
      value = graph.indices().Evaluate(node.index, variables);
    } else if (node.kind == Node::kOp) {
      value = EvaluateOp(node, operand(0), operand(1), operand(2));
    }
    if (!value) return std::nullopt;
    values[id] = *value;
  }
  return values.back() != 0;
}

}  // namespace hlod::plan
