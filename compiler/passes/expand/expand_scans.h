// Turns `scan` into kPrefix where its outputs are its carries and its body is elementwise and
// associative, and otherwise into a loop that calls the body.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandScans(Module& module);

}  // namespace hlod::passes
