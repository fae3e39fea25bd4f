// What the planner and the runtimes agree that a launch can have.
#pragma once

#include <cstdint>

namespace hlod::launch {

// With a kernel's arguments, these fit the 4 KiB of parameters that are quickest to pass.
inline constexpr int64_t kMaxTableAddresses = 448;

}  // namespace hlod::launch
