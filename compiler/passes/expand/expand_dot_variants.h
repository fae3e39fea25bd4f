// Writes `ragged-dot` and `scaled-dot` as plain dots, and gives each product of complex numbers a
// complex result that is as wide as its operands.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandDotVariants(Module& module);

}  // namespace hlod::passes
