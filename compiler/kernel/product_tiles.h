// Hopper's forms of a tensor product.
#pragma once

#include <vector>

#include "compiler/kernel/kernel.h"
#include "config/target.h"

namespace hlod {

// Those that can do the work of this kernel, which has a TensorProductSchedule. They still lack it
// as their portable form.
std::vector<Kernel> WarpgroupProducts(const Kernel& portable, const Target& target);

// The two operands of such a form. Their positions are m or n, and their features k.
std::vector<StreamedMatrix> StreamedOperands(const Kernel& kernel,
                                             const TensorProductSchedule& schedule);

// Its sums pass through shared memory, where four rows start in different banks.
inline int64_t SumPitch(const TensorProductSchedule& schedule) { return schedule.tile_n + 8; }

}  // namespace hlod
