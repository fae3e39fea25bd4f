// An iteration that reads its own layer of a stacked input would wait for memory every time, since
// nothing can be loaded across a barrier or a store. So it asks for a later iteration's layer too.
#pragma once

#include <cstdint>

#include <absl/functional/function_ref.h>

#include "compiler/kernel/kernel.h"

namespace hlod::plan {

// Adds those loads to the part's `prefetches`. Both functions take the number of an array.
void AddPrefetches(Kernel& part, absl::FunctionRef<bool(int64_t)> is_invariant,
                   absl::FunctionRef<bool(int64_t)> may_be_counter);

}  // namespace hlod::plan
