// Builds the forward and backward instructions for a matched attention.
#include "compiler/passes/attention/attention.h"

#include <algorithm>
#include <limits>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/attention_operands.h"
#include "compiler/kernel/attention_tiling.h"
#include "compiler/passes/attention/attention_formula.h"
#include "compiler/passes/attention/attention_joined.h"
#include "compiler/passes/attention/attention_masks.h"
#include "compiler/passes/attention/attention_pattern.h"
#include "compiler/passes/attention/attention_skipping.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/replace.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using Pattern = AttentionPattern;

// With fewer keys the scores are no larger than the queries, and a tile would be mostly padding.
constexpr int64_t kMinKeys = 8;
// Up to this many queries or keys, blocks test the matrices of the tiles that they skip. With more,
// so many would read the same that a reduction beforehand is cheaper.
constexpr int64_t kMaxTestedDirectly = 256;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The value that a sum's result stands in for: its dot, or a view or a conversion of that.
struct Destination {
  Placed placed;
  bool divides_by_total = false;

  // Whether a kernel can write it as it is, with a row's features or keys side by side.
  bool is_writable() const {
    const Role inner = Lacks(placed.digits, Role::kQuery) || Lacks(placed.digits, Role::kKey)
                           ? Role::kFeature
                           : Role::kKey;
    return !placed.digits.empty() && placed.digits.back().role == inner &&
           placed.digits.back().stride == 1;
  }
};

struct JoinedSplits {
  Instruction* maxima;
  Instruction* totals;
  Instruction* shares;  // For each split, what brings its sums under the common maximum.
};

JoinedSplits JoinSplits(Builder& b, Instruction* maxima, Instruction* totals, int64_t dimension,
                        double factor) {
  Instruction* highest =
      b.Reduce(maxima, b.Scalar(Type::kF32, -kInfinity), {dimension}, Opcode::kMaximum);
  const Dims kept = OtherDims(maxima->shape.rank(), Dims{dimension});
  Instruction* below = b.Sub(maxima, b.Broadcast(highest, maxima->dims(), kept));
  Instruction* shares = b.Unary(Opcode::kExp, b.Mul(below, b.Like(below, factor)));
  return {highest, b.Sum(b.Mul(shares, totals), {dimension}), shares};
}

class AttentionRewriter {
 public:
  AttentionRewriter(Builder& b, const Pattern& pattern, const Users& users, const Target& target,
                    Replacements& replacements)
      : b_(b),
        pattern_(pattern),
        users_(users),
        target_(target),
        replacements_(replacements),
        query_frame_{pattern.batch, pattern.queries} {}

  // Replaces nothing if one of the kernels would not fit the GPU, or would not pay.
  void Rewrite() {
    std::vector<Pass> passes;
    Pass forward = OverKeys(pattern_.score_products, {});
    splits_ = SplitCount(forward.operands, target_);
    if (const std::optional<Pattern::Output>& output = pattern_.output) {
      // What gates make of a weight depends on the whole row's total, which a split does not know.
      const bool needs_row = output->has_gates || output->is_scaled;
      Pass pass = OverKeys(pattern_.score_products, {output->sum});
      (splits_ > 1 && needs_row ? passes.emplace_back() : forward) = std::move(pass);
    }
    for (const Pattern::Terms& terms : pattern_.terms) passes.push_back(PassOf(terms));
    // A sum that is no gradient may be what the cotangent comes from, and so gets its own kernel.
    std::vector<Pattern::Sum> gradients;
    for (const Pattern::Sum& sum : pattern_.sums_over_keys) {
      if (sum.products > pattern_.score_products) {
        gradients.push_back(sum);
      } else {
        passes.push_back(OverKeys(sum.products, {sum}));
      }
    }
    AddPasses(pattern_.queries, pattern_.keys, gradients, passes);
    AddPasses(pattern_.keys, pattern_.queries, pattern_.sums_over_queries, passes);
    const auto fits = [&](const Pass& pass) { return Fits(pass.operands, target_); };
    if (!fits(forward) || !std::ranges::all_of(passes, fits)) return;

    const auto sums_no_row = [](const Pass& pass) {
      return pass.terms != nullptr && (pass.gives_terms() || !pass.is_by_query());
    };
    const bool splits_shifted = splits_ > 1 && pattern_.output && pattern_.output->shifted;
    if ((splits_shifted || std::ranges::any_of(passes, sums_no_row)) && !AreScoresLarge()) return;

    ReplaceForward(forward);
    for (Pass& pass : passes) ReplaceGivenMaxima(pass);
  }

 private:
  // What becomes one kernel.
  struct Pass {
    Digit rows;
    Digit columns;
    std::vector<Pattern::Sum> sums;
    const Pattern::Terms* terms = nullptr;
    AttentionOperands operands;

    bool is_by_query() const { return rows.role == Role::kQuery; }
    bool gives_terms() const { return terms && !Lacks(terms->result.digits, columns.role); }
  };
  struct Matrix {
    Placed placed;
    Frame frame;
    Instruction* framed;
    Instruction* sizes = nullptr;  // Of the largest feature at each position.
  };

  // Whether storing the scores would cost more than another pass over the queries and keys.
  // Unfused, a score takes about four times the traffic of a matrix's element.
  bool AreScoresLarge() const {
    const double queries = pattern_.queries.size;
    const double keys = pattern_.keys.size;
    return 4 * queries * keys >= pattern_.products[0].features * (queries + keys);
  }

  Frame MatrixFrame(const Digit& positions, int64_t features) const {
    return {pattern_.batch, positions, {Role::kFeature, features}};
  }

  // A matrix that plays two parts is one instruction.
  Instruction* Framed(const Placed& placed, const Digit& positions, int64_t features) {
    const Frame frame = MatrixFrame(positions, features);
    for (const Matrix& known : matrices_) {
      if (known.placed == placed && known.frame == frame) return known.framed;
    }
    matrices_.push_back({placed, frame, IntoFrame(b_, placed, frame)});
    return matrices_.back().framed;
  }

  Pass NewPass(const Digit& rows, const Digit& columns, size_t products,
               const std::vector<Pattern::Sum>& sums) {
    Pass pass{rows, columns, sums};
    for (const Pattern::Product& product : std::span(pattern_.products).first(products)) {
      Instruction* by_query = Framed(product.by_query, pattern_.queries, product.features);
      Instruction* by_key = Framed(product.by_key, pattern_.keys, product.features);
      pass.operands.by_row.push_back(pass.is_by_query() ? by_query : by_key);
      pass.operands.by_column.push_back(pass.is_by_query() ? by_key : by_query);
    }
    for (const Pattern::Sum& sum : sums) {
      pass.operands.weighed.push_back(Framed(sum.matrix, columns, sum.features));
      pass.operands.widens.push_back(sum.widens ? 1 : 0);
    }
    return pass;
  }

  Pass OverKeys(size_t products, const std::vector<Pattern::Sum>& sums) {
    return NewPass(pattern_.queries, pattern_.keys, products, sums);
  }

  // A kernel totals each of its rows, so a sum over the queries alone takes the keys as those.
  Pass PassOf(const Pattern::Terms& terms) {
    const Arrangement& kept = terms.result.digits;
    const bool is_by_key =
        pattern_.queries.size > 1 && Lacks(kept, Role::kQuery) && !Lacks(kept, Role::kKey);
    Pass pass = is_by_key ? NewPass(pattern_.keys, pattern_.queries, terms.products, {})
                          : OverKeys(terms.products, {});
    pass.terms = &terms;
    return pass;
  }

  // Each sum joins the first kernel that has room for it.
  void AddPasses(const Digit& rows, const Digit& columns, const std::vector<Pattern::Sum>& sums,
                 std::vector<Pass>& passes) {
    const auto with_sum = [&](std::vector<Pattern::Sum> all, const Pattern::Sum& sum) {
      all.push_back(sum);
      const size_t products = std::ranges::max(all, {}, &Pattern::Sum::products).products;
      return NewPass(rows, columns, products, all);
    };
    const size_t first = passes.size();
    for (const Pattern::Sum& sum : sums) {
      const auto has_room = [&](const Pass& pass) {
        return Fits(with_sum(pass.sums, sum).operands, target_);
      };
      auto pass = std::find_if(passes.begin() + first, passes.end(), has_room);
      if (pass == passes.end()) pass = passes.emplace(passes.end());
      *pass = with_sum(pass->sums, sum);
    }
  }

  // Returns the score's factor.
  double AddFormula(Pass& pass, const std::vector<Placed>& weights) {
    AttentionOperands& operands = pass.operands;
    const AttentionFormula formula = MakeFormula(b_, pattern_, operands.by_row.size(), weights,
                                                 /*is_forward=*/operands.maxima == nullptr);
    operands.formula = formula.computation;
    operands.rounds_correctly = pattern_.has_deciding_quotient;
    for (const Placed& extra : formula.extras) {
      operands.extras.push_back(IntoFrame(b_, extra, {pattern_.batch, pass.rows, pass.columns}));
    }
    if (!formula.skips || pass.gives_terms()) return formula.factor;
    for (size_t i = 0; i < operands.by_row.size(); ++i) {
      if (const std::optional<int> exponent = formula.product_exponents[i]) {
        AddLimit(operands, {operands.by_row[i], /*is_by_column=*/false, *exponent});
        AddLimit(operands, {operands.by_column[i], /*is_by_column=*/true, *exponent});
      }
    }
    for (Instruction* matrix : operands.weighed) {
      AddLimit(operands, {matrix, /*is_by_column=*/true, kFiniteExponent});
    }
    return formula.factor;
  }

  void AddLimit(AttentionOperands& operands, AttentionOperands::Limit limit) {
    // A block's own rows are some other kernel's columns only if there are sums both ways.
    const bool is_streamed = limit.is_by_column || !pattern_.sums_over_queries.empty();
    if (is_streamed && std::min(operands.rows(), operands.columns()) > kMaxTestedDirectly) {
      limit.matrix = SizesOf(*std::ranges::find(matrices_, limit.matrix, &Matrix::framed));
    }
    for (AttentionOperands::Limit& known : operands.limits) {
      if (known.matrix != limit.matrix || known.is_by_column != limit.is_by_column) continue;
      known.exponent = std::min(known.exponent, limit.exponent);
      return;
    }
    operands.limits.push_back(limit);
  }

  // The array is reduced as it lies, so that heads that share it share this too.
  Instruction* SizesOf(Matrix& matrix) {
    if (matrix.sizes != nullptr) return matrix.sizes;
    const auto& [value, digits] = matrix.placed;
    Dims features;
    Arrangement others;
    for (int64_t d = 0; d < std::ssize(digits); ++d) {
      digits[d].role == Role::kFeature ? features.push_back(d) : others.push_back(digits[d]);
    }
    Instruction* sizes = b_.Abs(b_.Reshape(value, Sizes(digits)));
    if (!features.empty()) {
      sizes = b_.Reduce(sizes, b_.Scalar(sizes->type(), -kInfinity), features, Opcode::kMaximum);
    }
    matrix.sizes = IntoFrame(b_, {sizes, Arranged({others})}, MatrixFrame(matrix.frame[1], 1));
    return matrix.sizes;
  }

  // Follows a result for as long as it has one user, to where writing it spares another kernel.
  Destination DestinationOf(const Placed& result, bool may_divide) const {
    Destination best{result};
    Destination next = best;
    while (Instruction* user = users_.Sole(next.placed.value)) {
      const std::optional<Arrangement> digits = ArrangementOfUser(*user, next.placed.digits);
      if (!digits || !IsFloat(user->type()) || BitWidth(user->type()) < 16 ||
          BitWidth(user->type()) > 32) {
        break;
      }
      next.placed = {user, *digits};
      if (user->opcode == Opcode::kDivide && may_divide && !next.divides_by_total &&
          pattern_.IsTotal(next.placed.Operand(1))) {
        next.divides_by_total = true;
        best = next;
      } else if (IsElementwise(*user) && user->opcode != Opcode::kConvert) {
        break;
      }
      if (next.is_writable() && ByteWidth(user->type()) <= ByteWidth(best.placed.value->type())) {
        best = next;
      }
    }
    return best;
  }

  static AttentionResult ResultOf(Type type, const Arrangement& digits, const Frame& frame) {
    AttentionResult result{Shape::Array(type, Sizes(digits))};
    for (const Digit& digit : digits) result.strides.push_back(StrideInFrame(digit, frame));
    return result;
  }

  static Arrangement WrittenDigits(const Destination& destination, const Frame& frame) {
    return destination.is_writable() ? destination.placed.digits
                                     : InFrameOrder(destination.placed.digits, frame);
  }

  // The value is arranged as the old one, or else in the frame's order.
  void Replace(const Placed& old, const Placed& value, const Frame& frame) {
    Instruction* moved =
        value.digits == old.digits ? value.value : OutOfFrame(b_, value.value, frame, old.digits);
    replacements_[old.value] = b_.Convert(b_.Reshape(moved, old.value->dims()), old.value->type());
  }

  // A kernel with splits writes f32, and one result for each in front of the digits.
  static Frame WithSplits(Frame frame, int64_t splits) {
    frame.insert(frame.begin() + 1, {Role::kSplit, splits});
    return frame;
  }
  Arrangement BySplit(const Arrangement& digits) const {
    return Arranged({{{Role::kSplit, splits_}}, digits});
  }

  // The forward pass.

  void ReplaceForward(Pass& pass) {
    pass.operands.splits = splits_;
    if (pass.sums.empty()) {
      const double factor = AddFormula(pass, {});
      return ReplaceStatistics(b_.Untuple(pass.operands.AddTo(b_)), factor);
    }
    const Pattern::Output& output = pattern_.output.value();
    const Destination destination =
        DestinationOf(output.sum.result, !output.is_scaled && !output.divides());
    const Frame frame = MatrixFrame(pattern_.queries, output.sum.features);
    const Arrangement digits = WrittenDigits(destination, frame);
    const double factor =
        AddFormula(pass, {splits_ > 1 ? pattern_.exponential : output.sum.weights});
    pass.operands.divides_sum = destination.divides_by_total && splits_ == 1;
    pass.operands.results = {splits_ > 1
                                 ? ResultOf(Type::kF32, BySplit(digits), WithSplits(frame, splits_))
                                 : ResultOf(destination.placed.value->type(), digits, frame)};
    const Instructions results = b_.Untuple(pass.operands.AddTo(b_));
    ReplaceStatistics({results[1], results[2]}, factor);
    const bool is_average = output.divides() || destination.divides_by_total;
    Instruction* sum =
        splits_ > 1 ? JoinedOutput(results, factor, is_average, digits, frame) : results[0];
    Replace(destination.placed, {sum, digits}, frame);
  }

  void ReplaceStatistics(const Instructions& maxima_and_totals, double factor) {
    maxima_ = maxima_and_totals[0];
    Instruction* totals = maxima_and_totals[1];
    if (splits_ > 1) {
      const JoinedSplits joined = JoinSplits(b_, maxima_, totals, 1, factor);
      maxima_ = joined.maxima;
      totals = joined.totals;
    }
    if (pattern_.maximum.value != nullptr) {
      Replace(pattern_.maximum, {maxima_, Arranged({query_frame_})}, query_frame_);
    }
    for (const Placed& total : pattern_.totals) {
      Replace(total, {totals, Arranged({query_frame_})}, query_frame_);
    }
    const auto by_query = [&](Instruction* x) { return b_.Reshape(x, Sizes(query_frame_)); };
    const auto offset = [&](const Placed& value) {
      return b_.Convert(IntoFrame(b_, value, query_frame_), Type::kF32);
    };
    for (const Pattern::ShiftedStatistic& wanted : pattern_.shifted_statistics) {
      Instruction* value = FromStatistics(b_, wanted, by_query(maxima_), by_query(totals), offset);
      Replace(wanted.result, {value, Arranged({query_frame_})}, query_frame_);
    }
  }

  // Joining the statistics again for each feature lets all the reductions share one kernel.
  Instruction* JoinedOutput(const Instructions& results, double factor, bool is_average,
                            const Arrangement& digits, const Frame& frame) {
    const auto by_feature = [&](Instruction* statistic) {
      const Frame all = WithSplits(frame, splits_);
      return OutOfFrame(b_, b_.Broadcast(statistic, Sizes(all), {0, 1, 2}), all, BySplit(digits));
    };
    const JoinedSplits joined =
        JoinSplits(b_, by_feature(results[1]), by_feature(results[2]), 0, factor);
    const auto sum = [&](Instruction* totals) {
      return b_.Sum(b_.Mul(joined.shares, b_.Mul(by_feature(totals), results[0])), {0});
    };
    // Dividing each term first would take another kernel, so a sum that overflows is scaled down.
    constexpr double kScale = 0x1p40;
    Instruction* whole = sum(results[2]);
    Instruction* scaled = sum(b_.Mul(results[2], b_.Like(results[2], 1 / kScale)));
    Instruction* fits = b_.Unary(Opcode::kIsFinite, whole);
    Instruction* output = b_.Select(fits, whole, scaled);
    if (is_average) output = b_.Div(output, joined.totals);
    return b_.Select(fits, output, b_.Mul(output, b_.Like(output, kScale)));
  }

  // The other passes.

  void ReplaceGivenMaxima(Pass& pass) {
    AttentionOperands& operands = pass.operands;
    operands.maxima = IntoFrame(b_, {maxima_, Arranged({query_frame_})},
                                {pattern_.batch, pass.rows, pass.columns});
    if (pass.gives_terms()) return ReplaceTerms(pass);
    // A further product means a gradient, and that seldom has as few queries as decoding.
    const bool decodes = splits_ > 1 && pass.is_by_query() && pass.terms == nullptr &&
                         operands.by_row.size() == pattern_.score_products;
    operands.splits = decodes ? splits_ : GradientSplitCount(operands, target_);
    pass.terms != nullptr ? ReplaceRowTotals(pass) : ReplaceSums(pass);
  }

  void ReplaceSums(Pass& pass) {
    AttentionOperands& operands = pass.operands;
    struct Written {
      Placed destination;
      Arrangement digits;
      size_t partial_digits;  // How many come before those, and are still to be summed.
    };
    std::vector<Placed> weights;
    std::vector<Written> written;
    for (const Pattern::Sum& sum : pass.sums) {
      const Frame frame = MatrixFrame(pass.rows, sum.features);
      weights.push_back(sum.weights);
      const Destination destination = DestinationOf(sum.result, /*may_divide=*/false);
      const Arrangement digits = WrittenDigits(destination, frame);
      std::vector<Digit> all = Arranged({{{Role::kSplit, operands.splits}}, sum.summed_batch});
      written.push_back({destination.placed, digits, all.size()});
      const Type type = all.empty() ? destination.placed.value->type() : Type::kF32;
      all.insert(all.end(), digits.begin(), digits.end());
      operands.results.push_back(ResultOf(type, all, WithSplits(frame, operands.splits)));
    }
    AddFormula(pass, weights);
    const Instructions results = b_.Untuple(operands.AddTo(b_));
    for (size_t i = 0; i < pass.sums.size(); ++i) {
      const auto& [destination, digits, partial_digits] = written[i];
      Instruction* sum = partial_digits > 0 ? b_.Sum(results[i], Iota(partial_digits)) : results[i];
      Replace(destination, {sum, digits}, MatrixFrame(pass.rows, pass.sums[i].features));
    }
  }

  // The kernel has summed over what is neither `summed` nor in the result.
  void ReplaceBySum(const Placed& result, Instruction* partial, const std::vector<Digit>& summed,
                    const Frame& frame) {
    Instruction* sum = SumInFrame(b_, partial, frame, summed, result.digits);
    Replace(result, {sum, InFrameOrder(result.digits, frame)}, frame);
  }

  void ReplaceRowTotals(Pass& pass) {
    const int64_t splits = pass.operands.splits;
    AddFormula(pass, {pass.terms->terms});
    const Arrangement summed =
        Arranged({{{Role::kSplit, splits}}, Without(pass.terms->summed, pass.columns.role)});
    ReplaceBySum(pass.terms->result, b_.GetTupleElement(pass.operands.AddTo(b_), 0), summed,
                 WithSplits({pattern_.batch, pass.rows}, splits));
  }

  // The kernel sums over a part of the batch, which views of its operands make the last digit.
  void ReplaceTerms(Pass& pass) {
    AttentionOperands& operands = pass.operands;
    const Placed result = DestinationOf(pass.terms->result, /*may_divide=*/false).placed;
    AddFormula(pass, {pass.terms->terms});
    std::vector<Digit> summed = pass.terms->summed;
    Digit repeats = {Role::kBatch, 1};
    if (const auto digit = std::ranges::find(summed, Role::kBatch, &Digit::role);
        digit != summed.end()) {
      repeats = {Role::kBatch, RepeatCount(operands, digit->size, target_), digit->stride};
      *digit = {Role::kBatch, digit->size / repeats.size, digit->stride * repeats.size};
      summed = Arranged({summed});
    }
    const auto regroup = [&](Instruction* x) {
      const Dims& dims = x->dims();
      const Dims split = {dims[0] / (repeats.size * repeats.stride), repeats.size, repeats.stride,
                          dims[1], dims[2]};
      return b_.Reshape(b_.Transpose(b_.Reshape(x, split), {0, 2, 1, 3, 4}), dims);
    };
    for (Instructions* group : {&operands.by_row, &operands.by_column, &operands.extras}) {
      *group = Each(*group, regroup);
    }
    operands.maxima = regroup(operands.maxima);

    // What is left of the batch has no gap where the repeats were.
    const auto renumbered = [&](std::vector<Digit> digits) {
      for (Digit& digit : digits) {
        if (digit.role == Role::kBatch && digit.stride > repeats.stride)
          digit.stride /= repeats.size;
      }
      return Arranged({digits});
    };
    const Frame frame = {
        {Role::kBatch, pattern_.batch.size / repeats.size}, pass.rows, pass.columns};
    const Placed destination = {result.value, renumbered(result.digits)};
    const bool is_written = summed.empty() && Destination{destination}.is_writable();
    const Type type = summed.empty() ? result.value->type() : Type::kF32;
    operands.results = {ResultOf(type, is_written ? destination.digits : Arranged({frame}), frame)};
    Instruction* terms = b_.GetTupleElement(operands.AddTo(b_), 0);
    if (is_written) return Replace(destination, {terms, destination.digits}, frame);
    ReplaceBySum(destination, terms, renumbered(summed), frame);
  }

  Builder& b_;
  const Pattern& pattern_;
  const Users& users_;
  const Target& target_;
  Replacements& replacements_;
  const Frame query_frame_;
  std::vector<Matrix> matrices_;
  int64_t splits_ = 1;
  Instruction* maxima_ = nullptr;  // In the order of the query frame.
};

Replacements FindAndRewrite(Module& core, Computation& computation, const Target& target) {
  const Users users(computation);
  Replacements replacements;
  absl::flat_hash_set<const Instruction*> claimed;
  Instructions dots;
  for (const auto& instruction : computation.instructions) {
    if (instruction->opcode == Opcode::kDot) dots.push_back(instruction.get());
  }
  // Scores with several products match from each. That with the longest batch can take the others
  // in, since heads that share a matrix may be counted to the batch, but not the reverse.
  std::ranges::sort(dots, {}, [](const Instruction* x) { return std::pair(-x->dims()[0], x->id); });
  for (Instruction* dot : dots) {
    const std::optional<Pattern> pattern = MatchAttention(*dot, users);
    if (!pattern || pattern->keys.size < kMinKeys) continue;
    if (!claimed.insert(SkipViewsAndConverts(pattern->scores).value).second) continue;
    Builder b(core, computation);
    b.MadeFrom(*dot);
    AttentionRewriter(b, *pattern, users, target, replacements).Rewrite();
  }
  return replacements;
}

}  // namespace

bool FusesAttention(const ModuleConfig& config, const Target& target) {
  return config.precision == Precision::kDefault && target.sm >= 80;
}

Status FuseAttention(Module& core, const ModuleConfig& config, const Target& target) {
  if (!FusesAttention(config, target)) return OkStatus();
  RETURN_IF_ERROR(SplitJoinedScores(core));
  const std::vector<bool> effects = ComputationsWithEffects(core);
  bool has_built = false;
  for (size_t id = 0; id < effects.size(); ++id) {
    Computation& computation = *core.computations[id];
    if (!Occurs(computation, {Opcode::kExp}) || !Occurs(computation, {Opcode::kDot})) continue;
    RETURN_IF_ERROR(Rewrite(core, computation, MaskFromPositions));
    const size_t before = computation.instructions.size();
    const Replacements replacements = FindAndRewrite(core, computation, target);
    if (computation.instructions.size() == before) continue;
    has_built = true;
    ReplaceAll(computation, replacements, before, effects);
  }
  if (has_built) {
    SortComputations(core);
    RemoveDeadCode(core);
  }
  return OkStatus();
}

}  // namespace hlod::passes
