// Writes the steps of a draft into a plan, once its buffers have their places.
#pragma once

#include "compiler/plan/draft/draft.h"
#include "compiler/plan/plan.h"

namespace hlod::plan {

Status WritePlan(const Draft& draft, const DraftSequence& steps, const BufferIds& homes,
                 const Target& target, Plan& plan);

}  // namespace hlod::plan
