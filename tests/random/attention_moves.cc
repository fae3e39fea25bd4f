// Attention whose scores are multiples of kStep. Every exponential is then 0 or 1, so all sums are
// whole numbers, and rounding undoes what dividing by the total has lost.
#include <algorithm>
#include <limits>
#include <utility>

#include "tests/random/scope.h"

namespace hlod::random {
namespace {

constexpr double kStep = 1024;  // The exponential of its negative is 0 in f64 too.

enum Label : uint8_t { kBatch, kHead, kGroup, kQuery, kKey, kDepth, kWidth };

// An array that knows what each of its dimensions is.
struct Labelled {
  Instruction* op;
  Dims labels;

  Dims PlacesOf(const Dims& wanted) const {
    Dims places;
    for (const int64_t label : wanted)
      places.push_back(std::ranges::find(labels, label) - labels.begin());
    return places;
  }
  Dims Without(const Dims& unwanted) const {
    return Pick(labels, OtherDims(std::ssize(labels), PlacesOf(unwanted)));
  }
};

class AttentionMaker {
 public:
  explicit AttentionMaker(Scope& s)
      : s_(s),
        dice_(s.dice),
        b_(s.b),
        type_(dice_.OneOf({Type::kBF16, Type::kBF16, Type::kF16, Type::kF32})) {
    const bool decodes = dice_.OneIn(4);
    sizes_ = {dice_.OneOf({1, 1, 2}),
              dice_.OneOf({1, 1, 2}),
              dice_.OneOf({1, 1, 3}),
              decodes ? 1 : dice_.OneOf({5, 16, 40, 64, 70, 130}),
              decodes ? dice_.OneOf({256, 300, 600}) : dice_.OneOf({8, 24, 64, 100, 150}),
              dice_.OneOf({8, 16, 20, 32, 64}),
              dice_.OneOf({8, 16, 24, 32, 64})};
  }

  Value Make(Value x) {
    q_ = Input(type_, {kBatch, kHead, kGroup, kQuery, kDepth}, -3, 3);
    if (IsFloat(x.type()) && dice_.OneIn(2)) q_.op = s_.Mould(s_.Within(x, 3), {q_.op, 3}).op;
    k_ = Input(type_, {kBatch, kHead, kKey, kDepth}, -1, 1);
    v_ = Input(type_, {kBatch, kHead, kKey, kWidth}, -1, 1);
    scores_ = Scores();
    scores_.op = Masked(scores_.op);
    auto [e, totals] = Softmax();
    if (dice_.OneIn(5)) e = b_.Select(AnyBits(), e, b_.Like(e, 0));

    // A weight's rounding must not add up to a half.
    const bool divides_first = dice_.OneIn(2) && (type_ != Type::kBF16 || sizes_[kKey] < 128);
    Labelled out =
        Contract(Weights(divides_first ? b_.Div(e, Spread(totals, scores_)) : e), v_, {kKey});
    if (!divides_first) out.op = b_.Div(out.op, Spread(totals, out));
    if (dice_.OneIn(3)) {
      KeepGradients(e);
    } else if (dice_.OneIn(4)) {
      KeepTerms(e, 1);
    }
    return {b_.Unary(Opcode::kRoundNearestEven, b_.Mul(out.op, Spread(totals, out))),
            static_cast<double>(sizes_[kKey])};
  }

 private:
  // Some forms are fused only then.
  bool HasLargeScores() const {
    const int64_t queries = sizes_[kGroup] * sizes_[kQuery];
    return 4 * queries * sizes_[kKey] >=
           std::max(sizes_[kDepth], sizes_[kWidth]) * (queries + sizes_[kKey]);
  }

  // The exponentials and their totals.
  std::pair<Instruction*, Labelled> Softmax() {
    const int64_t keys = scores_.PlacesOf({kKey})[0];
    const int64_t form = HasLargeScores() ? dice_.Below(6) : -1;
    Labelled x = scores_;
    Instruction* sink = Spread(Input(Type::kF32, {kHead}, -3, 3), x);
    sink = b_.SliceInDim(b_.Mul(sink, b_.Like(sink, kStep)), keys, 0, 1);
    if (form == 0) x.op = b_.Concatenate({x.op, sink}, keys);

    Instruction* lowest = b_.Scalar(Type::kF32, -std::numeric_limits<double>::infinity());
    const auto highest = [&] {
      return Labelled{b_.Reduce(x.op, lowest, {keys}, Opcode::kMaximum), x.Without({kKey})};
    };
    if (form == 1) x.op = b_.Sub(x.op, Spread(highest(), x));
    Labelled shifts = highest();
    sink = b_.Reshape(sink, shifts.op->dims());
    if (form == 2) shifts.op = b_.Max(shifts.op, sink);
    if (form == 3) {
      shifts.op = b_.Select(b_.Unary(Opcode::kIsFinite, shifts.op), shifts.op, b_.Like(sink, 0));
    }
    Instruction* e = b_.Unary(Opcode::kExp, b_.Sub(x.op, Spread(shifts, x)));
    Labelled totals = {b_.Sum(e, {keys}), shifts.labels};
    if (form == 2) totals.op = b_.Add(totals.op, b_.Unary(Opcode::kExp, b_.Sub(sink, shifts.op)));
    return {b_.SliceInDim(e, keys, 0, sizes_[kKey]), totals};
  }

  // A value for each score, summed over some dimensions or over none.
  void KeepTerms(Instruction* terms, double bound) {
    if (!HasLargeScores()) return;
    const Dims summed = dice_.OneIn(4) ? Dims() : dice_.Subset(terms->shape.rank());
    s_.Keep({summed.empty() ? terms : b_.Sum(terms, summed),
             bound * Product(Pick(terms->dims(), summed))});
  }

  Dims Shuffled(const Dims& labels) {
    return dice_.OneIn(2) ? labels : Pick(labels, dice_.Permutation(std::ssize(labels)));
  }

  Labelled Input(Type type, const Dims& labels, int64_t low, int64_t high) {
    const Dims order = Shuffled(labels);
    return {s_.Indices(type, Pick(sizes_, order), low, high), order};
  }

  Instruction* Spread(const Labelled& x, const Labelled& model) {
    Dims order = x.labels;
    std::ranges::sort(order, {}, [&](int64_t label) { return model.PlacesOf({label})[0]; });
    return b_.Broadcast(b_.Transpose(x.op, x.PlacesOf(order)), model.op->dims(),
                        model.PlacesOf(order));
  }

  // In f32, with the operands and the result's dimensions in any order.
  Labelled Contract(Labelled lhs, Labelled rhs, const Dims& summed,
                    const Dims& batch = {kBatch, kHead}) {
    if (dice_.OneIn(2)) std::swap(lhs, rhs);
    const Dims paired = Concat(batch, summed);
    const Labelled dot = {b_.Dot(Type::kF32, lhs.op, rhs.op,
                                 {lhs.PlacesOf(summed), rhs.PlacesOf(summed), lhs.PlacesOf(batch),
                                  rhs.PlacesOf(batch)}),
                          Concat(batch, lhs.Without(paired), rhs.Without(paired))};
    const Dims order = Shuffled(dot.labels);
    return {b_.Transpose(dot.op, dot.PlacesOf(order)), order};
  }

  Labelled Weights(Instruction* x) { return {b_.Convert(x, type_), scores_.labels}; }

  // One value for each key, and for some of the other dimensions.
  Instruction* AnyByKey(Type type, const Labelled& model, int64_t low, int64_t high) {
    Dims labels = {kKey};
    for (const int64_t label : {kBatch, kHead, kGroup, kQuery}) {
      if (dice_.OneIn(2)) labels.push_back(label);
    }
    return Spread(Input(type, labels, low, high), model);
  }
  Instruction* AnyBits() { return AnyByKey(Type::kPred, scores_, 0, 1); }

  Labelled Scores() {
    const double scale = dice_.OneOf({kStep, 0.25});
    const Labelled scaled = {scale > 1 ? q_.op : b_.Mul(q_.op, b_.Like(q_.op, kStep / scale)),
                             q_.labels};
    Labelled scores = Contract(scaled, k_, {kDepth});
    scores.op = b_.Mul(scores.op, b_.Like(scores.op, scale));
    if (dice_.OneIn(4)) {
      // A second product, whose keys the heads share.
      second_q_ = Input(type_, {kBatch, kHead, kGroup, kQuery, kWidth}, -1, 1);
      second_k_ = Input(type_, {kBatch, kKey, kWidth}, -1, 1);
      Instruction* second = Spread(Contract(second_q_, second_k_, {kWidth}, {kBatch}), scores);
      scores.op = b_.Add(scores.op, b_.Mul(second, b_.Like(second, kStep)));
    }
    if (dice_.OneIn(4)) {
      Instruction* bias = AnyByKey(Type::kF32, scores, -3, 3);
      scores.op = b_.Add(scores.op, b_.Mul(bias, b_.Like(bias, kStep)));
    }
    return scores;
  }

  Instruction* Position(Label label) {
    return b_.Iota(Type::kS32, scores_.op->dims(), scores_.PlacesOf({label})[0]);
  }

  // Rows may be left with no key.
  Instruction* Condition() {
    Instruction* key = Position(kKey);
    Instruction* ahead = b_.Sub(key, Position(kQuery));
    const auto offset = [&] { return b_.IntegerLike(key, dice_.Between(-70, 70)); };
    switch (dice_.Below(5)) {
      case 0:
        return b_.Ge(Position(kQuery), key);
      case 1:
        return b_.Le(ahead, offset());
      case 2:
        return b_.Not(b_.Lt(ahead, offset()));
      case 3:
        return b_.Lt(key, Spread(Input(Type::kS32, {kBatch}, 0, sizes_[kKey]), scores_));
      default:
        return AnyBits();
    }
  }

  Instruction* Masked(Instruction* x) {
    if (dice_.OneIn(6)) return x;
    Instruction* keep = Condition();
    if (dice_.OneIn(3)) keep = b_.And(keep, Condition());
    Instruction* fill = b_.Like(x, dice_.OneOf({-0x1p30, -0x1p100}));
    switch (dice_.Below(4)) {
      case 0:
        return b_.Select(keep, x, fill);
      case 1:
        return b_.Select(b_.Not(keep), fill, x);
      case 2:
        return b_.Add(x, b_.Select(keep, b_.Like(x, 0), fill));
      default:
        return b_.Add(b_.Mul(b_.Sub(b_.Like(x, 1), b_.Convert(keep, Type::kF32)), fill), x);
    }
  }

  // The products of a backward pass, as if nothing had been divided.
  void KeepGradients(Instruction* e) {
    const Labelled cotangent = Input(type_, {kBatch, kHead, kGroup, kQuery, kWidth}, -1, 1);
    Instruction* of_scores = b_.Mul(Spread(Contract(cotangent, v_, {kWidth}), scores_), e);
    const Labelled slopes = Weights(of_scores);
    const double bound = 3.0 * sizes_[kWidth] * sizes_[kGroup] * sizes_[kQuery] * sizes_[kKey];
    s_.Keep({Contract(slopes, k_, {kKey}).op, bound});
    s_.Keep({Contract(slopes, q_, {kGroup, kQuery}).op, bound});
    s_.Keep({Contract(Weights(e), cotangent, {kGroup, kQuery}).op, bound});
    if (dice_.OneIn(2)) KeepTerms(of_scores, sizes_[kWidth]);
    if (second_q_.op == nullptr) return;
    s_.Keep({Contract(slopes, second_k_, {kKey}, {kBatch}).op, bound});
    s_.Keep({Contract(slopes, second_q_, {kHead, kGroup, kQuery}, {kBatch}).op, bound});
  }

  Scope& s_;
  Dice& dice_;
  Builder& b_;
  const Type type_;
  Dims sizes_;  // By label.
  Labelled q_{};
  Labelled k_{};
  Labelled v_{};
  Labelled second_q_{};
  Labelled second_k_{};
  Labelled scores_{};
};

}  // namespace

Outcome Attention(Scope& s, Value x) { return AttentionMaker(s).Make(x); }

}  // namespace hlod::random
