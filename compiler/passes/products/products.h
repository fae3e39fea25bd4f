// The passes that settle how each dot is computed. See docs/internals/products.md.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// A large reduction over all pairs from two arrays gets a product's dimensions and its kernel.
Status ShapePairReductions(Module& core, const Target& target);

// An f32 dot whose algorithm asks for it becomes one tensor-core dot of its operands' parts.
Status SplitOperands(Module& core, const Target& target);

// The scalars by which the two fp8 operands of a dot are scaled move to its result.
Status FactorOutScales(Module& core, const ModuleConfig& config, const Target& target);

// A dot with a vector, or of hardly any terms, is bound by memory and becomes a reduction. Any
// other is kept from the library if a kernel would be quicker, and then split along k if that is.
Status ShapeDots(Module& core, const ModuleConfig& config, const Target& target);

// Skinny dots that multiply one value by several weights become one, whose kernel reads each weight
// where it lies. Its kPartEnds say where each weight's part of the result ends.
Status MergeDots(Module& core, const Target& target);

// Afterwards each dot has a kProductKernel, or has become a library call, which may also have taken
// in a bias, a GELU or a transpose of its result. Nothing may simplify the module after this.
Status ChooseProducts(Module& core, const ModuleConfig& config, const Target& target);

}  // namespace hlod::passes
