// A scan starts each stack of outputs as zeros, and then overwrites every layer. Large stacks
// start as kUninitialized instead, so that the planner need not write them. Control flow is flat.
#pragma once

#include "compiler/hlo/module.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

Status MarkUnreadStacks(Module& module, const Target& target);

}  // namespace hlod::passes
