// A softmax over scores that are joined along the keys, as with a sink's logit, becomes one over
// each part, with a common maximum and a common total.
//   before:  slice(softmax(concatenate(x, sink)))
//   after:   exp(x - m) / (sum(exp(x - m)) + exp(sink - m)), where m = maximum(max(x), sink)
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status SplitJoinedScores(Module& core);

}  // namespace hlod::passes
