// Merges contiguous axes, and copies along what is left in rows or tiles.
#include "compiler/eval/elements/strided.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <absl/container/inlined_vector.h>

namespace hlod::eval {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

// At most 63, since each has a size of two or more.
using Axes = absl::InlinedVector<Axis, 8>;

// Leaves out dimensions of size one, and merges those that are contiguous on both sides.
Axes MergeAxes(std::span<const int64_t> dims, const View& from, const View& to) {
  Axes axes;
  for (size_t d = 0; d < dims.size(); ++d) {
    const Axis axis = {dims[d], from.strides[d], to.strides[d]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().from_stride == axis.from_stride * axis.size &&
        axes.back().to_stride == axis.to_stride * axis.size) {
      axes.back() = {axes.back().size * axis.size, axis.from_stride, axis.to_stride};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  // In a transpose, the two contiguous axes go last, to be copied in tiles.
  const auto contiguous = std::ranges::find(axes, 1, &Axis::from_stride);
  if (contiguous < axes.end() - 2 && axes.back().from_stride > 1) {
    std::rotate(contiguous, contiguous + 1, axes.end() - 1);
  }
  return axes;
}

template <typename Word>
void CopyRow(const Word* from, Word* to, const Axis& row) {
  if (row.to_stride == 1 && row.from_stride == 1) {
    std::copy_n(from, row.size, to);
  } else if (row.to_stride == 1 && row.from_stride == 0) {
    std::fill_n(to, row.size, *from);
  } else {
    for (int64_t i = 0; i < row.size; ++i) to[i * row.to_stride] = from[i * row.from_stride];
  }
}

template <typename Word>
void CopyPlane(const Word* from, Word* to, Axis rows, Axis row) {
  constexpr int64_t kTile = 64;
  const int64_t tile = rows.from_stride == 1 && row.from_stride > 1 ? kTile : row.size;
  for (int64_t start = 0; start < row.size; start += tile) {
    const Axis part = {std::min(tile, row.size - start), row.from_stride, row.to_stride};
    for (int64_t i = 0; i < rows.size; ++i) {
      CopyRow(from + i * rows.from_stride + start * row.from_stride,
              to + i * rows.to_stride + start * row.to_stride, part);
    }
  }
}

template <typename Word>
void CopyAxes(const Word* from, Word* to, std::span<const Axis> axes) {
  if (axes.size() == 2) return CopyPlane(from, to, axes[0], axes[1]);
  for (int64_t i = 0; i < axes[0].size; ++i) {
    CopyAxes(from + i * axes[0].from_stride, to + i * axes[0].to_stride, axes.subspan(1));
  }
}

}  // namespace

Odometer::Odometer(Dims dims)
    : dims_(std::move(dims)), index_(dims_.size()), done_(Contains(dims_, 0)) {}

void Odometer::Next() {
  for (int64_t d = std::ssize(dims_) - 1; d >= 0; --d) {
    if (++index_[d] < dims_[d]) return;
    index_[d] = 0;
  }
  done_ = true;
}

View View::At(std::span<const int64_t> dims, std::span<const int64_t> starts) {
  View view = RowMajor(dims);
  view.offset = view.Position(starts);
  return view;
}

int64_t View::Position(std::span<const int64_t> index) const {
  int64_t position = offset;
  for (size_t d = 0; d < index.size(); ++d) position += index[d] * strides[d];
  return position;
}

void CopyBox(std::span<const int64_t> dims, const Literal& from, const View& from_view, Literal& to,
             const View& to_view) {
  if (Contains(dims, 0)) return;
  const Axes axes = MergeAxes(dims, from_view, to_view);
  WithWord(ByteWidth(from.type()), [&]<typename Word>(Word) {
    CopyAxes(from.data<Word>().data() + from_view.offset,
             to.mutable_data<Word>().data() + to_view.offset, {axes.data(), axes.size()});
  });
}

Literal Extract(const Literal& array, const View& view, Dims dims) {
  Literal box = Literal::Uninitialized(array.type(), std::move(dims));
  CopyBox(box.dims(), array, view, box, View::RowMajor(box.dims()));
  return box;
}

void Insert(const Literal& box, Literal& array, const View& view) {
  CopyBox(box.dims(), box, View::RowMajor(box.dims()), array, view);
}

void Take(const char* in, std::span<const int64_t> positions, int64_t width, char* out) {
  WithWord(width, [&]<typename Word>(Word) {
    const auto* from = reinterpret_cast<const Word*>(in);
    auto* to = reinterpret_cast<Word*>(out);
    for (const int64_t position : positions) *to++ = from[position];
  });
}

Literal Repeat(const Literal& scalar, Dims dims) { return Broadcast(scalar, std::move(dims), {}); }

Literal Reshape(const Literal& array, Dims dims) {
  return array.Reinterpret(array.type(), std::move(dims));
}

Literal Transpose(const Literal& array, std::span<const int64_t> permutation) {
  auto moved = permutation | std::views::filter([&](int64_t d) { return array.dims()[d] != 1; });
  Dims dims = Pick(array.dims(), permutation);
  if (std::ranges::is_sorted(moved)) return Reshape(array, std::move(dims));
  return Extract(array, {0, Pick(RowMajorStrides(array.dims()), permutation)}, std::move(dims));
}

Literal Reverse(const Literal& array, std::span<const int64_t> dimensions) {
  if (dimensions.empty()) return array;
  View view = View::RowMajor(array.dims());
  for (const int64_t d : dimensions) {
    view.offset += (array.dims()[d] - 1) * view.strides[d];
    view.strides[d] = -view.strides[d];
  }
  return Extract(array, view, array.dims());
}

Literal Broadcast(const Literal& array, Dims dims, std::span<const int64_t> dimensions) {
  const Dims strides = RowMajorStrides(array.dims());
  View view = {0, Dims(dims.size())};
  for (size_t i = 0; i < dimensions.size(); ++i) {
    if (array.dims()[i] != 1) view.strides[dimensions[i]] = strides[i];
  }
  return Extract(array, view, std::move(dims));
}

Dims ToFront(int64_t rank, int64_t dimension) {
  return Concat({&dimension, 1}, OtherDims(rank, {&dimension, 1}));
}

Dims ToBack(int64_t rank, int64_t dimension) {
  return Concat(OtherDims(rank, {&dimension, 1}), {&dimension, 1});
}

}  // namespace hlod::eval
