// The steps that need no generated kernel.
#pragma once

#include "compiler/plan/draft/scope.h"
#include "support/status.h"

namespace hlod::plan {

// The steps for an instruction that the runtime carries out with no kernel of ours: a library call,
// a collective, a feed or `replica-id`.
StatusOr<DraftSequence> RuntimeSteps(const Scope& scope, const Instruction& instruction);

}  // namespace hlod::plan
