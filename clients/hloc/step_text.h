// What `inspect` says of a step in each of its forms.
#pragma once

#include <string>

#include "compiler/launch/launch_plan.pb.h"
#include "daemon/protocol/json.h"

namespace hlod {

// The sizes of a library's problem.
std::string DescribeProblem(const launch::LibraryCall& call);

// As words, and as the members of an object.
std::string DescribeEstimate(const launch::Estimate& estimate);
Json EstimateFields(const launch::Estimate& estimate);

}  // namespace hlod
