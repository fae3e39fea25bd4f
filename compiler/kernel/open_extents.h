// The extents that each schedule can take from its launch.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/kernel.h"

namespace hlod {

// A variable whose extent decides only how many blocks there are, or how often a loop turns. It
// may be one that no node depends on, such as a thread's place in its block.
struct OpenExtent {
  enum Kind : uint8_t {
    kWholeBlocks,  // If its extent is a multiple of the step.
    kBlocks,       // The schedule guards the last step.
    kTurns,        // Likewise, and the code is told the number of steps.
    kDigit,        // Likewise, and it can divide by that.
    kUnseen,       // The code has no need of it.
  };

  int64_t variable = 0;
  Kind kind = kWholeBlocks;
  int64_t step = 1;          // How far a turn goes, or one set of blocks.
  int64_t* field = nullptr;  // Of the schedule, if one has the extent.
  int64_t alignment = 1;     // Neighbours that a guard takes together.
  bool is_guarded = false;   // Even if the last step is full.
  int64_t most = 1 << 30;
  int64_t extent = 0;   // If the launch's extents do not say.
  int64_t stretch = 0;  // If not 0, a number of the launch that the step is multiplied by.
};

struct OpenExtents {
  std::vector<OpenExtent> all;
  // If the code generator makes nothing of the indices but the alignment of this many neighbours.
  // Otherwise 0.
  int64_t vector = 0;
  // If vectors lie along these alone, an index that has none of them needs no alignment either.
  std::optional<VariableSet> along_vectors;
  // Numbers that go with these stay in the code, in any index that has one of `fixed_beside`.
  VariableSet fixed = 0;
  VariableSet fixed_beside = ~VariableSet();
  // The variables that change within a thread, and how many points it then takes with one index.
  VariableSet turning = ~OnlyVariable(0);
  int64_t reuse = 1;
};

// The fields point into the kernel, whose blocks it may widen or add to. Some extents are open
// only `with_strides`, which then come from the launch too.
OpenExtents OpenExtentsOf(Kernel& kernel, const Dims& extents, bool with_strides);

}  // namespace hlod
