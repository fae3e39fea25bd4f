// Which instructions a kernel can compute as it goes, and which need memory.
#pragma once

#include <span>

#include "compiler/hlo/module.h"

namespace hlod {

// Whether a kernel can compute any one element of the instruction from elements of its operands.
bool IsFusible(const Instruction& instruction);

// The operands that an instruction starts from a copy of, and then updates in place.
std::span<Instruction* const> UpdatedOperands(const Instruction& instruction);

// The operands that a generated kernel computes as it goes. The rest have to be in memory.
std::span<Instruction* const> FusedOperands(const Instruction& instruction);

}  // namespace hlod
