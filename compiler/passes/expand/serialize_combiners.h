// No kernel can hold a reducer or comparator that has arrays or loops in it. A `reduce`, `prefix`
// or `sort` with one becomes a loop that calls it for one element at a time: slow, but right.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status SerializeCombiners(Module& module);

}  // namespace hlod::passes
