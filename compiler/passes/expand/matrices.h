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
Instruction* Transposed(Builder& b, Instruction* x);

Instructions StartAt(Builder& b, int64_t dimension, Instruction* start);
// `count` rows or columns of `x`, from `start` on.
Instruction* Strip(Builder& b, Instruction* x, int64_t dimension, Instruction* start,
                   int64_t count);
// Repeats `x` along its dimensions of size 1.
Formula Spread(Builder& b, Instruction* x, const Dims& dims);
// Each element's row or column, counted from `origin`.
Formula Distance(Builder& b, const Dims& dims, int64_t dimension, Instruction* origin);

Formula MatrixProduct(Builder& b, Instruction* x, Instruction* y);

}  // namespace hlod::passes::matrices
