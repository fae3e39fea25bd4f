// Brings every dot into one form, lhs [B,M,K] x rhs [B,K,N] -> [B,M,N], between transposes and
// reshapes that the planner folds into strides. Both operands get one type among f16, bf16, f32,
// f64 and the integers of 8 bits or more; the result has that type or a wider one of the same kind.
// kAlgorithm is kTF32 where TF32 is allowed, and no other precision is left.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod::passes {

Status LowerDots(Module& module, Precision precision);

// Whether an f32 dot or convolution may round its operands to TF32.
bool AllowsTf32(const Instruction& product, Precision precision);

// Of a lowered dot: whether it has a vector or hardly any terms, so that tiles would be nearly
// empty and reusing operands would save nothing. Such a product is never rounded to TF32.
bool IsBetterAsReduction(const Instruction& dot);

}  // namespace hlod::passes
