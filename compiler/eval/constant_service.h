// The constant service: decides whether a module has one value, and computes it.
#pragma once

#include <optional>
#include <vector>

#include "compiler/eval/evaluator.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::eval {

struct ConstantRequest {
  // One array for each leaf of the parameters. A dynamic dimension may be below its bound.
  std::optional<std::vector<Literal>> inputs;
  // Minor to major, for a result that is one array. Without it the module's own layouts hold.
  std::optional<Dims> output_layout;
  EvalLimits limits;
};

struct ConstantResult {
  Literal value;  // Dynamic dimensions are cropped to their sizes.
  Shape shape;    // The value's shape, with the layouts in which it is to be written.
};

// `module` has been verified, or has no computation at all, which is refused.
StatusOr<ConstantResult> ComputeConstant(Module module, ConstantRequest request = {});

}  // namespace hlod::eval
