// Shapes, layouts and lists of dimensions.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/hlo/type.h"

namespace hlod {

using Dims = std::vector<int64_t>;

// The size of a `?` dimension.
inline constexpr int64_t kUnbounded = -1;

// An array, a tuple of shapes, or a token.
struct Shape {
  Type type = Type::kTuple;
  Dims dims;                      // The bound, for a dynamic dimension.
  Dims dynamic_dims;              // Which dimensions have a run-time size, in ascending order.
  Dims layout;                    // Minor to major. Empty if, and only if, it is row-major.
  std::string layout_properties;  // What follows the colon in a layout, such as "T(8,128)E(4)".
  std::vector<Shape> elements;    // Of a tuple.

  static Shape Array(Type type, Dims dims) { return {.type = type, .dims = std::move(dims)}; }
  static Shape Scalar(Type type) { return {.type = type}; }
  static Shape Tuple(std::vector<Shape> elements) { return {.elements = std::move(elements)}; }
  static Shape Token() { return {.type = Type::kToken}; }

  bool is_tuple() const { return type == Type::kTuple; }
  bool is_token() const { return type == Type::kToken; }
  bool is_array() const { return !is_tuple() && !is_token() && type != Type::kOpaque; }
  bool is_dynamic() const;  // Here or in any element.
  int64_t rank() const { return std::ssize(dims); }
  // Of an array. Readers refuse a shape for which these would overflow.
  int64_t element_count() const;
  int64_t byte_size() const;

  Dims minor_to_major() const;  // Also when it is row-major.
  void SetLayout(Dims minor_to_major);

  // Everything counts, layouts too; compare with Compatible.
  bool operator==(const Shape&) const = default;
};

// Whether types and dimensions agree. Layouts and which dimensions are dynamic do not count.
bool Compatible(const Shape& a, const Shape& b);

// The arrays in a shape, depth first. Tokens are not leaves.
std::vector<const Shape*> Leaves(const Shape& shape);
std::vector<Shape*> MutableLeaves(Shape& shape);

// "f32[2,<=3]" and "f32[2,<=3]{0,1}".
std::string ToString(const Shape& shape);
std::string ToStringWithLayout(const Shape& shape);

int64_t Product(std::span<const int64_t> dims);
Dims RowMajorStrides(std::span<const int64_t> dims);
// {0, 1, ..., count - 1}
Dims Iota(int64_t count);
// {values[positions[0]], values[positions[1]], ...}
Dims Pick(std::span<const int64_t> values, std::span<const int64_t> positions);
// The dimensions below `rank` that are in neither list, in ascending order.
Dims OtherDims(int64_t rank, std::span<const int64_t> a, std::span<const int64_t> b = {});
Dims InversePermutation(std::span<const int64_t> permutation);
bool IsPermutation(std::span<const int64_t> values, int64_t rank);
bool Contains(std::span<const int64_t> values, int64_t value);
Dims Concat(std::span<const int64_t> a, std::span<const int64_t> b,
            std::span<const int64_t> c = {});

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }
// Both are at least 1.
inline int64_t PowerOfTwoAtLeast(int64_t n) { return std::bit_ceil<uint64_t>(n); }
inline int64_t PowerOfTwoAtMost(int64_t n) { return n < 1 ? 1 : std::bit_floor<uint64_t>(n); }

}  // namespace hlod
