// Takes the products that a counted loop's recurrence does not wait for out of the loop, where
// those of many iterations are one large product:
//   - a product of a weight with what the counter selects, such as the input half of an RNN's, is
//     done beforehand, and the body reads its slice;
//   - a product that is only added to a running total, such as a weight's gradient, is done
//     afterwards from operands that the body has stacked, and so is any sum that is used likewise.
// If that takes much memory, the loop becomes a loop over stretches of its iterations.
#pragma once

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Control flow is flat, and dots are lowered. Totals of floats keep the order of their terms at
// the highest precision, and at any if they are narrower than f32 or of another type than the
// terms.
Status BatchLoopProducts(Module& module, Precision precision, const Target& target);

}  // namespace hlod::passes
