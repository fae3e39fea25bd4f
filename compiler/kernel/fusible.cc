// Lists the operations that fuse, and those that generated kernels are built around.
#include "compiler/kernel/fusible.h"

#include <algorithm>

#include "compiler/kernel/views.h"

namespace hlod {

bool IsFusible(const Instruction& instruction) {
  if (!instruction.shape.is_array() || instruction.shape.element_count() == 0) return false;
  switch (instruction.opcode) {
    case Opcode::kConstant:
      return instruction.shape.element_count() == 1;
    case Opcode::kDynamicUpdateSlice:
      // Rewriting the whole array costs little more than an update of most of it.
      return 2 * instruction.operands[1]->shape.element_count() > instruction.shape.element_count();
    case Opcode::kBitcastConvert:
    case Opcode::kConcatenate:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
    case Opcode::kIota:
    case Opcode::kPad:
      return true;
    default:
      return IsView(instruction) || Has(instruction.opcode, kElementwise);
  }
}

std::span<Instruction* const> UpdatedOperands(const Instruction& instruction) {
  const std::span operands(instruction.operands);
  if (instruction.opcode == Opcode::kScatter) return operands.first(operands.size() / 2);
  const bool is_update =
      instruction.opcode == Opcode::kDynamicUpdateSlice && !IsFusible(instruction);
  return operands.first(is_update ? 1 : 0);
}

std::span<Instruction* const> FusedOperands(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kKernels[] = {
      kAttention, kDot, kDynamicUpdateSlice, kPrefix, kRaggedDot, kReduce, kScatter, kSort, kTopK};
  if (!IsFusible(instruction) && std::ranges::count(kKernels, instruction.opcode) == 0) return {};
  return std::span(instruction.operands).subspan(UpdatedOperands(instruction).size());
}

}  // namespace hlod
