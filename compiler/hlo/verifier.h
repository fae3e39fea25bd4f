// The verifier, and shape inference.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod {

// Checks the shapes and attributes of every instruction, so that nothing later has to.
Status Verify(const Module& module);

// The shape that follows from an instruction's operands, callees and attributes, which it checks.
// Where they leave something open (a reshape's dimensions, a convert's type), it comes from
// `instruction.shape`.
StatusOr<Shape> InferShape(const Instruction& instruction);

}  // namespace hlod
