// The schedules and kinds of library call that a plan uses, and all that there are.
#pragma once

#include <set>
#include <string>

#include "compiler/launch/launch_plan.pb.h"

namespace hlod {

// Such as "radix_sort" and "cuFFT forward".
using Kinds = std::set<std::string>;

Kinds KindsIn(const launch::Plan& plan);
// From sm_80 on. A new schedule, solver, transform or convolution appears here by itself.
Kinds EveryKind(int sm);

}  // namespace hlod
