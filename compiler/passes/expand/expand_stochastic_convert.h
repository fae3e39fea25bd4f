// Writes `stochastic-convert` as a plain conversion of a value that is already whole: its magnitude
// is rounded up if the random bits, read as a fraction, are below its own fraction.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandStochasticConverts(Module& module);

}  // namespace hlod::passes
