// Pads a large product until its rows are aligned.
#include <algorithm>

#include "compiler/kernel/product_shapes.h"
#include "compiler/launch/library_support.h"
#include "compiler/passes/products/library_matmul.h"

namespace hlod::passes {
namespace {

// Below this in any dimension, copying the matrices takes about as long as multiplying them.
constexpr int64_t kLeastExtent = 256;

// A matrix that lies transposed is padded as it lies, so that products with it and with its
// transpose share one copy.
Instruction* Padded(Builder& b, Instruction* operand, Instruction& stored,
                    const launch::Matrix& matrix, int64_t more_rows, int64_t more_columns) {
  if (more_rows == 0 && more_columns == 0) return operand;
  const Dims dims = operand->dims();
  Instruction* zero = b.Scalar(operand->type(), 0);
  const bool lies_transposed = stored.shape.element_count() == Product(dims) &&
                               matrix.row_stride() == 1 && matrix.column_stride() == dims[1] &&
                               (dims[0] == 1 || matrix.batch_stride() == dims[1] * dims[2]);
  if (!lies_transposed) return b.Pad(operand, zero, Dims(3), {0, more_rows, more_columns});
  operand = b.Reshape(&stored, {dims[0], dims[2], dims[1]});
  return b.Transpose(b.Pad(operand, zero, Dims(3), {0, more_columns, more_rows}), {0, 2, 1});
}

}  // namespace

Instruction* AlignedMatmul(const Instruction& dot, const LibraryMatmul& matmul, Builder& b,
                           const Target& target) {
  const launch::Matmul& call = matmul.call;
  if (!FitsTensorCores(dot, target) || std::min({call.m(), call.n(), call.k()}) < kLeastExtent)
    return nullptr;
  const int64_t vector = kLibraryAlignment / ByteWidth(dot.operands[0]->type());
  const auto missing = [&](int64_t extent) { return RoundUp(extent, vector) - extent; };
  // Only a dimension that is contiguous in some matrix matters, as n is in the result.
  const int64_t more_m = call.lhs().row_stride() == 1 ? missing(call.m()) : 0;
  const int64_t more_n = missing(call.n());
  const bool k_is_contiguous = call.lhs().column_stride() == 1 || call.rhs().row_stride() == 1;
  const int64_t more_k = k_is_contiguous ? missing(call.k()) : 0;
  if (more_m == 0 && more_n == 0 && more_k == 0) return nullptr;

  Instruction* lhs = Padded(b, dot.operands[0], *matmul.operands[0], call.lhs(), more_m, more_k);
  Instruction* rhs = Padded(b, dot.operands[1], *matmul.operands[1], call.rhs(), more_k, more_n);
  const Shape shape = Shape::Array(dot.type(), {call.batch(), lhs->dims()[1], rhs->dims()[2]});
  return b.Slice(b.Add(Opcode::kDot, shape, {lhs, rhs}, dot.attributes), Dims(3), dot.dims());
}

}  // namespace hlod::passes
