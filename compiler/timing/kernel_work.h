// The work of one launch of a generated kernel.
#pragma once

#include "compiler/hlo/shape.h"
#include "compiler/kernel/kernel.h"
#include "compiler/timing/work.h"
#include "config/target.h"

namespace hlod::timing {

// The kernel has its schedule and its launch dimensions. `extents` are those of its variables.
Work WorkOf(const Kernel& kernel, const Dims& extents, const Target& target);

// Its time with nothing in the cache, for choosing between schedules.
double KernelUs(const Kernel& kernel, const Dims& extents, const Target& target);

// The instructions of its accesses and operations at one point, whatever its schedule will be.
int64_t PointInstructions(const Kernel& kernel);

}  // namespace hlod::timing
