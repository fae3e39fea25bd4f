// Turns what NVIDIA's libraries do best into library-call instructions, wherever the table of
// compiler/launch/library_support.h allows. What is left is expanded by later passes.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// FFTs, triangular solves and Cholesky factorizations. JAX's solver custom calls have no other
// form, so they are converted even without `config.libraries`.
Status UseLibraries(Module& module, const ModuleConfig& config, const Target& target);

// Real convolutions, which complex ones have become by then.
Status UseCudnn(Module& module, const ModuleConfig& config, const Target& target);

}  // namespace hlod::passes
