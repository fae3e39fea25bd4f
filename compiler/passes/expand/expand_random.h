// Turns `rng-bit-generator` and `rng` into arithmetic. An `rng` draws from Philox, with a key made
// of the seed and its own place in the canonical module, and a counter that it takes from
// rng-get-and-update-state, so every run of a loaded program gives new numbers.
#pragma once

#include <cstdint>

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandRandom(Module& module, uint64_t seed);

}  // namespace hlod::passes
