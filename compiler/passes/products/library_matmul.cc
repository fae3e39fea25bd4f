// Finds the strides with which cuBLASLt can read each operand.
#include "compiler/passes/products/library_matmul.h"

#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/launch/library_call.h"
#include "compiler/launch/library_support.h"

namespace hlod::passes {
namespace {

// A dimension of size 1 has no stride.
launch::Matrix RowMajor(Type type, const Dims& dims) {
  IndexPool indices;
  return *AsMatrix(type, indices.Flatten(indices.NewPosition(dims), dims), indices);
}

}  // namespace

std::vector<StridedOperand> WaysToRead(Instruction& operand, Type type) {
  IndexPool indices;
  Position position = indices.NewPosition(operand.dims());
  std::vector<StridedOperand> ways;
  for (Instruction* value = &operand;; value = value->operands[0]) {
    if (value->type() == type) {
      const Index index = indices.Flatten(position, value->dims());
      if (const auto matrix = AsMatrix(type, index, indices)) ways.push_back({value, *matrix});
      if (!IsView(*value)) return ways;
    }
    if (IsView(*value)) position = ViewedPosition(*value, position, indices);
  }
}

launch::Matrix StridedMatrix(Type type, const Dims& strides) {
  launch::Matrix matrix;
  matrix.set_type(static_cast<uint32_t>(type));
  matrix.set_batch_stride(strides[0]);
  matrix.set_row_stride(strides[1]);
  matrix.set_column_stride(strides[2]);
  return matrix;
}

std::optional<launch::Matrix> AsMatrix(Type type, const Index& index, const IndexPool& indices) {
  Dims strides(3);
  for (const auto& [id, coefficient] : index.terms) {
    const Atom& atom = indices.atoms()[id];
    if (atom.kind != Atom::kVariable || coefficient < 0) return std::nullopt;
    strides[atom.operand] = coefficient;
  }
  launch::Matrix matrix = StridedMatrix(type, strides);
  matrix.set_offset(index.constant);
  return matrix;
}

std::optional<LibraryMatmul> AsLibraryMatmul(const Instruction& dot, const Target& target) {
  if (dot.opcode != Opcode::kDot || BitWidth(dot.operands[0]->type()) == 8) return std::nullopt;
  const Type type = dot.operands[0]->type();
  const std::vector<StridedOperand> ways[] = {WaysToRead(*dot.operands[0], type),
                                              WaysToRead(*dot.operands[1], type)};
  LibraryMatmul matmul{.operands = {ways[0][0].base, ways[1][0].base}};
  launch::Matmul& call = matmul.call;
  call.set_batch(dot.dims()[0]);
  call.set_m(dot.dims()[1]);
  call.set_n(dot.dims()[2]);
  call.set_k(dot.operands[0]->dims()[2]);
  call.set_allow_tf32(dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm) == DotAlgorithm::kTF32);
  *call.mutable_lhs() = ways[0][0].matrix;
  *call.mutable_rhs() = ways[1][0].matrix;
  *call.mutable_result() = RowMajor(dot.type(), dot.dims());
  if (!LibrarySupports(call, target.sm)) return std::nullopt;

  for (const int side : {0, 1}) {
    launch::Matrix& matrix = side == 0 ? *call.mutable_lhs() : *call.mutable_rhs();
    for (auto way = ways[side].rbegin(); way != ways[side].rend(); ++way) {
      matrix = way->matrix;
      matmul.operands[side] = way->base;
      if (LibrarySupports(call, target.sm)) break;
    }
  }
  return matmul;
}

Instruction* ScalarBehind(const Instruction& x) {
  const bool is_spread = x.opcode == Opcode::kBroadcast && x.operands[0]->dims().empty();
  return is_spread ? x.operands[0] : nullptr;
}

Instruction* CallMatmul(Builder& b, const LibraryMatmul& matmul, const Shape& shape) {
  launch::LibraryCall call;
  *call.mutable_matmul() = matmul.call;
  return b.Add(Opcode::kLibraryCall, shape, matmul.operands, CallAttributes(call));
}

}  // namespace hlod::passes
