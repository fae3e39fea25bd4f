// Checks that a kernel is one that its schedule can emit.
#pragma once

#include "compiler/kernel/kernel.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod {

// `extents` are those of its variables.
Status VerifyKernel(const Kernel& kernel, const Dims& extents, const Target& target);

}  // namespace hlod
