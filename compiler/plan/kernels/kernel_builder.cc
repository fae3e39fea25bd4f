// Turns elements of instructions into nodes, and decides where they may be approximate.
#include "compiler/plan/kernels/kernel_builder.h"

#include <algorithm>

#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/traffic.h"
#include "compiler/rewrite/values.h"

namespace hlod::plan {
namespace {

int64_t NumberIn(BufferIds& buffers, BufferId buffer, int64_t& count) {
  const int64_t number = std::ranges::find(buffers, buffer) - buffers.begin();
  if (number == std::ssize(buffers)) buffers.push_back(buffer);
  count = std::ssize(buffers);
  return number;
}

// Whether a small error in an operand makes only a small error in the result.
bool IsSmooth(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kSmooth[] = {kAdd,   kAtan, kCos,   kDivide,   kErf,      kExp,      kExp2,
                                kExpm1, kLog,  kLog1p, kLog2,     kLogistic, kMultiply, kNegate,
                                kRsqrt, kSin,  kSqrt,  kSubtract, kTanh};
  return IsFloat(instruction.type()) && BitWidth(instruction.type()) >= 16 &&
         std::ranges::count(kSmooth, instruction.opcode) > 0;
}

// Where a value decides something, what IEEE 754 defines exactly is computed exactly.
bool MayApproximate(const Instruction& value, const Scope& scope) {
  using enum Opcode;
  constexpr Opcode kExact[] = {kAdd, kDivide, kMultiply, kNegate, kSqrt, kSubtract};
  return scope.config.precision != Precision::kHighest && IsSmooth(value) &&
         !(scope.decides[value.id] && std::ranges::count(kExact, value.opcode) > 0);
}

// An FMA rounds the addend's product, if it is one, and not its own, so the two would not cancel.
// A computed addend may be a product, and so may a constant, folded from a square or a multiple.
bool MayContract(const Instruction& product, const Instruction& addend) {
  if (product.opcode != Opcode::kMultiply) return false;
  const Instruction* source = &addend;
  while (IsView(*source)) source = source->operands[0];
  if (source->opcode == Opcode::kParameter) return true;
  return source->opcode == Opcode::kConstant && product.operands[0] != product.operands[1] &&
         std::ranges::none_of(product.operands, [](const Instruction* x) { return SplatOf(*x); });
}

bool ChangesFloatSign(const Instruction& value) {
  return (value.opcode == Opcode::kNegate || value.opcode == Opcode::kAbs) &&
         IsFloat(value.type()) && BitWidth(value.type()) >= 16;
}

// The GPU's own instructions cost nothing, but do not give a NaN its sign.
NodeId WithSignBitChanged(Graph& graph, Opcode opcode, NodeId x) {
  const Type type = graph[x].type;
  const Type word = UnsignedOfWidth(BitWidth(type));
  const uint64_t sign = uint64_t{1} << (BitWidth(type) - 1);
  const NodeId bits = graph.Op(Opcode::kBitcastConvert, word, std::array{x});
  const NodeId changed = opcode == Opcode::kNegate
                             ? graph.Binary(Opcode::kXor, bits, graph.Constant(word, sign))
                             : graph.Binary(Opcode::kAnd, bits, graph.Constant(word, sign - 1));
  return graph.Op(Opcode::kBitcastConvert, type, std::array{changed});
}

}  // namespace

KernelBuilder::KernelBuilder(const Scope& scope, Dims extents)
    : scope_(scope), extents_(std::move(extents)) {
  for (const int64_t extent : extents_) variables_.push_back(indices().NewVariable(extent));
}

KernelBuilder::PositionId KernelBuilder::Intern(const Dims& dims, Position position) {
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d] == 1) position[d] = 0;
  }
  const auto [entry, is_new] = position_ids_.try_emplace(position, positions_.size());
  if (is_new) positions_.push_back(std::move(position));
  return entry->second;
}

NodeId KernelBuilder::Element(const Instruction& value, Position position, NodeId guard) {
  return ElementAt(value, Intern(value.dims(), std::move(position)), guard);
}

NodeId KernelBuilder::FlatElement(const Instruction& value, const Index& number) {
  const Instruction& base = SkipReshapes(value);
  return Element(base, indices().Unflatten(number, base.dims()));
}

NodeId KernelBuilder::Computed(const Instruction& value, const Index& number) {
  return Compute(value, Intern(value.dims(), indices().Unflatten(number, value.dims())), kTrue);
}

NodeId KernelBuilder::ElementAt(const Instruction& value, PositionId position, NodeId guard) {
  if (guard == kFalse) return graph().Zero(value.type());
  if (value.shape.element_count() == 1) guard = kTrue;
  const std::tuple key(value.id, position, guard);
  if (const auto known = elements_.find(key); known != elements_.end()) return known->second;

  NodeId node = kNoNode;
  if (!scope_.stored[value.id] ||
      (value.opcode == Opcode::kConstant && value.shape.element_count() == 1)) {
    node = Compute(value, position, guard);
  } else if (const auto known = forwarded_.find(scope_.buffers[value.id][0]);
             known != forwarded_.end()) {
    node = known->second;
  } else {
    node = Load(scope_.buffers[value.id][0], value.type(),
                indices().Flatten(positions_[position], value.dims()), guard);
  }
  return elements_[key] = node;
}

NodeId KernelBuilder::Compute(const Instruction& value, PositionId at, NodeId guard) {
  if (value.opcode == Opcode::kConstant) return ConstantNode(graph(), *value.literal);
  if (Has(value.opcode, kElementwise) || value.opcode == Opcode::kBitcastConvert) {
    return Elementwise(value, at, guard);
  }
  Position position = positions_[at];
  switch (value.opcode) {
    case Opcode::kIota: {
      const Type part = RealPart(value.type());
      const NodeId count =
          graph().Convert(graph().IndexValue(position[value.list(Attr::kDimensions)[0]]), part);
      if (part == value.type()) return count;
      return graph().Op(Opcode::kComplex, value.type(), std::array{count, graph().Zero(part)});
    }
    case Opcode::kPad:
      return Padded(value, std::move(position), guard);
    case Opcode::kConcatenate:
      return Concatenated(value, std::move(position), guard);
    case Opcode::kDynamicUpdateSlice:
      return Updated(value, position, guard);
    case Opcode::kDynamicSlice:
      std::ranges::transform(position, WindowStart(value, value.dims()), position.begin(),
                             std::plus());
      break;
    case Opcode::kGather:
      position = IndexedPosition(value, position, guard).position;
      break;
    default:
      position = ViewedPosition(value, position, indices());
  }
  return Element(*value.operands[0], std::move(position), guard);
}

// Whether one user alone ever sees the value. Only then may it skip its rounding: a value that two
// kernels compute, or one computes and another loads, has to be the same in both.
bool KernelBuilder::IsPrivate(const Instruction& value) const {
  return scope_.users.Count(&value) == 1 && !scope_.stored[value.id];
}

NodeId KernelBuilder::Elementwise(const Instruction& value, PositionId at, NodeId guard) {
  std::vector<NodeId> operands;
  operands.reserve(value.operands.size());
  for (const Instruction* operand : value.operands)
    operands.push_back(ElementAt(*operand, at, guard));
  if (scope_.decides[value.id] && ChangesFloatSign(value))
    return WithSignBitChanged(graph(), value.opcode, operands[0]);
  if (!MayApproximate(value, scope_)) return ElementwiseNode(graph(), value, operands);

  const Type wide = ComputeType(value.type());
  const bool is_sum = value.opcode == Opcode::kAdd || value.opcode == Opcode::kSubtract;
  // A sum's operands may cancel, which leaves their roundings as its result.
  const bool rounds_operands = is_sum && wide != value.type();
  int product = -1;
  for (size_t i = 0; i < operands.size() && !rounds_operands; ++i) {
    const Instruction& operand = *value.operands[i];
    if (!IsPrivate(operand) || !MayApproximate(operand, scope_)) continue;
    if (wide != value.type()) operands[i] = graph()[operands[i]].operands[0];
    if (is_sum && MayContract(operand, *value.operands[1 - i])) product = i;
  }
  if (product < 0) {
    const Accuracy accuracy =
        value.type() == Type::kBF16 ? Accuracy::kBFloat16 : Accuracy::kFewUlps;
    return ElementwiseNode(graph(), value, operands, accuracy);
  }
  Node fma{.kind = Node::kFma, .type = wide, .operands = graph()[operands[product]].operands};
  fma.operands[2] = operands[1 - product];
  if (value.opcode == Opcode::kSubtract) {
    NodeId& subtracted = fma.operands[product == 0 ? 2 : 0];
    subtracted = graph().Op(Opcode::kNegate, wide, std::array{subtracted});
  }
  return graph().Add(fma);
}

NodeId KernelBuilder::Padded(const Instruction& pad, Position position, NodeId guard) {
  const Instruction& array = *pad.operands[0];
  NodeId is_inside = kTrue;
  for (size_t d = 0; d < position.size(); ++d) {
    const int64_t low = pad.list(Attr::kPadLow)[d];
    const int64_t step = pad.list(Attr::kPadInterior)[d] + 1;
    const Index offset = position[d] - low;
    // Where nothing is added, the guard that came with the position is enough.
    if (low > 0) is_inside = graph().And(is_inside, graph().IsNonNegative(offset));
    if (pad.list(Attr::kPadHigh)[d] > 0) {
      is_inside = graph().And(is_inside, graph().IsBelow(offset, (array.dims()[d] - 1) * step + 1));
    }
    is_inside = graph().And(is_inside, graph().IsBelow(indices().Remainder(offset, step), 1));
    position[d] = indices().Quotient(offset, step);
  }
  const NodeId inside = Element(array, std::move(position), graph().And(guard, is_inside));
  return graph().Select(is_inside, inside, Element(*pad.operands[1], {}));
}

NodeId KernelBuilder::Concatenated(const Instruction& concatenate, Position position,
                                   NodeId guard) {
  const int64_t d = concatenate.list(Attr::kDimensions)[0];
  NodeId result = kNoNode;
  for (const Instruction* part : concatenate.operands) {
    const int64_t size = part->dims()[d];
    const NodeId has_begun = result == kNoNode ? kTrue : graph().IsNonNegative(position[d]);
    const NodeId is_inside = graph().And(has_begun, graph().IsBelow(position[d], size));
    const NodeId element = Element(*part, position, graph().And(guard, is_inside));
    result = graph().Select(has_begun, element, result == kNoNode ? element : result);
    position[d] = position[d] - size;
  }
  return result;
}

NodeId KernelBuilder::Updated(const Instruction& update, const Position& position, NodeId guard) {
  const Instruction& window = *update.operands[1];
  Position offset = WindowStart(update, window.dims());
  NodeId is_inside = kTrue;
  for (size_t d = 0; d < offset.size(); ++d) {
    offset[d] = position[d] - offset[d];
    is_inside = graph().And(is_inside, graph().IsWithin(offset[d], window.dims()[d]));
  }
  const NodeId inside = Element(window, std::move(offset), graph().And(guard, is_inside));
  return graph().Select(is_inside, inside, Element(*update.operands[0], position, guard));
}

void KernelBuilder::StoreUpdate(const Instruction& update, const Index& number) {
  const Instruction& window = *update.operands[1];
  Position position = WindowStart(update, window.dims());
  std::ranges::transform(position, indices().Unflatten(number, window.dims()), position.begin(),
                         std::plus());
  const NodeId value = FlatElement(window, number);
  AddStore(scope_.BufferOf(update), indices().Flatten(position, update.dims()), value);
}

Position KernelBuilder::WindowStart(const Instruction& instruction, const Dims& sizes) {
  const Dims& dims = instruction.operands[0]->dims();
  const auto starts = std::span(instruction.operands).last(dims.size());
  Position start(dims.size());
  for (size_t d = 0; d < dims.size(); ++d) {
    const Instruction& given = *starts[d];
    const int64_t last = dims[d] - sizes[d];
    // An unused node for a constant would keep kernels at different places from sharing their code.
    if (given.opcode == Opcode::kConstant && given.type() != Type::kU64) {
      start[d] = std::clamp<int64_t>(given.literal->IntegerAt(0), 0, last);
    } else if (last > 0) {
      start[d] = graph().ClampedIndex(Element(given, {}), last);
    }
  }
  return start;
}

KernelBuilder::Indexed KernelBuilder::IndexedPosition(const Instruction& instruction,
                                                      const Position& position, NodeId guard) {
  const bool is_gather = instruction.opcode == Opcode::kGather;
  const Dims& dims = instruction.operands[0]->dims();
  const Instruction& starts = *instruction.operands[instruction.operands.size() / 2];
  const Dims& window_dims = instruction.list(Attr::kWindowDims);
  const Dims& batching_dims = instruction.list(Attr::kOperandBatchingDims);
  const int64_t vector_dim = instruction.integer(Attr::kIndexVectorDim);

  Position in_starts;
  for (const int64_t d : OtherDims(position.size(), window_dims)) in_starts.push_back(position[d]);
  const bool has_vector_dim = vector_dim < starts.shape.rank();
  if (has_vector_dim) in_starts.insert(in_starts.begin() + vector_dim, 0);

  Indexed indexed{Position(dims.size())};
  Dims sizes(dims.size(), 1);
  const Dims& windowed = is_gather ? instruction.dims() : instruction.operands.back()->dims();
  const Dims spanned =
      OtherDims(dims.size(), instruction.list(Attr::kCollapsedDims), batching_dims);
  for (size_t i = 0; i < spanned.size(); ++i) {
    indexed.position[spanned[i]] = position[window_dims[i]];
    sizes[spanned[i]] = windowed[window_dims[i]];
  }
  for (size_t i = 0; i < batching_dims.size(); ++i) {
    indexed.position[batching_dims[i]] = in_starts[instruction.list(Attr::kIndicesBatchingDims)[i]];
  }
  const Dims& index_map = instruction.list(Attr::kIndexMap);
  for (size_t i = 0; i < index_map.size(); ++i) {
    const int64_t d = index_map[i];
    if (has_vector_dim) in_starts[vector_dim] = i;
    const NodeId given = Element(starts, in_starts, guard);
    const Index start = graph().ClampedIndex(given, dims[d] - sizes[d]);
    indexed.position[d] = indexed.position[d] + start;
    if (is_gather) continue;
    const NodeId clamped = graph().Convert(graph().IndexValue(start), Type::kS64);
    const NodeId is_kept =
        graph().Compare(Direction::kEq, graph().Convert(given, Type::kS64), clamped);
    indexed.is_inside = graph().And(indexed.is_inside, is_kept);
  }
  return indexed;
}

int64_t KernelBuilder::Input(BufferId buffer) { return NumberIn(inputs_, buffer, kernel_.inputs); }
int64_t KernelBuilder::Output(BufferId buffer) {
  return NumberIn(outputs_, buffer, kernel_.outputs);
}

NodeId KernelBuilder::Load(BufferId buffer, Type type, Index index, NodeId guard) {
  return graph().Load(type, Input(buffer), std::move(index), guard);
}

Store& KernelBuilder::AddStore(BufferId buffer, Index index, NodeId value) {
  return kernel_.stores.emplace_back(Store{Output(buffer), std::move(index), value});
}

const Reduction& KernelBuilder::AddReduction(Reduction reduction, std::span<const NodeId> like,
                                             VariableSet variables) {
  for (const NodeId model : like)
    reduction.results.push_back(graph().Given(graph()[model].type, variables));
  return kernel_.reductions.emplace_back(std::move(reduction));
}

DraftStep KernelBuilder::Finish(const Shareable& shareable) && {
  const auto sizes = [&](const BufferIds& buffers) {
    Dims bytes;
    for (const BufferId buffer : buffers) bytes.push_back(scope_.draft.bytes(buffer));
    return bytes;
  };
  const int64_t bytes = BytesMoved(kernel_, extents_, sizes(inputs_), sizes(outputs_));
  DraftStep step{KernelStep(std::move(kernel_), extents_), inputs_, outputs_, {}, bytes};
  for (const auto& [input, output] : shareable)
    step.shareable.emplace_back(inputs_[input], outputs_[output]);
  return step;
}

}  // namespace hlod::plan
