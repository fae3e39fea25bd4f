// The moves that add views, slices, gathers and updates to a random module.
#include <algorithm>

#include "tests/random/scope.h"

namespace hlod::random {
namespace {

Type IndexType(Dice& dice) {
  return dice.OneIn(4) ? dice.OneOf({Type::kS64, Type::kU32, Type::kS16}) : Type::kS32;
}

// The sizes of a box inside `dims`, whole in about half of them.
Dims BoxIn(Dice& dice, Dims dims) {
  for (int64_t& size : dims) {
    if (size > 0 && dice.OneIn(2)) size = dice.Size(size);
  }
  return dims;
}

// Some lie outside the array, to be clamped.
Instructions Starts(Scope& s, const Dims& dims) {
  const Type type = IndexType(s.dice);
  Instructions starts;
  for (const int64_t size : dims) starts.push_back(s.Indices(type, {}, -1, size));
  return starts;
}

// What gather and scatter share: index vectors, and the array of the windows that they point to.
struct Indexing {
  Instruction* indices;
  Attributes attributes;
  Dims window;
  Dims windows;
  int64_t vectors;
};

Indexing MakeIndexing(Scope& s, const Dims& dims) {
  const int64_t rank = std::ssize(dims);
  const Dims indexed = s.dice.Subset(rank);
  const Dims others = OtherDims(rank, indexed);
  const Dims batching = !others.empty() && s.dice.OneIn(5) ? Dims{others[0]} : Dims{};
  Dims window = s.dice.OneIn(3) ? BoxIn(s.dice, dims) : dims;
  Dims collapsed;
  int64_t longest = 0;
  for (const int64_t d : indexed) {
    window[d] = s.dice.OneIn(3) ? s.dice.Size(dims[d]) : 1;
    if (window[d] == 1 && !s.dice.OneIn(4)) collapsed.push_back(d);
    longest = std::max(longest, dims[d] - window[d]);
  }
  const Dims paired = Pick(dims, batching);
  for (const int64_t d : batching) window[d] = 1;
  const int64_t room = s.most_elements / Product(window) / Product(paired);
  const Dims batch = Concat(paired, s.dice.Shape(s.dice.OneOf({0, 1, 1, 1, 2}), room));
  const Dims spans = Pick(window, OtherDims(rank, collapsed, batching));

  // The window's dimensions are mostly the last, and otherwise anywhere among those of the batch.
  const int64_t all = std::ssize(batch) + std::ssize(spans);
  Dims places = s.dice.OneIn(4) ? s.dice.Permutation(all) : Iota(all);
  std::sort(places.begin(), places.begin() + std::ssize(batch));
  std::sort(places.begin() + std::ssize(batch), places.end());

  const int64_t vector_dim = s.dice.OneIn(4) ? std::ssize(paired) : std::ssize(batch);
  Dims index_dims = batch;
  if (indexed.size() > 1 || vector_dim < std::ssize(batch) || s.dice.OneIn(2)) {
    index_dims.insert(index_dims.begin() + vector_dim, std::ssize(indexed));
  }
  Attributes attributes;
  attributes.SetList(Attr::kWindowDims, {places.begin() + std::ssize(batch), places.end()})
      .SetList(Attr::kCollapsedDims, collapsed)
      .SetList(Attr::kIndexMap, Pick(indexed, s.dice.Permutation(std::ssize(indexed))))
      .SetList(Attr::kOperandBatchingDims, batching)
      .SetList(Attr::kIndicesBatchingDims, Dims(batching.size(), 0))
      .Set(Attr::kIndexVectorDim, vector_dim);
  return {s.Indices(IndexType(s.dice), index_dims, -1, longest + 1), attributes, window,
          Pick(Concat(batch, spans), InversePermutation(places)), Product(batch)};
}

}  // namespace

Outcome Broadcast(Scope& s, Value x) {
  if (x.rank() >= 4) return std::nullopt;
  const int64_t added = s.dice.Between(0, x.rank());
  Dims dims = x.dims();
  dims.insert(dims.begin() + added, s.dice.Size(s.most_elements / std::max<int64_t>(x.count(), 1)));
  return Value{s.b.Broadcast(x.op, dims, OtherDims(x.rank() + 1, Dims{added})), x.bound};
}

Outcome Concatenate(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const int64_t d = s.dice.Below(x.rank());
  Instructions parts = {x.op};
  double bound = x.bound;
  for (int64_t more = s.dice.OneOf({1, 1, 2, 3}); more > 0; --more) {
    Dims dims = x.dims();
    dims[d] = s.dice.OneIn(20) ? 0 : s.dice.Size(dims[d]);
    const Value part = s.dice.OneIn(2) ? s.Partner(x) : s.Input(x.type(), dims);
    parts.insert(parts.begin() + s.dice.Between(0, std::ssize(parts)), part.op);
    bound = std::max(bound, part.bound);
  }
  return Value{s.b.Concatenate(parts, d), bound};
}

Outcome DynamicSlice(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const Instructions starts = Starts(s, x.dims());
  return Value{s.b.DynamicSlice(x.op, starts, BoxIn(s.dice, x.dims())), x.bound};
}

Outcome DynamicUpdateSlice(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  const Dims box = BoxIn(s.dice, x.dims());
  // An update that reads the array itself must not see its own writes.
  const Value update = s.dice.OneIn(2)
                           ? s.Input(x.type(), box)
                           : Value{s.b.DynamicSlice(x.op, Starts(s, x.dims()), box), x.bound};
  return Value{s.b.DynamicUpdateSlice(x.op, update.op, Starts(s, x.dims())),
               std::max(x.bound, update.bound)};
}

Outcome Gather(Scope& s, Value x) {
  if (x.rank() == 0 || x.count() == 0) return std::nullopt;
  Indexing indexing = MakeIndexing(s, x.dims());
  indexing.attributes.SetList(Attr::kSliceSizes, indexing.window);
  return Value{s.b.AddInferred(Opcode::kGather, {x.op, indexing.indices}, indexing.attributes),
               x.bound};
}

Outcome Scatter(Scope& s, Value x) {
  if (x.rank() == 0 || x.count() == 0) return std::nullopt;
  Indexing indexing = MakeIndexing(s, x.dims());
  using enum Opcode;
  const Opcode opcode = s.dice.OneOf({kAdd, kAdd, kMaximum, kMinimum, kCopy});
  const int64_t terms = opcode == kAdd ? indexing.vectors + 1 : 1;
  x = s.Summable(x, terms);
  Value updates = s.Summable(s.Input(x.type(), indexing.windows), terms);
  if (opcode != kCopy) {
    return Value{s.b.AddInferred(kScatter, {x.op, indexing.indices, updates.op},
                                 indexing.attributes, {s.b.NewCombiner(opcode, x.type())}),
                 IsFloat(x.type()) ? terms * std::max(x.bound, updates.bound) : kAnySize};
  }
  // Windows that overwrite may meet, so all write the same.
  updates = s.Input(x.type(), {});
  const Shape scalar = Shape::Scalar(x.type());
  Computation* overwrite = s.b.NewComputation(
      "overwrite", {scalar, scalar}, [](Builder&, const Instructions& pair) { return pair[1]; });
  return Value{s.b.AddInferred(
                   kScatter, {x.op, indexing.indices, s.b.Broadcast(updates.op, indexing.windows)},
                   indexing.attributes, {overwrite}),
               std::max(x.bound, updates.bound)};
}

Outcome Pad(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  Dims low(x.rank());
  Dims high(x.rank());
  Dims interior(x.rank());
  for (const int64_t d : s.dice.Subset(x.rank())) {
    const int64_t most_cut = std::min<int64_t>(x.dims()[d] / 2, 2);
    low[d] = s.dice.Between(-most_cut, 4);
    high[d] = s.dice.Between(-most_cut, 4);
    interior[d] = s.dice.OneOf({0, 0, 0, 1, 2});
  }
  const Value padding = s.Input(x.type(), {});
  return Value{s.b.Pad(x.op, padding.op, low, high, interior), std::max(x.bound, padding.bound)};
}

Outcome Reshape(Scope& s, Value x) {
  if (x.count() == 0) return Value{s.b.Reshape(x.op, {s.dice.Size(5), 0}), x.bound};
  // Deals the prime factors of the count out among the dimensions.
  Dims dims(s.dice.Between(1, 4), 1);
  int64_t rest = x.count();
  for (int64_t factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) dims[s.dice.Below(dims.size())] *= factor;
  }
  return Value{s.b.Reshape(x.op, dims), x.bound};
}

Outcome Reverse(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  return Value{s.b.Reverse(x.op, s.dice.Subset(x.rank())), x.bound};
}

Outcome Slice(Scope& s, Value x) {
  if (x.rank() == 0) return std::nullopt;
  Dims starts(x.rank());
  Dims limits = x.dims();
  Dims strides(x.rank(), 1);
  for (const int64_t d : s.dice.Subset(x.rank())) {
    const int64_t size = limits[d] == 0 || s.dice.OneIn(30) ? 0 : s.dice.Size(limits[d]);
    starts[d] = s.dice.Between(0, limits[d] - size);
    limits[d] = starts[d] + size;
    strides[d] = s.dice.OneOf({1, 1, 1, 2, 3});
  }
  return Value{s.b.Slice(x.op, starts, limits, strides), x.bound};
}

Outcome Transpose(Scope& s, Value x) {
  if (x.rank() < 2) return std::nullopt;
  return Value{s.b.Transpose(x.op, s.dice.Permutation(x.rank())), x.bound};
}

}  // namespace hlod::random
