// Equal nodes are one node, so two sides of a comparison are the same function of their elements if
// exchanging the elements exchanges the sides.
#include "compiler/plan/kernels/sort_keys.h"

#include <array>
#include <bit>
#include <vector>

#include "compiler/plan/kernels/scalar_ops.h"

namespace hlod::plan {
namespace {

constexpr int kMaxKeyBits = 64;

Type KeyType(int bits) { return bits <= 32 ? Type::kU32 : Type::kU64; }
bool IsOp(const Node& node, Opcode opcode) {
  return node.kind == Node::kOp && node.opcode == opcode;
}

// One comparison of a comparator, as `lesser` < `greater`.
struct Criterion {
  NodeId lesser;
  NodeId greater;
  bool total_order;
};

std::optional<Criterion> AsComparison(const Node& node, Direction direction) {
  if (!IsOp(node, Opcode::kCompare)) return std::nullopt;
  const auto comparison = std::bit_cast<Comparison>(node.immediate);
  if (static_cast<Direction>(comparison.direction) != direction) return std::nullopt;
  return Criterion{node.operands[0], node.operands[1], comparison.total_order != 0};
}

std::optional<Criterion> AsCriterion(const Node& node) {
  std::optional<Criterion> criterion = AsComparison(node, Direction::kGt);
  if (!criterion) return AsComparison(node, Direction::kLt);
  std::swap(criterion->lesser, criterion->greater);
  return criterion;
}

// Of `x == y && rest`, where x and y are the sides of `criterion`: the rest.
NodeId TieBreaker(const Graph& graph, const Node& node, const Criterion& criterion) {
  if (!IsOp(node, Opcode::kAnd)) return kNoNode;
  for (const int side : {0, 1}) {
    const std::optional<Criterion> tie = AsComparison(graph[node.operands[side]], Direction::kEq);
    if (tie && tie->total_order == criterion.total_order &&
        std::minmax(tie->lesser, tie->greater) ==
            std::minmax(criterion.lesser, criterion.greater)) {
      return node.operands[1 - side];
    }
  }
  return kNoNode;
}

// Reads the comparator as `x < y || (x == y && ...)`. Empty if it has another form.
std::vector<Criterion> Criteria(Graph& graph, const Computation& comparator,
                                std::span<const NodeId> a, std::span<const NodeId> b) {
  std::vector<NodeId> arguments;
  for (size_t i = 0; i < a.size(); ++i) arguments.insert(arguments.end(), {a[i], b[i]});
  std::vector<Criterion> criteria;
  NodeId rest = Apply(graph, comparator, arguments)[0];
  while (IsOp(graph[rest], Opcode::kOr)) {
    const Node& either = graph[rest];
    const int side = IsOp(graph[either.operands[0]], Opcode::kCompare) ? 0 : 1;
    const std::optional<Criterion> first = AsCriterion(graph[either.operands[side]]);
    if (!first) return {};
    criteria.push_back(*first);
    rest = TieBreaker(graph, graph[either.operands[1 - side]], *first);
    if (rest == kNoNode) return {};
  }
  const std::optional<Criterion> last = AsCriterion(graph[rest]);
  if (!last) return {};
  criteria.push_back(*last);
  return criteria;
}

// For each criterion, whether it descends. Empty unless all compare one function of each element.
std::vector<bool> Descents(const Computation& comparator) {
  Graph graph;
  std::array<std::vector<NodeId>, 2> elements;
  for (size_t i = 0; i < comparator.parameters.size(); ++i) {
    elements[i % 2].push_back(graph.Given(comparator.parameters[i]->type(), OnlyVariable(i % 2)));
  }
  const std::vector<Criterion> criteria = Criteria(graph, comparator, elements[0], elements[1]);
  const std::vector<Criterion> exchanged = Criteria(graph, comparator, elements[1], elements[0]);
  std::vector<bool> descents;
  for (size_t i = 0; i < criteria.size(); ++i) {
    const Node& lesser = graph[criteria[i].lesser];
    if (criteria[i].greater != exchanged[i].lesser || !std::has_single_bit(lesser.variables) ||
        IsComplex(lesser.type)) {
      return {};
    }
    descents.push_back(lesser.variables == OnlyVariable(1));
  }
  return descents;
}

// A plain comparison of floats ties the two zeros. It gives NaN no place, so any will do.
NodeId WithOneZero(Graph& graph, NodeId value) {
  const NodeId is_zero = graph.Compare(Direction::kEq, value, graph.Zero(graph[value].type));
  if (IsOp(graph[value], Opcode::kConvert)) {
    const NodeId narrow = graph[value].operands[0];
    if (graph[value].type == ComputeType(graph[narrow].type) && BitWidth(graph[narrow].type) == 16)
      value = narrow;
  }
  return graph.Select(is_zero, graph.Zero(graph[value].type), value);
}

SortKey Concatenated(Graph& graph, SortKey high, SortKey low) {
  const Type type = KeyType(high.bits + low.bits);
  const NodeId upper = graph.Convert(high.node, type);
  const NodeId shifted = graph.Binary(Opcode::kShiftLeft, upper, graph.Constant(type, low.bits));
  return {graph.Binary(Opcode::kOr, shifted, graph.Convert(low.node, type)), high.bits + low.bits};
}

}  // namespace

SortKey KeyOf(Graph& graph, NodeId value) {
  // No integer type is as wide as the floats of six bits.
  if (!std::has_single_bit<unsigned>(BitWidth(graph[value].type)))
    value = graph.Convert(value, Type::kBF16);
  const Type type = graph[value].type;
  const int bits = BitWidth(type);
  const Type key_type = KeyType(bits);
  if (type == Type::kPred) return {graph.Convert(value, key_type), bits};

  const auto as = [&](Type same_width) {
    return graph.Convert(graph.Op(Opcode::kBitcastConvert, same_width, std::array{value}),
                         key_type);
  };
  const NodeId plain = as(UnsignedOfWidth(bits));
  if (IsUnsigned(type) || (IsFloat(type) && !HasSignBit(type))) return {plain, bits};
  const uint64_t sign = uint64_t{1} << (bits - 1);
  NodeId flipped = graph.Constant(key_type, sign);
  if (IsFloat(type)) {
    // Negative floats descend as their magnitudes grow.
    const NodeId signs = graph.Binary(Opcode::kShiftRightArithmetic, as(SignedOfWidth(bits)),
                                      graph.Constant(key_type, bits - 1));
    const NodeId magnitude = graph.And(signs, graph.Constant(key_type, sign - 1));
    flipped = graph.Binary(Opcode::kOr, flipped, magnitude);
  }
  return {graph.Binary(Opcode::kXor, plain, flipped), bits};
}

SortKey Reversed(Graph& graph, SortKey key) {
  const NodeId ones = graph.Constant(KeyType(key.bits), ~uint64_t{0} >> (kMaxKeyBits - key.bits));
  return {graph.Binary(Opcode::kXor, key.node, ones), key.bits};
}

std::vector<SortKey> ComparatorKey(Graph& graph, const Computation& comparator,
                                   std::span<const NodeId> parts) {
  const std::vector<bool> descents = Descents(comparator);
  if (descents.empty()) return {};
  const std::vector<Criterion> criteria = Criteria(graph, comparator, parts, parts);
  std::vector<SortKey> words;
  for (size_t i = 0; i < criteria.size(); ++i) {
    NodeId value = criteria[i].lesser;
    if (IsFloat(graph[value].type) && !criteria[i].total_order) value = WithOneZero(graph, value);
    SortKey own = KeyOf(graph, value);
    if (descents[i]) own = Reversed(graph, own);
    if (words.empty() || words.back().bits + own.bits > kMaxKeyBits) {
      words.push_back(own);
    } else {
      words.back() = Concatenated(graph, words.back(), own);
    }
  }
  return words;
}

}  // namespace hlod::plan
