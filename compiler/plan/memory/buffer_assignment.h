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
// are not alive at once. Sets the offsets of the homes in scratch memory. Some go into results that
// are not yet written instead, if that saves much, or with `saves_memory` anything.
BufferAssignment AssignBuffers(Draft& draft, const DraftSequence& steps, const BufferIds& results,
                               bool saves_memory = false);

}  // namespace hlod::plan
