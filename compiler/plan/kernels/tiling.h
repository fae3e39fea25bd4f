// Chooses a kernel's schedule and launch dimensions from how its graph touches memory.
#pragma once

#include <cstdint>

#include "compiler/kernel/kernel.h"
#include "compiler/kernel/views.h"
#include "config/target.h"

namespace hlod::plan {

// The usual size of a block.
int64_t BlockThreads(const Target& target);

// The bytes at each of the kernel's `points` of its large accesses that are contiguous along the
// variable.
int64_t ContiguousBytes(const Kernel& kernel, int64_t points, int64_t variable);

// As many elements as make 16 bytes of the widest large array. An array that cannot fill the GPU
// anyway gets more threads and less code instead.
int64_t VectorLength(const Kernel& kernel, int64_t points, const Target& target);

// Whether a kernel over `elements` reads a large array against the grain of its stores.
bool WantsTranspose(const Kernel& kernel, int64_t elements);

// For a kernel whose one variable is the element.
void TileElementwise(Kernel& kernel, int64_t elements, const Target& target);

// For a kernel whose variables are the result and the term. See RowSchedule for `band`.
void TileReduction(Kernel& kernel, const Axis& axis, int64_t band, const Target& target);

// Whether rows of this length stay in registers, as they must for a reduction across them.
bool CanReduceAcross(int64_t terms, const Target& target);

}  // namespace hlod::plan
