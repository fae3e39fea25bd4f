// A launch that only counts a loop, or advances a few scalars like that, rides on a neighbour.
#pragma once

#include "compiler/plan/draft/draft.h"

namespace hlod::plan {

// Makes such launches, in the bodies of all loops that have stayed launches, riders of kernels.
void SeatRiders(Draft& draft, DraftSequence& steps);

// Whether the body has such a launch, and one other kernel, which reads what that overwrites. Two
// iterations at a time would have a seat for each.
bool LacksSeat(const DraftSequence& body);

}  // namespace hlod::plan
