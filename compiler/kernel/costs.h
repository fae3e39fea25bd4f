// How many instructions operations take, which the model of time and the limits on code rest on.
#pragma once

#include <cstdint>

#include "compiler/kernel/kernel.h"

namespace hlod {

// Roughly the instructions that an elementwise operation on `type` takes.
int64_t OperationCost(Opcode opcode, Type type);

// The same for a node that is one, with the quicker forms that its accuracy allows.
int64_t NodeCost(const Graph& graph, const Node& node);

// Those of one point of the kernel, or of the part of it that depends on all of `variables`. A load
// or a store counts for `access`, which is more than one where it cannot share its address.
int64_t PointCost(const Kernel& kernel, int64_t access, VariableSet variables = 0);

// From about this many instructions, the assembler's time grows with the square of their number.
inline constexpr int64_t kLongKernel = 4000;

}  // namespace hlod
