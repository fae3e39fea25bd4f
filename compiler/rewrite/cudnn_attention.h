// cuDNN's attention and its gradient, as `dot_product_attention(implementation="cudnn")` calls
// them, in the plain operations that the planner fuses into attention of its own.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/rewrite/backend_config.h"
#include "support/status.h"

namespace hlod {

// Checks a __cudnn$fmha call of arrays, and builds its results but for the workspace.
StatusOr<Instructions> BuildCudnnAttention(Builder& b, const Instruction& call,
                                           const BackendConfig& config);

}  // namespace hlod
