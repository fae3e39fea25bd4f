// Finds reductions over a window that slides along lines, from the indices of their loads.
#pragma once

#include <optional>

#include "compiler/kernel/kernel.h"
#include "config/target.h"

namespace hlod::plan {

// The kernel with a WindowSchedule, if it can have one. Its variables are the result and the term.
std::optional<Kernel> AsSlidingWindow(const Kernel& kernel, int64_t results, int64_t terms,
                                      const Target& target);

}  // namespace hlod::plan
