// Finds the strides with which cuBLASLt can read each operand.
#include "compiler/passes/products/library_matmul.h"

#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/launch/library_call.h"
#include "compiler/launch/library_support.h"

namespace hlod::passes {
namespace {

struct StridedOperand {
  Instruction* base;
  launch::Matrix matrix;
};

// The ways to read a value of rank 3 with strides: from itself, and from what it is a view of.
std::vector<StridedOperand> WaysToRead(Instruction& operand) {
  IndexPool indices;
  Position position = indices.NewPosition(operand.dims());
  std::vector<StridedOperand> ways;
  for (Instruction* value = &operand;; value = value->operands[0]) {
    const Index index = indices.Flatten(position, value->dims());
    if (const auto matrix = AsMatrix(operand.type(), index, indices))
      ways.push_back({value, *matrix});
    if (!IsView(*value)) return ways;
    position = ViewedPosition(*value, position, indices);
  }
}

// A dimension of size 1 has no stride.
launch::Matrix RowMajor(Type type, const Dims& dims) {
  IndexPool indices;
  return *AsMatrix(type, indices.Flatten(indices.NewPosition(dims), dims), indices);
}

}  // namespace

std::optional<launch::Matrix> AsMatrix(Type type, const Index& index, const IndexPool& indices) {
  Dims strides(3);
  for (const auto& [id, coefficient] : index.terms) {
    const Atom& atom = indices.atoms()[id];
    if (atom.kind != Atom::kVariable || coefficient < 0) return std::nullopt;
    strides[atom.operand] = coefficient;
  }
  launch::Matrix matrix;
  matrix.set_type(static_cast<uint32_t>(type));
  matrix.set_offset(index.constant);
  matrix.set_batch_stride(strides[0]);
  matrix.set_row_stride(strides[1]);
  matrix.set_column_stride(strides[2]);
  return matrix;
}

std::optional<LibraryMatmul> AsLibraryMatmul(const Instruction& dot, const Target& target) {
  if (dot.flag(Attr::kProductKernel) || AsSkinny(dot, target)) return std::nullopt;
  const std::vector<StridedOperand> ways[] = {WaysToRead(*dot.operands[0]),
                                              WaysToRead(*dot.operands[1])};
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

Instruction* IntegerMatmul(const Instruction& dot, Builder& b, const Target& target) {
  constexpr int64_t kLeastWeights = 128 * 128;
  if (dot.operands[0]->type() != Type::kS8) return nullptr;
  const auto padded = [](int64_t extent) { return RoundUp(extent, 2 * kLibraryAlignment); };
  const int64_t batch = dot.dims()[0];
  const int64_t m = padded(dot.dims()[1]);
  const int64_t n = padded(dot.dims()[2]);
  const int64_t k = padded(dot.operands[0]->dims()[2]);
  if (std::max(m, n) * dot.operands[0]->dims()[2] < kLeastWeights) return nullptr;
  const auto describe = [](launch::Matrix& matrix, Type type, const Dims& strides) {
    matrix.set_type(static_cast<uint32_t>(type));
    matrix.set_batch_stride(strides[0]);
    matrix.set_row_stride(strides[1]);
    matrix.set_column_stride(strides[2]);
  };
  launch::Matmul call;
  call.set_batch(batch);
  call.set_m(m);
  call.set_n(n);
  call.set_k(k);
  describe(*call.mutable_lhs(), Type::kS8, {m * k, k, 1});
  describe(*call.mutable_rhs(), Type::kS8, {n * k, 1, k});
  describe(*call.mutable_result(), dot.type(), {m * n, n, 1});
  if (!LibrarySupports(call, target.sm)) return nullptr;

  Instructions operands;
  for (const int side : {0, 1}) {
    Instruction* operand = dot.operands[side];
    const Dims dims = side == 0 ? Dims{batch, m, k} : Dims{batch, n, k};
    launch::Matmul direct = call;
    const auto serves = [&](const StridedOperand& way) {
      *(side == 0 ? direct.mutable_lhs() : direct.mutable_rhs()) = way.matrix;
      return operand->shape.element_count() == Product(dims) && LibrarySupports(direct, target.sm);
    };
    const std::vector<StridedOperand> ways = WaysToRead(*operand);
    if (const auto way = std::find_if(ways.rbegin(), ways.rend(), serves); way != ways.rend()) {
      call = direct;
      operand = way->base;
    } else {
      if (side == 1) operand = b.Transpose(operand, {0, 2, 1});
      operand = b.Pad(operand, b.Scalar(Type::kS8, 0), Dims(3),
                      {0, dims[1] - operand->dims()[1], k - operand->dims()[2]});
    }
    operands.push_back(operand);
  }
  Instruction* product = CallMatmul(b, {call, operands}, Shape::Array(dot.type(), {batch, m, n}));
  return b.Slice(product, Dims(3), dot.dims());
}

Instruction* CallMatmul(Builder& b, const LibraryMatmul& matmul, const Shape& shape) {
  launch::LibraryCall call;
  *call.mutable_matmul() = matmul.call;
  return b.Add(Opcode::kLibraryCall, shape, matmul.operands, CallAttributes(call));
}

}  // namespace hlod::passes
