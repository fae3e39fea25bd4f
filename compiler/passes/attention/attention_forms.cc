// Reads the roles of a dot's or a reduction's dimensions from their digits.
#include "compiler/passes/attention/attention_forms.h"

#include <vector>

#include "compiler/kernel/attention_tiling.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using Pattern = AttentionPattern;

}  // namespace

bool FitsF32(Type type) { return type == Type::kF32 || type == Type::kBF16 || type == Type::kF16; }

bool SuitsTensorCores(const Instruction& dot) {
  const Type type = dot.operands[0]->type();
  if (!FitsF32(dot.type())) return false;
  return type == Type::kBF16 || type == Type::kF16 ||
         (type == Type::kF32 &&
          dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm) == DotAlgorithm::kTF32);
}

bool IsComputable(const Instruction& member) {
  return member.opcode != Opcode::kReducePrecision && member.opcode != Opcode::kBitcastConvert &&
         member.shape.is_array() && (member.type() == Type::kPred || FitsF32(member.type()));
}

std::optional<Pattern::Product> AsProduct(const Placed& dot) {
  const auto parts = ByDimension(dot.digits, dot.value->dims());
  if (!parts || !SuitsTensorCores(*dot.value) || !HasOnly((*parts)[0], Role::kBatch)) return {};
  const int64_t features = dot.value->operands[0]->dims()[2];
  if (features > kMaxAttentionFeatures) return {};
  const Arrangement feature = {{Role::kFeature, features}};
  const Placed left =
      SkipViews({dot.value->operands[0], Arranged({(*parts)[0], (*parts)[1], feature})});
  const Placed right =
      SkipViews({dot.value->operands[1], Arranged({(*parts)[0], feature, (*parts)[2]})});
  if (Lacks((*parts)[1], Role::kKey) && Lacks((*parts)[2], Role::kQuery)) {
    return Pattern::Product{dot, left, right, features};
  }
  if (Lacks((*parts)[1], Role::kQuery) && Lacks((*parts)[2], Role::kKey)) {
    return Pattern::Product{dot, right, left, features};
  }
  return {};
}

std::optional<Pattern::Sum> AsSum(Instruction& dot, const Placed& weights, Role summed) {
  const bool is_left = dot.operands[0] == weights.value;
  const auto parts = ByDimension(weights.digits, weights.value->dims());
  if (!parts || !SuitsTensorCores(dot)) return {};
  const Arrangement& batch = (*parts)[0];
  const Arrangement& kept = (*parts)[is_left ? 1 : 2];
  const Arrangement& terms = (*parts)[is_left ? 2 : 1];
  std::vector<Digit> others = Without(terms, summed);
  if (!HasOnly(batch, Role::kBatch) || !HasOnly(others, Role::kBatch) || !Lacks(kept, summed)) {
    return {};
  }
  const int64_t features = dot.dims()[is_left ? 2 : 1];
  const Arrangement feature = {{Role::kFeature, features}};
  const auto beside_features = [&](const Arrangement& other) {
    return is_left ? Arranged({batch, other, feature}) : Arranged({batch, feature, other});
  };
  Placed matrix = SkipViews({dot.operands[is_left ? 1 : 0], beside_features(terms)});
  const bool widens = matrix.value->opcode == Opcode::kConvert &&
                      matrix.value->type() == Type::kF32 &&
                      FitsF32(matrix.value->operands[0]->type());
  if (widens) matrix = SkipViews(matrix.Operand(0));
  return Pattern::Sum{{&dot, beside_features(kept)}, weights, matrix, features, widens, others};
}

std::optional<Pattern::Terms> AsReduction(Instruction& reduce, const Placed& operand,
                                          Opcode combine) {
  if (reduce.opcode != Opcode::kReduce || reduce.operands.size() != 2 ||
      KnownReducer(*reduce.called[0]) != combine) {
    return {};
  }
  const auto parts = ByDimension(operand.digits, operand.value->dims());
  if (!parts) return {};
  std::vector<Arrangement> kept;
  std::vector<Arrangement> reduced;
  for (int64_t d = 0; d < std::ssize(*parts); ++d) {
    (Contains(reduce.list(Attr::kDimensions), d) ? reduced : kept).push_back((*parts)[d]);
  }
  return Pattern::Terms{{&reduce, Arranged(kept)}, operand, Arranged(reduced)};
}

bool IsOverKeys(const Pattern::Terms& reduction) {
  return HasOnly(reduction.summed, Role::kKey) && Lacks(reduction.result.digits, Role::kKey);
}

std::optional<Placed> AsRowReduction(Instruction& reduce, const Placed& operand, Opcode combine) {
  const std::optional<Pattern::Terms> reduction = AsReduction(reduce, operand, combine);
  return reduction && IsOverKeys(*reduction) ? std::optional(reduction->result) : std::nullopt;
}

std::optional<Gate> AsGate(const Placed& value, double fill) {
  if (value.value->opcode != Opcode::kSelect) return {};
  for (const int side : {1, 2}) {
    const Literal* constant = SplatOf(*value.value->operands[3 - side]);
    if (constant != nullptr && constant->DoubleAt(0) == fill) {
      return Gate{SkipViews(value.Operand(0)), side};
    }
  }
  return {};
}

int NarrowTypes(const Placed& placed) {
  const Instruction* end = SkipViewsAndConverts(placed).value;
  int types = 0;
  for (const Instruction* x = placed.value;; x = x->operands[0]) {
    types |= (x->type() == Type::kBF16 ? 1 : 0) | (x->type() == Type::kF16 ? 2 : 0);
    if (x == end) return types;
  }
}

}  // namespace hlod::passes
