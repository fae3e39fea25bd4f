// Matrices of f32 that are spread over the registers of a warp, as blocks of 16 rows by 8 columns.
// Lane 4g + t has rows g and g + 8 and columns 2t and 2t + 1 of each block. Rows and columns here
// are those of a thread, unless they are said to be the warp's.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

class WarpMatrix {
 public:
  WarpMatrix(int64_t warp_rows, Values values) : rows_(warp_rows / 8), values_(std::move(values)) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return std::ssize(values_) / rows_; }
  const Values& values() const { return values_; }  // Row by row.
  Value& operator()(int64_t row, int64_t column) { return values_[row * columns() + column]; }
  Value operator()(int64_t row, int64_t column) const { return values_[row * columns() + column]; }

  // Where in the warp's matrix a thread's row or column is.
  static Index RowOf(const Emitter& emitter, int64_t row);
  static Index ColumnOf(const Emitter& emitter, int64_t column);

  // Rounded to `type`, in the registers of a product's left operand.
  Values Packed(Type type) const;

 private:
  int64_t rows_;
  Values values_;
};

// What tensor cores add to. It is in PTX registers of its own, of which LLVM knows nothing: that
// would copy them at every turn of a loop.
class Accumulator {
 public:
  // Must come before any loop or condition. The name is unique in the kernel.
  Accumulator(IrBuilder& ir, std::string name, int64_t warp_rows, int64_t warp_columns);

  int64_t warp_rows() const { return 8 * rows_; }
  int64_t warp_columns() const { return 4 * columns_; }

  // As an instruction's operand: `count` blocks side by side, from the warp's row and column on.
  std::string Blocks(int64_t warp_row, int64_t warp_column, int64_t count) const;

  void Clear() const;
  void Scale(int64_t row, Value factor) const;
  Value IsFinite(int64_t row) const;
  WarpMatrix Read() const;

 private:
  std::string Register(int64_t row, int64_t column) const;

  IrBuilder* ir_;
  std::string name_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace hlod::codegen
