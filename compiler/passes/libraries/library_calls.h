// Turns what NVIDIA's libraries do best into library-call instructions, wherever the table of
// compiler/launch/library_support.h allows: convolutions, FFTs, triangular solves and Cholesky
// factorizations. What is left is expanded by later passes. JAX's solver custom calls have no other
// form, so they are converted even without `config.libraries`.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

Status UseLibraries(Module& module, const ModuleConfig& config, const Target& target);

}  // namespace hlod::passes
