// Turns a reduce-window that is a running reduction, as JAX writes cumsum, into kPrefix, which
// takes linear time, and any other into a pad, kWindows and a reduce. Padding does not count.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandReduceWindows(Module& module);

// The running reduction of `inputs` along a dimension, with `inits`, arrays of the inputs'
// dimensions, in front of each result. Sums and products of narrow floats accumulate in f32.
Instructions RunningReduction(Builder& b, const Instructions& inputs, const Instructions& inits,
                              Computation& reducer, int64_t dimension, bool is_reverse);

}  // namespace hlod::passes
