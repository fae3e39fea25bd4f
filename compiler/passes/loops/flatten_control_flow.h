// Makes every while and conditional take and give flat tuples of arrays, so that each array can be
// followed on its own. Operands and roots become `tuple` instructions, and parameters and results
// are used only by get-tuple-element. Tokens are left out: the order of the list orders effects.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// Runs after InlineCalls.
Status FlattenControlFlow(Module& module);

}  // namespace hlod::passes
