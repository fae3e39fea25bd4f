// The time of one phase of a loop that runs as one kernel.
#pragma once

#include <cstdint>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/kernel.h"
#include "compiler/timing/rates.h"

namespace hlod::timing {

struct PhaseWork {
  double points = 1;        // Of a band.
  double instructions = 1;  // For each point.
  int64_t threads = 1;      // Of a block.
  double blocks_each = 1;   // For each multiprocessor.
  bool is_serial = false;   // Whether every thread does all the points of a band.
};

// What one thread takes for all `extents` of a kernel, with its `arrays` in registers and the
// variable `line` unrolled.
double SerialInstructions(const Kernel& kernel, const Dims& extents, int64_t line, int64_t arrays,
                          const Rates& rates);

// A phase takes the longer of the two.
struct PhaseCycles {
  double latency = 0;
  double throughput = 0;
};
PhaseCycles CyclesOf(const PhaseWork& phase, const Rates& rates);

}  // namespace hlod::timing
