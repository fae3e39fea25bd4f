// Finds the bytes behind a dot's operands, and lays them out for the library.
#include "compiler/passes/products/byte_matmul.h"

#include <algorithm>

#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/launch/library_support.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

bool IsFp8(Type type) { return type == Type::kF8E4M3FN || type == Type::kF8E5M2; }

// Every float of 16 bits or more holds every fp8.
bool KeepsFp8(const Instruction& x) {
  return IsView(x) ||
         (x.opcode == Opcode::kConvert && IsFloat(x.type()) && BitWidth(x.type()) >= 16);
}

Instruction* Behind(Instruction* operand) {
  while (KeepsFp8(*operand)) operand = operand->operands[0];
  return operand;
}

// The fp8 type whose values an operand has, or else its own.
Type NarrowestType(Instruction* operand) {
  const Type type = Behind(operand)->type();
  return IsFp8(type) ? type : operand->type();
}

// The same views of `source`, in place of what is behind the views and conversions of `operand`.
Instruction* ViewedAlike(Builder& b, const Instruction& operand, Instruction* source) {
  std::vector<const Instruction*> views;
  for (const Instruction* x = &operand; KeepsFp8(*x); x = x->operands[0]) {
    if (IsView(*x)) views.push_back(x);
  }
  const Type type = source->type();
  for (; !views.empty(); views.pop_back()) {
    source = CopyWithOperands(b, *views.back(), {source});
    source->shape.type = type;
  }
  return source;
}

// An operand that is fp8 values times a scalar, which may be missing.
struct Scaled {
  Instruction* bytes;
  Instruction* scale = nullptr;
};

std::optional<Scaled> AsScaled(Instruction* operand) {
  Instruction* value = Behind(operand);
  if (IsFp8(value->type())) return Scaled{value};
  if (value->opcode != Opcode::kMultiply || BitWidth(value->type()) > 32 ||
      value->type() != operand->type()) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    Instruction* scale = ScalarBehind(*value->operands[1 - side]);
    if (scale != nullptr && IsFp8(NarrowestType(value->operands[side])))
      return Scaled{value->operands[side], scale};
  }
  return std::nullopt;
}

}  // namespace

std::optional<LibraryMatmul> AsByteMatmul(const Instruction& dot, const ModuleConfig& config,
                                          const Target& target) {
  constexpr int64_t kLeastWeights = 128 * 128;
  const Type types[] = {NarrowestType(dot.operands[0]), NarrowestType(dot.operands[1])};
  // Tensor cores keep fewer bits of a short run of fp8 products than f32 has.
  if (dot.opcode != Opcode::kDot || BitWidth(types[0]) != 8 || !FitsTensorCores(dot, target) ||
      (IsFloat(types[0]) && config.precision == Precision::kHighest)) {
    return std::nullopt;
  }
  const auto padded = [](int64_t extent) { return RoundUp(extent, 2 * kLibraryAlignment); };
  const int64_t batch = dot.dims()[0];
  const int64_t m = padded(dot.dims()[1]);
  const int64_t n = padded(dot.dims()[2]);
  const int64_t k = padded(dot.operands[0]->dims()[2]);
  if (std::max(m, n) * dot.operands[0]->dims()[2] < kLeastWeights) return std::nullopt;
  LibraryMatmul matmul{.operands = {nullptr, nullptr}};
  launch::Matmul& call = matmul.call;
  call.set_batch(batch);
  call.set_m(m);
  call.set_n(n);
  call.set_k(k);
  *call.mutable_lhs() = StridedMatrix(types[0], {m * k, k, 1});
  *call.mutable_rhs() = StridedMatrix(types[1], {n * k, 1, k});
  *call.mutable_result() = StridedMatrix(dot.type(), {m * n, n, 1});
  if (!LibrarySupports(call, target.sm)) return std::nullopt;

  for (const int side : {0, 1}) {
    if (dot.operands[side]->shape.element_count() != batch * (side == 0 ? m : n) * k) continue;
    launch::Matmul direct = call;
    for (const StridedOperand& way : WaysToRead(*dot.operands[side], types[side])) {
      *(side == 0 ? direct.mutable_lhs() : direct.mutable_rhs()) = way.matrix;
      if (!LibrarySupports(direct, target.sm)) continue;
      call = direct;
      matmul.operands[side] = way.base;
    }
  }
  return matmul;
}

Instruction* CallByteMatmul(Builder& b, const Instruction& dot, LibraryMatmul matmul) {
  const launch::Matmul& call = matmul.call;
  for (const int side : {0, 1}) {
    if (matmul.operands[side] != nullptr) continue;
    Instruction* operand = dot.operands[side];
    if (IsFloat(operand->type())) operand = ViewedAlike(b, *operand, Behind(operand));
    if (side == 1) operand = b.Transpose(operand, {0, 2, 1});
    const Dims& dims = operand->dims();
    matmul.operands[side] =
        b.Pad(operand, b.Scalar(operand->type(), 0), Dims(3),
              {0, (side == 0 ? call.m() : call.n()) - dims[1], call.k() - dims[2]});
  }
  if (TakesScale(call)) matmul.operands.push_back(b.Scalar(Type::kF32, 1));
  const Shape shape = Shape::Array(dot.type(), {call.batch(), call.m(), call.n()});
  return b.Slice(CallMatmul(b, matmul, shape), Dims(3), dot.dims());
}

Status FactorOutScales(Module& core, const ModuleConfig& config, const Target& target) {
  if (config.precision == Precision::kHighest) return OkStatus();
  return Rewrite(core, {Opcode::kDot}, [&](Instruction& dot, Builder& b) -> Instruction* {
    const std::optional<Scaled> sides[] = {AsScaled(dot.operands[0]), AsScaled(dot.operands[1])};
    if (!sides[0] || !sides[1] || (!sides[0]->scale && !sides[1]->scale) ||
        !FitsTensorCores(dot, target)) {
      return nullptr;
    }
    Instructions operands;
    Instruction* scale = b.Scalar(Type::kF32, 1);
    for (const int side : {0, 1}) {
      operands.push_back(
          ViewedAlike(b, *dot.operands[side], b.Convert(sides[side]->bytes, Type::kBF16)));
      if (sides[side]->scale) scale = b.Mul(scale, b.Convert(sides[side]->scale, Type::kF32));
    }
    Instruction* sum = b.Dot(Type::kF32, operands[0], operands[1], {{2}, {1}, {0}, {0}});
    return b.Convert(b.Mul(sum, b.Broadcast(scale, sum->dims())), dot.type());
  });
}

}  // namespace hlod::passes
