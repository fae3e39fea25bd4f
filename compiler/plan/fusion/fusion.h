// Fusion: which values of a computation go to memory, and which of those one kernel computes.
#pragma once

#include <string>
#include <vector>

#include "compiler/plan/draft/scope.h"
#include "compiler/plan/fusion/tasks.h"
#include "support/status.h"

namespace hlod::plan {

struct Fusion {
  const Computation& computation;
  Scope scope;
  Tasks tasks;
  BufferIds wanted;  // The results that are read afterwards.
};

// Fills in the scope's `stored` and `buffers`. `effects` is from ComputationsWithEffects, and
// PlanComputation explains the last two.
Fusion FuseComputation(const Computation& computation, Scope scope,
                       const std::vector<bool>& effects, const BufferIds& arguments,
                       const BufferIds& destinations);

// Checks that each stored value is computed by one task, and that the tasks can be put in order.
Status VerifyFusion(const Fusion& fusion);

std::string PrintFusion(const Fusion& fusion);

}  // namespace hlod::plan
