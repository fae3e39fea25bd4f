// The steps of loops and branches.
#pragma once

#include <cstdint>

#include "compiler/plan/computation_planner.h"
#include "compiler/plan/draft/scope.h"

namespace hlod::plan {

StatusOr<DraftSequence> LoopSteps(const PlanContext& context, const Scope& scope,
                                  const Instruction& loop);
StatusOr<DraftSequence> BranchSteps(const PlanContext& context, const Scope& scope,
                                    const Instruction& conditional);

}  // namespace hlod::plan
