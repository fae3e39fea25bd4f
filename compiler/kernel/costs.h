// What the passes and the planner take work to cost. No GPU has measured any of it.
#pragma once

#include <cstdint>

#include "compiler/kernel/kernel.h"

namespace hlod {

// Roughly the instructions that an elementwise operation on `type` takes.
int64_t OperationCost(Opcode opcode, Type type);

// The same for a node that is one, with the quicker forms that its accuracy allows.
int64_t NodeCost(const Graph& graph, const Node& node);

// The instructions that a load and a store count for.
struct AccessCosts {
  int64_t load = 0;
  int64_t store = 0;
};

// Those of one point of the kernel, or of the part of it that depends on all of `variables`.
int64_t PointCost(const Kernel& kernel, AccessCosts accesses, VariableSet variables = 0);

// The price of a launch, in the unit of each decision that weighs one.
inline constexpr double kMultiplicationsOfALaunch = 40 << 10;  // On one multiprocessor.
inline constexpr int64_t kPointsOfALaunch = 1 << 18;           // Of an elementwise kernel.

}  // namespace hlod
