// Picks the next move by its weight, and the values that it works on.
#include "tests/random/scope.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hlod::random {
namespace {

struct Move {
  Outcome (*make)(Scope&, Value);
  int weight;
};

constexpr Move kMoves[] = {
    {Unary, 4},        {Binary, 10},     {Choose, 3},           {ChangeType, 3},
    {Broadcast, 3},    {Concatenate, 3}, {DynamicSlice, 2},     {DynamicUpdateSlice, 3},
    {Gather, 3},       {Pad, 3},         {Reshape, 5},          {Reverse, 2},
    {Scatter, 3},      {Slice, 3},       {Transpose, 5},        {ArgMax, 2},
    {Convolution, 2},  {Dot, 3},         {Normalise, 4},        {Reduce, 6},
    {ReduceWindow, 2}, {Scan, 2},        {SelectAndScatter, 1}, {Sort, 2},
    {TopK, 1},         {Attention, 2},
};

const Move& AnyMove(Dice& dice) {
  constexpr int kLargestWeight = std::ranges::max(kMoves, {}, &Move::weight).weight;
  while (true) {
    const Move& move = kMoves[dice.Below(std::size(kMoves))];
    if (dice.Below(kLargestWeight) < move.weight) return move;
  }
}

Literal Fill(Type type, const Dims& dims, absl::FunctionRef<int64_t()> next) {
  Literal array = Literal::Uninitialized(type, dims);
  const std::span<char> bytes = array.mutable_bytes();
  for (size_t at = 0; at < bytes.size(); at += ByteWidth(type)) {
    std::ranges::copy(Literal::FromInteger(type, next()).bytes(), &bytes[at]);
  }
  return array;
}

}  // namespace

Dims Dice::Permutation(int64_t count) {
  Dims order = Iota(count);
  for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[Between(0, i)]);
  return order;
}

Dims Dice::Subset(int64_t count) {
  Dims chosen = Permutation(count);
  if (count > 0) chosen.resize(OneIn(2) ? 1 : Between(1, count));
  std::ranges::sort(chosen);
  return chosen;
}

int64_t Dice::Size(int64_t most) {
  while (most > 1) {
    int64_t size = OneOf({1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384});
    size = OneIn(4) ? Between(1, size) : size + OneOf({-1, 0, 0, 1});
    if (size >= 1 && size <= most) return size;
  }
  return 1;
}

Dims Dice::Shape(int64_t rank, int64_t most_elements) {
  Dims dims;
  while (std::ssize(dims) < rank) dims.push_back(Size(most_elements / Product(dims)));
  return Pick(dims, Permutation(rank));
}

Type Dice::AnyType() {
  using enum Type;
  if (OneIn(2)) return OneOf({kF32, kF32, kS32});
  return OneOf({kPred, kS8, kS16, kS64, kU8, kU16, kU32, kU64, kF16, kBF16, kBF16, kF64});
}

double ExactLimit(Type type) {
  return IsFloat(type) ? std::ldexp(2, std::min(Info(type).mantissa_bits, 23)) : kAnySize;
}

void Scope::Grow(int64_t moves, int depth) {
  while (moves > 0) {
    const std::vector<Kept> before = kept_;
    const Value x = Pick();
    Outcome outcome;
    if (depth > 0 && x.count() > 0 && dice.OneIn(20)) {
      outcome = dice.OneIn(3) ? Conditional(*this, x, depth - 1) : While(*this, x, depth - 1);
    } else if (depth > 1 && x.count() > 0 && dice.OneIn(20)) {
      outcome = dice.OneIn(3) ? Recurrence(*this, x) : RowLoop(*this, x);
    } else {
      outcome = AnyMove(dice).make(*this, x);
    }
    if (!outcome || outcome->count() > std::max(2 * most_elements, x.count())) {
      kept_ = before;
      continue;
    }
    Keep(*outcome);
    --moves;
  }
}

void Scope::Keep(Value value) {
  if (value.type() == Type::kPred) value.bound = 1;
  // An integer that may have wrapped can be anything.
  if (IsInteger(value.type()) && value.bound >= std::ldexp(1, BitWidth(value.type()) - 1)) {
    value.bound = kAnySize;
  }
  kept_.push_back({value});
}

Value Scope::Pick() {
  Kept& kept = dice.OneIn(4) ? kept_[dice.Below(kept_.size())] : kept_.back();
  kept.is_used = true;
  return kept.value;
}

std::vector<Value> Scope::Unused() const {
  std::vector<Value> values;
  for (const Kept& kept : kept_) {
    if (!kept.is_used) values.push_back(kept.value);
  }
  return values;
}

Instruction* Scope::Source(Literal value) {
  if (arguments_ == nullptr || dice.OneIn(value.element_count() <= 16 ? 3 : 30)) {
    return b.Constant(std::move(value));
  }
  arguments_->push_back(std::move(value));
  return b.Parameter(std::ssize(*arguments_) - 1, arguments_->back().shape());
}

Value Scope::Input(Type type, const Dims& dims) {
  if (IsInteger(type) && dice.OneIn(3)) {
    return {Source(Fill(type, dims, [&] { return dice.Bits(); })), kAnySize};
  }
  const int64_t bound = type == Type::kPred ? 1 : dice.OneOf({1, 3, 3, 7, 100});
  const int64_t low = IsFloat(type) || IsSigned(type) ? -bound : 0;
  return {Indices(type, dims, low, bound), static_cast<double>(bound)};
}

Instruction* Scope::Indices(Type type, const Dims& dims, int64_t low, int64_t high) {
  return Source(Fill(type, dims, [&] { return dice.Between(low, high); }));
}

Value Scope::Partner(Value x) {
  for (Kept& kept : kept_) {
    if (kept.value.dims() != x.dims() || !dice.OneIn(kept.value.op == x.op ? 10 : 2)) continue;
    kept.is_used = true;
    return Convert(kept.value, x.type());
  }
  if (x.rank() > 0 && dice.OneIn(8)) {
    const int64_t d = dice.Below(x.rank());
    return Convert({b.Iota(Type::kS32, x.dims(), d), static_cast<double>(x.dims()[d])}, x.type());
  }
  if (arguments_ != nullptr && dice.OneIn(2)) return Input(x.type(), x.dims());
  const Dims spanned = OtherDims(x.rank(), dice.Subset(x.rank()));
  const Value part = Input(x.type(), hlod::Pick(x.dims(), spanned));
  return {b.Broadcast(part.op, x.dims(), spanned), part.bound};
}

Value Scope::Within(Value x, double bound) {
  if (x.bound <= bound) return x;
  // A remainder keeps more of the differences between elements than a clamp would.
  const int64_t modulus = bound >= 12 ? 13 : 3;
  Instruction* whole = IsFloat(x.type()) ? b.Convert(x.op, Type::kS32) : x.op;
  return {b.Convert(b.Rem(whole, b.IntegerLike(whole, modulus)), x.type()), modulus - 1.0};
}

Value Scope::Convert(Value x, Type type) {
  if (type == x.type()) return x;
  if (type == Type::kPred) return {b.Convert(x.op, type), 1};
  x = Within(x, ExactLimit(type));
  const bool may_wrap = IsUnsigned(type) || (IsSigned(type) && x.bound > 127);
  return {b.Convert(x.op, type), may_wrap ? kAnySize : x.bound};
}

Value Scope::Summable(Value x, int64_t terms) {
  if (x.type() == Type::kPred) return Convert(x, Type::kS32);
  const double count = std::max<int64_t>(terms, 1);
  if (ExactLimit(x.type()) < 3 * count) x = Convert(x, Type::kF32);
  return Within(x, ExactLimit(x.type()) / count);
}

Value Scope::Mould(Value x, Value model) {
  if (x.count() == 0) return model;
  x = Convert(x, model.type());
  if (x.dims() == model.dims()) return x;
  Instruction* line = b.Reshape(x.op, {x.count()});
  if (const int64_t copies = CeilDiv(model.count(), x.count()); copies > 1) {
    line = b.Reshape(b.Broadcast(line, {copies, x.count()}, {1}), {copies * x.count()});
  }
  return {b.Reshape(b.SliceInDim(line, 0, 0, model.count()), model.dims()), x.bound};
}

}  // namespace hlod::random
