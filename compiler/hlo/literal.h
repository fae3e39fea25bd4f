// Values on the host.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/hlo/shape.h"

namespace hlod {

// A value: an array, a tuple of values or a token. Its shape is static and row-major; a layout is
// applied only when it is written out. Copies share their bytes until one of them is written.
class Literal {
 public:
  Literal() = default;  // The empty tuple.

  static Literal Zeros(const Shape& shape);
  static Literal Uninitialized(Type type, Dims dims);
  static Literal FromBytes(Type type, Dims dims, std::string_view bytes);
  static Literal Tuple(std::vector<Literal> elements);
  static Literal Token();
  // Scalars, converted to `type` as `convert` would.
  static Literal FromInteger(Type type, int64_t value);
  static Literal FromDouble(Type type, double value);

  const Shape& shape() const { return shape_; }
  Type type() const { return shape_.type; }
  const Dims& dims() const { return shape_.dims; }
  int64_t element_count() const { return shape_.element_count(); }

  const std::vector<Literal>& elements() const { return elements_; }
  std::vector<Literal> TakeElements() &&;

  std::string_view bytes() const { return {bytes_.get(), size_}; }
  std::span<char> mutable_bytes();
  bool is_shared() const { return bytes_.use_count() > 1; }

  template <typename T>
  std::span<const T> data() const {
    return {reinterpret_cast<const T*>(bytes_.get()), size_ / sizeof(T)};
  }
  template <typename T>
  std::span<T> mutable_data() {
    return {reinterpret_cast<T*>(mutable_bytes().data()), size_ / sizeof(T)};
  }

  // One element, by its row-major position: of a pred or integer array (a u64 wraps), and of any
  // array that is not complex.
  int64_t IntegerAt(int64_t position) const;
  double DoubleAt(int64_t position) const;

  // The same bytes under another type and dimensions of the same size.
  Literal Reinterpret(Type type, Dims dims) const;
  // Whether an array has elements, and all have the same bits.
  bool IsSplat() const;

  // The same shape and the same bits.
  bool operator==(const Literal& other) const;

 private:
  Shape shape_;
  std::shared_ptr<char[]> bytes_;
  size_t size_ = 0;
  std::vector<Literal> elements_;
};

// The arrays in a value, depth first.
std::vector<const Literal*> Leaves(const Literal& literal);

// Makes every pred 0 or 1, and zeroes the bits above an element of fewer than eight.
void ClearUnusedBits(Literal& array);

// Between row-major order and the order of a minor-to-major layout.
std::string BytesInLayout(const Literal& array, std::span<const int64_t> minor_to_major);
Literal FromBytesInLayout(Type type, const Dims& dims, std::span<const int64_t> minor_to_major,
                          std::string_view bytes);

}  // namespace hlod
