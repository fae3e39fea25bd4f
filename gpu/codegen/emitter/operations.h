// The code of one elementwise node.
#pragma once

#include "compiler/kernel/graph.h"
#include "gpu/codegen/llvm/ir_builder.h"

namespace hlod::codegen {

// The value of a kOp or kFma node, with HLO's semantics. The code has no branches.
Value EmitOperation(IrBuilder& ir, const Node& node, const Values& operands);

}  // namespace hlod::codegen
