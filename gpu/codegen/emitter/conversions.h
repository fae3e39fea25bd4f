// Conversions between element types, and `reduce-precision`.
#pragma once

#include "compiler/kernel/graph.h"
#include "gpu/codegen/llvm/ir_builder.h"

namespace hlod::codegen {

// HLO's `convert`, between any two types that are not complex.
Value EmitConvert(Value x, Type type);

// HLO's `reduce-precision`, on f16, bf16, f32 or f64.
Value EmitReducePrecision(Value x, ReducedPrecision precision);

}  // namespace hlod::codegen
