// The boundary of the core, which docs/internals/passes.md describes.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Refuses, each with its reason, what no pass can lower: send and recv, custom calls without
// a handler, constants without data, and combiners that are not scalar arithmetic.
Status RefuseUnsupported(const Module& module, const ModuleConfig& config);

// Checks that a module is valid and keeps every rule of the core. A failure is a fault of a pass.
Status VerifyCore(const Module& module);

// The same, and that ShapeForSchedules has left the planner nothing that it has no schedule for.
Status VerifyShaped(const Module& module, const Target& target);

}  // namespace hlod::passes
