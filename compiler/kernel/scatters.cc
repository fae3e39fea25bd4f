// Reads off a scatter whether its updates meet, and off a combiner which instruction it is.
#include "compiler/kernel/scatters.h"

#include <algorithm>

namespace hlod {
namespace {

// Looks through the widening and rounding that arithmetic on 16-bit floats is wrapped in.
NodeId Unconverted(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool is_convert = node.kind == Node::kOp && node.opcode == Opcode::kConvert;
  return is_convert ? node.operands[0] : id;
}

// The operation, if the combiner is just one operation on its two parameters.
std::optional<Opcode> SoleOperation(const Graph& graph, const Function& combiner, Type type) {
  const bool is_widened = type == Type::kF16 || type == Type::kBF16;
  const auto strip = [&](NodeId id) { return is_widened ? Unconverted(graph, id) : id; };
  const Node& root = graph[strip(combiner.results[0])];
  if (root.kind != Node::kOp || root.operands[1] == kNoNode || root.operands[2] != kNoNode ||
      root.type != (is_widened ? Type::kF32 : type)) {
    return std::nullopt;
  }
  const std::vector<NodeId> operands = {strip(root.operands[0]), strip(root.operands[1])};
  if (!std::ranges::is_permutation(operands, combiner.parameters)) return std::nullopt;
  return root.opcode;
}

// How many leading dimensions of the array are those of the updates too, as under `vmap`.
int64_t LeadingBatchDims(const Instruction& scatter) {
  const Dims& in_array = scatter.list(Attr::kOperandBatchingDims);
  const Dims& in_indices = scatter.list(Attr::kIndicesBatchingDims);
  int64_t d = 0;
  while (d < std::ssize(in_array) && in_array[d] == d && in_indices[d] == d &&
         !Contains(scatter.list(Attr::kWindowDims), d)) {
    ++d;
  }
  return d;
}

}  // namespace

int64_t WindowSize(const Instruction& scatter) {
  return Product(Pick(scatter.operands.back()->dims(), scatter.list(Attr::kWindowDims)));
}

Collisions CollisionsOf(const Instruction& scatter) {
  const Shape& updates = scatter.operands.back()->shape;
  if (scatter.flag(Attr::kUniqueIndices) || updates.element_count() <= WindowSize(scatter))
    return Collisions::kNone;
  const bool is_one_word = scatter.operands.size() == 3 && ByteWidth(updates.type) <= 8;
  return is_one_word ? Collisions::kAtomic : Collisions::kLocked;
}

std::optional<Bins> BinsOf(const Instruction& scatter, const Target& target) {
  // A block fills its totals and hands them on, which has to be a small part of its work.
  constexpr int64_t kUpdatesForATotal = 16;
  constexpr int64_t kUpdatesForAThread = 8;
  if (CollisionsOf(scatter) != Collisions::kAtomic) return std::nullopt;
  const Shape& totals = scatter.operands[0]->shape;
  const int64_t updates = scatter.operands[2]->shape.element_count();
  const int64_t groups = Product(Pick(totals.dims, Iota(LeadingBatchDims(scatter))));
  const Bins bins{groups, totals.element_count() / groups, updates / groups};
  const bool pays = bins.updates >= kUpdatesForATotal * bins.totals &&
                    bins.updates >= kUpdatesForAThread * target.max_threads_per_block;
  // Large totals leave few blocks, unless there are updates enough for one on each multiprocessor.
  const bool keeps_busy = bins.totals <= target.max_threads_per_block ||
                          updates >= target.multiprocessors * totals.element_count() / groups;
  const bool fits =
      bins.totals * std::max(ByteWidth(totals.type), 4) <= target.shared_bytes_per_block;
  return pays && keeps_busy && fits ? std::optional(bins) : std::nullopt;
}

Atomic AtomicOf(const Graph& graph, const Function& combiner, int sm) {
  using enum Opcode;
  const Type type = graph[combiner.parameters[0]].type;
  const int64_t whole_vector = 16 / ByteWidth(type);
  if (combiner.results[0] == combiner.parameters[1])
    return {.form = Atomic::kStore, .vector = BitWidth(type) >= 8 ? whole_vector : 1};
  const std::optional<Opcode> opcode = SoleOperation(graph, combiner, type);
  const bool is_extreme = opcode == kMaximum || opcode == kMinimum;
  if (IsInteger(type) && BitWidth(type) >= 32 &&
      (is_extreme || opcode == kAdd || opcode == kAnd || opcode == kOr || opcode == kXor)) {
    return {Atomic::kInstruction, *opcode};
  }
  if ((type == Type::kF32 || type == Type::kF64) && is_extreme)
    return {Atomic::kOrderedBits, *opcode};
  if (opcode != kAdd) return {};
  if (type == Type::kF64) return {Atomic::kInstruction, kAdd};
  if (sm >= 90 && (type == Type::kF32 || type == Type::kF16 || type == Type::kBF16))
    return {Atomic::kInstruction, kAdd, whole_vector};
  if (type == Type::kF32) return {Atomic::kInstruction, kAdd};
  return type == Type::kF16 ? Atomic{Atomic::kInstruction, kAdd, 2} : Atomic{};
}

}  // namespace hlod
