// Follows the scores to their softmax and on to the sums that use it.
#include "compiler/passes/attention/attention_pattern.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "compiler/passes/attention/attention_identity.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using Pattern = AttentionPattern;

// No attention is spelled with more instructions of the scores' size. This also bounds recursion.
constexpr size_t kMaxMembers = 128;

// Kernels compute in f32, which must lose nothing that the program asked for.
bool FitsF32(Type type) { return type == Type::kF32 || type == Type::kBF16 || type == Type::kF16; }

bool SuitsTensorCores(const Instruction& dot) {
  const Type type = dot.operands[0]->type();
  if (!FitsF32(dot.type())) return false;
  return type == Type::kBF16 || type == Type::kF16 ||
         (type == Type::kF32 &&
          dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm) == DotAlgorithm::kTF32);
}

std::optional<Pattern::Product> AsProduct(const Placed& dot) {
  const auto parts = ByDimension(dot.digits, dot.value->dims());
  if (!parts || !SuitsTensorCores(*dot.value) || !HasOnly((*parts)[0], Role::kBatch)) return {};
  const int64_t features = dot.value->operands[0]->dims()[2];
  const Arrangement feature = {{Role::kFeature, features}};
  const Placed left =
      SkipViews({dot.value->operands[0], Arranged({(*parts)[0], (*parts)[1], feature})});
  const Placed right =
      SkipViews({dot.value->operands[1], Arranged({(*parts)[0], feature, (*parts)[2]})});
  if (HasOnly((*parts)[1], Role::kQuery) && HasOnly((*parts)[2], Role::kKey)) {
    return Pattern::Product{dot, left, right, features};
  }
  if (HasOnly((*parts)[1], Role::kKey) && HasOnly((*parts)[2], Role::kQuery)) {
    return Pattern::Product{dot, right, left, features};
  }
  return {};
}

// The dot, if it sums its operand `weights` over all of the coordinate `summed`.
std::optional<Pattern::Sum> AsSum(Instruction& dot, const Placed& weights, Role summed) {
  const bool is_left = dot.operands[0] == weights.value;
  const auto parts = ByDimension(weights.digits, weights.value->dims());
  if (!parts || !SuitsTensorCores(dot)) return {};
  const Arrangement& batch = (*parts)[0];
  const Arrangement& kept = (*parts)[is_left ? 1 : 2];
  const Arrangement& terms = (*parts)[is_left ? 2 : 1];
  if (!HasOnly(batch, Role::kBatch) || !HasOnly(terms, summed) ||
      !HasOnly(kept, summed == Role::kKey ? Role::kQuery : Role::kKey)) {
    return {};
  }
  const int64_t features = dot.dims()[is_left ? 2 : 1];
  const Arrangement feature = {{Role::kFeature, features}};
  const auto beside_features = [&](const Arrangement& other) {
    return is_left ? Arranged({batch, other, feature}) : Arranged({batch, feature, other});
  };
  return Pattern::Sum{{&dot, beside_features(kept)},
                      weights,
                      SkipViews({dot.operands[is_left ? 1 : 0], beside_features(terms)}),
                      features};
}

// The result, if the instruction reduces its operand over the keys and nothing else.
std::optional<Placed> AsRowReduction(Instruction& reduce, const Placed& operand) {
  const auto parts = ByDimension(operand.digits, operand.value->dims());
  if (!parts || reduce.operands.size() != 2) return {};
  std::vector<Arrangement> kept;
  for (int64_t d = 0; d < std::ssize(*parts); ++d) {
    const bool is_reduced = Contains(reduce.list(Attr::kDimensions), d);
    if (!(is_reduced ? HasOnly((*parts)[d], Role::kKey) : Lacks((*parts)[d], Role::kKey)))
      return {};
    if (!is_reduced) kept.push_back((*parts)[d]);
  }
  return Placed{&reduce, Arranged(kept)};
}

// A `select` between a value and a constant.
struct Gate {
  Placed condition;
  int open_side;  // The number of the operand that is not the constant.

  bool operator==(const Gate&) const = default;
};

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

// The narrow types that SkipViewsAndConverts meets on its way, as a set of bits.
int NarrowTypes(const Placed& placed) {
  const Instruction* end = SkipViewsAndConverts(placed).value;
  int types = 0;
  for (const Instruction* x = placed.value;; x = x->operands[0]) {
    types |= (x->type() == Type::kBF16 ? 1 : 0) | (x->type() == Type::kF16 ? 2 : 0);
    if (x == end) return types;
  }
}

class Matcher {
 public:
  Matcher(Instruction& dot, bool keys_first, const Users& users) : users_(users) {
    const Dims& dims = dot.dims();
    pattern_.batch = {Role::kBatch, dims[0]};
    pattern_.queries = {Role::kQuery, dims[keys_first ? 2 : 1]};
    pattern_.keys = {Role::kKey, dims[keys_first ? 1 : 2]};
    first_ = {&dot, Arranged({{pattern_.batch, keys_first ? pattern_.keys : pattern_.queries,
                               keys_first ? pattern_.queries : pattern_.keys}})};
  }

  std::optional<Pattern> Match() && {
    if (pattern_.keys.size == 1 || !AddProduct(first_) || !FindSoftmax()) return {};
    if (const std::optional<Placed> second = FindSecondProduct(); second && !AddProduct(*second)) {
      return {};
    }
    if (!OnlyLeadsTo(maximum_, pattern_.exponential.value) && !DropGradientOfMaximum() &&
        !ShareMaximum())
      return {};
    // The totals come first, since the weights of the dots are divided by them.
    for (const auto& [user, operand] : sinks_) {
      if (user->opcode == Opcode::kReduce && user != maximum_ && !AddRowSum(*user, operand)) {
        return {};
      }
    }
    bool is_attention = false;
    for (const auto& [user, operand] : sinks_) {
      if (user->opcode != Opcode::kDot) continue;
      if (!AddSum(*user, operand)) return {};
      is_attention = is_attention || IsMultipleOfExponential(operand);
    }
    if (!is_attention || ProductsOf(pattern_.scores) > 1) return {};
    FindExactMembers();
    return std::move(pattern_);
  }

 private:
  struct Sink {
    Instruction* user;
    Placed operand;
  };

  // Follows the product to the dots and reductions that consume it. Fails if anything else does.
  bool AddProduct(const Placed& dot) {
    const std::optional<Pattern::Product> product = AsProduct(dot);
    if (!product || !pattern_.members.emplace(dot.value, dot.digits).second) return false;
    pattern_.products.push_back(*product);
    members_.push_back(dot);
    for (size_t next = members_.size() - 1; next < members_.size(); ++next) {
      const Placed member = members_[next];
      for (Instruction* user : users_.Of(member.value)) {
        if (user == nullptr || members_.size() + sinks_.size() > kMaxMembers) return false;
        if (user->opcode == Opcode::kDot || user->opcode == Opcode::kReduce) {
          if (std::ranges::count(sinks_, user, &Sink::user) > 0) return false;
          sinks_.push_back({user, member});
          continue;
        }
        const std::optional<Arrangement> digits = ArrangementOfUser(*user, member.digits);
        if (!digits || !IsComputable(*user)) return false;
        const auto [known, is_new] = pattern_.members.emplace(user, *digits);
        if (known->second != *digits) return false;
        if (is_new) members_.push_back({user, *digits});
      }
    }
    return true;
  }

  static bool IsComputable(const Instruction& member) {
    return member.opcode != Opcode::kReducePrecision && member.opcode != Opcode::kBitcastConvert &&
           (member.type() == Type::kPred || FitsF32(member.type()));
  }

  // Looks for exp(x - max(x)), where both sides of the difference are rounded alike.
  bool FindSoftmax() {
    for (const Placed& member : members_) {
      if (member.value->opcode != Opcode::kExp) continue;
      const Placed difference = SkipViewsAndConverts(member.Operand(0));
      if (difference.value->opcode != Opcode::kSubtract) continue;
      const Placed scores = SkipViewsAndConverts(difference.Operand(0));
      const Placed maximum = SkipViewsAndConverts(difference.Operand(1));
      const auto sink = std::ranges::find(sinks_, maximum.value, &Sink::user);
      if (sink == sinks_.end() || maximum.value->opcode != Opcode::kReduce ||
          KnownReducer(*maximum.value->called[0]) != Opcode::kMaximum ||
          AsRowReduction(*maximum.value, sink->operand) != maximum ||
          SkipViewsAndConverts(sink->operand) != scores ||
          NarrowTypes(difference.Operand(0)) !=
              (NarrowTypes(difference.Operand(1)) | NarrowTypes(sink->operand))) {
        continue;
      }
      maximum_ = maximum.value;
      placed_maximum_ = maximum;
      pattern_.scores = difference.Operand(0);
      pattern_.exponential = member;
      return true;
    }
    return false;
  }

  bool OnlyLeadsTo(const Instruction* value, const Instruction* end) const {
    while (value != nullptr && value != end) value = users_.Sole(value);
    return value == end;
  }

  // The kernel's maximum may serve other users, as long as no other score meets it.
  bool ShareMaximum() {
    const Instruction* difference = SkipViewsAndConverts(pattern_.exponential.Operand(0)).value;
    for (const Placed& member : members_) {
      if (member.value == difference || !IsElementwise(*member.value)) continue;
      for (size_t i = 0; i < member.value->operands.size(); ++i) {
        if (SkipViewsAndConverts(member.Operand(i)).value == maximum_) return false;
      }
    }
    pattern_.maximum = placed_maximum_;
    return OnlyLeadsTo(difference, pattern_.exponential.value);
  }

  std::optional<Placed> TermsOf(const Placed& sum) const {
    const auto sink = std::ranges::find(sinks_, sum.value, &Sink::user);
    if (sink == sinks_.end() || sum.value->opcode != Opcode::kReduce ||
        KnownReducer(*sum.value->called[0]) != Opcode::kAdd ||
        AsRowReduction(*sum.value, sink->operand) != sum) {
      return {};
    }
    return sink->operand;
  }

  // The comparison, if the value is 1 where a score is its row's maximum and 0 elsewhere.
  const Instruction* AsPlacesOfMaximum(const Placed& value) const {
    const Placed number = SkipViewsAndConverts(value);
    const std::optional<Gate> gate = AsGate(number, 0);
    const Literal* one = gate ? SplatOf(*number.value->operands[1]) : nullptr;
    if (number.value->opcode != Opcode::kConvert && (one == nullptr || one->DoubleAt(0) != 1)) {
      return nullptr;
    }
    const Placed test = SkipViews(number.Operand(0));
    if (test.value->opcode != Opcode::kCompare ||
        test.value->attributes.as<Direction>(Attr::kDirection) != Direction::kEq) {
      return nullptr;
    }
    const Placed difference = SkipViewsAndConverts(pattern_.exponential.Operand(0));
    const auto sides = [](const Placed& x) {
      return std::array{SkipViewsAndConverts(x.Operand(0)), SkipViewsAndConverts(x.Operand(1))};
    };
    return std::ranges::is_permutation(sides(test), sides(difference)) ? test.value : nullptr;
  }

  // Without `stop_gradient`, a softmax's gradient has the term (x == max(x)) * sum / count. A shift
  // of the scores changes no weight, so that sum cancels.
  bool DropGradientOfMaximum() {
    const auto cancels = [this](const Placed& value) {
      return IsIdenticallyZero(value, [this](const Placed& sum) { return TermsOf(sum); });
    };
    for (const Placed& member : members_) {
      if (member.value->opcode != Opcode::kMultiply) continue;
      for (const int side : {0, 1}) {
        const Placed share = SkipViewsAndConverts(member.Operand(side));
        if (share.value->opcode != Opcode::kDivide) continue;
        const Placed count = SkipViewsAndConverts(share.Operand(1));
        const std::optional<Placed> counted = TermsOf(count);
        if (!counted || SkipViews(*counted) != SkipViews(member.Operand(1 - side)) ||
            AsPlacesOfMaximum(*counted) == nullptr || !cancels(share.Operand(0))) {
          continue;
        }
        std::vector<Sink> needed;
        std::ranges::copy_if(sinks_, back_inserter(needed), [&](const Sink& sink) {
          if (sink.user->opcode != Opcode::kReduce) return true;
          const std::optional<Placed> result = AsRowReduction(*sink.user, sink.operand);
          return !result || (result != count && !cancels(*result));
        });
        sinks_ = std::move(needed);
        pattern_.dropped = member;
        dropped_comparison_ = AsPlacesOfMaximum(*counted);
        return true;
      }
    }
    return false;
  }

  // A dot of the scores' size that the sinks need besides the exponentials.
  std::optional<Placed> FindSecondProduct() const {
    absl::flat_hash_set<const Instruction*> seen = {
        pattern_.exponential.value, SkipViewsAndConverts(pattern_.scores).value, first_.value};
    std::vector<Placed> pending;
    pending.reserve(sinks_.size());
    for (const Sink& sink : sinks_) pending.push_back(sink.operand);
    while (!pending.empty() && seen.size() < 2 * kMaxMembers) {
      Placed next = SkipViews(std::move(pending.back()));
      pending.pop_back();
      const Instruction& value = *next.value;
      if (value.shape.element_count() != first_.value->shape.element_count() ||
          !seen.insert(&value).second) {
        continue;
      }
      if (value.opcode == Opcode::kDot) return next;
      if (!IsElementwise(value)) continue;
      for (Instruction* operand : value.operands) pending.push_back({operand, next.digits});
    }
    return {};
  }

  // Whether the value can be computed before the softmax.
  bool IsIndependent(const Instruction* value) const {
    absl::flat_hash_set<const Instruction*> seen;
    for (std::vector pending = {value}; !pending.empty();) {
      const Instruction* part = pending.back();
      pending.pop_back();
      if (pattern_.members.contains(part)) return false;
      if (part->id < first_.value->id || !seen.insert(part).second) continue;
      pending.insert(pending.end(), part->operands.begin(), part->operands.end());
    }
    return true;
  }

  // Tells attention from other uses of a softmax, such as the gradient of a classifier.
  bool IsMultipleOfExponential(const Placed& weights) const {
    absl::flat_hash_set<const Instruction*> seen;
    for (std::vector pending = {weights}; !pending.empty();) {
      const Placed factor = SkipViewsAndConverts(pending.back());
      pending.pop_back();
      if (factor == pattern_.exponential) return true;
      if (!pattern_.members.contains(factor.value) || !seen.insert(factor.value).second) continue;
      const Opcode opcode = factor.value->opcode;
      if (const std::optional<Gate> gate = AsGate(factor, 0)) {
        pending.push_back(factor.Operand(gate->open_side));
      } else if (opcode == Opcode::kMultiply || opcode == Opcode::kDivide) {
        pending.push_back(factor.Operand(0));
        if (opcode == Opcode::kMultiply) pending.push_back(factor.Operand(1));
      }
    }
    return false;
  }

  std::optional<Pattern::Output> AsOutput(const Pattern::Sum& sum) const {
    Pattern::Output output{sum};
    Placed rest = SkipViewsAndConverts(sum.weights);
    while (rest != pattern_.exponential) {
      const Opcode opcode = rest.value->opcode;
      int side = 0;
      Placed other;
      if (const std::optional<Gate> gate = AsGate(rest, 0)) {
        side = gate->open_side;
        other = gate->condition;
      } else if (opcode == Opcode::kMultiply || opcode == Opcode::kDivide) {
        const bool is_first = pattern_.members.contains(rest.value->operands[0]);
        if (!is_first && opcode == Opcode::kDivide) return {};
        side = is_first ? 0 : 1;
        other = rest.Operand(1 - side);
      } else {
        return {};
      }
      if (opcode == Opcode::kDivide ? pattern_.IsTotal(other)
                                    : pattern_.IsReciprocalOfTotal(other)) {
        if (std::exchange(output.divides, true)) return {};
      } else {
        if (!IsIndependent(other.value)) return {};
        output.has_gates = true;
      }
      rest = SkipViewsAndConverts(rest.Operand(side));
    }
    return output;
  }

  bool AddRowSum(Instruction& reduce, const Placed& terms) {
    const std::optional<Placed> result = AsRowReduction(reduce, terms);
    if (!result || KnownReducer(*reduce.called[0]) != Opcode::kAdd) return false;
    const Placed base = SkipViewsAndConverts(terms);
    if (base == pattern_.exponential) {
      pattern_.totals.push_back(*result);
      return true;
    }
    const std::optional<Gate> gate = AsGate(base, 0);
    const std::optional<Gate> mask =
        AsGate(SkipViewsAndConverts(pattern_.scores), -std::numeric_limits<double>::infinity());
    if (gate && gate == mask &&
        SkipViewsAndConverts(base.Operand(gate->open_side)) == pattern_.exponential) {
      pattern_.masked_totals.push_back(*result);
    }
    pattern_.row_sums.push_back({*result, terms, ProductsOf(terms)});
    return IsMultipleOfExponential(terms);
  }

  bool AddSum(Instruction& dot, const Placed& weights) {
    std::optional<Pattern::Sum> sum = AsSum(dot, weights, Role::kKey);
    const bool is_over_keys = sum.has_value();
    if (!is_over_keys) sum = AsSum(dot, weights, Role::kQuery);
    if (!sum) return false;
    sum->products = ProductsOf(weights);
    if (is_over_keys && !pattern_.output) {
      pattern_.output = AsOutput(*sum);
      if (pattern_.output) return true;
    }
    (is_over_keys ? pattern_.sums_over_keys : pattern_.sums_over_queries).push_back(*sum);
    return true;
  }

  // How many of the products it takes to compute the member.
  size_t ProductsOf(const Placed& member) const {
    const bool needs_second = pattern_.products.size() > 1 &&
                              Sources({member.value}).contains(pattern_.products[1].result.value);
    return needs_second ? 2 : 1;
  }

  // The members that these are computed from, themselves included.
  absl::flat_hash_set<const Instruction*> Sources(std::vector<const Instruction*> pending) const {
    absl::flat_hash_set<const Instruction*> sources;
    while (!pending.empty()) {
      const Instruction* value = pending.back();
      pending.pop_back();
      if (!pattern_.members.contains(value) || !sources.insert(value).second) continue;
      pending.insert(pending.end(), value->operands.begin(), value->operands.end());
    }
    return sources;
  }

  // Rounding decides the result where a value meets a step, and where a score has met a mask: a low
  // fill absorbs the score that is added to it, or overflows.
  void FindExactMembers() {
    using enum Opcode;
    constexpr Opcode kSteps[] = {kCeil, kCompare,   kFloor,           kIsFinite,
                                 kSign, kRemainder, kRoundNearestAfz, kRoundNearestEven};
    const absl::flat_hash_set<const Instruction*> in_scores = Sources({pattern_.scores.value});
    std::ranges::sort(members_, {}, [](const Placed& member) { return member.value->id; });
    std::vector<const Instruction*> steps;
    for (const Placed& placed : members_) {
      const Instruction* member = placed.value;
      if (std::ranges::count(kSteps, member->opcode) > 0 && member != dropped_comparison_) {
        steps.push_back(member);
      }
      const auto is_exact = [&](const Instruction* x) { return pattern_.exact.contains(x); };
      if (in_scores.contains(member) &&
          (member->opcode == kAdd || member->opcode == kSubtract || member->opcode == kSelect ||
           std::ranges::any_of(member->operands, is_exact))) {
        pattern_.exact.insert(member);
      }
    }
    for (const Instruction* member : Sources(steps)) {
      pattern_.exact.insert(member);
      if (member->opcode == kDivide || member->opcode == kSqrt)
        pattern_.has_deciding_quotient = true;
    }
  }

  const Users& users_;
  Pattern pattern_;
  Placed first_;
  const Instruction* maximum_ = nullptr;
  Placed placed_maximum_;
  const Instruction* dropped_comparison_ = nullptr;
  std::vector<Placed> members_;
  std::vector<Sink> sinks_;
};

}  // namespace

bool AttentionPattern::IsSumOverKeys(const Instruction& value) const {
  return std::ranges::count(totals, &value, &Placed::value) > 0 ||
         std::ranges::any_of(row_sums, [&](const RowSum& x) { return x.result.value == &value; });
}

bool AttentionPattern::IsTotal(const Placed& value) const {
  const Placed base = SkipViewsAndConverts(value);
  return std::ranges::count(totals, base) + std::ranges::count(masked_totals, base) > 0;
}

bool AttentionPattern::IsReciprocalOfTotal(const Placed& value) const {
  const Placed base = SkipViewsAndConverts(value);
  if (base.value->opcode != Opcode::kDivide) return false;
  const Literal* top = SplatOf(*base.value->operands[0]);
  return top != nullptr && top->DoubleAt(0) == 1 && IsTotal(base.Operand(1));
}

std::optional<AttentionPattern> MatchAttention(Instruction& dot, const Users& users) {
  std::optional<AttentionPattern> pattern = Matcher(dot, /*keys_first=*/false, users).Match();
  return pattern ? std::move(pattern) : Matcher(dot, /*keys_first=*/true, users).Match();
}

}  // namespace hlod::passes
