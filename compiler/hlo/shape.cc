// Compares and prints shapes, and does arithmetic on lists of dimensions.
#include "compiler/hlo/shape.h"

#include <algorithm>
#include <numeric>

#include "support/format.h"
#include "support/ranges.h"

namespace hlod {
namespace {

template <typename ShapeType>
void CollectLeaves(ShapeType& shape, std::vector<ShapeType*>& leaves) {
  if (shape.is_array()) leaves.push_back(&shape);
  for (auto& element : shape.elements) CollectLeaves<ShapeType>(element, leaves);
}

void Append(const Shape& shape, bool with_layout, std::string& text) {
  if (shape.is_tuple()) {
    text += '(';
    for (const Shape& element : shape.elements) {
      if (&element != shape.elements.data()) text += ", ";
      Append(element, with_layout, text);
    }
    text += ')';
    return;
  }
  text += Name(shape.type);
  text += '[';
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (d > 0) text += ',';
    if (shape.dims[d] == kUnbounded) {
      text += '?';
      continue;
    }
    if (std::ranges::binary_search(shape.dynamic_dims, d)) text += "<=";
    text += std::to_string(shape.dims[d]);
  }
  text += ']';
  if (!with_layout || (shape.rank() == 0 && shape.layout_properties.empty())) return;
  text += '{' + Join(shape.minor_to_major());
  if (!shape.layout_properties.empty()) text += ':' + shape.layout_properties;
  text += '}';
}

Dims RowMajorLayout(int64_t rank) {
  Dims layout(rank);
  std::iota(layout.rbegin(), layout.rend(), 0);
  return layout;
}

}  // namespace

bool Shape::is_dynamic() const {
  return !dynamic_dims.empty() || std::ranges::any_of(elements, &Shape::is_dynamic);
}

int64_t Shape::element_count() const { return Product(dims); }

int64_t Shape::byte_size() const { return element_count() * ByteWidth(type); }

Dims Shape::minor_to_major() const { return layout.empty() ? RowMajorLayout(rank()) : layout; }

void Shape::SetLayout(Dims minor_to_major) {
  layout = minor_to_major == RowMajorLayout(rank()) ? Dims{} : std::move(minor_to_major);
}

bool Compatible(const Shape& a, const Shape& b) {
  return a.type == b.type && a.dims == b.dims &&
         std::ranges::equal(a.elements, b.elements, Compatible);
}

std::vector<const Shape*> Leaves(const Shape& shape) {
  std::vector<const Shape*> leaves;
  CollectLeaves(shape, leaves);
  return leaves;
}

std::vector<Shape*> MutableLeaves(Shape& shape) {
  std::vector<Shape*> leaves;
  CollectLeaves(shape, leaves);
  return leaves;
}

std::string ToString(const Shape& shape) {
  std::string text;
  Append(shape, /*with_layout=*/false, text);
  return text;
}

std::string ToStringWithLayout(const Shape& shape) {
  std::string text;
  Append(shape, /*with_layout=*/true, text);
  return text;
}

// Unsigned, since the dimensions of an empty array may overflow before the zero is reached.
int64_t Product(std::span<const int64_t> dims) {
  uint64_t product = 1;
  for (const int64_t size : dims) product *= size;
  return static_cast<int64_t>(product);
}

Dims RowMajorStrides(std::span<const int64_t> dims) {
  Dims strides(dims.size());
  uint64_t stride = 1;
  for (int64_t d = std::ssize(dims) - 1; d >= 0; --d) {
    strides[d] = static_cast<int64_t>(stride);
    stride *= dims[d];
  }
  return strides;
}

Dims Iota(int64_t count) {
  Dims values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Dims Pick(std::span<const int64_t> values, std::span<const int64_t> positions) {
  return Mapped(positions, [&](int64_t position) { return values[position]; });
}

Dims OtherDims(int64_t rank, std::span<const int64_t> a, std::span<const int64_t> b) {
  Dims others;
  for (int64_t d = 0; d < rank; ++d) {
    if (!Contains(a, d) && !Contains(b, d)) others.push_back(d);
  }
  return others;
}

Dims InversePermutation(std::span<const int64_t> permutation) {
  Dims inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

bool IsPermutation(std::span<const int64_t> values, int64_t rank) {
  if (std::ssize(values) != rank) return false;
  std::vector<bool> seen(rank);
  for (const int64_t value : values) {
    if (value < 0 || value >= rank || seen[value]) return false;
    seen[value] = true;
  }
  return true;
}

bool Contains(std::span<const int64_t> values, int64_t value) {
  return std::ranges::find(values, value) != values.end();
}

Dims Concat(std::span<const int64_t> a, std::span<const int64_t> b, std::span<const int64_t> c) {
  Dims joined;
  joined.reserve(a.size() + b.size() + c.size());
  for (const auto part : {a, b, c}) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

}  // namespace hlod
