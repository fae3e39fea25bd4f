// Tests a constant matrix for a run of diagonals.
#include "compiler/passes/attention/attention_masks.h"

#include <algorithm>
#include <string_view>

namespace hlod::passes {
namespace {

constexpr int64_t kLeastSide = 64;  // A smaller mask has no tile to skip.

Instruction* Splat(Builder& b, const Shape& shape, std::string_view bytes) {
  Literal scalar = Literal::Uninitialized(shape.type, {});
  std::ranges::copy(bytes, scalar.mutable_bytes().begin());
  return b.Broadcast(b.Constant(std::move(scalar)), shape.dims);
}

}  // namespace

Instruction* MaskFromPositions(const Instruction& constant, Builder& b) {
  if (constant.opcode != Opcode::kConstant || !constant.shape.is_array()) return nullptr;
  const int64_t rank = constant.shape.rank();
  if (rank < 2) return nullptr;
  const int64_t rows = constant.dims()[rank - 2];
  const int64_t columns = constant.dims()[rank - 1];
  if (std::min(rows, columns) < kLeastSide || rows * columns != constant.shape.element_count()) {
    return nullptr;
  }
  const int64_t width = ByteWidth(constant.type());
  const auto at = [&](int64_t row, int64_t column) {
    return constant.literal->bytes().substr((row * columns + column) * width, width);
  };
  const std::string_view inside = at(0, 0);
  int64_t below = 1;
  int64_t above = 1;
  while (below < rows && at(below, 0) == inside) ++below;
  while (above < columns && at(0, above) == inside) ++above;
  const std::string_view outside = below < rows ? at(rows - 1, 0) : at(0, columns - 1);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const bool is_inside = row - column < below && column - row < above;
      if (at(row, column) != (is_inside ? inside : outside)) return nullptr;
    }
  }

  Instruction* ahead = b.Sub(b.Iota(Type::kS32, constant.dims(), rank - 1),
                             b.Iota(Type::kS32, constant.dims(), rank - 2));
  Instruction* is_inside =
      b.And(b.Gt(ahead, b.IntegerLike(ahead, -below)), b.Lt(ahead, b.IntegerLike(ahead, above)));
  return b.Select(is_inside, Splat(b, constant.shape, inside), Splat(b, constant.shape, outside));
}

}  // namespace hlod::passes
