// What a program runs on when it is given no inputs.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/literal.h"
#include "compiler/launch/launch_plan.pb.h"

namespace hlod {

// Arguments for a run without inputs: floats in [-1, 1), and integers from 0 to 7 or as many as the
// type holds. The same seed gives the same values.
std::vector<Literal> RandomArguments(const launch::Plan& plan, uint64_t seed);

}  // namespace hlod
