// What a kernel computes for one point of its iteration space: a graph of scalar operations whose
// leaves are loads at index expressions. Equal nodes are one node, so a value that two fused
// instructions need at the same index is computed once.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/attributes.h"
#include "compiler/hlo/opcode.h"
#include "compiler/hlo/type.h"
#include "compiler/kernel/index.h"

namespace hlod {

// A position in a Graph. Operands come before their users.
using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;
inline constexpr NodeId kFalse = 0;
inline constexpr NodeId kTrue = 1;

struct Node {
  enum Kind : uint8_t {
    kConstant,       // `immediate` has the bits. Never complex.
    kLoad,           // Element `index` of input `immediate` if operand 0 is true, and else zero.
    kIndex,          // The value of `index`, as an s32 or s64.
    kIsNonNegative,  // Whether `index` is.
    kOp,             // An elementwise `opcode`. Arithmetic on floats is in f32 or f64.
    kFma,
    kGiven,     // A value that the schedule supplies, such as a reduction's result.
    kArgument,  // Word `immediate` of the launch's arguments, and the next for 64 bits.
  };

  Kind kind = kConstant;
  Type type = Type::kPred;
  Opcode opcode = Opcode::kConstant;
  std::array<NodeId, 3> operands = {kNoNode, kNoNode, kNoNode};
  // For kOp: a Comparison, a ReducedPrecision or an Accuracy.
  int64_t immediate = 0;
  Index index;
  VariableSet variables = 0;  // Those that its value depends on.

  bool operator==(const Node& other) const;
  template <typename H>
  friend H AbslHashValue(H hash, const Node& node) {
    return H::combine(std::move(hash), node.kind, node.type, node.opcode, node.operands,
                      node.immediate, node.index);
  }
};

struct Comparison {
  int32_t direction;  // A Direction.
  int32_t total_order;
};

struct ReducedPrecision {
  int32_t exponent_bits;
  int32_t mantissa_bits;
};

// How far a floating-point operation may be from the correctly rounded result.
enum class Accuracy : int64_t {
  kFull,      // As IEEE 754 and libdevice give it.
  kFewUlps,   // The hardware's division and square root.
  kBFloat16,  // Good enough for a result that is rounded to bf16.
};

class Graph {
 public:
  Graph();
  // Takes the nodes as they are, so that each keeps its number.
  Graph(IndexPool indices, std::vector<Node> nodes);

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const std::vector<Node>& nodes() const { return nodes_; }
  IndexPool& indices() { return indices_; }
  const IndexPool& indices() const { return indices_; }

  // Adds a node, unless it folds to a simpler one or is there already.
  NodeId Add(Node node);
  std::optional<NodeId> Find(const Node& node) const;

  NodeId Constant(Type type, uint64_t bits);
  NodeId Zero(Type type);
  NodeId Load(Type type, int64_t input, Index index, NodeId guard);
  NodeId IndexValue(Index index);
  NodeId Given(Type type, VariableSet variables);
  NodeId Op(Opcode opcode, Type type, std::span<const NodeId> operands, int64_t immediate = 0);
  NodeId Binary(Opcode opcode, NodeId a, NodeId b);
  NodeId Convert(NodeId value, Type type);
  NodeId Compare(Direction direction, NodeId a, NodeId b, bool total_order = false);
  NodeId Select(NodeId condition, NodeId if_true, NodeId if_false);
  NodeId And(NodeId a, NodeId b) { return Binary(Opcode::kAnd, a, b); }

  NodeId IsNonNegative(Index index);
  NodeId IsBelow(const Index& index, int64_t limit) { return IsNonNegative(limit - 1 - index); }
  // Whether 0 <= index < limit.
  NodeId IsWithin(const Index& index, int64_t limit);

  // An integer, clamped to [0, high], as an index.
  Index ClampedIndex(NodeId value, int64_t high);
  // An s32 or s64 that is known to lie in [0, high], as an index.
  Index RuntimeIndex(NodeId value, int64_t high);

  // Calls `visit` with each node that `id` needs directly, run-time indices included.
  void ForEachOperand(NodeId id, absl::FunctionRef<void(NodeId)> visit) const;
  // The roots and all that they need, in ascending order.
  std::vector<NodeId> Reachable(std::span<const NodeId> roots) const;

 private:
  NodeId Intern(const Node& node);
  std::optional<NodeId> Fold(Node& node);
  std::optional<NodeId> FoldOp(const Node& node);

  IndexPool indices_;
  std::vector<Node> nodes_;
  absl::flat_hash_map<Node, NodeId> node_ids_;
};

// Whether every value in the range fits an s32.
bool FitsS32(Range range);

// The type in which a kernel does arithmetic on `type`.
inline Type ComputeType(Type type) {
  return IsFloat(type) && BitWidth(type) < 32 ? Type::kF32 : type;
}

}  // namespace hlod
