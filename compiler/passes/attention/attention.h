// Attention and its gradient as kernels that never store the scores (docs/internals/attention.md).
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Unless it does, the two passes below do nothing.
bool FusesAttention(const ModuleConfig& config, const Target& target);

// Where a loop stacks attention's weights for a later loop, as a differentiated scan does, the
// later one computes them again. Control flow is flat, and what falls out of use is left.
Status RecomputeSavedWeights(Module& core, const ModuleConfig& config, const Target& target);

// Replaces each attention that it understands whole with kAttention instructions.
Status FuseAttention(Module& core, const ModuleConfig& config, const Target& target);

}  // namespace hlod::passes
