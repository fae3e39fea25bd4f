// Replaces scatters whose updates cannot collide with operations that fuse and need no atomics:
//   - one index vector: a dynamic-slice, the combiner and a dynamic-update-slice;
//   - one update for each batch row, into an operand that is not stored: a select on an iota.
// A scatter whose combiner no kernel can hold becomes a loop over its windows.
// An update that is out of bounds is still dropped.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status SimplifyScatters(Module& module);

}  // namespace hlod::passes
