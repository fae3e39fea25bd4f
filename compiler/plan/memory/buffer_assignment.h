// Gives a draft's buffers their memory.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan/draft/draft.h"

namespace hlod::plan {

struct BufferAssignment {
  // For each buffer of the draft, the one that stands for all that share its memory.
  std::vector<BufferId> homes;
  int64_t temp_bytes = 0;
};

// Lets the two sides of a copy, and then a kernel's input and output, share memory wherever they
// are not alive at once. Sets the offsets of the homes in scratch memory. With `borrows_results`,
// some go into the memory of results that are not yet written.
BufferAssignment AssignBuffers(Draft& draft, const DraftSequence& steps, const BufferIds& results,
                               bool borrows_results = false);

}  // namespace hlod::plan
