// Emits the elementwise work on a warp's fragments, and their packing for the next product.
#include "gpu/codegen/schedules/warp_matrix.h"

#include "config/target.h"
#include "support/format.h"

namespace hlod::codegen {

Index WarpMatrix::RowOf(const Emitter& emitter, int64_t row) {
  return emitter.Quotient(emitter.Remainder(emitter.thread(), kWarpSize), 4) + row * 8;
}

Index WarpMatrix::ColumnOf(const Emitter& emitter, int64_t column) {
  return emitter.Remainder(emitter.thread(), 4) * 2 + column / 2 * 8 + column % 2;
}

Values WarpMatrix::Packed(Type type) const {
  IrBuilder& ir = *values_[0].builder;
  const auto pack = [&](int64_t row, int64_t column) {
    if (type == Type::kF32) return (*this)(row, column);
    return ir.Asm(fmt::format("cvt.rn.{}x2.f32 $0, $1, $2;", Name(type)), {Type::kU32},
                  {(*this)(row, column + 1), (*this)(row, column)})[0];
  };
  const int64_t per_register = 4 / ByteWidth(type);
  Values registers;
  for (int64_t column = 0; column < columns(); column += 2 * per_register) {
    for (int64_t row = 0; row < rows_; row += 2) {
      for (int i = 0; i < 4; ++i) {
        registers.push_back(pack(row + i % 2, column + i / 2 * per_register));
      }
    }
  }
  return registers;
}

Accumulator::Accumulator(IrBuilder& ir, std::string name, int64_t warp_rows, int64_t warp_columns)
    : ir_(&ir), name_(std::move(name)), rows_(warp_rows / 8), columns_(warp_columns / 4) {
  ir.Asm(fmt::format(".reg .b32 {}_<{}>;", name_, rows_ * columns_), {}, {});
}

std::string Accumulator::Register(int64_t row, int64_t column) const {
  return fmt::format("{}_{}", name_, row * columns_ + column);
}

std::string Accumulator::Blocks(int64_t warp_row, int64_t warp_column, int64_t count) const {
  std::string text;
  for (int64_t i = 0; i < 4 * count; ++i) {
    text += i == 0 ? "{" : ",";
    text += Register(warp_row / 8 + i / 2 % 2, warp_column / 4 + i / 4 * 2 + i % 2);
  }
  return text + "}";
}

void Accumulator::Clear() const {
  std::string text;
  for (int64_t i = 0; i < rows_ * columns_; ++i) {
    text += fmt::format("mov.f32 {}, 0f00000000;\n\t", Register(0, i));
  }
  ir_->Asm(text, {}, {});
}

void Accumulator::Scale(int64_t row, Value factor) const {
  std::string text;
  for (int64_t column = 0; column < columns_; ++column) {
    text += fmt::format("mul.rn.f32 {0}, {0}, $0;\n\t", Register(row, column));
  }
  ir_->Asm(text, {}, {factor});
}

// Zero times a number is NaN unless that is finite.
Value Accumulator::IsFinite(int64_t row) const {
  std::string text = "mov.f32 $0, 0f00000000;\n\t";
  for (int64_t column = 0; column < columns_; ++column) {
    text += fmt::format("fma.rn.f32 $0, {}, 0f00000000, $0;\n\t", Register(row, column));
  }
  return Eq(ir_->Asm(text, {Type::kF32}, {})[0], 0);
}

WarpMatrix Accumulator::Read() const {
  std::string text;
  for (int64_t i = 0; i < rows_ * columns_; ++i) {
    text += fmt::format("mov.f32 ${}, {};\n\t", i, Register(0, i));
  }
  return {warp_rows(), ir_->Asm(text, std::vector(rows_ * columns_, Type::kF32), {})};
}

}  // namespace hlod::codegen
