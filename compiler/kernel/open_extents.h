// The extents that each schedule can take from its launch.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/kernel.h"

namespace hlod {

// A variable whose extent decides only how many blocks there are, or how often a loop turns.
struct OpenExtent {
  enum Kind : uint8_t {
    kWholeBlocks,  // If its extent is a multiple of the step.
    kBlocks,       // The schedule guards the last step.
    kTurns,        // Likewise. The code is told the number of steps.
    kUnseen,       // The code has no need of it.
  };

  int64_t variable = 0;
  Kind kind = kWholeBlocks;
  int64_t step = 1;          // How far a turn goes, or one set of blocks.
  int64_t* field = nullptr;  // Of the schedule, if one has the extent.
  int64_t unit = 1;          // What the field counts, and what an extent must be a multiple of.
  int64_t alignment = 1;     // Neighbours that a guard takes together.
  bool is_guarded = false;   // Even if the last step is full.
  double weight = 1;         // The most that the schedule's own code multiplies it by.
  int64_t extent = 0;        // Given only if the step's extents lack the variable.
};

struct OpenExtents {
  std::vector<OpenExtent> all;
  // If the code generator makes nothing of the indices but the alignment of this many neighbours.
  // Otherwise 0.
  int64_t vector = 0;
  VariableSet along_vectors = ~VariableSet();  // No other index needs even that.
  // The variables that change within a thread, and how many points it then takes with one index.
  VariableSet turning = ~OnlyVariable(0);
  int64_t reuse = 1;
};

// The fields point into the kernel, whose one block it may widen.
OpenExtents OpenExtentsOf(Kernel& kernel, const Dims& extents);

}  // namespace hlod
