// Replaces calls and fusions with their bodies, so that fusion is planned anew across them, and
// gives every while and conditional computations of its own, so that passes may change those.
// It works down from the entry, and so takes time in proportion to what it makes.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status InlineCalls(Module& module);

}  // namespace hlod::passes
