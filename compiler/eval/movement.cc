// Operations that only move elements, and iota.
#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

// Where a box of `sizes` begins in `array`, moved so that it lies inside.
View ClampedBox(const Literal& array, std::span<const Literal> indices, const Dims& sizes) {
  Dims starts(sizes.size());
  for (size_t d = 0; d < sizes.size(); ++d) {
    const Literal& index = indices[d];
    const int64_t start = index.IntegerAt(0);
    const int64_t last = array.dims()[d] - sizes[d];
    starts[d] = start < 0 && IsUnsigned(index.type()) ? last : std::clamp<int64_t>(start, 0, last);
  }
  return View::At(array.dims(), starts);
}

Dims MajorToMinor(const Shape& shape) {
  Dims order = shape.minor_to_major();
  std::ranges::reverse(order);
  return order;
}

// Regroups the bits of elements, low bits first, where one of the types is narrower than a byte.
Literal RepackBits(const Literal& from, Type type, const Dims& dims) {
  Literal result = Literal::Zeros(Shape::Array(type, dims));
  const std::span<const uint8_t> in = from.data<uint8_t>();
  const std::span<uint8_t> out = result.mutable_data<uint8_t>();
  const int in_bits = std::min(BitWidth(from.type()), 8);
  const int out_bits = std::min(BitWidth(type), 8);
  const int64_t bits = std::min(std::ssize(in) * in_bits, std::ssize(out) * out_bits);
  for (int64_t bit = 0; bit < bits; ++bit) {
    out[bit / out_bits] |= (in[bit / in_bits] >> bit % in_bits & 1) << bit % out_bits;
  }
  return result;
}

// The same bytes under another type, less any bits that the type has no use for.
Literal Retype(const Literal& array, Type type, Dims dims) {
  Literal result = array.Reinterpret(type, std::move(dims));
  if (type != array.type()) ClearUnusedBits(result);
  return result;
}

}  // namespace

StatusOr<Literal> EvalBitcast(Operation& op) {
  const Shape& from = op.instruction.operands[0]->shape;
  const Shape& to = op.instruction.shape;
  if (!from.is_array() || !to.is_array() || from.byte_size() != to.byte_size()) {
    return Unimplemented("a bitcast from {} to {} changes the number of bytes",
                         ToStringWithLayout(from), ToStringWithLayout(to));
  }
  const Dims order = MajorToMinor(to);
  const Literal physical = Transpose(op.operands[0], MajorToMinor(from));
  return Transpose(Retype(physical, to.type, Pick(to.dims, order)), InversePermutation(order));
}

StatusOr<Literal> EvalBitcastConvert(Operation& op) {
  const Literal& operand = op.operands[0];
  const int from = BitWidth(operand.type());
  const int to = BitWidth(op.type());
  if (operand.bytes().size() == op.instruction.shape.byte_size() &&
      (from == to || std::min(from, to) >= 8 || operand.dims() == op.dims())) {
    return Retype(operand, op.type(), op.dims());
  }
  return RepackBits(operand, op.type(), op.dims());
}

StatusOr<Literal> EvalConcatenate(Operation& op) {
  const int64_t dimension = op.list(Attr::kDimensions)[0];
  Literal result = Literal::Uninitialized(op.type(), op.dims());
  View view = View::RowMajor(op.dims());
  for (const Literal& part : op.operands) {
    Insert(part, result, view);
    view.offset += part.dims()[dimension] * view.strides[dimension];
  }
  return result;
}

StatusOr<Literal> EvalDynamicSlice(Operation& op) {
  const Literal& array = op.operands[0];
  return Extract(array, ClampedBox(array, std::span(op.operands).subspan(1), op.dims()), op.dims());
}

StatusOr<Literal> EvalDynamicUpdateSlice(Operation& op) {
  Literal array = std::move(op.operands[0]);
  const Literal& update = op.operands[1];
  Insert(update, array, ClampedBox(array, std::span(op.operands).subspan(2), update.dims()));
  return array;
}

StatusOr<Literal> EvalIota(Operation& op) {
  const Dims& dimension = op.list(Attr::kDimensions);
  const int64_t size = op.dims()[dimension[0]];
  const Conversion conversion(Type::kS64, op.type());
  Literal line = Literal::Uninitialized(op.type(), {size});
  char* out = line.mutable_bytes().data();
  std::array<int64_t, kBlock> numbers;
  for (int64_t start = 0; start < size; start += kBlock) {
    std::iota(numbers.begin(), numbers.end(), start);
    conversion.Run(numbers.data(), out + start * ByteWidth(op.type()),
                   std::min(kBlock, size - start));
  }
  return size == Product(op.dims()) ? Reshape(line, op.dims())
                                    : Broadcast(line, op.dims(), dimension);
}

StatusOr<Literal> EvalPad(Operation& op) {
  const Literal& array = op.operands[0];
  Literal result = Repeat(op.operands[1], op.dims());
  View from = View::RowMajor(array.dims());
  View to = View::RowMajor(op.dims());
  Dims kept(op.dims().size());
  for (size_t d = 0; d < kept.size(); ++d) {
    // Element i lands at low + i * step. Negative padding cuts off those before `first`, and those
    // after `last`.
    const __int128 low = op.list(Attr::kPadLow)[d];
    const __int128 step = __int128{op.list(Attr::kPadInterior)[d]} + 1;
    const __int128 first = low < 0 ? (step - 1 - low) / step : 0;
    const __int128 room = op.dims()[d] - 1 - low;
    const __int128 last = std::min<__int128>(array.dims()[d] - 1, room / step);
    if (room < 0 || last < first) return result;
    kept[d] = last - first + 1;
    from.offset += first * from.strides[d];
    to.offset += (low + first * step) * to.strides[d];
    if (kept[d] > 1) to.strides[d] *= step;
  }
  CopyBox(kept, array, from, result, to);
  return result;
}

StatusOr<Literal> EvalSlice(Operation& op) {
  View view = View::At(op.operands[0].dims(), op.list(Attr::kSliceStarts));
  for (size_t d = 0; d < view.strides.size(); ++d) {
    if (op.dims()[d] > 1) view.strides[d] *= op.list(Attr::kSliceStrides)[d];
  }
  return Extract(op.operands[0], view, op.dims());
}

}  // namespace hlod::eval
