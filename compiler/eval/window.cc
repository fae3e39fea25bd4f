// Operations on sliding windows, and running reductions. All windows advance together: for each
// offset in the window, one pass combines that element of every window that has one.
#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "compiler/eval/element_function.h"
#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"
#include "support/ranges.h"

namespace hlod::eval {
namespace {

// The windows for which one offset meets an element, rather than padding or a hole.
struct Overlap {
  Dims dims;
  View input;
  View windows;
};

std::optional<Overlap> FindOverlap(const Operation& op, const Dims& input, const Dims& windows,
                                   const Dims& offset) {
  Overlap overlap = {Dims(input.size()), View::RowMajor(input), View::RowMajor(windows)};
  for (size_t d = 0; d < input.size(); ++d) {
    // Window w meets position w * stride + shift of the dilated input, if that is a multiple of
    // `spread`. Such windows come at a regular distance.
    const int64_t stride = op.list(Attr::kWindowStride)[d];
    const int64_t spread = op.list(Attr::kBaseDilation)[d];
    const __int128 shift =
        __int128{offset[d]} * op.list(Attr::kWindowDilation)[d] - op.list(Attr::kPadLow)[d];
    const int64_t common = std::gcd(stride, spread);
    const __int128 room = __int128{input[d] - 1} * spread - shift;
    if (room < 0 || shift % common != 0) return std::nullopt;
    const __int128 last = std::min<__int128>(windows[d] - 1, room / stride);
    __int128 first = shift < 0 ? (stride - 1 - shift) / stride : 0;
    while (first <= last && (first * stride + shift) % spread != 0) ++first;
    if (first > last) return std::nullopt;

    overlap.dims[d] = (last - first) / (spread / common) + 1;
    overlap.input.offset += (first * stride + shift) / spread * overlap.input.strides[d];
    overlap.windows.offset += first * overlap.windows.strides[d];
    if (overlap.dims[d] == 1) continue;
    overlap.input.strides[d] *= stride / common;
    overlap.windows.strides[d] *= spread / common;
  }
  return overlap;
}

Status ForEachOverlap(const Operation& op, const Dims& input, const Dims& windows,
                      absl::FunctionRef<Status(const Overlap&)> visit) {
  if (Contains(input, 0) || Contains(windows, 0)) return OkStatus();
  const Dims& size = op.list(Attr::kWindowSize);
  RETURN_IF_ERROR(
      op.budget().Spend(std::accumulate(size.begin(), size.end(), 1.0, std::multiplies())));
  for (Odometer offset(size); !offset.done(); offset.Next()) {
    RETURN_IF_ERROR(op.budget().CheckClock());
    if (const auto overlap = FindOverlap(op, input, windows, offset.index())) {
      RETURN_IF_ERROR(visit(*overlap));
    }
  }
  return OkStatus();
}

// result = function(first..., second...), in the place of `first` or `second`.
Status Combine(ElementFunction& function, const std::vector<Literal>& first,
               const std::vector<Literal>& second, std::vector<Literal>& result) {
  OutputPointers out;
  InputPointers in;
  for (Literal& array : result) out.push_back(array.mutable_bytes().data());
  for (const Literal& array : first) in.push_back(array.bytes().data());
  for (const Literal& array : second) in.push_back(array.bytes().data());
  return function.Apply(in, out, result[0].element_count());
}

std::vector<Literal> ExtractAll(const std::vector<Literal>& arrays, const View& view,
                                const Dims& dims) {
  return Mapped(arrays, [&](const Literal& array) { return Extract(array, view, dims); });
}

struct Scan {
  int64_t dimension;
  bool is_reverse;
  bool total_comes_first;  // Among the function's arguments.
};

// Replaces each element by the reduction of those up to it.
Status RunningReduce(std::vector<Literal>& arrays, const Scan& scan, ElementFunction& function) {
  const size_t count = arrays.size();
  const int64_t length = arrays[0].dims()[scan.dimension];
  const int64_t lanes = arrays[0].element_count() / length;
  const Dims order = ToFront(arrays[0].shape().rank(), scan.dimension);
  OutputPointers out;
  Dims steps;
  for (Literal& array : arrays) {
    array = Transpose(array, order);
    const int64_t layer = lanes * ByteWidth(array.type());
    out.push_back(array.mutable_bytes().data() + (scan.is_reverse ? (length - 1) * layer : 0));
    steps.push_back(scan.is_reverse ? -layer : layer);
  }
  InputPointers in(2 * count);
  const size_t totals = scan.total_comes_first ? 0 : count;
  for (int64_t i = 1; i < length; ++i) {
    for (size_t k = 0; k < count; ++k) {
      in[totals + k] = out[k];
      out[k] += steps[k];
      in[count - totals + k] = out[k];
    }
    RETURN_IF_ERROR(function.Apply(in, out, lanes));
  }
  for (Literal& array : arrays) array = Transpose(array, InversePermutation(order));
  return OkStatus();
}

// Recognises windows that each reach from their element to one end of a dimension.
std::optional<Scan> AsScan(const Operation& op) {
  std::optional<Scan> scan;
  const Dims& dims = op.operands[0].dims();
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    const int64_t size = op.list(Attr::kWindowSize)[d];
    const int64_t low = op.list(Attr::kPadLow)[d];
    const int64_t high = op.list(Attr::kPadHigh)[d];
    if (op.list(Attr::kWindowStride)[d] != 1 || op.list(Attr::kBaseDilation)[d] != 1) return {};
    if (size == 1 && low == 0 && high == 0) continue;
    const bool is_reverse = low == 0 && high == size - 1;
    if (scan || size < dims[d] || op.list(Attr::kWindowDilation)[d] != 1) return {};
    if (!is_reverse && !(low == size - 1 && high == 0)) return {};
    scan = Scan{d, is_reverse, !is_reverse};
  }
  return scan;
}

using Reduction = absl::FunctionRef<StatusOr<std::vector<Literal>>(ElementFunction&)>;

// Runs `reduction` on the operands with the instruction's function; sums of floats in doubles.
StatusOr<Literal> WithWideSums(Operation& op, Reduction reduction) {
  const Type type = op.operands[0].type();
  if (op.function().commutative_op() != Opcode::kAdd || !IsFloat(RealPart(type))) {
    ASSIGN_OR_RETURN(std::vector<Literal> results, reduction(op.function()));
    return op.Results(std::move(results));
  }
  const Type wide = IsComplex(type) ? Type::kC128 : Type::kF64;
  const double elements =
      op.operands[0].element_count() + 3.0 * Leaves(op.instruction.shape)[0]->element_count();
  RETURN_IF_ERROR(op.budget().Fit(elements * ByteWidth(wide)));
  for (Literal& operand : op.operands) operand = Convert(operand, wide);
  ElementFunction add(Opcode::kAdd, wide, op.interpreter);
  ASSIGN_OR_RETURN(const std::vector<Literal> sums, reduction(add));
  return op.Results({Convert(sums[0], type)});
}

StatusOr<std::vector<Literal>> ReduceWindows(Operation& op, ElementFunction& function) {
  const size_t count = op.operands.size() / 2;
  const Dims& dims = Leaves(op.instruction.shape)[0]->dims;
  const std::optional<Scan> scan = AsScan(op);
  std::vector<Literal> inputs(count);
  std::ranges::move(std::span(op.operands).first(count), inputs.begin());
  std::vector<Literal> totals;
  for (const Literal& init : std::span(op.operands).last(count))
    totals.push_back(Repeat(init, dims));

  if (scan) {
    RETURN_IF_ERROR(RunningReduce(inputs, *scan, function));
    RETURN_IF_ERROR(Combine(function, totals, inputs, totals));
    return totals;
  }
  RETURN_IF_ERROR(ForEachOverlap(op, inputs[0].dims(), dims, [&](const Overlap& overlap) {
    std::vector<Literal> part = ExtractAll(totals, overlap.windows, overlap.dims);
    RETURN_IF_ERROR(Combine(function, part, ExtractAll(inputs, overlap.input, overlap.dims), part));
    for (size_t k = 0; k < count; ++k) Insert(part[k], totals[k], overlap.windows);
    return OkStatus();
  }));
  return totals;
}

// The position of the element that each window selects, or -1 if it has only padding.
StatusOr<Literal> SelectInWindows(const Operation& op) {
  const Literal& input = op.operands[0];
  const Dims& windows = op.operands[1].dims();
  RETURN_IF_ERROR(op.budget().Fit(8.0 * input.element_count() + 40.0 * Product(windows)));
  Literal positions = Literal::Uninitialized(Type::kS64, input.dims());
  std::ranges::generate(positions.mutable_data<int64_t>(),
                        [next = int64_t{0}]() mutable { return next++; });
  Literal selected = Repeat(Literal::FromInteger(Type::kS64, -1), windows);

  RETURN_IF_ERROR(ForEachOverlap(op, input.dims(), windows, [&](const Overlap& overlap) {
    const Literal later = Extract(positions, overlap.input, overlap.dims);
    Literal earlier = Extract(selected, overlap.windows, overlap.dims);
    const std::span<int64_t> best = earlier.mutable_data<int64_t>();
    for (size_t i = 0; i < best.size(); ++i) {
      if (best[i] < 0) best[i] = later.data<int64_t>()[i];
    }
    Literal values = Literal::Uninitialized(input.type(), overlap.dims);
    Take(input.data<char>().data(), best, ByteWidth(input.type()), values.mutable_bytes().data());
    std::vector<Literal> keep = {Literal::Uninitialized(Type::kPred, overlap.dims)};
    RETURN_IF_ERROR(
        Combine(op.function(0), {values}, {Extract(input, overlap.input, overlap.dims)}, keep));
    for (size_t i = 0; i < best.size(); ++i) {
      if (keep[0].bytes()[i] == 0) best[i] = later.data<int64_t>()[i];
    }
    Insert(earlier, selected, overlap.windows);
    return OkStatus();
  }));
  return selected;
}

}  // namespace

StatusOr<Literal> EvalReduceWindow(Operation& op) {
  return WithWideSums(op, [&](ElementFunction& function) { return ReduceWindows(op, function); });
}

StatusOr<Literal> EvalPrefix(Operation& op) {
  const Scan scan = {op.list(Attr::kDimensions)[0], op.flag(Attr::kIsReverse), true};
  return WithWideSums(op, [&](ElementFunction& function) -> StatusOr<std::vector<Literal>> {
    RETURN_IF_ERROR(RunningReduce(op.operands, scan, function));
    return std::move(op.operands);
  });
}

StatusOr<Literal> EvalSelectAndScatter(Operation& op) {
  ASSIGN_OR_RETURN(const Literal selected, SelectInWindows(op));
  Literal result = Repeat(op.operands[2], op.dims());
  ElementFunction& scatter = op.function(1);
  const int64_t width = ByteWidth(op.type());
  char* out = result.mutable_bytes().data();
  const char* source = op.operands[1].bytes().data();
  for (const int64_t position : selected.data<int64_t>()) {
    if (position >= 0) {
      char* target = out + position * width;
      RETURN_IF_ERROR(scatter.Apply({target, source}, {target}, 1));
    }
    source += width;
  }
  return result;
}

StatusOr<Literal> EvalWindows(Operation& op) {
  const Dims strides = RowMajorStrides(op.operands[0].dims());
  const size_t rank = strides.size();
  View view = {0, Dims(2 * rank)};
  for (size_t d = 0; d < rank; ++d) {
    if (op.dims()[d] > 1) view.strides[d] = strides[d] * op.list(Attr::kWindowStride)[d];
    if (op.dims()[rank + d] > 1) {
      view.strides[rank + d] = strides[d] * op.list(Attr::kWindowDilation)[d];
    }
  }
  return Extract(op.operands[0], view, op.dims());
}

}  // namespace hlod::eval
