// The steps of a plan that call its caller's handlers.
#pragma once

#include <optional>
#include <vector>

#include "compiler/launch/launch_plan.pb.h"

namespace hlod {

// In the order of the plan, with those inside loops and branches.
std::vector<const launch::Call*> CallsOf(const launch::Plan& plan);

bool IsToken(const launch::Array& value);

// The position of the result that is the operand, updated in place.
std::optional<int> AliasedResult(const launch::Call& call, int operand);

}  // namespace hlod
