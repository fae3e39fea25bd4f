// A loop over independent rows as one kernel, in which what were launches are phases.
#pragma once

#include <optional>
#include <vector>

#include "compiler/plan/draft/draft.h"
#include "config/target.h"

namespace hlod::plan {

// `steps` copy each of the `shapes` into the state of a loop, which is the last of them. Returns
// the steps to run instead, if the loop can be one kernel and should be faster so. Otherwise the
// error says why it stays launches.
StatusOr<DraftSequence> ResidentLoop(Draft& draft, const DraftSequence& steps,
                                     const std::vector<Shape>& shapes, const Target& target);

}  // namespace hlod::plan
