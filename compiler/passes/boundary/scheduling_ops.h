// Removes what steers another compiler's schedule and means nothing for values. An asynchronous
// operation happens whole where it starts; copy, domain and add-dependency become their operand.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status RemoveSchedulingOps(Module& module);

}  // namespace hlod::passes
