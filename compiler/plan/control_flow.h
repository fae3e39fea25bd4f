// The steps of loops and branches.
#pragma once

#include <cstdint>
#include <set>

#include "compiler/plan/computation_planner.h"
#include "compiler/plan/draft/scope.h"

namespace hlod::plan {

// The buffers of a loop's result, of which the `used` elements are read afterwards. What the body
// hands on unchanged stays where it is, and so does a counter that only the runtime needs.
BufferIds LoopBuffers(const Scope& scope, const Instruction& loop, const std::set<int64_t>& used);

StatusOr<DraftSequence> LoopSteps(const PlanContext& context, const Scope& scope,
                                  const Instruction& loop);
StatusOr<DraftSequence> BranchSteps(const PlanContext& context, const Scope& scope,
                                    const Instruction& conditional);

}  // namespace hlod::plan
