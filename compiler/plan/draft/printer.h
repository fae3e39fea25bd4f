// A draft as text, for people. docs/internals/planner.md explains it.
#pragma once

#include <string>

#include "compiler/plan/draft/draft.h"

namespace hlod::plan {

enum class Loops : bool { kAsLaunches, kAsChosen };

// With `homes` from AssignBuffers, it shows where each buffer is and only the copies that remain.
std::string PrintDraft(const Draft& draft, const DraftSequence& steps, Loops loops,
                       const BufferIds& homes = {});

// Such as "%x.0, %sum.3": the value that each holds, and its number.
std::string NamesOf(const Draft& draft, const BufferIds& buffers);

}  // namespace hlod::plan
