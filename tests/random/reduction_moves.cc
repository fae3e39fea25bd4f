// The moves that add reductions, products and sorts to a random module.
#include <algorithm>
#include <cmath>

#include "compiler/hlo/verifier.h"
#include "tests/random/scope.h"

namespace hlod::random {
namespace {

using enum Opcode;

// An operand, and a way to reduce it in which the initial value may be used any number of times.
struct Reduction {
  Instruction* input;
  Instruction* init;
  Computation* reducer;
  double bound;
};

Reduction MakeReduction(Scope& s, Value x, int64_t terms) {
  Opcode opcode = s.dice.OneOf({kAdd, kAdd, kAdd, kMaximum, kMinimum});
  if (x.type() == Type::kPred && opcode != kAdd) opcode = s.dice.OneOf({kAnd, kOr});
  if (IsInteger(x.type()) && s.dice.OneIn(4)) opcode = s.dice.OneOf({kXor, kOr, kMultiply});
  if (opcode == kAdd) x = s.Summable(x, terms);
  double init = opcode == kMultiply || opcode == kAnd ? 1 : 0;
  if (opcode == kMaximum || opcode == kMinimum) init = opcode == kMaximum ? -x.bound : x.bound;
  double bound = opcode == kAdd ? x.bound * std::max<int64_t>(terms, 1) : x.bound;
  if (!IsFloat(x.type())) bound = kAnySize;
  return {x.op, s.b.Scalar(x.type(), init), s.b.NewCombiner(opcode, x.type()), bound};
}

Value ReduceOver(Scope& s, Value x, const Dims& dimensions) {
  const Reduction r = MakeReduction(s, x, Product(Pick(x.dims(), dimensions)));
  return {s.b.Reduce({r.input}, {r.init}, dimensions, r.reducer), r.bound};
}

struct Window {
  explicit Window(int64_t rank)
      : size(rank, 1), stride(size), spread(size), dilation(size), low(rank), high(rank) {}

  Attributes ToAttributes() const {
    return Attributes()
        .SetList(Attr::kWindowSize, size)
        .SetList(Attr::kWindowStride, stride)
        .SetList(Attr::kBaseDilation, spread)
        .SetList(Attr::kWindowDilation, dilation)
        .SetList(Attr::kPadLow, low)
        .SetList(Attr::kPadHigh, high)
        .SetList(Attr::kWindowReversal, Dims(size.size()));
  }

  Dims size;
  Dims stride;
  Dims spread;
  Dims dilation;
  Dims low;
  Dims high;
};

Window MakeWindow(Dice& dice, const Dims& dims, bool may_dilate) {
  Window window(std::ssize(dims));
  Dims chosen = dice.Subset(std::ssize(dims));
  if (chosen.size() > 2) chosen.resize(2);
  for (const int64_t d : chosen) {
    window.size[d] = dice.Size(std::min<int64_t>(dims[d], 5));
    window.stride[d] = dice.OneOf<int64_t>({1, 1, 2, 3, window.size[d]});
    window.low[d] = dice.Below(window.size[d]);
    window.high[d] = dice.Below(window.size[d]);
    if (may_dilate && dice.OneIn(5)) window.spread[d] = 2;
    if (may_dilate && dice.OneIn(5)) window.dilation[d] = 2;
  }
  return window;
}

Value ReduceWindows(Scope& s, Value x, const Window& window) {
  const Reduction r = MakeReduction(s, x, Product(window.size));
  return {s.b.AddInferred(kReduceWindow, {r.input, r.init}, window.ToAttributes(), {r.reducer}),
          r.bound};
}

// Compares the first two of its scalars, of which there are two of each type.
Computation* Comparator(Scope& s, const std::vector<Type>& types, Direction direction,
                        bool total_order) {
  std::vector<Shape> scalars;
  for (const Type type : types) scalars.insert(scalars.end(), 2, Shape::Scalar(type));
  return s.b.NewComputation("compare", scalars, [&](Builder& b, const Instructions& x) {
    return b.Compare(direction, x[0], x[1], total_order);
  });
}

// Adding zero makes every zero positive, for operations that would tell them apart.
Instruction* WithoutNegativeZeros(Scope& s, Value x) {
  return IsFloat(x.type()) ? s.b.Add(x.op, s.b.Like(x.op, 0)) : x.op;
}

// Factors that TF32 and bf16 hold as well, and whose products sum exactly in the result's type.
struct Factors {
  Instruction* lhs;
  Instruction* rhs;
  Type result;
  double bound;
};

Factors MakeFactors(Scope& s, Value x, const Dims& rhs_dims, int64_t terms) {
  if (x.type() == Type::kPred) x = s.Convert(x, Type::kS8);
  const double count = std::max<int64_t>(terms, 1);
  Type result = x.type();
  if (BitWidth(result) < 32 && (ExactLimit(result) < 9 * count || s.dice.OneIn(2))) {
    result = IsFloat(result) ? Type::kF32 : IsSigned(result) ? Type::kS32 : Type::kU32;
  }
  Value y = s.Input(x.type(), rhs_dims);
  if (!IsFloat(result)) return {x.op, y.op, result, kAnySize};
  const double each = std::min(256.0, std::sqrt(ExactLimit(result) / count));
  x = s.Within(x, each);
  y = s.Within(y, each);
  return {x.op, y.op, result, x.bound * y.bound * count};
}

}  // namespace

Outcome Reduce(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  return ReduceOver(s, x, s.dice.Subset(x.rank()));
}

// Combines an array with its own reductions, as softmax does.
Outcome Normalise(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const Dims reduced = s.dice.OneIn(3) ? s.dice.Subset(x.rank()) : Dims{x.rank() - 1};
  for (int64_t rounds = s.dice.Between(1, 2); rounds > 0; --rounds) {
    Value total = ReduceOver(s, x, reduced);
    if (s.dice.OneIn(4)) s.Keep(total);
    total = s.Summable(total, 2);
    x = s.Summable(s.Convert(x, total.type()), 2);
    x = {s.b.Sub(x.op, s.b.Broadcast(total.op, x.dims(), OtherDims(x.rank(), reduced))),
         IsFloat(x.type()) ? x.bound + total.bound : kAnySize};
  }
  return x;
}

// Ties go to the lower index, so the reducer commutes.
Outcome ArgMax(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const int64_t d = s.dice.Below(x.rank());
  const Shape value = Shape::Scalar(x.type());
  const Shape index = Shape::Scalar(Type::kS32);
  Computation* reducer = s.b.NewComputation(
      "argmax", {value, index, value, index}, [](Builder& b, const Instructions& p) {
        Instruction* first = b.Or(b.Gt(p[0], p[2]), b.And(b.Eq(p[0], p[2]), b.Lt(p[1], p[3])));
        return b.Tuple({b.Select(first, p[0], p[2]), b.Select(first, p[1], p[3])});
      });
  Instruction* lowest = s.b.Scalar(x.type(), x.type() == Type::kPred ? 0 : -x.bound);
  const Instructions best = s.b.Untuple(s.b.Reduce({x.op, s.b.Iota(Type::kS32, x.dims(), d)},
                                                   {lowest, s.b.Index(x.dims()[d])}, {d}, reducer));
  if (s.dice.OneIn(2)) s.Keep({best[0], x.bound});
  return Value{best[1], static_cast<double>(x.dims()[d])};
}

Outcome ReduceWindow(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  return ReduceWindows(s, x, MakeWindow(s.dice, x.dims(), true));
}

Outcome Scan(Scope& s, Value x) {
  if (x.rank() == 0 || x.count() == 0) return std::nullopt;
  const int64_t d = s.dice.Below(x.rank());
  Window window(x.rank());
  window.size[d] = x.dims()[d];
  (s.dice.OneIn(3) ? window.high : window.low)[d] = x.dims()[d] - 1;
  return ReduceWindows(s, x, window);
}

Outcome SelectAndScatter(Scope& s, Value x) {
  if (x.rank() == 0 || x.count() == 0) return std::nullopt;
  const Window window = MakeWindow(s.dice, x.dims(), false);
  const int64_t terms = Product(window.size);
  x = s.Summable(x, terms);
  Dims windows;
  for (int64_t d = 0; d < x.rank(); ++d) {
    const int64_t padded = window.low[d] + x.dims()[d] + window.high[d];
    windows.push_back((padded - window.size[d]) / window.stride[d] + 1);
  }
  const Value source = s.Summable(s.Input(x.type(), windows), terms);
  Computation* select =
      Comparator(s, {x.type()}, s.dice.OneOf({Direction::kGe, Direction::kLe}), false);
  return Value{s.b.AddInferred(kSelectAndScatter, {x.op, source.op, s.b.Scalar(x.type(), 0)},
                               window.ToAttributes(), {select, s.b.NewCombiner(kAdd, x.type())}),
               source.bound * terms};
}

Outcome Sort(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const int64_t d = s.dice.OneIn(2) ? x.rank() - 1 : s.dice.Below(x.rank());
  const bool total_order = IsFloat(x.type()) && s.dice.OneIn(2);
  Instructions operands = {total_order ? WithoutNegativeZeros(s, x) : x.op};
  std::vector<Type> types = {x.type()};
  if (s.dice.OneIn(2)) {
    operands.push_back(s.b.Iota(Type::kS32, x.dims(), d));
    types.push_back(Type::kS32);
  }
  Instruction* sorted = s.b.AddInferred(
      kSort, operands, Attributes().SetList(Attr::kDimensions, {d}).Set(Attr::kIsStable, true),
      {Comparator(s, types, s.dice.OneOf({Direction::kLt, Direction::kGt}), total_order)});
  if (operands.size() == 1) return Value{sorted, x.bound};
  s.Keep({s.b.GetTupleElement(sorted, 1), static_cast<double>(x.dims()[d])});
  return Value{s.b.GetTupleElement(sorted, 0), x.bound};
}

Outcome TopK(Scope& s, Value x) {
  if (x.rank() == 0 || x.count() == 0) return std::nullopt;
  Attributes attributes;
  attributes.Set(Attr::kK, s.dice.Size(x.dims().back())).Set(Attr::kLargest, !s.dice.OneIn(4));
  const Instructions top =
      s.b.Untuple(s.b.AddInferred(kTopK, {WithoutNegativeZeros(s, x)}, attributes));
  s.Keep({top[1], static_cast<double>(x.dims().back())});
  return Value{top[0], x.bound};
}

Outcome Dot(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const Dims order = s.dice.Permutation(x.rank());
  const int64_t contracted = x.rank() > 1 && s.dice.OneIn(5) ? 2 : 1;
  const int64_t batched = x.rank() > contracted && s.dice.OneIn(3) ? 1 : 0;
  DotDims dims = {.lhs_contracting = {order.begin(), order.begin() + contracted},
                  .lhs_batch = {order.begin() + contracted, order.begin() + contracted + batched}};
  const Dims shared = Pick(x.dims(), Concat(dims.lhs_contracting, dims.lhs_batch));
  const int64_t terms = Product(Pick(x.dims(), dims.lhs_contracting));
  const int64_t larger =
      std::max({int64_t{1}, Product(shared), x.count() / std::max<int64_t>(terms, 1)});
  const Dims rhs = Concat(shared, s.dice.Shape(s.dice.OneOf({0, 1, 1, 1, 2}),
                                               std::min<int64_t>(s.most_elements / larger, 130)));
  const Dims places = s.dice.Permutation(std::ssize(rhs));
  dims.rhs_contracting = {places.begin(), places.begin() + contracted};
  dims.rhs_batch = {places.begin() + contracted, places.begin() + contracted + batched};
  const Factors factors = MakeFactors(s, x, Pick(rhs, InversePermutation(places)), terms);
  return Value{s.b.Dot(factors.result, factors.lhs, factors.rhs, dims), factors.bound};
}

Outcome Convolution(Scope& s, Value x) {
  if (x.rank() < 3 || x.count() == 0) return std::nullopt;
  const Dims roles = s.dice.Permutation(x.rank());
  const Dims sizes = Pick(x.dims(), roles);
  const Window window = MakeWindow(s.dice, {sizes.begin() + 2, sizes.end()}, true);
  const bool groups_batch = s.dice.OneIn(6);
  const int64_t divided = sizes[groups_batch ? 0 : 1];
  const int64_t groups =
      s.dice.OneOf<int64_t>({1, 1, divided % 2 == 0 ? 2 : 1, divided <= 16 ? divided : 1});
  const int64_t inputs = groups_batch ? sizes[1] : sizes[1] / groups;
  const Dims kernel = Concat(Dims{groups * s.dice.Size(9), inputs}, window.size);
  if (Product(kernel) > s.most_elements) return std::nullopt;

  const Dims kernel_roles = s.dice.Permutation(x.rank());
  const Factors factors = MakeFactors(s, x, Pick(kernel, InversePermutation(kernel_roles)),
                                      inputs * Product(window.size));
  Attributes attributes = window.ToAttributes();
  attributes.SetList(Attr::kInputDims, roles)
      .SetList(Attr::kKernelDims, kernel_roles)
      .SetList(Attr::kOutputDims, s.dice.OneIn(2) ? roles : s.dice.Permutation(x.rank()))
      .SetList(Attr::kWindowReversal, Dims(window.size.size(), s.dice.OneIn(4) ? 1 : 0))
      .Set(Attr::kFeatureGroupCount, groups_batch ? 1 : groups)
      .Set(Attr::kBatchGroupCount, groups_batch ? groups : 1);
  Instruction* convolution =
      s.b.Add(kConvolution, Shape::Scalar(factors.result), {factors.lhs, factors.rhs}, attributes);
  convolution->shape = *InferShape(*convolution);
  return Value{convolution, factors.bound};
}

}  // namespace hlod::random
