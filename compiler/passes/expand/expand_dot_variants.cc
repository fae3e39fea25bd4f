// Writes `scaled-dot` as a plain dot and `ragged-dot` in its two forms, and gives each product of
// complex numbers a complex result that is as wide as its operands.
#include <algorithm>
#include <initializer_list>

#include "compiler/hlo/ragged_dot.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

DotDims DotDimsOf(const Instruction& op) {
  return {op.list(Attr::kLhsContractingDims), op.list(Attr::kRhsContractingDims),
          op.list(Attr::kLhsBatchDims), op.list(Attr::kRhsBatchDims)};
}

Attributes PrecisionOf(const Instruction& op) {
  Dims precision = op.list(Attr::kOperandPrecision);
  if (!precision.empty()) precision.resize(2);
  return Attributes()
      .SetList(Attr::kOperandPrecision, precision)
      .Set(Attr::kAlgorithm, op.integer(Attr::kAlgorithm));
}

// f32 or f64, or a complex type of those: what holds the operands and the result of a product.
Type SumType(std::initializer_list<Type> types) {
  const bool is_wide =
      std::ranges::any_of(types, [](Type t) { return BitWidth(RealPart(t)) == 64; });
  if (std::ranges::any_of(types, IsComplex)) return is_wide ? Type::kC128 : Type::kC64;
  return is_wide ? Type::kF64 : Type::kF32;
}

// Whether it has groups of terms for each place in another contracting dimension.
bool SumsInParts(const Instruction& op) {
  if (op.opcode != Opcode::kRaggedDot) return false;
  const RaggedDotForm form = FormOfRaggedDot(op);
  return form.mode == RaggedDotForm::Mode::kContracting &&
         form.outer_dims.size() > op.list(Attr::kLhsBatchDims).size();
}

// A product converts its sum, not its operands. Returns null if its expansion does so anyway.
Instruction* ConvertAfterwards(Builder& b, const Instruction& op) {
  const auto types = {op.operands[0]->type(), op.operands[1]->type(), op.type()};
  const bool has_fractions =
      std::ranges::any_of(types, [](Type t) { return IsFloat(RealPart(t)); });
  const Type type = has_fractions ? SumType(types) : Type::kS64;
  if (type == op.type() || !(IsComplex(type) || SumsInParts(op))) return nullptr;
  Instruction* sum = CopyWithOperands(b, op, op.operands);
  sum->shape.type = type;
  if (!IsFloat(RealPart(op.type()))) sum->attributes.SetList(Attr::kOperandPrecision, {2, 2});
  return b.Convert(sum, op.type());
}

// A scalar stands for no scale.
Instruction* ApplyScale(Builder& b, Instruction* x, Instruction* scale) {
  if (scale->dims().empty()) return x;
  const Type type = SumType({x->type(), scale->type()});
  Dims blocks;  // Each dimension is split into its blocks and the places in one.
  Dims mapping;
  for (int64_t d = 0; d < scale->shape.rank(); ++d) {
    mapping.push_back(std::ssize(blocks));
    blocks.push_back(scale->dims()[d]);
    blocks.push_back(x->dims()[d] / std::max<int64_t>(scale->dims()[d], 1));
  }
  Instruction* spread = b.Broadcast(b.Convert(scale, type), blocks, mapping);
  return b.Mul(b.Convert(x, type), b.Reshape(spread, x->dims()));
}

Instruction* Expand(const Instruction& op, Builder& b) {
  if (op.opcode == Opcode::kScaledDot) {
    Instruction* lhs = ApplyScale(b, op.operands[0], op.operands[2]);
    Instruction* rhs = ApplyScale(b, op.operands[1], op.operands[3]);
    return b.Dot(op.type(), lhs, rhs, DotDimsOf(op), PrecisionOf(op));
  }
  return ConvertAfterwards(b, op);
}

}  // namespace

Status ExpandDotVariants(Module& module) {
  using enum Opcode;
  RETURN_IF_ERROR(
      Rewrite(module, {kConvolution, kDot, kRaggedDot, kScaledDot}, Expand, Revisit::kYes));
  return Rewrite(module, {kRaggedDot}, [](Instruction& op, Builder& b) {
    return ExpandRaggedDot(b, op, DotDimsOf(op), PrecisionOf(op));
  });
}

}  // namespace hlod::passes
