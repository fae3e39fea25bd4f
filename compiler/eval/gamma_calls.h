// The custom calls by which JAX computes lgamma and digamma on CUDA, as ordinary operations.
#pragma once

#include "compiler/hlo/builder.h"
#include "support/status.h"

namespace hlod::eval {

bool IsGammaCall(const Instruction& call);
StatusOr<Instruction*> BuildGammaCall(Builder& b, const Instruction& call);

}  // namespace hlod::eval
