// Turns the custom calls that only stand for ordinary operations into those: ThreeFry,
// AllocateBuffer, GetRngSeed, lgamma, digamma and XLA's calls of cuBLAS and cuDNN. The verifier
// knows no custom call, so their shapes are checked here.
#pragma once

#include <cstdint>

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandCustomCalls(Module& module, uint64_t seed);

}  // namespace hlod::passes
