// Writes the three batch-norm operations as reductions and elementwise arithmetic, in f32 or wider.
// The variance is the mean of the squared deviations, which does not cancel as a difference would.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandBatchNorms(Module& module);

}  // namespace hlod::passes
