// reduce and map. Only a reducer that is known to commute has its elements reordered.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "compiler/eval/element_function.h"
#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"
#include "support/ranges.h"

namespace hlod::eval {
namespace {

// An array seen as [outer, reduced, inner].
struct Fold {
  int64_t outer;
  int64_t reduced;
  int64_t inner;

  int64_t lanes() const { return outer * inner; }
};

// Transposes the inputs if the reduced dimensions are not next to one another.
Fold Arrange(std::vector<Literal>& inputs, Dims reduced) {
  const Dims dims = inputs[0].dims();
  std::ranges::sort(reduced);
  std::erase_if(reduced, [&](int64_t d) { return dims[d] == 1; });
  const int64_t size = Product(Pick(dims, reduced));
  const int64_t lanes = inputs[0].element_count() / size;
  if (reduced.empty()) return {1, 1, lanes};
  const int64_t outer = Product(std::span(dims).first(reduced.front()));
  const int64_t inner = Product(std::span(dims).subspan(reduced.back() + 1));
  if (outer * inner == lanes) return {outer, size, inner};
  const Dims order = Concat(reduced, OtherDims(std::ssize(dims), reduced));
  for (Literal& input : inputs) input = Transpose(input, order);
  return {1, size, lanes};
}

template <typename T>
double SumRow(const T* row, int64_t size) {
  // Independent sums, which the compiler keeps in vector registers. Only -0 leaves -0 unchanged.
  std::array<double, 16> sums;
  sums.fill(-0.0);
  int64_t i = 0;
  for (; i + std::ssize(sums) <= size; i += std::ssize(sums)) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += row[i + j];
  }
  const double most = i == 0 ? -0.0 : std::accumulate(sums.begin(), sums.end(), -0.0);
  return std::accumulate(row + i, row + size, most);
}

template <typename T>
void AddTo(const T* in, const Fold& fold, double* sums) {
  for (int64_t o = 0; o < fold.outer; ++o, sums += fold.inner) {
    if (fold.inner == 1) {
      *sums += SumRow(in + o * fold.reduced, fold.reduced);
      continue;
    }
    for (int64_t r = 0; r < fold.reduced; ++r) {
      const T* row = in + (o * fold.reduced + r) * fold.inner;
      for (int64_t i = 0; i < fold.inner; ++i) sums[i] += row[i];
    }
  }
}

// Sums of floats are kept in doubles, and rounded once.
StatusOr<Literal> Sum(const Literal& input, const Literal& init, Fold fold, Budget& budget) {
  const Type type = input.type();
  const bool is_double = RealPart(type) == Type::kF64;
  const bool is_native = is_double || RealPart(type) == Type::kF32;
  RETURN_IF_ERROR(budget.Spend(input.element_count()));
  RETURN_IF_ERROR(budget.Fit(16.0 * fold.lanes() + (is_native ? 0 : 4.0 * input.element_count())));
  Literal sums = Repeat(Convert(init, IsComplex(type) ? Type::kC128 : Type::kF64), {fold.lanes()});
  if (IsComplex(type)) fold.inner *= 2;
  double* out = sums.mutable_data<double>().data();
  if (is_double) {
    AddTo(input.data<double>().data(), fold, out);
  } else {
    AddTo((is_native ? input : Convert(input, Type::kF32)).data<float>().data(), fold, out);
  }
  return Convert(sums, type);
}

// Reduces each long row by laying its parts over one another.
Status FoldRowsCommuting(const Literal& input, const Fold& fold, ElementFunction& function,
                         Literal& totals) {
  const int64_t width = ByteWidth(input.type());
  char* out = totals.mutable_bytes().data();
  BlockBuffer buffer;
  char* partial = buffer.bytes;
  for (int64_t o = 0; o < fold.outer; ++o, out += width) {
    const char* row = input.bytes().data() + o * fold.reduced * width;
    int64_t size = std::min(kBlock, fold.reduced);
    std::copy_n(row, size * width, partial);
    for (int64_t i = size; i < fold.reduced; i += size) {
      RETURN_IF_ERROR(
          function.Apply({partial, row + i * width}, {partial}, std::min(size, fold.reduced - i)));
    }
    while (size > 1) {
      const int64_t half = size / 2;
      size -= half;
      RETURN_IF_ERROR(function.Apply({partial, partial + size * width}, {partial}, half));
    }
    RETURN_IF_ERROR(function.Apply({out, partial}, {out}, 1));
  }
  return OkStatus();
}

// Folds `length` elements, `step` apart, into each total; lane i begins at first_of(i). A block of
// lanes advances together.
Status FoldLanes(const std::vector<Literal>& inputs, absl::FunctionRef<int64_t(int64_t)> first_of,
                 int64_t length, int64_t step, ElementFunction& function,
                 std::vector<Literal>& totals) {
  const size_t count = inputs.size();
  const int64_t lanes = totals[0].element_count();
  std::vector<BlockBuffer> gathered(count);
  InputPointers in(2 * count);
  OutputPointers out(count);
  Dims firsts;
  for (int64_t lane = 0; lane < lanes; lane += kBlock) {
    firsts.resize(std::min(kBlock, lanes - lane));
    for (size_t i = 0; i < firsts.size(); ++i) firsts[i] = first_of(lane + i);
    const bool is_contiguous = firsts.back() - firsts.front() == std::ssize(firsts) - 1;
    for (size_t k = 0; k < count; ++k) {
      in[k] = out[k] = totals[k].mutable_bytes().data() + lane * ByteWidth(totals[k].type());
    }
    for (int64_t r = 0; r < length; ++r) {
      for (size_t k = 0; k < count; ++k) {
        const int64_t width = ByteWidth(inputs[k].type());
        const char* layer = inputs[k].bytes().data() + r * step * width;
        if (!is_contiguous) Take(layer, firsts, width, gathered[k].bytes);
        in[count + k] = is_contiguous ? layer + firsts[0] * width : gathered[k].bytes;
      }
      RETURN_IF_ERROR(function.Apply(in, out, std::ssize(firsts)));
    }
  }
  return OkStatus();
}

// Folds the elements from `start` on into the totals, one after another.
Status FoldInOrder(const std::vector<Literal>& inputs, const Fold& fold, int64_t start,
                   ElementFunction& function, std::vector<Literal>& totals) {
  const auto first_of = [&](int64_t lane) {
    return (lane / fold.inner * fold.reduced + start) * fold.inner + lane % fold.inner;
  };
  return FoldLanes(inputs, first_of, fold.reduced - start, fold.inner, function, totals);
}

// With few lanes and many elements, stretches of each lane are reduced side by side first.
Status FoldInStretches(const std::vector<Literal>& inputs, const Fold& fold,
                       ElementFunction& function, std::vector<Literal>& totals) {
  const int64_t stretches = kBlock / fold.lanes();
  // An odd length keeps the stretches out of one another's cache sets.
  const int64_t length = (fold.reduced / stretches - 1) | 1;
  const Dims dims = {fold.outer, stretches, fold.inner};
  const View heads = {0, {fold.reduced * fold.inner, length * fold.inner, 1}};
  auto partials = Mapped(inputs, [&](const Literal& x) { return Extract(x, heads, dims); });
  const auto second_of = [&](int64_t lane) {
    const int64_t stretch = lane / fold.inner;
    return heads.Position(Dims{stretch / stretches, stretch % stretches, lane % fold.inner}) +
           fold.inner;
  };
  RETURN_IF_ERROR(FoldLanes(inputs, second_of, length - 1, fold.inner, function, partials));
  RETURN_IF_ERROR(FoldInOrder(partials, {fold.outer, stretches, fold.inner}, 0, function, totals));
  return FoldInOrder(inputs, fold, stretches * length, function, totals);
}

Status FoldAll(const std::vector<Literal>& inputs, const Fold& fold, ElementFunction& function,
               std::vector<Literal>& totals) {
  if (function.commutative_op() && fold.inner == 1 && fold.reduced >= kBlock) {
    return FoldRowsCommuting(inputs[0], fold, function, totals[0]);
  }
  if (fold.lanes() <= kBlock / 8 && fold.reduced >= 16 * kBlock) {
    return FoldInStretches(inputs, fold, function, totals);
  }
  return FoldInOrder(inputs, fold, 0, function, totals);
}

}  // namespace

StatusOr<Literal> EvalReduce(Operation& op) {
  const size_t count = op.operands.size() / 2;
  const Dims& dims = Leaves(op.instruction.shape)[0]->dims;
  std::vector<Literal> inputs(op.operands.begin(), op.operands.begin() + count);
  std::vector<Literal> totals;
  for (const Literal& init : std::span(op.operands).last(count))
    totals.push_back(Repeat(init, dims));
  if (inputs[0].element_count() == 0) return op.Results(std::move(totals));

  const Fold fold = Arrange(inputs, op.list(Attr::kDimensions));
  ElementFunction& function = op.function();
  if (function.commutative_op() == Opcode::kAdd && IsFloat(RealPart(inputs[0].type()))) {
    ASSIGN_OR_RETURN(const Literal sums, Sum(inputs[0], op.operands[1], fold, op.budget()));
    return op.Results({Reshape(sums, dims)});
  }
  RETURN_IF_ERROR(FoldAll(inputs, fold, function, totals));
  return op.Results(std::move(totals));
}

StatusOr<Literal> EvalMap(Operation& op) {
  Literal result = Literal::Uninitialized(op.type(), op.dims());
  InputPointers in;
  for (const Literal& operand : op.operands) in.push_back(operand.bytes().data());
  RETURN_IF_ERROR(op.function().Apply(in, {result.mutable_bytes().data()}, result.element_count()));
  return result;
}

}  // namespace hlod::eval
