// Turns a bitcast-convert between types of different widths into shifts. The narrow elements lie
// along the last dimension, the lowest bits first.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandBitcastConverts(Module& module);

}  // namespace hlod::passes
