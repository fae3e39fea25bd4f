// The time of a whole plan.
#pragma once

#include <span>

#include "compiler/launch/launch_plan.pb.h"
#include "compiler/timing/work.h"
#include "config/target.h"

namespace hlod::timing {

// Gives the plan and each of its steps an estimate. `kernels` has the work of each of its kernels.
// A loop whose trips depend on data counts one, and a branch counts as its slowest case.
void AddEstimates(launch::Plan& plan, std::span<const Work> kernels, const Target& target);

}  // namespace hlod::timing
