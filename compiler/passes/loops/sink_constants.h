// Copies small constants, their broadcasts and iotas into the loops and branches that they are
// passed to, where they fuse with their users and can decide a trip count.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// Control flow is flat. The elements that fall out of use are left for PruneControlFlow.
Status SinkConstants(Module& module);

}  // namespace hlod::passes
