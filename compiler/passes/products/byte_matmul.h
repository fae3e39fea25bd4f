// cuBLASLt's products of s8 and of fp8, which take only whole vectors that run along k.
#pragma once

#include <optional>

#include "compiler/passes/products/library_matmul.h"
#include "config/module_config.h"

namespace hlod::passes {

// For a large dot of s8, or of floats that were widened from fp8: a call whose extents are padded.
// An operand is null if it has to be copied first, and the scale is still missing.
std::optional<LibraryMatmul> AsByteMatmul(const Instruction& dot, const ModuleConfig& config,
                                          const Target& target);

// The dot's value, as a slice of that call.
Instruction* CallByteMatmul(Builder& b, const Instruction& dot, LibraryMatmul matmul);

}  // namespace hlod::passes
