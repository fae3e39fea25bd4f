// Interval arithmetic follows the formula with one condition taken as given. It takes every value
// that it needs from outside to be within a limit, and a search finds the widest limit that works.
#include "compiler/passes/attention/attention_skipping.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "compiler/kernel/views.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A condition is a mask if it brings a score this low.
constexpr double kHighestFill = -1000;
// The exponential of a score this far below the maximum is zero in f32.
constexpr double kVanishingDistance = 128;
// Ordinary data would often break a lower limit, so testing for it would not pay.
constexpr int kLeastExponent = 8;
// How far the making of an extra is followed, in case that bounds it, as with a mask of dropout.
constexpr int kMaxArrayDepth = 16;

struct Bounds {
  double low;
  double high;

  bool operator==(const Bounds&) const = default;
  bool reaches_infinity() const { return std::isinf(low) || std::isinf(high); }
  bool has_zero() const { return low <= 0 && high >= 0; }
};
// Nullopt for a value that may be NaN. A `pred` is 0 or 1.
using MaybeBounds = std::optional<Bounds>;

MaybeBounds Plus(const Bounds& a, const Bounds& b) {
  if (std::isnan(a.low + b.high) || std::isnan(a.high + b.low)) return {};
  return Bounds{a.low + b.low, a.high + b.high};
}

MaybeBounds Times(const Bounds& a, const Bounds& b) {
  if ((a.reaches_infinity() && b.has_zero()) || (b.reaches_infinity() && a.has_zero())) return {};
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return Bounds{low, high};
}

Bounds Negated(const Bounds& a) { return {-a.high, -a.low}; }

// Rounding keeps the order of numbers. Integers might wrap, unless they are signed and small.
MaybeBounds InType(const Bounds& x, Type type) {
  if (!IsFloat(type)) {
    const double limit = std::ldexp(1.0, std::min(BitWidth(type), 32) - 1);
    const bool fits = x.low >= (IsSigned(type) ? -limit : 0) && x.high < limit;
    return fits || type == Type::kPred ? x : MaybeBounds();
  }
  const auto round = [&](double end) { return DecodeFloat(type, EncodeFloat(type, end)); };
  const Bounds rounded = {round(x.low), round(x.high)};
  return std::isnan(rounded.low) || std::isnan(rounded.high) ? MaybeBounds() : rounded;
}

// That a value, or else its reciprocal, is within the limit.
struct Premise {
  int32_t id;
  bool is_of_reciprocal;

  auto operator<=>(const Premise&) const = default;
};

struct Condition {
  Instruction* value;
  bool masks_if;
};

// By instruction id: whether it is one of the sources or is computed from one.
std::vector<bool> FollowersOf(const Computation& formula, const Instructions& sources) {
  std::vector<bool> follows(formula.instructions.size());
  for (const Instruction* source : sources) follows[source->id] = true;
  for (const auto& user : formula.instructions) {
    for (const Instruction* operand : user->operands) {
      if (follows[operand->id]) follows[user->id] = true;
    }
  }
  return follows;
}

// The bounds of values at an element that the condition masks.
class MaskedElement {
 public:
  // A kernel can test the values that are not `is_inner` without visiting a tile.
  MaskedElement(const FormulaScalars& scalars, const std::vector<bool>& is_inner,
                const Condition& condition, double limit)
      : scalars_(scalars), is_inner_(is_inner), limit_(limit) {
    const double truth = condition.masks_if ? 1 : 0;
    known_[condition.value] = {truth, truth};
    known_[scalars.exponential] = {0, 0};
    known_[scalars.reciprocal] = {1, 1};  // A pass that divides skips nothing.
  }

  const std::vector<Premise>& premises() const { return premises_; }

  MaybeBounds Of(const Instruction* x) {
    if (const auto known = known_.find(x); known != known_.end()) return known->second;
    if (array_depth_ > kMaxArrayDepth || IsComplex(x->type())) return {};
    const int step = array_depth_ > 0 ? 1 : 0;
    array_depth_ += step;
    MaybeBounds bounds = x->type() == Type::kPred ? OfPred(*x) : OfNumber(*x);
    array_depth_ -= step;
    if (!bounds) bounds = Premised(*x);
    return known_[x] = bounds ? InType(*bounds, x->type()) : bounds;
  }

 private:
  Bounds OfPred(const Instruction& x) {
    if (x.opcode != Opcode::kNot) return {0, 1};
    const Bounds operand = Of(x.operands[0]).value_or(Bounds{0, 1});
    return {1 - operand.high, 1 - operand.low};
  }

  MaybeBounds Premised(const Instruction& x, bool is_of_reciprocal = false) {
    if (array_depth_ > 0 || is_inner_[x.id] || x.type() != Type::kF32) return {};
    premises_.push_back({x.id, is_of_reciprocal});
    return Bounds{-limit_, limit_};
  }

  MaybeBounds OfNumber(const Instruction& x) {
    if (const Literal* constant = SplatOf(x)) {
      return Bounds{constant->DoubleAt(0), constant->DoubleAt(0)};
    }
    if (IsView(x)) return Of(x.operands[0]);
    switch (x.opcode) {
      case Opcode::kParameter:
        return OfParameter(x);
      case Opcode::kIota:
        return Bounds{0, static_cast<double>(std::ranges::max(x.dims()))};
      case Opcode::kSelect:
        return OfSelect(x);
      case Opcode::kConvert:
        return IsFloat(x.type()) || !IsFloat(x.operands[0]->type()) ? Of(x.operands[0])
                                                                    : MaybeBounds();
      case Opcode::kDivide:
        return IsFloat(x.type()) ? OfQuotient(x) : MaybeBounds();
      case Opcode::kAdd:
      case Opcode::kExp:
      case Opcode::kLogistic:
      case Opcode::kMaximum:
      case Opcode::kMinimum:
      case Opcode::kMultiply:
      case Opcode::kNegate:
      case Opcode::kSubtract:
      case Opcode::kTanh: {
        const MaybeBounds first = Of(x.operands.front());
        return OfArithmetic(x.opcode, first, Of(x.operands.back()));
      }
      default:
        return {};
    }
  }

  MaybeBounds OfParameter(const Instruction& x) {
    for (const auto& [product, features] : scalars_.products) {
      if (&x != product) continue;
      premises_.push_back({x.id, false});
      // Twice the exact bound covers all rounding.
      const double size = 2 * limit_ * limit_ * features;
      return Bounds{-size, size};
    }
    const auto array = scalars_.arrays.find(&x);
    if (array == scalars_.arrays.end()) return {};
    array_depth_ = 1;
    const MaybeBounds bounds = Of(array->second);
    array_depth_ = 0;
    return bounds;
  }

  MaybeBounds OfSelect(const Instruction& x) {
    const Bounds condition = Of(x.operands[0]).value_or(Bounds{0, 1});
    const MaybeBounds a = Of(x.operands[condition.high == 1 ? 1 : 2]);
    const MaybeBounds b = Of(x.operands[condition.low == 1 ? 1 : 2]);
    if (!a || !b) return {};
    return Bounds{std::min(a->low, b->low), std::max(a->high, b->high)};
  }

  MaybeBounds OfQuotient(const Instruction& x) {
    const MaybeBounds top = Of(x.operands[0]);
    MaybeBounds reciprocal;
    if (const Literal* divisor = SplatOf(*x.operands[1])) {
      // The hardware's division is off by a few ulps.
      const double exact = 1 / divisor->DoubleAt(0);
      const auto [low, high] = std::minmax({exact * (1 - 0x1p-20), exact * (1 + 0x1p-20)});
      reciprocal = InType({low, high}, x.type() == Type::kF64 ? Type::kF64 : Type::kF32);
    } else {
      reciprocal = Premised(*x.operands[1], /*is_of_reciprocal=*/true);
    }
    return top && reciprocal ? Times(*top, *reciprocal) : MaybeBounds();
  }

  static MaybeBounds OfArithmetic(Opcode opcode, const MaybeBounds& a, const MaybeBounds& b) {
    if (!a || !b) return {};
    switch (opcode) {
      case Opcode::kAdd:
        return Plus(*a, *b);
      case Opcode::kSubtract:
        return Plus(*a, Negated(*b));
      case Opcode::kMultiply:
        return Times(*a, *b);
      case Opcode::kNegate:
        return Negated(*a);
      case Opcode::kExp:
        return Bounds{0, 2 * std::exp(a->high)};
      case Opcode::kMaximum:
        return Bounds{std::max(a->low, b->low), std::max(a->high, b->high)};
      case Opcode::kMinimum:
        return Bounds{std::min(a->low, b->low), std::min(a->high, b->high)};
      default:
        return Bounds{-2, 2};  // `tanh` and `logistic`, however they are approximated.
    }
  }

  const FormulaScalars& scalars_;
  const std::vector<bool>& is_inner_;
  const double limit_;
  int array_depth_ = 0;  // Above zero outside the formula, where nothing can be taken as given.
  absl::flat_hash_map<const Instruction*, MaybeBounds> known_;
  std::vector<Premise> premises_;
};

class Prover {
 public:
  Prover(Builder& b, const FormulaScalars& scalars) : b_(b), scalars_(scalars) {
    Instructions inner = {scalars.exponential, scalars.reciprocal};
    for (const auto& product : scalars.products) inner.push_back(product.value);
    is_inner_ = FollowersOf(b.computation(), inner);
  }

  Skipping Prove() && {
    Skipping skipping{.keep = b_.Scalar(Type::kPred, 1), .threshold = -kInfinity};
    skipping.is_tame = skipping.keep;
    for (const Condition& condition : Conditions()) {
      const std::optional<double> highest = HighestMaskedScore(condition);
      if (!highest) continue;
      skipping.has_mask = true;
      skipping.keep =
          b_.And(skipping.keep, condition.masks_if ? b_.Not(condition.value) : condition.value);
      skipping.threshold =
          std::max(skipping.threshold, *highest + kVanishingDistance / scalars_.factor);
    }
    for (const auto& product : scalars_.products) {
      const auto limit = exponents_.extract({product.value->id, false});
      skipping.product_exponents.push_back(limit ? std::optional(limit.mapped()) : std::nullopt);
    }
    for (const auto& [premise, exponent] : exponents_) {
      Instruction* size = b_.Abs(b_.computation().instructions[premise.id].get());
      const auto power = [&](int n) { return b_.Scalar(size->type(), std::ldexp(1.0, n)); };
      skipping.is_tame =
          b_.And(skipping.is_tame, premise.is_of_reciprocal ? b_.Ge(size, power(1 - exponent))
                                                            : b_.Le(size, power(exponent)));
    }
    return skipping;
  }

 private:
  using Exponents = std::map<Premise, int>;

  // Those that the score takes numbers from, and that a kernel may be able to decide for a tile.
  std::vector<Condition> Conditions() const {
    const Computation& formula = b_.computation();
    const std::vector<bool> is_positional = FollowersOf(formula, scalars_.positions);
    std::vector<bool> is_used(formula.instructions.size());
    is_used[scalars_.score->id] = true;
    std::vector<Condition> conditions;
    for (int32_t id = scalars_.score->id; id >= 0; --id) {
      Instruction* value = formula.instructions[id].get();
      if (!is_used[id] || !is_positional[id]) continue;
      if (value->type() == Type::kPred) {
        conditions.insert(conditions.end(), {{value, false}, {value, true}});
        continue;
      }
      for (const Instruction* operand : value->operands) is_used[operand->id] = true;
    }
    return conditions;
  }

  // If the condition is a mask. Its premises are then added to `exponents_`.
  std::optional<double> HighestMaskedScore(const Condition& condition) {
    const MaybeBounds fill = MaskedElement(scalars_, is_inner_, condition, 0).Of(scalars_.score);
    if (!fill || fill->high * scalars_.factor > kHighestFill) return {};
    // A score that is added to a fill may take back half of it.
    const double highest = fill->high / 2;
    const auto is_low = [&](MaskedElement& element) {
      const MaybeBounds score = element.Of(scalars_.score);
      return score && score->high <= highest;
    };
    const auto weighs_nothing = [&](MaskedElement& element) {
      return std::ranges::all_of(scalars_.weights, [&](const Instruction* weight) {
        return element.Of(weight) == Bounds{0, 0};
      });
    };
    Exponents exponents = exponents_;
    if (!FindLimit(condition, is_low, exponents) ||
        !FindLimit(condition, weighs_nothing, exponents)) {
      return {};
    }
    exponents_ = std::move(exponents);
    return highest;
  }

  // Adds what the goal needs, at the widest limit under which it holds. Fails if there is none.
  bool FindLimit(const Condition& condition, absl::FunctionRef<bool(MaskedElement&)> goal,
                 Exponents& exponents) const {
    int low = kLeastExponent - 1;
    std::vector<Premise> premises;
    for (int high = kFiniteExponent; low < high;) {
      const int middle = (low + high + 1) / 2;
      MaskedElement element(scalars_, is_inner_, condition, std::ldexp(1.0, middle));
      if (goal(element)) {
        low = middle;
        premises = element.premises();
      } else {
        high = middle - 1;
      }
    }
    for (const Premise& premise : premises) {
      int& exponent = exponents.try_emplace(premise, low).first->second;
      exponent = std::min(exponent, low);
    }
    return low >= kLeastExponent;
  }

  Builder& b_;
  const FormulaScalars& scalars_;
  std::vector<bool> is_inner_;
  Exponents exponents_;
};

}  // namespace

Skipping ProveSkipping(Builder& b, const FormulaScalars& scalars) {
  return Prover(b, scalars).Prove();
}

}  // namespace hlod::passes
