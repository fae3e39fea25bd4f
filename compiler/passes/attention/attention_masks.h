// A mask that NumPy made arrives as a constant, about which a kernel could not reason.
#pragma once

#include "compiler/hlo/builder.h"

namespace hlod::passes {

// If the constant is a large matrix with one value on a run of diagonals and another elsewhere,
// such as a triangle, gives a `select` on positions that equals it. Otherwise null.
Instruction* MaskFromPositions(const Instruction& constant, Builder& b);

}  // namespace hlod::passes
