// Assembles PTX, and reads what the assembler says of each kernel.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/toolkit/toolkit.h"

namespace hlod {

// What the assembler says that a kernel takes.
struct KernelResources {
  std::string name;
  int64_t registers = 0;     // For each thread.
  int64_t stack_bytes = 0;   // Local memory for each thread, spills included.
  int64_t spill_bytes = 0;   // Stored.
  int64_t shared_bytes = 0;  // Declared in the PTX.
  bool operator==(const KernelResources&) const = default;
};

struct Assembly {
  std::string cubin;
  std::vector<KernelResources> kernels;  // One for each entry, in the assembler's order.
};

StatusOr<Assembly> AssembleAndReport(const Toolkit& toolkit, std::string_view ptx,
                                     const Target& target);

}  // namespace hlod
