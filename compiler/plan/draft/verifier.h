// Checks a draft by walking its steps and keeping track of what each byte of memory holds.
#pragma once

#include "compiler/plan/draft/draft.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::plan {

// Every step must find the values that it reads, the program must end with its `results`, and each
// kernel must fit its schedule. Without `homes`, from AssignBuffers, only twins share memory. With
// them this is the proof that no buffer overwrites one that is still needed.
Status VerifyDraft(const Draft& draft, const DraftSequence& steps, const BufferIds& results,
                   const Target& target, const BufferIds& homes = {});

}  // namespace hlod::plan
