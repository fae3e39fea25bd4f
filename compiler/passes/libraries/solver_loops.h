// JAX's solver calls that no library of NVIDIA's has, or that are better without one, as loops over
// the rows or the columns of a whole batch at once. The matrices are not empty. They may hold
// complex arithmetic, for ExpandComplex.
#pragma once

#include "compiler/hlo/builder.h"

namespace hlod::passes {

// LAPACK's getrf: both factors in one matrix, the row that each step took counted from 1, and the
// first step whose pivot was zero, or 0.
Instructions BuildLu(Builder& b, Instruction* a);

// LAPACK's potrf: the matrix with its factor in one triangle, and the first step whose pivot was
// not positive, or 0.
Instructions BuildCholesky(Builder& b, Instruction* a, bool lower);

// The upper factor of transpose(factor) factor + vector transpose(vector), for real arrays.
Instruction* BuildCholeskyUpdate(Builder& b, Instruction* factor, Instruction* vector);

// LAPACK's sytrd and hetrd: the matrix with its reflectors, the two diagonals, and tau.
Instructions BuildTridiagonalForm(Builder& b, Instruction* a, bool lower);

// LAPACK's geqp3: the matrix with its reflectors, the order of the columns counted from 1, and tau.
// The columns for which `leads` is not 0 come first.
Instructions BuildPivotedQr(Builder& b, Instruction* a, Instruction* leads);

// LAPACK's geqrf: the matrix with its reflectors, and tau.
Instructions BuildQr(Builder& b, Instruction* a);

// LAPACK's ormqr: the product of c with the Q of one reflector or more, or with its adjoint.
Instruction* BuildProductWithQ(Builder& outer, Instruction* reflectors, Instruction* tau,
                               Instruction* c, bool from_left, bool adjoint);

// Applies the row swaps of an LU factorization, counted from 0 and in order, to 0, 1, ... along the
// last of `dims`. A pivot that is out of range swaps nothing.
Instruction* BuildPermutation(Builder& b, Instruction* pivots, const Dims& dims);

// Reorders the columns of `vectors`, each of which has one of `values`, to go with `wanted`: the
// same values but for rounding errors, in another order.
Instruction* BuildMatchingColumns(Builder& outer, Instruction* vectors, Instruction* values,
                                  Instruction* wanted);

}  // namespace hlod::passes
