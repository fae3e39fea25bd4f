// Classifies a body's values, and stacks them along a new dimension.
#include "compiler/passes/loops/loop_iterations.h"

#include <algorithm>

#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Bounds the recursion below.
constexpr int kMaxDepth = 64;

// The constant that the body adds to an element of the state, if that is a counter.
const Instruction* StepOf(const Computation& body, int64_t index) {
  const Instruction& next = *body.root->operands[index];
  if (next.opcode != Opcode::kAdd || !IsInteger(next.type()) || next.shape.rank() > 0)
    return nullptr;
  const bool is_swapped = StateIndex(*next.operands[1]) == index;
  const Instruction* step = next.operands[!is_swapped];
  return StateIndex(*next.operands[is_swapped]) == index && SplatOf(*step) ? step : nullptr;
}

bool CanStack(const Instruction& value, const std::vector<Dependence>& dependences) {
  const auto is_like = [&](const Instruction* x) { return x->dims() == value.dims(); };
  switch (value.opcode) {
    case Opcode::kBroadcast:
    case Opcode::kConcatenate:
    case Opcode::kReshape:
    case Opcode::kSlice:
    case Opcode::kTranspose:
      return true;
    case Opcode::kDynamicSlice:
      return dependences[value.operands[0]->id] == Dependence::kInvariant;
    default:
      return IsElementwise(value) && std::ranges::all_of(value.operands, is_like);
  }
}

Dependence Classify(const Instruction& value, const Computation& body,
                    const std::vector<Dependence>& known) {
  using enum Dependence;
  if (const std::optional<int64_t> index = StateIndex(value))
    return PassesThrough(body, *index) ? kInvariant : StepOf(body, *index) ? kCounters : kCarried;
  if (value.opcode == Opcode::kConstant || value.opcode == Opcode::kIota) return kInvariant;
  Dependence most = CanStack(value, known) ? kInvariant : kCarried;
  for (const Instruction* operand : value.operands) most = std::max(most, known[operand->id]);
  return most;
}

// The same dimensions of a stack, after `first`.
Dims Shifted(Dims first, const Dims& dimensions) {
  for (const int64_t d : dimensions) first.push_back(d + 1);
  return first;
}

}  // namespace

std::vector<Dependence> DependencesOf(const Computation& body) {
  std::vector<Dependence> dependences;
  std::vector<int> depths;
  for (const auto& instruction : body.instructions) {
    int depth = 0;
    for (const Instruction* x : instruction->operands) depth = std::max(depth, depths[x->id] + 1);
    depths.push_back(depth);
    dependences.push_back(depth > kMaxDepth ? Dependence::kCarried
                                            : Classify(*instruction, body, dependences));
  }
  return dependences;
}

Instruction* Iterations::Invariant(const Instruction& value) {
  if (const std::optional<int64_t> index = StateIndex(value)) return state_[*index];
  if (const auto known = invariants_.find(&value); known != invariants_.end()) return known->second;
  const Instructions operands = Each(value.operands, [&](Instruction* x) { return Invariant(*x); });
  return invariants_[&value] = CopyWithOperands(b_, value, operands);
}

Instruction* Iterations::Stacked(const Instruction& value) {
  if (const auto known = stacked_.find(&value); known != stacked_.end()) return known->second;
  Instruction* stacked = Stack(value);
  return stacked_[&value] = stacked;
}

Instruction* Iterations::Stack(const Instruction& value) {
  const Dims dims = Concat(Dims{count_}, value.dims());
  if (dependences_[value.id] == Dependence::kInvariant)
    return b_.Broadcast(Invariant(value), dims, Shifted({}, Iota(value.shape.rank())));
  if (const std::optional<int64_t> index = StateIndex(value)) return StackCounter(*index);
  if (value.opcode == Opcode::kDynamicSlice) return StackSlices(value);

  const Instructions operands = Each(value.operands, [&](Instruction* x) { return Stacked(*x); });
  const Dims& dimensions = value.list(Attr::kDimensions);
  switch (value.opcode) {
    case Opcode::kBroadcast:
      return b_.Broadcast(operands[0], dims, Shifted({0}, dimensions));
    case Opcode::kConcatenate:
      return b_.Concatenate(operands, dimensions[0] + 1);
    case Opcode::kReshape:
      return b_.Reshape(operands[0], dims);
    case Opcode::kSlice:
      return b_.Slice(operands[0], Concat(Dims{0}, value.list(Attr::kSliceStarts)),
                      Concat(Dims{count_}, value.list(Attr::kSliceLimits)),
                      Concat(Dims{1}, value.list(Attr::kSliceStrides)));
    case Opcode::kTranspose:
      return b_.Transpose(operands[0], Shifted({0}, dimensions));
    default:
      return b_.Add(value.opcode, Shape::Array(value.type(), dims), operands, value.attributes);
  }
}

Instruction* Iterations::StackCounter(int64_t index) {
  Instruction* step = b_.Broadcast(Invariant(*StepOf(body_, index)), {count_});
  return b_.Add(b_.Broadcast(state_[index], {count_}),
                b_.Mul(b_.Iota(step->type(), {count_}, 0), step));
}

// A gather clamps its starts just as a dynamic slice does.
Instruction* Iterations::StackSlices(const Instruction& dynamic_slice) {
  const int64_t rank = dynamic_slice.shape.rank();
  const Instructions starts = Each(OperandRange(dynamic_slice, 1, rank), [&](Instruction* start) {
    return b_.Reshape(Stacked(*start), {count_, 1});
  });
  return b_.Add(Opcode::kGather,
                Shape::Array(dynamic_slice.type(), Concat(Dims{count_}, dynamic_slice.dims())),
                {Invariant(*dynamic_slice.operands[0]), b_.Concatenate(starts, 1)},
                Attributes()
                    .SetList(Attr::kWindowDims, Shifted({}, Iota(rank)))
                    .SetList(Attr::kIndexMap, Iota(rank))
                    .SetList(Attr::kSliceSizes, dynamic_slice.dims())
                    .Set(Attr::kIndexVectorDim, 1));
}

}  // namespace hlod::passes
