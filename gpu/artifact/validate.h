// The check of a plan that comes from a file.
#pragma once

#include "compiler/launch/launch_plan.pb.h"
#include "support/status.h"

namespace hlod {

// Checks every index, range and size in a plan, so that the runtime can trust them. What a kernel
// does with its buffers is beyond checking: an artifact is code.
Status ValidatePlan(const launch::Plan& plan);

}  // namespace hlod
