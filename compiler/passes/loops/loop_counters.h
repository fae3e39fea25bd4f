// What is known of the values that follow a loop's counter. Control flow is flat.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// The value `first + step * n` in iteration n, unless it overflows.
struct Progression {
  int64_t first;
  int64_t step;
};

// For an s32 or s64 of the loop's body.
std::optional<Progression> ProgressionOf(const Instruction& value, const Instruction& loop);

// Decides the comparisons that come out the same in every iteration of a counted loop, as JAX's
// tests for a negative index and for one out of bounds do.
Status DecideCounterTests(Module& module);

}  // namespace hlod::passes
