// When each buffer of a draft holds a value that is still needed. Steps are numbered as they are
// written, so a loop's body counts once and branches follow one another.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan/draft/draft.h"

namespace hlod::plan {

struct Lifetime {
  int32_t first = -1;  // -1 for a buffer that no step touches.
  int32_t last = -1;
};

struct Liveness {
  std::vector<Lifetime> lifetimes;  // By buffer.
  // By number. Null marks the program's start and end, and where a loop or a branch joins.
  std::vector<const DraftStep*> steps;
};

// What is not scratch memory or a result is alive from the start, and `results` are to the end.
Liveness FindLiveness(const Draft& draft, const DraftSequence& steps, const BufferIds& results);

}  // namespace hlod::plan
