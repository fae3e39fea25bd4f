// Copies between flat buffers along strides. Most data movement is one such copy.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/shape.h"

namespace hlod::eval {

// Calls `function` with a value of a type that has `width` bytes, for code that only moves them.
template <typename Function>
decltype(auto) WithWord(int64_t width, Function function) {
  switch (width) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    case 8:
      return function(uint64_t{});
    default:
      return function(std::array<uint64_t, 2>{});
  }
}

// Counts through the indices of an array in row-major order.
class Odometer {
 public:
  explicit Odometer(Dims dims);

  bool done() const { return done_; }
  const Dims& index() const { return index_; }
  void Next();

 private:
  Dims dims_;
  Dims index_;
  bool done_;
};

// Where the elements of a box lie in a buffer: at offset + the sum of index[d] * strides[d].
struct View {
  int64_t offset = 0;
  Dims strides;

  static View RowMajor(std::span<const int64_t> dims) { return {0, RowMajorStrides(dims)}; }
  // Of the box that begins at `starts` in a row-major array.
  static View At(std::span<const int64_t> dims, std::span<const int64_t> starts);

  int64_t Position(std::span<const int64_t> index) const;
};

void CopyBox(std::span<const int64_t> dims, const Literal& from, const View& from_view, Literal& to,
             const View& to_view);
Literal Extract(const Literal& array, const View& view, Dims dims);
void Insert(const Literal& box, Literal& array, const View& view);

// out[i] = in[positions[i]], for elements of `width` bytes.
void Take(const char* in, std::span<const int64_t> positions, int64_t width, char* out);

Literal Repeat(const Literal& scalar, Dims dims);
Literal Reshape(const Literal& array, Dims dims);
Literal Transpose(const Literal& array, std::span<const int64_t> permutation);
Literal Reverse(const Literal& array, std::span<const int64_t> dimensions);
// Dimension i of `array` becomes dimension dimensions[i] of the result.
Literal Broadcast(const Literal& array, Dims dims, std::span<const int64_t> dimensions);
// The permutation that makes one dimension the first, or the last.
Dims ToFront(int64_t rank, int64_t dimension);
Dims ToBack(int64_t rank, int64_t dimension);

}  // namespace hlod::eval
