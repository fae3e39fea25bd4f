// Solvers of matrices so small that they need no loop: each element is a formula, which fuses with
// the work around it. Arrays are as in matrices.h.
#pragma once

#include <algorithm>

#include "compiler/passes/expand/matrices.h"

namespace hlod::passes::matrices {

inline constexpr int64_t kMaxUnrolledOrder = 4;

inline bool IsSmall(const Instruction* a) {
  return std::max(a->dims()[kRows], a->dims()[kColumns]) <= kMaxUnrolledOrder;
}

// Solves a x = rhs for a lower triangular `a`.
Instruction* UnrolledSubstitution(Builder& b, Instruction* a, Instruction* rhs, bool unit_diagonal);

// The matrix with the factor in its lower triangle, and the first step, counted from 1, whose pivot
// was not positive, or 0.
Instructions UnrolledCholesky(Builder& b, Instruction* a);

// Both factors in one matrix, the row that each step took, and the first step whose pivot was zero.
// They too count from 1.
Instructions UnrolledLu(Builder& b, Instruction* a);

}  // namespace hlod::passes::matrices
