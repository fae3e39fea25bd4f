// Custom calls that are left to a handler of the program's caller. Each comes to take and give a
// flat tuple of physical arrays, with its launch::Call as its backend_config:
//   before:  (token[], f32[2,3]{0,1}) custom-call(t, x), backend_config={index = 0 : ui64}
//   after:   (f32[3,2]) custom-call(tuple(x)), custom_call_has_side_effect=true
// One that took or gave a token becomes an effect, which keeps its place among the others.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod {

// A target that hlod knows itself is never left to a handler.
bool IsHandled(const Instruction& call, const ModuleConfig& config);

// Comes after ExpandCustomCalls.
Status LowerHandledCalls(Module& module, const ModuleConfig& config);

}  // namespace hlod
