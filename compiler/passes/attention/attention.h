// Attention and its gradient as kernels that never store the scores. See docs/attention.md.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Replaces each attention that it understands whole with kAttention instructions.
Status FuseAttention(Module& core, const ModuleConfig& config, const Target& target);

}  // namespace hlod::passes
