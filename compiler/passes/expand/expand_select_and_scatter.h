// Turns select-and-scatter into two steps that need no atomics. First each window notes which of
// its offsets it selects, as one small integer. Then each element of the result looks at the few
// windows that cover it, and takes the source values of those that chose it.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandSelectAndScatter(Module& module);

}  // namespace hlod::passes
