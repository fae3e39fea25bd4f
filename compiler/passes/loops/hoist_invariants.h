// Computes before a loop what its body would compute anew in every iteration, and passes it through
// the state. Views stay in the body, where they cost nothing, and so does whatever would take more
// memory to keep than the values that it is made from. A loop that runs once or never is unrolled.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// Control flow is flat.
Status HoistInvariants(Module& module);

}  // namespace hlod::passes
