// Elementwise instructions as nodes. Floats of fewer than 32 bits are widened, computed with in f32
// and rounded again.
#pragma once

#include <span>

#include "compiler/hlo/module.h"
#include "compiler/kernel/kernel.h"

namespace hlod::plan {

NodeId ConstantNode(Graph& graph, const Literal& scalar);

// An operand may already have its compute type.
NodeId ElementwiseNode(Graph& graph, const Instruction& instruction,
                       std::span<const NodeId> operands, Accuracy accuracy = Accuracy::kFull);

// The results of a reducer or a comparator.
std::vector<NodeId> Apply(Graph& graph, const Computation& computation,
                          std::span<const NodeId> arguments, Accuracy accuracy = Accuracy::kFull);
Function FunctionOf(Graph& graph, const Computation& computation);

}  // namespace hlod::plan
