// The families of rules behind Simplify. Each returns a replacement with the same value, or null,
// and may rely on the instruction's operands being simplified already.
#pragma once

#include <cstdint>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"

namespace hlod::passes {

// Any instruction that gives or takes an array without elements.
Instruction* SimplifyEmpty(Instruction& instruction, Builder& b);

// broadcast, concatenate, iota, pad, reshape, reverse, slice and transpose. A simplified broadcast
// has ascending dimensions, and an operand with no dimension of size 1.
Instruction* SimplifyView(Instruction& view, Builder& b);

// dynamic-slice and dynamic-update-slice.
Instruction* SimplifyDynamicSlice(Instruction& instruction, Builder& b);

Instruction* SimplifyElementwise(Instruction& instruction, Builder& b);

// Evaluates an instruction whose operands are known, and takes its cost out of `budget`.
Instruction* FoldConstant(Instruction& instruction, Builder& b, int64_t& budget);

// A broadcast and an iota both spread values that vary only along their kDimensions.
inline bool IsSpread(const Instruction& instruction) {
  return instruction.opcode == Opcode::kBroadcast || instruction.opcode == Opcode::kIota;
}
// The same values spread over `dims`, varying along `mapping`.
Instruction* Respread(Builder& b, const Instruction& spread, Dims dims, Dims mapping);

}  // namespace hlod::passes
