// The two stages that rewrite a module (docs/internals/passes.md): from all of HLO to a small
// core, and from there to the forms that the planner has schedules for.
#pragma once

#include "compiler/hlo/module.h"
#include "compiler/launch/launch_plan.pb.h"
#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/pass.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Lowers a canonical module, and fills in the plan's `parameters`, `results`, `result_shape` and
// `config.replicas`. That is the config's count, or, where that is 1, what the module asks for.
Status LowerToCore(Module& module, const ModuleConfig& config, const Target& target,
                   launch::Plan& plan, const PassObserver& observer = {});

// Gives each operation of the core the form and the parallelism that a schedule needs.
Status ShapeForSchedules(Module& core, const ModuleConfig& config, const Target& target,
                         const PassObserver& observer = {});

}  // namespace hlod::passes
