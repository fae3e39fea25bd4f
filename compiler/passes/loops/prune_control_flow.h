// Removes the elements of a loop's state, and the operands and results of a conditional, that
// nothing needs, with the work that only they needed.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// Control flow is flat, and the module has no dead code.
Status PruneControlFlow(Module& module);

}  // namespace hlod::passes
