// Tridiagonal solves, as loops over a whole batch at once. The diagonals are those below, on and
// above the main one, each as long as that, and the two elements outside the matrix do not count.
// No array is empty. The loops may hold complex arithmetic, for ExpandComplex.
#pragma once

#include "compiler/hlo/builder.h"

namespace hlod::passes {

// Elimination with pivoting, a row at a time.
Instruction* BuildElimination(Builder& b, const Instructions& diagonals, Instruction* rhs);

// LAPACK's lagtf and lagts: the same, but a pivot that would cause an overflow is moved away from
// zero.
Instruction* BuildPerturbedSolve(Builder& b, const Instructions& diagonals, Instruction* rhs);

// Parallel cyclic reduction, in as many steps as the number of rows has bits. It cannot pivot. If a
// matrix turns out to need that, which none does that is definite or has a dominant diagonal, the
// batch is solved again by elimination.
Instruction* BuildCyclicReduction(Builder& outer, const Instructions& diagonals, Instruction* rhs);

}  // namespace hlod::passes
