// A sliding window, and the two ways in which the core reads one: all offsets at once, as a view,
// or one offset at a time, as a strided slice.
#pragma once

#include <cstdint>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"

namespace hlod::passes {

// Windows of up to this many elements are folded offset by offset, which needs no reduction.
inline constexpr int64_t kMaxUnrolledWindow = 32;

struct Window {
  static Window Of(const Instruction& instruction);
  // Without stride, padding or dilation.
  static Window Dense(Dims size);

  int64_t element_count() const { return Product(size); }
  // How far the window reaches in a dimension.
  int64_t Span(int64_t d) const { return (size[d] - 1) * dilation[d] + 1; }
  // The offset in each dimension of a window's element, by its row-major number.
  Dims Offset(int64_t element) const;
  // Whether a window can meet padding, or a hole between the input's elements.
  bool HasPadding() const;

  Instruction* Pad(Builder& b, Instruction* x, Instruction* value) const;
  // The kWindows of a padded array: [position..., offset...].
  Instruction* All(Builder& b, Instruction* padded) const;
  // One element of every window of a padded array: [position...].
  Instruction* At(Builder& b, Instruction* padded, const Dims& offset) const;
  // For every position, whether the offset meets an element of an input of `dims`.
  Instruction* Meets(Builder& b, const Dims& dims, const Dims& offset) const;
  // The same for every position and offset.
  Instruction* AllMeet(Builder& b, const Dims& dims) const;

  Dims size;
  Dims stride;
  Dims low;
  Dims high;
  Dims base_dilation;
  Dims dilation;
};

// The dimensions of Window::All that hold offsets, for an input of `rank`.
Dims OffsetDims(int64_t rank);

}  // namespace hlod::passes
