// `jax.lax.associative_scan` leaves no scan in the module, but a tree of strided slices, pads and
// elementwise operations that goes over memory once for each level. This finds such trees, and the
// gradient of a linear recurrence's, and puts a kPrefix in their place.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod::passes {

// A prefix groups its terms otherwise, so a tree of floats stays at the highest precision. The
// trees must be as JAX wrote them: Simplify would change their shortest levels.
Status FindScans(Module& module, Precision precision);

}  // namespace hlod::passes
