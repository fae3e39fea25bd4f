// Pads an array for a window, and takes its views and slices.
#include "compiler/passes/expand/window.h"

#include <utility>

namespace hlod::passes {

Window Window::Of(const Instruction& instruction) {
  return {.size = instruction.list(Attr::kWindowSize),
          .stride = instruction.list(Attr::kWindowStride),
          .low = instruction.list(Attr::kPadLow),
          .high = instruction.list(Attr::kPadHigh),
          .base_dilation = instruction.list(Attr::kBaseDilation),
          .dilation = instruction.list(Attr::kWindowDilation)};
}

Window Window::Dense(Dims size) {
  const Dims zeros(size.size(), 0);
  const Dims ones(size.size(), 1);
  return {std::move(size), ones, zeros, zeros, ones, ones};
}

Dims Window::Offset(int64_t element) const {
  Dims offset = RowMajorStrides(size);
  for (size_t d = 0; d < size.size(); ++d) offset[d] = element / offset[d] % size[d];
  return offset;
}

bool Window::HasPadding() const {
  for (size_t d = 0; d < size.size(); ++d) {
    if (low[d] > 0 || high[d] > 0 || base_dilation[d] > 1) return true;
  }
  return false;
}

Instruction* Window::Pad(Builder& b, Instruction* x, Instruction* value) const {
  Dims interior = base_dilation;
  for (int64_t& holes : interior) --holes;
  return b.Pad(x, value, low, high, std::move(interior));
}

Instruction* Window::All(Builder& b, Instruction* padded) const {
  if (element_count() == 1) {
    Instruction* only = At(b, padded, Offset(0));
    return b.Reshape(only, Concat(only->dims(), size));
  }
  return b.AddInferred(Opcode::kWindows, {padded},
                       Attributes()
                           .SetList(Attr::kWindowSize, size)
                           .SetList(Attr::kWindowStride, stride)
                           .SetList(Attr::kWindowDilation, dilation));
}

Instruction* Window::At(Builder& b, Instruction* padded, const Dims& offset) const {
  Dims starts(size.size());
  Dims limits(size.size());
  for (size_t d = 0; d < size.size(); ++d) {
    starts[d] = offset[d] * dilation[d];
    limits[d] = starts[d] + padded->dims()[d] - Span(d) + 1;
  }
  return b.Slice(padded, std::move(starts), std::move(limits), stride);
}

Instruction* Window::Meets(Builder& b, const Dims& dims, const Dims& offset) const {
  return At(b, Pad(b, b.Full(Type::kPred, dims, 1), b.Scalar(Type::kPred, 0)), offset);
}

Instruction* Window::AllMeet(Builder& b, const Dims& dims) const {
  return All(b, Pad(b, b.Full(Type::kPred, dims, 1), b.Scalar(Type::kPred, 0)));
}

Dims OffsetDims(int64_t rank) { return OtherDims(2 * rank, Iota(rank)); }

}  // namespace hlod::passes
