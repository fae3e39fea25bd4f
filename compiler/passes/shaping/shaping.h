// The passes that shape all but products and attention for their schedules.
// Splitting an operation here, as HLO, lets fusion treat the parts like anything else.
#pragma once

#include "compiler/hlo/module.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Short reductions become elementwise operations on slices. The others come to run along one axis,
// and in two stages if there are too few results to fill the GPU.
Status ShapeReductions(Module& core, const Target& target);

// Totals of many updates become words for atomics, and wide updates that overwrite elect a winner.
Status ShapeScatters(Module& core, const Target& target);

// The gradient of a rectifier asks its result whether it is positive, where that frees an array.
Status TestRectifiedValues(Module& core);

// Reductions of a transposed array, and elementwise work before them or after a library's call, run
// in the order in which the array lies.
Status FollowMemory(Module& core, const Target& target);

// Notes on each sort, as kKept, how much of a row its users read. The rest may then stay unwritten,
// so no rewrite may follow this.
Status LimitSorts(Module& core);

// Every element tests each operand of a concatenate, so a long one becomes a tree of short ones,
// whose inner nodes can be stored.
inline constexpr size_t kMaxConcatenated = 16;
Status NestConcatenates(Module& core);

// Equal values are one instruction by now, but a loop or an update overwrites what it is given.
// Computing a value once for each, as one more result of its kernel, spares copying it.
Status SeparateOverwrittenValues(Module& core);

}  // namespace hlod::passes
