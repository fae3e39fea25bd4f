// Writes `triangular-solve` and `cholesky` as loops, for when NVIDIA's libraries are not to be
// used. Each step of the inner loop finishes one row or column of a block, across the whole batch
// at once; each step of the outer one then updates the rest of the matrix with one product. Only
// the named triangle bears on the result. It may hold complex arithmetic, for ExpandComplex.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandSolvers(Module& module);

}  // namespace hlod::passes
