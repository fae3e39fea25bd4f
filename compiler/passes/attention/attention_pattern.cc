// Follows the scores to their softmax and on to the sums that use it.
#include "compiler/passes/attention/attention_pattern.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <tuple>
#include <utility>

#include "compiler/passes/attention/attention_forms.h"
#include "compiler/passes/attention/attention_identity.h"
#include "compiler/passes/attention/attention_output.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using Pattern = AttentionPattern;

// No attention is spelled with more instructions of the scores' size. This also bounds recursion.
constexpr size_t kMaxMembers = 128;
// How far the making of a shift is followed.
constexpr int kMaxShiftDepth = 4;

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
    if (pattern_.keys.size == 1 || !AddProduct(first_) || !FindScores()) return {};
    AddScoreProducts();
    FindShifted();
    if (pattern_.exponential.value == nullptr && pattern_.shifted.empty()) return {};
    for (const Placed& dot : DotsBehind(SinkOperands())) {
      if (!AddProduct(dot)) return {};
    }
    if (maximum_.value != nullptr && !OnlyLeadsTo(maximum_.value, pattern_.exponential.value)) {
      if (!DropGradientOfMaximum() || !pattern_.shifted.empty()) pattern_.maximum = maximum_;
    }
    // The totals come first, since the weights of the dots are divided by them.
    std::vector<Placed> read;
    for (const auto& [user, operand] : sinks_) {
      if (IsDot(user) || (user != nullptr && user == maximum_.value)) continue;
      if (user != nullptr && AddShiftedMaximum(*user, operand)) continue;
      if (user == nullptr || !AddTerms(*user, operand)) read.push_back(operand);
    }
    bool is_attention = false;
    for (const auto& [user, operand] : sinks_) {
      if (!IsDot(user)) continue;
      if (!AddSum(*user, operand)) return {};
      is_attention = is_attention || IsMultipleOfExponential(operand);
    }
    if (!is_attention || ProductsOf(pattern_.scores) > pattern_.score_products || !AddRead(read)) {
      return {};
    }
    FindExactMembers();
    if (ComparesWithMaximum()) return {};
    return std::move(pattern_);
  }

 private:
  using Set = absl::flat_hash_set<const Instruction*>;
  using Offsets = std::vector<Pattern::Offset>;

  // A user that is no member. Null is the computation's caller.
  struct Sink {
    Instruction* user;
    Placed operand;
  };

  static bool IsDot(const Instruction* user) { return user && user->opcode == Opcode::kDot; }

  // Follows the product to all that consumes it.
  bool AddProduct(const Placed& dot) {
    const std::optional<Pattern::Product> product = AsProduct(dot);
    if (!product || !pattern_.members.emplace(dot.value, dot.digits).second) return false;
    pattern_.products.push_back(*product);
    members_.push_back(dot);
    for (size_t next = members_.size() - 1; next < members_.size(); ++next) {
      const Placed member = members_[next];
      for (Instruction* user : users_.Of(member.value)) {
        if (members_.size() + sinks_.size() > kMaxMembers) return false;
        const std::optional<Arrangement> digits =
            user && IsComputable(*user) ? ArrangementOfUser(*user, member.digits) : std::nullopt;
        if (!digits) {
          if (IsDot(user) && std::ranges::count(sinks_, user, &Sink::user) > 0) return false;
          sinks_.push_back({user, member});
          continue;
        }
        const auto [known, is_new] = pattern_.members.emplace(user, *digits);
        if (known->second != *digits) return false;
        if (is_new) members_.push_back({user, *digits});
      }
    }
    return true;
  }

  std::vector<Placed> SinkOperands() const {
    std::vector<Placed> operands;
    operands.reserve(sinks_.size());
    for (const Sink& sink : sinks_) operands.push_back(sink.operand);
    return operands;
  }

  // Any other dot in the scores is a product too, unless it is needed elsewhere.
  void AddScoreProducts() {
    for (const Placed& dot : DotsBehind({pattern_.scores}, /*in_scores=*/true)) {
      const auto before = std::tuple(pattern_, members_, sinks_);
      if (!AddProduct(dot) || sinks_.size() > std::get<2>(before).size()) {
        std::tie(pattern_, members_, sinks_) = before;
      }
    }
    pattern_.score_products = pattern_.products.size();
  }

  // The dots of the scores' size that these are computed from, and that are no products yet.
  std::vector<Placed> DotsBehind(std::vector<Placed> pending, bool in_scores = false) const {
    Set seen;
    if (!in_scores) seen.insert(SkipViewsAndConverts(pattern_.scores).value);
    std::vector<Placed> dots;
    while (!pending.empty() && seen.size() < 2 * kMaxMembers) {
      const Placed next = SkipViews(std::move(pending.back()));
      pending.pop_back();
      const Instruction& value = *next.value;
      if (value.shape.element_count() != first_.value->shape.element_count() ||
          !seen.insert(&value).second) {
        continue;
      }
      if (IsDot(&value) && !pattern_.members.contains(&value)) dots.push_back(next);
      if (!IsElementwise(value)) continue;
      for (Instruction* operand : value.operands) pending.push_back({operand, next.digits});
    }
    return dots;
  }

  // The scores are what first has its maximum over the keys taken, or else its exponentials summed.
  bool FindScores() {
    for (const auto& [user, operand] : sinks_) {
      const auto maximum = user ? AsRowReduction(*user, operand, Opcode::kMaximum) : std::nullopt;
      if (!maximum || !FitsF32(operand.value->type())) continue;
      maximum_ = *maximum;
      pattern_.scores = operand;
      FindPlainExponential();
      return true;
    }
    for (const auto& [user, operand] : sinks_) {
      const Placed terms = SkipViewsAndConverts(operand);
      if (terms.value->opcode != Opcode::kExp || user == nullptr ||
          !AsRowReduction(*user, operand, Opcode::kAdd)) {
        continue;
      }
      pattern_.scores = terms.Operand(0);
      return true;
    }
    return false;
  }

  // Looks for exp(x - max(x)), where both sides of the difference are rounded alike.
  void FindPlainExponential() {
    for (const Placed& member : members_) {
      if (member.value->opcode != Opcode::kExp) continue;
      const Placed difference = SkipViewsAndConverts(member.Operand(0));
      if (difference.value->opcode != Opcode::kSubtract ||
          SkipViewsAndConverts(difference.Operand(1)) != maximum_ ||
          SkipViewsAndConverts(difference.Operand(0)) != SkipViewsAndConverts(pattern_.scores) ||
          NarrowTypes(difference.Operand(0)) !=
              (NarrowTypes(difference.Operand(1)) | NarrowTypes(pattern_.scores))) {
        continue;
      }
      pattern_.scores = difference.Operand(0);
      pattern_.exponential = member;
      return;
    }
  }

  void FindShifted() {
    for (const Placed& member : members_) {
      if (member.value->opcode != Opcode::kExp || member == pattern_.exponential) continue;
      if (auto offsets = OffsetsOf(member.Operand(0))) {
        pattern_.shifted.push_back({member, *std::move(offsets)});
      }
    }
  }

  // If the member is the scores but for those.
  std::optional<Offsets> OffsetsOf(const Placed& member) const {
    const Placed value = SkipViewsAndConverts(member);
    if (value == SkipViewsAndConverts(pattern_.scores)) {
      if (NarrowTypes(member) != NarrowTypes(pattern_.scores)) return {};
      return Offsets();
    }
    const Opcode opcode = value.value->opcode;
    if (opcode != Opcode::kAdd && opcode != Opcode::kSubtract) return {};
    const int side = pattern_.members.contains(value.value->operands[0]) ? 0 : 1;
    const Placed offset = SkipViews(value.Operand(1 - side));
    if (!pattern_.members.contains(value.value) || (side == 1 && opcode == Opcode::kSubtract) ||
        !Lacks(offset.digits, Role::kKey)) {
      return {};
    }
    std::optional<Offsets> offsets = OffsetsOf(value.Operand(side));
    if (offsets) offsets->push_back({offset, opcode});
    return offsets;
  }

  bool FollowsFromExponential(const Placed& member) const {
    const Set sources = Sources({member.value});
    return std::ranges::any_of(members_, [&](const Placed& x) {
      return sources.contains(x.value) && pattern_.IsExponential(x);
    });
  }

  bool OnlyLeadsTo(const Instruction* value, const Instruction* end) const {
    while (value != nullptr && value != end) value = users_.Sole(value);
    return value != nullptr;
  }

  bool UsesMaximum(const Placed& member) const {
    if (!IsElementwise(*member.value)) return false;
    return std::ranges::any_of(member.value->operands, [&](Instruction* operand) {
      return SkipViewsAndConverts({operand, member.digits}).value == maximum_.value;
    });
  }

  // Whether a score meets the maximum anywhere but in the kernel's own exponential.
  bool MeetsMaximum() const {
    if (!pattern_.shifted.empty()) return true;
    if (pattern_.maximum.value == nullptr) return false;
    const Instruction* difference = SkipViewsAndConverts(pattern_.exponential.Operand(0)).value;
    const auto meets = [&](const Placed& x) { return x.value != difference && UsesMaximum(x); };
    return std::ranges::any_of(members_, meets) ||
           !OnlyLeadsTo(difference, pattern_.exponential.value);
  }

  // All would then hang on the last bit of scores that different kernels compute.
  bool ComparesWithMaximum() const {
    return std::ranges::any_of(members_, [&](const Placed& x) {
      return x.value->opcode == Opcode::kCompare && x.value != dropped_comparison_ &&
             UsesMaximum(x);
    });
  }

  std::optional<Placed> TermsOf(const Placed& sum) const {
    const auto sink = std::ranges::find(sinks_, sum.value, &Sink::user);
    if (sink == sinks_.end() || AsRowReduction(*sum.value, sink->operand, Opcode::kAdd) != sum) {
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
    const std::array sides = {SkipViewsAndConverts(test.Operand(0)),
                              SkipViewsAndConverts(test.Operand(1))};
    const std::array wanted = {SkipViewsAndConverts(pattern_.scores), maximum_};
    return std::ranges::is_permutation(sides, wanted) ? test.value : nullptr;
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
          if (sink.user == nullptr) return true;
          const std::optional<Placed> result =
              AsRowReduction(*sink.user, sink.operand, Opcode::kAdd);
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

  // Tells attention from other uses of a softmax, such as the gradient of a classifier.
  bool IsMultipleOfExponential(const Placed& weights) const {
    Set seen;
    for (std::vector pending = {weights}; !pending.empty();) {
      const Placed factor = SkipViewsAndConverts(pending.back());
      pending.pop_back();
      if (pattern_.IsExponential(factor)) return true;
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

  // Whether the value is -inf only where all that it is subtracted from is: the scores after the
  // `earlier` offsets. Otherwise it might make NaN of a masked score and of no other, which the
  // row's maximum and total do not tell.
  bool IsSafeShift(const Placed& viewed, std::span<const Pattern::Offset> earlier,
                   int depth = 0) const {
    const Placed value = SkipViews(viewed);
    if (value == maximum_) return true;
    if (const Pattern::ShiftedStatistic* statistic = pattern_.AsShiftedStatistic(value)) {
      return !statistic->is_total && std::ranges::equal(statistic->offsets, earlier);
    }
    if (const Literal* constant = SplatOf(*value.value))
      return std::isfinite(constant->DoubleAt(0));
    if (depth == kMaxShiftDepth) return false;
    const auto is_safe = [&](int i) { return IsSafeShift(value.Operand(i), earlier, depth + 1); };
    switch (value.value->opcode) {
      case Opcode::kConvert:
        return value.value->type() == Type::kF32 && is_safe(0);
      case Opcode::kMaximum:
        return is_safe(0) || is_safe(1);
      case Opcode::kSelect:
        return is_safe(1) && is_safe(2);
      default:
        return false;
    }
  }

  bool AreSafe(std::span<const Pattern::Offset> offsets) const {
    for (size_t i = 0; i < offsets.size(); ++i) {
      if (offsets[i].opcode != Opcode::kSubtract ||
          !IsSafeShift(offsets[i].value, offsets.first(i)))
        return false;
    }
    return true;
  }

  // As in a softmax of scores that have had their maximum subtracted already. Kernels do not round
  // the differences, so a narrow type will do only where the highest of them is zero.
  bool AddShiftedMaximum(Instruction& reduce, const Placed& operand) {
    const std::optional<Placed> result = AsRowReduction(reduce, operand, Opcode::kMaximum);
    std::optional<Offsets> offsets = result ? OffsetsOf(operand) : std::nullopt;
    if (!offsets || !AreSafe(*offsets)) return false;
    if (NarrowTypes(operand) != 0 && *offsets != Offsets{{maximum_, Opcode::kSubtract}})
      return false;
    pattern_.shifted_statistics.push_back({*result, *std::move(offsets), /*is_total=*/false});
    return true;
  }

  // If the sum follows from the kernel's own total.
  bool AddTotal(const Pattern::Terms& sum) {
    const Placed base = SkipViewsAndConverts(sum.terms);
    if (base == pattern_.exponential) {
      pattern_.totals.push_back(sum.result);
      return true;
    }
    const Pattern::Shifted* shifted = pattern_.AsShifted(base);
    if (shifted == nullptr || !AreSafe(shifted->offsets)) return false;
    pattern_.shifted_statistics.push_back({sum.result, shifted->offsets});
    return true;
  }

  bool IsMaskedTotal(const Pattern::Terms& sum) const {
    const Placed base = SkipViewsAndConverts(sum.terms);
    const std::optional<Gate> gate = AsGate(base, 0);
    const std::optional<Gate> mask =
        AsGate(SkipViewsAndConverts(pattern_.scores), -std::numeric_limits<double>::infinity());
    return gate && gate == mask &&
           SkipViewsAndConverts(base.Operand(gate->open_side)) == pattern_.exponential;
  }

  bool AddTerms(Instruction& reduce, const Placed& terms) {
    std::optional<Pattern::Terms> sum = AsReduction(reduce, terms, Opcode::kAdd);
    if (!sum || reduce.type() != Type::kF32) return false;
    if (IsOverKeys(*sum)) {
      if (AddTotal(*sum)) return true;
      if (IsMaskedTotal(*sum)) pattern_.masked_totals.push_back(sum->result);
    }
    sum->products = ProductsOf(terms);
    pattern_.terms.push_back(*std::move(sum));
    return true;
  }

  // One member may be stored for its other users, if it comes after the softmax. With more, or with
  // the scores, there would be little left to gain. Several may all follow from one, as when an
  // optimizer takes a bias's gradient.
  bool AddRead(std::vector<Placed> read) {
    if (read.empty()) return true;
    const auto is_one = [&] {
      return std::ranges::count(read, read[0]) == std::ssize(read) &&
             FitsF32(read[0].value->type());
    };
    if (!is_one()) {
      std::vector<const Instruction*> weights;
      for (const Sink& sink : sinks_) {
        if (IsDot(sink.user)) weights.push_back(sink.operand.value);
      }
      read = LastOf(Sources(weights), std::move(read));
    }
    if (!is_one() || !FollowsFromExponential(read[0])) return false;
    pattern_.terms.push_back({read[0], read[0], {}, ProductsOf(read[0])});
    return true;
  }

  // Where the ways to these members leave the set.
  std::vector<Placed> LastOf(const Set& set, std::vector<Placed> pending) const {
    std::vector<Placed> last;
    for (Set seen; !pending.empty();) {
      const Placed member = pending.back();
      pending.pop_back();
      if (!seen.insert(member.value).second) continue;
      if (set.contains(member.value) || IsDot(member.value)) {
        last.push_back(member);
        continue;
      }
      for (Instruction* operand : member.value->operands) {
        const auto known = pattern_.members.find(operand);
        if (known != pattern_.members.end()) pending.push_back({operand, known->second});
      }
    }
    return last;
  }

  bool AddSum(Instruction& dot, const Placed& weights) {
    std::optional<Pattern::Sum> sum = AsSum(dot, weights, Role::kKey);
    const bool is_over_keys = sum.has_value();
    if (!is_over_keys) sum = AsSum(dot, weights, Role::kQuery);
    if (!sum) return false;
    sum->products = ProductsOf(weights);
    if (is_over_keys && !pattern_.output && sum->summed_batch.empty()) {
      pattern_.output = AsOutput(pattern_, *sum);
      if (pattern_.output) return true;
    }
    (is_over_keys ? pattern_.sums_over_keys : pattern_.sums_over_queries).push_back(*sum);
    return true;
  }

  // How many of the products it takes to compute the member.
  size_t ProductsOf(const Placed& member) const {
    const Set sources = Sources({member.value});
    size_t count = pattern_.products.size();
    while (count > pattern_.score_products &&
           !sources.contains(pattern_.products[count - 1].result.value)) {
      --count;
    }
    return count;
  }

  // The members that these are computed from, themselves included.
  Set Sources(std::vector<const Instruction*> pending) const {
    Set sources;
    while (!pending.empty()) {
      const Instruction* value = pending.back();
      pending.pop_back();
      if (!pattern_.members.contains(value) || !sources.insert(value).second) continue;
      pending.insert(pending.end(), value->operands.begin(), value->operands.end());
    }
    return sources;
  }

  // Rounding decides the result where a value meets a step, and where a score has met a mask: a low
  // fill absorbs the score that is added to it, or overflows. The maximum that another
  // kernel has stored is rounded, so scores that meet it must be too.
  void FindExactMembers() {
    using enum Opcode;
    constexpr Opcode kSteps[] = {kCeil, kCompare,   kFloor,           kIsFinite,
                                 kSign, kRemainder, kRoundNearestAfz, kRoundNearestEven};
    const Set in_scores = Sources({pattern_.scores.value});
    if (MeetsMaximum()) pattern_.exact = in_scores;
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
  Placed maximum_;
  const Instruction* dropped_comparison_ = nullptr;
  std::vector<Placed> members_;
  std::vector<Sink> sinks_;
};

}  // namespace

bool AttentionPattern::IsSumOverKeys(const Instruction& value) const {
  const auto is_value = [&](const auto& sum) { return sum.result.value == &value; };
  const auto sum = std::ranges::find_if(terms, is_value);
  return std::ranges::count(totals, &value, &Placed::value) > 0 ||
         std::ranges::any_of(shifted_statistics, is_value) ||
         (sum != terms.end() && IsOverKeys(*sum));
}

const AttentionPattern::Shifted* AttentionPattern::AsShifted(const Placed& value) const {
  const auto found = std::ranges::find(shifted, value, &Shifted::exponential);
  return found == shifted.end() ? nullptr : &*found;
}

const AttentionPattern::ShiftedStatistic* AttentionPattern::AsShiftedStatistic(
    const Placed& value) const {
  const auto found = std::ranges::find(shifted_statistics, value, &ShiftedStatistic::result);
  return found == shifted_statistics.end() ? nullptr : &*found;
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
