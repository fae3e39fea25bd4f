// Writes `ragged-dot` as one plain dot, whose lhs has a copy for each group with zeros outside that
// group. Those zeros would turn another group's infinities and NaNs into NaNs, so a result that has
// any NaN is computed again, group by group.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"

namespace hlod::passes {

// If the rhs can be NaN, so can the result. `precision` holds the attributes that its dots get.
Instruction* ExpandRaggedDot(Builder& b, const Instruction& op, DotDims dims,
                             const Attributes& precision);

}  // namespace hlod::passes
