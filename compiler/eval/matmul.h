// Products of row-major matrices, on which dots and convolutions rest.
#pragma once

#include <cstdint>

#include "compiler/eval/budget.h"
#include "compiler/hlo/type.h"
#include "support/status.h"

namespace hlod::eval {

// f32, f64, c128, u32 or u64: the type in which products of these operands are summed.
Type AccumulatorType(Type lhs, Type rhs, Type result);

// c[m, n] += a[m, k] * b[k, n], all of one accumulator type.
struct MatrixProduct {
  Type type;
  int64_t m;
  int64_t n;
  int64_t k;
  const char* a;
  const char* b;
  char* c;
  int64_t a_row_stride = k;  // In elements.
};

// Gives the same bits on every processor. The caller has counted the work.
Status MultiplyAdd(const MatrixProduct& product, const Budget& budget);

}  // namespace hlod::eval
