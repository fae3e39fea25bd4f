// The steps from which solvers are written as loops. Arrays are [batch, rows, columns], and one
// number for each matrix is [batch, 1, 1].
#pragma once

#include <cstdint>

#include "compiler/hlo/formula.h"

namespace hlod::passes::matrices {

inline constexpr int64_t kRows = 1;
inline constexpr int64_t kColumns = 2;

// `x` has two dimensions or more, and elements. A narrow float is widened.
Instruction* AsMatrices(Builder& b, Instruction* x);
// Vectors as matrices of one row.
Instruction* AsRows(Builder& b, Instruction* vectors);
// The way back from both.
Instruction* ShapedLike(Builder& b, Instruction* x, const Instruction* model);
Instruction* Transposed(Builder& b, Instruction* x);
Formula Adjoint(Formula x);
// In the last two dimensions of any number.
Instruction* Identities(Builder& b, const Shape& shape);

Instructions StartAt(Builder& b, int64_t dimension, Instruction* start);
// `count` rows or columns of `x`, from `start` on.
Instruction* Strip(Builder& b, Instruction* x, int64_t dimension, Instruction* start,
                   int64_t count);
Instruction* WithRow(Instruction* x, Instruction* i, Formula row);
Instruction* WithColumn(Instruction* x, Instruction* j, Formula column);
// Repeats `x` along its dimensions of size 1.
Formula Spread(Builder& b, Instruction* x, const Dims& dims);
Formula Beside(Formula x, Formula model);
// Each element's row or column, counted from `origin`.
Formula Distance(Builder& b, const Dims& dims, int64_t dimension, Instruction* origin);

Formula MatrixProduct(Builder& b, Instruction* x, Instruction* y);
// The dimensions stay, with a size of 1.
Formula Reduced(Formula x, Opcode combine, double init, const Dims& dimensions);

inline Formula Maximum(Formula a, Term b) { return Apply(Opcode::kMaximum, a, b); }
inline Formula Minimum(Formula a, Term b) { return Apply(Opcode::kMinimum, a, b); }
// The exponent field of a positive float that is rounded up to a power of two, and the reverse.
Formula ExponentAbove(Formula x);
Formula WithExponent(Formula field, Type type);

}  // namespace hlod::passes::matrices
