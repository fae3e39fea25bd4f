// The custom calls of cuBLAS and cuDNN that JAX and XLA's GPU compiler make, read as the products,
// convolutions and attention that they stand for, with their scales, biases and activations.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod {

// Whether a custom call is __cublas$gemm, __cublas$lt$matmul, __op$block_scaled_dot, one of the
// four __cudnn$conv calls or of the __cudnn$fmha calls.
bool IsXlaLibraryCall(const Instruction& call);

// Checks the call, and builds its value from its operands. A workspace in the result is all zeros.
StatusOr<Instruction*> BuildXlaLibraryCall(Builder& b, const Instruction& call);

}  // namespace hlod
