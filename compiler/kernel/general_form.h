// Turns a kernel into one that serves other shapes too: what its speed does not depend on becomes
// arguments of its launch.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/kernel.h"

namespace hlod {

// Each includes those before it.
enum class Generality : uint8_t {
  kScalars,  // Constants of arithmetic, such as a learning rate.
  kExtents,  // The number of blocks, and of a loop's turns.
  kIndices,  // Strides, divisors and offsets, but for their alignment.
};

struct GeneralForm {
  // Its extents, blocks and copies are bounds, which are the same for all the shapes that it
  // serves.
  Kernel kernel;
  // With these, it does what the original kernel did.
  int64_t blocks = 0;
  int64_t copies = 1;
  std::vector<uint32_t> arguments;
  double added_instructions = 0;      // For all threads.
  std::vector<GeneralForm> portable;  // Of the kernel's own, if it has one.
};

// As general as the schedule and 32-bit indices allow, up to `most`.
GeneralForm Generalize(const Kernel& kernel, const Dims& extents, Generality most);

}  // namespace hlod
