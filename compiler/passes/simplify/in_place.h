// The passes that let a small update go straight into a large array. Each is explained at the top
// of its file, and takes a simplified module.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod::passes {

Status UpdateLayersInPlace(Module& module);

// At the highest precision, only for integers.
Status ScatterIntoTables(Module& module, Precision precision);

}  // namespace hlod::passes
