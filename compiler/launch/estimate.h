// How the figures of a plan are shown.
#pragma once

#include <string_view>

#include "compiler/launch/launch_plan.pb.h"

namespace hlod {

// Launches that differ only in their blocks and arguments are of one kernel.
int DistinctKernels(const launch::Plan& plan);

// To a hundredth, which prints without the noise of a float's last digits.
double RoundedUs(float us);

// Such as "tensor cores".
std::string_view LimitName(launch::Estimate::Limit limit);

}  // namespace hlod
