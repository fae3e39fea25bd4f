// Follows each weight back to the products, one scalar at a time.
#include "compiler/passes/attention/attention_formula.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/fusible.h"
#include "compiler/kernel/graph.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/attention/attention_skipping.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr size_t kMaxMaskInstructions = 48;
constexpr size_t kMaxInlined = 256;
constexpr int kMaxUnroundedDepth = 24;

// Whether a few instructions that all pass the test lead from an iota to the value.
bool FollowsFromIota(const Instruction& value, bool (*passes)(const Instruction&)) {
  std::vector<const Instruction*> found = {&value};
  for (size_t next = 0; next < found.size() && next < kMaxMaskInstructions; ++next) {
    const Instruction& part = *found[next];
    if (part.opcode == Opcode::kIota) return true;
    if (passes(part)) found.insert(found.end(), part.operands.begin(), part.operands.end());
  }
  return false;
}

bool IsCheap(const Instruction& x) {
  return (KeepsElements(x) || IsView(x)) &&
         (!IsFloat(x.type()) || OperationCost(x.opcode, x.type()) <= 2);
}

std::optional<double> ConstantOf(const Instruction* scalar) {
  if (scalar->opcode != Opcode::kConstant) return std::nullopt;
  return scalar->literal->DoubleAt(0);
}

// A score in other units: the module's is `score * factor`.
struct Scaled {
  Instruction* score;
  double factor = 1;
};

Scaled AsScaled(Instruction* x) {
  for (int side = 0; side < 2 && x->opcode == Opcode::kMultiply; ++side) {
    const std::optional<double> factor = ConstantOf(x->operands[1 - side]);
    if (factor && *factor > 0x1p-20 && *factor <= 1) return {x->operands[side], *factor};
  }
  return {x};
}

Instruction* Shift(Builder& b, Instruction* x, const std::vector<AttentionPattern::Offset>& offsets,
                   absl::FunctionRef<Instruction*(const Placed&)> offset) {
  for (const auto& [value, opcode] : offsets) x = b.Binary(opcode, x, offset(value));
  return x;
}

class FormulaBuilder {
 public:
  FormulaBuilder(Builder& outer, const AttentionPattern& pattern, size_t products, bool is_forward)
      : outer_(outer),
        pattern_(pattern),
        is_forward_(is_forward),
        b_(outer.module(), *outer.module().AddComputation("attention")) {
    for (const AttentionPattern::Product& product : std::span(pattern.products).first(products)) {
      Instruction* parameter = NewParameter(Type::kF32);
      scalars_.products.push_back({parameter, product.features});
      known_.emplace_back(product.result, Rounded(parameter, *product.result.value));
    }
    scalars_.exponential = NewParameter(Type::kF32);
    scalars_.reciprocal = NewParameter(Type::kF32);
    maximum_ = NewParameter(Type::kF32);
    total_ = NewParameter(Type::kF32);
    if (pattern.exponential.value != nullptr) {
      known_.emplace_back(pattern.exponential,
                          Rounded(scalars_.exponential, *pattern.exponential.value));
    }
    known_.emplace_back(pattern.dropped, Real(0));
  }

  AttentionFormula Build(const std::vector<Placed>& weights) && {
    // A maximum that others read must be in the module's units.
    Instruction* whole = Scalar(pattern_.scores);
    const bool is_read = pattern_.maximum.value != nullptr || !pattern_.shifted.empty() ||
                         !pattern_.shifted_statistics.empty();
    const auto [score, factor] = is_read ? Scaled{whole} : WithoutFactor(whole);
    scalars_.score = score;
    scalars_.factor = factor;
    Scaling scaling = {maximum_, scalars_.reciprocal};
    if (is_forward_ && !weights.empty() && pattern_.output && pattern_.output->is_scaled) {
      scaling = TakeOutScaling(*pattern_.output);
    }
    for (const Placed& weight : weights) scalars_.weights.push_back(Scalar(weight));
    Skipping skipping = ProveSkipping(b_, scalars_);
    b_.computation().root =
        b_.Tuple(Joined({score, Real(factor), skipping.keep, Real(skipping.threshold),
                         skipping.is_tame, scaling.shift, scaling.scale},
                        scalars_.weights));
    return {&b_.computation(), std::move(extras_), factor, skipping.has_mask,
            std::move(skipping.product_exponents)};
  }

 private:
  using Known = std::pair<Placed, Instruction*>;
  // As in AttentionParts.
  struct Scaling {
    Instruction* shift;
    Instruction* scale;
  };

  // From now on the output's weights have the kernel's exponential in place of their own, and its
  // reciprocal in place of all their factors.
  Scaling TakeOutScaling(const AttentionPattern::Output& output) {
    const auto row_scalar = [&](const Placed& value) { return RowScalar(output, value); };
    Instruction* shift = maximum_;
    Instruction* scale = Real(1);
    if (output.shifted) {
      // The highest score's exponential relates the others to the kernel's, if it is a number.
      Instruction* highest =
          b_.Unary(Opcode::kExp, Shift(b_, maximum_, output.shifted->offsets, row_scalar));
      Instruction* relates =
          b_.And(b_.Unary(Opcode::kIsFinite, maximum_), b_.Unary(Opcode::kIsFinite, highest));
      shift = b_.Select(relates, maximum_,
                        b_.Neg(Shift(b_, Real(0), output.shifted->offsets, row_scalar)));
      scale = b_.Select(relates, highest, scale);
      known_.emplace_back(output.shifted->exponential,
                          output.factors.empty() ? b_.Mul(scalars_.exponential, scalars_.reciprocal)
                                                 : scalars_.exponential);
    }
    for (const auto& [member, side] : output.factors) {
      scale = b_.Binary(member.value->opcode, scale, row_scalar(member.Operand(side)));
      Instruction* rest = Scalar(member.Operand(1 - side));
      const bool is_last = member == output.factors.back().member;
      known_.emplace_back(member, is_last ? b_.Mul(rest, scalars_.reciprocal) : rest);
    }
    return {shift, scale};
  }

  // It is done once for each row, and so can afford to round as the module does.
  Instruction* RowScalar(const AttentionPattern::Output& output, const Placed& viewed) {
    const Placed placed = SkipViews(viewed);
    const Instruction& value = *placed.value;
    if (const auto known = std::ranges::find(by_row_, placed, &Known::first);
        known != by_row_.end())
      return known->second;
    const auto row_scalar = [&](const Placed& x) { return RowScalar(output, x); };
    Instruction* scalar = nullptr;
    if (placed == pattern_.maximum) {
      scalar = maximum_;
    } else if (std::ranges::count(pattern_.totals, placed) > 0) {
      scalar = total_;
    } else if (const auto* statistic = pattern_.AsShiftedStatistic(placed)) {
      scalar = FromStatistics(b_, *statistic, maximum_, total_, row_scalar);
    } else if (std::ranges::count(output.row_arithmetic, placed) > 0) {
      scalar = Operation(value, Each(value.operands, [&](Instruction* x) {
                           return row_scalar({x, placed.digits});
                         }));
    } else {
      return Scalar(placed);
    }
    return by_row_.emplace_back(placed, Widened(b_.Convert(scalar, value.type()))).second;
  }

  Instruction* Operation(const Instruction& model, const Instructions& operands) {
    const Type type = ComputeType(model.type());
    if (model.opcode == Opcode::kConvert) return b_.Convert(operands[0], type);
    return b_.Add(model.opcode, Shape::Scalar(type), operands, model.attributes);
  }

  Instruction* Real(double value) { return b_.Scalar(Type::kF32, value); }
  Instruction* NewParameter(Type type) {
    return b_.Parameter(std::ssize(b_.computation().parameters), Shape::Scalar(type));
  }
  Instruction* Widened(Instruction* scalar) {
    return Widen(b_, scalar, ComputeType(scalar->type()));
  }
  Instruction* Rounded(Instruction* scalar, const Instruction& member) {
    if (!pattern_.exact.contains(&member) || member.opcode == Opcode::kSelect) return scalar;
    return Widened(b_.Convert(scalar, member.type()));
  }

  Instruction* Extra(Placed value) {
    if (Instruction* unrounded = Unrounded(value.value)) value.value = unrounded;
    extras_.push_back(value);
    Instruction* parameter = NewParameter(value.value->type());
    scalars_.arrays[parameter] = value.value;
    if (FollowsFromIota(*value.value, IsFusible)) scalars_.positions.push_back(parameter);
    return Widened(parameter);
  }

  // In f32, if the value is a little arithmetic on the softmax's sums; otherwise null. A gradient
  // subtracts these from products that are not rounded, and would be left with their rounding.
  Instruction* Unrounded(Instruction* value, int depth = 0) {
    using enum Opcode;
    constexpr Opcode kArithmetic[] = {kAdd,    kBroadcast, kConvert,  kDivide,   kMultiply,
                                      kNegate, kReshape,   kSubtract, kTranspose};
    if (!IsFloat(value->type()) || BitWidth(value->type()) < 16 || BitWidth(value->type()) > 32) {
      return nullptr;
    }
    if (pattern_.IsSumOverKeys(*value)) return outer_.Convert(value, Type::kF32);
    if (depth == kMaxUnroundedDepth || std::ranges::count(kArithmetic, value->opcode) == 0) {
      return nullptr;
    }
    if (const auto known = unrounded_.find(value); known != unrounded_.end()) return known->second;
    Instructions operands =
        Each(value->operands, [&](Instruction* x) { return Unrounded(x, depth + 1); });
    if (std::ranges::count(operands, nullptr) == std::ssize(operands)) {
      return unrounded_[value] = nullptr;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] == nullptr) operands[i] = Widen(outer_, value->operands[i], Type::kF32);
    }
    if (value->opcode == kConvert) return unrounded_[value] = operands[0];
    if (operands == value->operands) return unrounded_[value] = value;
    return unrounded_[value] = outer_.Add(value->opcode, Shape::Array(Type::kF32, value->dims()),
                                          operands, value->attributes);
  }

  Instruction* Scalar(const Placed& viewed) {
    const Placed placed = SkipViews(viewed);
    for (const auto& [value, scalar] : known_) {
      if (value == placed) return scalar;
    }
    Instruction* scalar = Rounded(NewScalar(placed), *placed.value);
    known_.emplace_back(placed, scalar);
    return scalar;
  }

  // A mask that is a little arithmetic on positions is computed here, where it can be reasoned
  // about. Only integers, and floats that need no rounding, come out the same.
  bool IsInlined(const Placed& placed) const {
    const Instruction& value = *placed.value;
    const bool is_exact =
        ComputeType(value.type()) == value.type() || value.opcode == Opcode::kSelect ||
        (value.opcode == Opcode::kConvert && value.operands[0]->type() == Type::kPred);
    return Has(value.opcode, kElementwise) && is_exact &&
           value.opcode != Opcode::kReducePrecision && !Lacks(placed.digits, Role::kKey) &&
           inlined_ < kMaxInlined && FollowsFromIota(value, IsCheap);
  }

  Instruction* NewScalar(const Placed& placed) {
    const Instruction& value = *placed.value;
    if (const Literal* constant = SplatOf(value)) return Widened(b_.Constant(*constant));
    if (is_forward_ && pattern_.IsReciprocalOfTotal(placed)) return scalars_.reciprocal;
    if (!pattern_.members.contains(&value)) {
      if (!IsInlined(placed)) return Extra(placed);
      ++inlined_;
    }
    if (value.opcode == Opcode::kDivide && IsFloat(value.type()) && value.type() != Type::kF64) {
      if (Instruction* reciprocal = CheapReciprocal(placed)) {
        return b_.Mul(Scalar(placed.Operand(0)), reciprocal);
      }
    }
    Instructions operands;
    for (Instruction* operand : value.operands)
      operands.push_back(Scalar({operand, placed.digits}));
    for (int side = 0; side < 2 && value.opcode == Opcode::kAdd; ++side) {
      // The dropped term cancels a sum of the other one, so it is NaN where that is infinite.
      if (SkipViews(placed.Operand(side)) == pattern_.dropped) {
        operands[side] = b_.Mul(operands[side], operands[1 - side]);
      }
    }
    return Operation(value, operands);
  }

  // Null unless the divisor is a constant of ordinary size, or the softmax's total or its square.
  // A gradient cancels quotients by those two, so they should be taken alike.
  Instruction* CheapReciprocal(const Placed& quotient) {
    const Placed divisor = SkipViews(quotient.Operand(1));
    if (is_forward_ && pattern_.IsTotal(divisor)) return scalars_.reciprocal;
    if (pattern_.has_deciding_quotient) return nullptr;
    if (const Literal* constant = SplatOf(*divisor.value)) {
      const double size = std::abs(constant->DoubleAt(0));
      return size > 0x1p-60 && size < 0x1p60 ? Real(1 / constant->DoubleAt(0)) : nullptr;
    }
    const Placed base = SkipViewsAndConverts(divisor);
    const bool is_square = base.value->opcode == Opcode::kMultiply &&
                           pattern_.IsTotal(base.Operand(0)) && pattern_.IsTotal(base.Operand(1));
    if (!is_square && !pattern_.IsTotal(base)) return nullptr;
    return Extra({outer_.Div(outer_.Like(base.value, 1), base.value), base.digits});
  }

  // A positive factor moves out of the score, into the multiplication that exp needs anyway. To
  // pass a mask it must divide the fill, which stays finite so that a row of it is not NaN. That
  // keeps the order of the scores only among a bare product and one finite fill.
  Scaled WithoutFactor(Instruction* score, std::optional<double> outer_fill = {}) {
    if (score->opcode != Opcode::kSelect) {
      const Scaled scaled = AsScaled(score);
      return !outer_fill || scaled.score == scalars_.products[0].value ? scaled : Scaled{score};
    }
    for (const int side : {1, 2}) {
      const std::optional<double> fill = ConstantOf(score->operands[3 - side]);
      if (!fill) continue;
      const bool is_finite = std::isfinite(*fill);
      if (is_finite && (*fill > 0 || outer_fill.value_or(*fill) != *fill)) break;
      const auto [kept, factor] =
          WithoutFactor(score->operands[side], is_finite ? fill : outer_fill);
      constexpr double kLowest = std::numeric_limits<float>::lowest();
      Instructions operands = score->operands;
      operands[side] = kept;
      if (is_finite) operands[3 - side] = Real(std::max(*fill / factor, kLowest));
      return {b_.Select(operands[0], operands[1], operands[2]), factor};
    }
    return {score};
  }

  Builder& outer_;
  const AttentionPattern& pattern_;
  const bool is_forward_;
  Builder b_;
  FormulaScalars scalars_;
  Instruction* maximum_;
  Instruction* total_;
  std::vector<Known> known_;
  std::vector<Known> by_row_;
  absl::flat_hash_map<const Instruction*, Instruction*> unrounded_;
  std::vector<Placed> extras_;
  size_t inlined_ = 0;
};

}  // namespace

AttentionFormula MakeFormula(Builder& b, const AttentionPattern& pattern, size_t products,
                             const std::vector<Placed>& weights, bool is_forward) {
  return FormulaBuilder(b, pattern, products, is_forward).Build(weights);
}

Instruction* FromStatistics(Builder& b, const AttentionPattern::ShiftedStatistic& wanted,
                            Instruction* maximum, Instruction* total,
                            absl::FunctionRef<Instruction*(const Placed&)> offset) {
  Instruction* highest = Shift(b, maximum, wanted.offsets, offset);
  if (!wanted.is_total) return highest;
  // Where the maximum is not finite, its exponential is 0, infinite or NaN, and decides the total.
  highest = b.Unary(Opcode::kExp, highest);
  return b.Select(b.Unary(Opcode::kIsFinite, maximum), b.Mul(highest, total), highest);
}

}  // namespace hlod::passes
