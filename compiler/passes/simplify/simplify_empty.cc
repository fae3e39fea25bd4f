// Removes the operations that take or give empty arrays.
#include <algorithm>
#include <utility>

#include "compiler/passes/simplify/simplify_rules.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

bool IsEmpty(const Instruction* value) { return IsEmptyArray(value->shape); }

bool GivesNothing(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kConstant:
    case Opcode::kParameter:
    case Opcode::kTuple:
      return false;
    default:
      const std::vector<Shape>& elements = instruction.shape.elements;
      return IsEmpty(&instruction) ||
             (!elements.empty() && std::ranges::all_of(elements, IsEmptyArray));
  }
}

// An index vector without components starts at 0 everywhere. This spells that as an index of 0 into
// a new last dimension of the first `arrays` operands.
Instruction* WithZeroIndex(const Instruction& instruction, size_t arrays, Builder& b) {
  const Dims& dims = instruction.operands[0]->dims();
  const int64_t rank = std::ssize(dims);
  Instructions operands = instruction.operands;
  for (size_t i = 0; i < arrays; ++i) operands[i] = b.Reshape(operands[i], Concat(dims, Dims{1}));
  Dims index_dims = operands[arrays]->dims();
  index_dims[instruction.integer(Attr::kIndexVectorDim)] = 1;
  operands[arrays] = b.Full(Type::kS32, std::move(index_dims), 0);

  Instruction* indexed = CopyWithOperands(b, instruction, std::move(operands));
  indexed->attributes.SetList(Attr::kIndexMap, {rank})
      .SetList(Attr::kCollapsedDims, Concat(instruction.list(Attr::kCollapsedDims), Dims{rank}));
  if (instruction.opcode == Opcode::kGather) {
    indexed->attributes.SetList(Attr::kSliceSizes,
                                Concat(instruction.list(Attr::kSliceSizes), Dims{1}));
    return indexed;
  }
  for (Shape* leaf : MutableLeaves(indexed->shape)) leaf->dims.push_back(1);
  return Assemble(b, instruction.shape,
                  Each(TakeApart(b, indexed), [&](Instruction* x) { return b.Reshape(x, dims); }));
}

Instruction* JustTheInits(const Instruction& reduce, Builder& b) {
  const size_t count = reduce.operands.size() / 2;
  const Dims& dims = Leaves(reduce.shape)[0]->dims;
  return Assemble(b, reduce.shape, Each(OperandRange(reduce, count, count), [&](Instruction* init) {
                    return b.Broadcast(init, dims);
                  }));
}

// The result has elements, and an operand has none.
Instruction* WithoutEmptyOperands(const Instruction& instruction, Builder& b) {
  Instructions operands = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::kConcatenate:
      std::erase_if(operands, IsEmpty);
      return b.Concatenate(std::move(operands), instruction.list(Attr::kDimensions)[0]);
    case Opcode::kConvolution:
    case Opcode::kDot:
    case Opcode::kFft:
    case Opcode::kRaggedDot:
      return Zeros(b, instruction.shape);
    case Opcode::kDynamicUpdateSlice:
      return operands[0];
    case Opcode::kGather:
      return IsEmpty(operands[0]) ? Zeros(b, instruction.shape) : WithZeroIndex(instruction, 1, b);
    case Opcode::kPad:
      return b.Broadcast(operands[1], instruction.dims());
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return JustTheInits(instruction, b);
    case Opcode::kScatter: {
      const size_t count = operands.size() / 2;
      if (!IsEmpty(operands.back())) return WithZeroIndex(instruction, count, b);
      return Assemble(b, instruction.shape, OperandRange(instruction, 0, count));
    }
    case Opcode::kSelectAndScatter:
      return b.Broadcast(operands[2], instruction.dims());
    default:
      return nullptr;
  }
}

}  // namespace

Instruction* SimplifyEmpty(Instruction& instruction, Builder& b) {
  if (GivesNothing(instruction)) return Zeros(b, instruction.shape);
  if (std::ranges::none_of(instruction.operands, IsEmpty)) return nullptr;
  return WithoutEmptyOperands(instruction, b);
}

}  // namespace hlod::passes
