// The passes that settle how each dot is computed. See docs/products.md.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// A dot with a vector, or of hardly any terms, is bound by memory and becomes a reduction. One
// that we generate is split along k if it has too few tiles to fill the GPU.
Status ShapeDots(Module& core, const ModuleConfig& config, const Target& target);

// Skinny dots that multiply one value by several weights become one, whose kernel reads each weight
// where it lies. Its kPartEnds say where each weight's part of the result ends.
Status MergeDots(Module& core, const Target& target);

// Afterwards each dot has a kProductKernel, or has become a library call, which may also have taken
// in a bias, a GELU or a transpose of its result. Nothing may simplify the module after this.
Status ChooseProducts(Module& core, const ModuleConfig& config, const Target& target);

}  // namespace hlod::passes
