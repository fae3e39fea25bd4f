// What the program takes and gives: which device buffer holds each array, in which layout, and
// which results take over the memory of parameters.
#pragma once

#include "compiler/hlo/module.h"
#include "compiler/launch/launch_plan.pb.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod::passes {

// Fills in the plan's `parameters`, `results` and `result_shape`, from a module that still has its
// dynamic dimensions.
Status DescribeEntry(const Module& module, const ModuleConfig& config, launch::Plan& plan);

// Gives the entry of a static module one physical array for each of the plan's parameter slots, and
// a root `tuple` of one for each result slot. The module's shapes and donations follow.
Status FlattenEntry(Module& module, const launch::Plan& plan);

}  // namespace hlod::passes
