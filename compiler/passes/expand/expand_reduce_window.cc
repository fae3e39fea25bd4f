// Turns a reduce-window that is a running reduction, as JAX writes cumsum, into kPrefix, which
// takes linear time, and any other into a pad, kWindows and a reduce. Padding does not count,
// and windows over a dilated array, as in the gradient of a pooling, visit only its elements.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/kernel/index.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/window.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The dimension, if each window reaches from its element to one end of it, and has no other extent.
std::optional<int64_t> RunningDimension(const Window& window, const Dims& dims) {
  std::optional<int64_t> running;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    const int64_t reach = window.size[d] - 1;
    const bool ends_at_element = (window.low[d] == reach && window.high[d] == 0) ||
                                 (window.low[d] == 0 && window.high[d] == reach);
    if (!ends_at_element || window.stride[d] != 1 || window.base_dilation[d] != 1) return {};
    if (reach == 0) continue;
    if (running || window.size[d] < dims[d] || window.dilation[d] != 1) return {};
    running = d;
  }
  return running;
}

Instructions Prefix(Builder& b, const Instructions& arrays, Computation* combiner,
                    int64_t dimension, bool is_reverse) {
  const Attributes attributes =
      Attributes().SetList(Attr::kDimensions, {dimension}).Set(Attr::kIsReverse, is_reverse);
  return TakeApart(b, b.AddInferred(Opcode::kPrefix, arrays, attributes, {combiner}));
}

// The reducer with its first and second values exchanged.
Computation* Flipped(Builder& b, const Computation& reducer) {
  std::vector<Shape> scalars;
  scalars.reserve(reducer.parameters.size());
  for (const Instruction* x : reducer.parameters) scalars.push_back(x->shape);
  return b.NewComputation("flipped", scalars, [&](Builder& nested, Instructions in) {
    std::rotate(in.begin(), in.begin() + std::ssize(in) / 2, in.end());
    return Inline(nested, reducer, in);
  });
}

Instructions FoldOffsets(Builder& b, const Window& window, const Instructions& inputs,
                         Instructions totals, Computation& reducer) {
  const Instructions padded =
      Each(inputs, [&](Instruction* x) { return window.Pad(b, x, b.Scalar(x->type(), 0)); });
  for (int64_t element = 0; element < window.element_count(); ++element) {
    const Dims offset = window.Offset(element);
    const Instructions values =
        Each(padded, [&](Instruction* x) { return window.At(b, x, offset); });
    const Instructions next = MapCombiner(b, reducer, Joined(totals, values));
    Instruction* counts = window.Meets(b, inputs[0]->dims(), offset);
    for (size_t i = 0; i < next.size(); ++i) totals[i] = b.Select(counts, next[i], totals[i]);
  }
  return totals;
}

// JAX writes a dilation as a `pad` with the reducer's identity. This moves one into the window, and
// returns what was padded.
Instruction* TakeInHoles(Window& window, Instruction* x, const Instruction& init, Opcode reducer) {
  const Literal* filler = x->opcode == Opcode::kPad ? SplatOf(*x->operands[1]) : nullptr;
  const Literal* start = SplatOf(init);
  const auto is_zero = [](int64_t n) { return n == 0; };
  if (filler == nullptr || start == nullptr || filler->bytes() != start->bytes() ||
      !IsIdentityOf(reducer, *filler) ||
      std::ranges::all_of(x->list(Attr::kPadInterior), is_zero) || window.HasPadding() ||
      !std::ranges::all_of(Concat(window.low, window.high), is_zero)) {
    return x;
  }
  window.low = x->list(Attr::kPadLow);
  window.high = x->list(Attr::kPadHigh);
  window.base_dilation = x->list(Attr::kPadInterior);
  for (int64_t& step : window.base_dilation) ++step;
  return x->operands[0];
}

// What a window that starts from `init` may meet in place of padding. Zeros are cheapest: a guarded
// load gives them anyway.
Instruction* FillerFor(Builder& b, Opcode reducer, const Instruction& init) {
  const Literal* start = SplatOf(init);
  return b.Constant(
      start != nullptr && IsIdentityOf(reducer, *start) ? *start : NeutralOf(reducer, init.type()));
}

// With elements `step` apart, `step` neighbouring windows start from the same element. So a
// position is a group and a phase, and a group's window is a dense one, of whose last element the
// early phases fall short.
Instruction* ReduceOverElements(Builder& b, const Window& window, Instruction* x, Instruction* init,
                                Opcode reducer, const Dims& positions) {
  const int64_t rank = x->shape.rank();
  Window dense = window;
  Dims steps(rank, 1);
  Dims first_phases(rank);
  for (int64_t d = 0; d < rank; ++d) {
    if (window.base_dilation[d] == 1 || window.stride[d] != 1 || window.dilation[d] != 1) continue;
    const int64_t step = steps[d] = std::exchange(dense.base_dilation[d], 1);
    first_phases[d] = FloorMod(step - 1 - window.low[d], step);
    dense.size[d] = CeilDiv(window.size[d], step);
    dense.low[d] = -FloorDiv(step - 1 - window.low[d], step);
    const int64_t groups = CeilDiv(first_phases[d] + positions[d], step);
    dense.high[d] = groups + dense.size[d] - 1 - x->dims()[d] - dense.low[d];
  }
  Instruction* neutral = FillerFor(b, reducer, *init);
  Instruction* terms = dense.All(b, dense.Pad(b, x, neutral));
  if (Product(steps) == 1) return b.Reduce(terms, init, OffsetDims(rank), reducer);

  Dims phased;
  Dims mapping;
  Dims joined;
  for (int64_t d = 0; d < rank; ++d) {
    mapping.push_back(2 * d);
    phased.insert(phased.end(), {terms->dims()[d], steps[d]});
    joined.push_back(terms->dims()[d] * steps[d]);
  }
  const Dims offsets = OtherDims(3 * rank, Iota(2 * rank));
  terms = b.Broadcast(terms, Concat(phased, dense.size), Concat(mapping, offsets));
  for (int64_t d = 0; d < rank; ++d) {
    if (window.size[d] % steps[d] == 0) continue;
    const auto along = [&](int64_t dimension) {
      return b.Iota(Type::kS64, terms->dims(), dimension);
    };
    Instruction* scaled = b.Mul(along(offsets[d]), b.IntegerLike(along(offsets[d]), steps[d]));
    Instruction* beyond = b.Sub(scaled, along(2 * d + 1));
    terms = b.Select(b.Le(beyond, b.IntegerLike(beyond, window.size[d] - steps[d])), terms,
                     b.Broadcast(neutral, terms->dims()));
  }
  Dims limits = positions;
  for (int64_t d = 0; d < rank; ++d) limits[d] += first_phases[d];
  return b.Slice(b.Reshape(b.Reduce(terms, init, offsets, reducer), joined), first_phases, limits);
}

// Windows that overlap have the totals of their lines in common. This reduces `x` along each
// dimension in which that saves work, and takes that dimension out of the window.
Instruction* ReduceSharedLines(Builder& b, Window& window, Instruction* x, const Instruction& init,
                               Opcode reducer, const Dims& positions) {
  constexpr double kTermsForAStore = 16;
  for (int64_t d = 0; d < std::ssize(positions) && Product(window.base_dilation) == 1; ++d) {
    Dims lines = x->dims();
    lines[d] = positions[d];
    const auto size = static_cast<double>(window.size[d]);
    const double whole = static_cast<double>(Product(positions)) * window.element_count();
    const double split = Product(lines) * (size + kTermsForAStore) + whole / size;
    if (split >= whole) continue;
    Window line = Window::Dense(Dims(positions.size(), 1));
    for (const auto field :
         {&Window::size, &Window::stride, &Window::low, &Window::high, &Window::dilation}) {
      std::swap((line.*field)[d], (window.*field)[d]);
    }
    x = ReduceOverElements(b, line, x, FillerFor(b, reducer, init), reducer, lines);
  }
  return x;
}

Instructions ReduceWindows(const Instruction& reduce, Builder& b) {
  const size_t count = reduce.operands.size() / 2;
  Instructions inputs = OperandRange(reduce, 0, count);
  const Instructions inits = OperandRange(reduce, count, count);
  Computation& reducer = *reduce.called[0];
  Window window = Window::Of(reduce);
  const Instructions starts =
      Each(inits, [&](Instruction* x) { return b.Broadcast(x, Leaves(reduce.shape)[0]->dims); });

  const std::optional<Opcode> known = KnownReducer(reducer);
  if (const std::optional<int64_t> d = RunningDimension(window, inputs[0]->dims())) {
    const bool is_reverse = window.low[*d] == 0;
    if (known || !is_reverse) return RunningReduction(b, inputs, starts, reducer, *d, is_reverse);
    // A window is read from its low end, and a reverse prefix from the high one.
    return MapCombiner(b, reducer,
                       Joined(starts, Prefix(b, inputs, Flipped(b, reducer), *d, true)));
  }
  if (known) {
    Instruction* x = TakeInHoles(window, inputs[0], *inits[0], *known);
    x = b.Convert(x, AccumulatorType(*known, x->type()));
    Instruction* init = Widen(b, inits[0], x->type());
    x = ReduceSharedLines(b, window, x, *init, *known, starts[0]->dims());
    x = ReduceOverElements(b, window, x, init, *known, starts[0]->dims());
    return Instructions{b.Convert(x, inits[0]->type())};
  }
  if (window.element_count() <= kMaxUnrolledWindow)
    return FoldOffsets(b, window, inputs, starts, reducer);
  const Dims dims = inputs[0]->dims();
  const Dims offsets = OffsetDims(std::ssize(dims));
  for (size_t i = 0; i < count; ++i) inputs[i] = window.All(b, window.Pad(b, inputs[i], inits[i]));
  if (window.HasPadding())
    return ReduceWhere(b, window.AllMeet(b, dims), inputs, inits, offsets, reducer);
  return TakeApart(b, b.Reduce(inputs, inits, offsets, &reducer));
}

}  // namespace

Instructions RunningReduction(Builder& b, const Instructions& inputs, const Instructions& inits,
                              Computation& reducer, int64_t dimension, bool is_reverse) {
  const std::optional<Opcode> known = KnownReducer(reducer);
  if (!known)
    return MapCombiner(b, reducer,
                       Joined(inits, Prefix(b, inputs, &reducer, dimension, is_reverse)));

  const Type type = AccumulatorType(*known, inputs[0]->type());
  Instruction* x = b.Convert(inputs[0], type);
  Instruction* init = b.Convert(inits[0], type);
  // An identity matters only to the sign of zero, and is cheaper to apply while reading the input.
  const Literal* scalar = SplatOf(*inits[0]);
  const bool is_identity = scalar && IsIdentityOf(*known, *scalar);
  if (is_identity) x = b.Binary(*known, init, x);
  x = Prefix(b, {x}, b.NewCombiner(*known, type), dimension, is_reverse)[0];
  if (!is_identity) x = b.Binary(*known, init, x);
  return Instructions{b.Convert(x, inputs[0]->type())};
}

Status ExpandReduceWindows(Module& module) {
  return Rewrite(module, {Opcode::kReduceWindow}, [](Instruction& reduce, Builder& b) {
    return Assemble(b, reduce.shape, ReduceWindows(reduce, b));
  });
}

}  // namespace hlod::passes
