// Brings reductions into the form that lets a kernel split them freely. With a known reducer:
//   - the init is its identity, and any other init is applied once, afterwards;
//   - sums and products of floats narrower than f32 accumulate in f32;
//   - a variadic reduce of independent known reducers becomes one reduce for each.
// A reduce over dimensions of size 1 becomes elementwise.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status LowerReductions(Module& module);

// The type in which a known reducer accumulates values of `type`.
Type AccumulatorType(Opcode reducer, Type type);

}  // namespace hlod::passes
