// Singular value decompositions of a whole batch at once. The matrices are not empty. The loops may
// hold complex arithmetic, for ExpandComplex.
#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/hlo/builder.h"

namespace hlod::passes {

// Of a matrix u diag(values) adjoint(v).
struct SvdFactors {
  Instruction* values;
  Instruction* u;
  Instruction* v;
  Instruction* info;  // An s32 for each matrix: 0, unless it is not finite or did not converge.
};

// Of square matrices, by the one-sided Jacobi method.
SvdFactors BuildJacobiSvd(Builder& b, Instruction* a);

// Of any matrices, from that of the square triangles of their QR factorizations. With `full`, both
// u and v are square.
SvdFactors BuildSvd(Builder& b, Instruction* a, bool full,
                    absl::FunctionRef<SvdFactors(Instruction*)> of_squares);

}  // namespace hlod::passes
