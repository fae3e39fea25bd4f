// Decides whether a loop's dots should become reductions.
#pragma once

#include "compiler/hlo/module.h"
#include "config/target.h"

namespace hlod::passes {

// Whether a loop's body has dots, and they are all that would keep it from running as one kernel,
// and are so small that they would be faster as its reductions than as launches of their own.
bool HasOnlySmallDots(const Computation& body, const Target& target);

}  // namespace hlod::passes
