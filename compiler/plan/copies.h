// Small copies that follow one another, as at the start of an inner loop, share a launch.
#pragma once

#include "compiler/plan/draft/draft.h"
#include "config/target.h"

namespace hlod::plan {

// The buffers have their `homes` and addresses. Only steps that are repeated are worth a kernel.
void JoinCopies(const Draft& draft, const BufferIds& homes, const Target& target,
                DraftSequence& steps);

}  // namespace hlod::plan
