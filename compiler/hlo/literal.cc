// Shared bytes that are copied on a write, scalars from numbers, and reordering by layout.
#include "compiler/hlo/literal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <string>

#include <sys/mman.h>

#include "support/ranges.h"

namespace hlod {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are read from their low bytes");

// Faulting a large array in 4 KiB at a time takes longer than most operations on it.
void PreferHugePages(void* bytes, size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, bytes, size) != nullptr) {
    madvise(bytes, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

uint64_t MaskOf(Type type) { return ~uint64_t{0} >> (64 - BitWidth(type)); }

// For a complex type, `bits` is the real part.
Literal ScalarFromBits(Type type, uint64_t bits) {
  Literal scalar = Literal::Zeros(Shape::Scalar(type));
  std::memcpy(scalar.mutable_bytes().data(), &bits, ByteWidth(RealPart(type)));
  return scalar;
}

uint64_t BitsAt(const Literal& array, int64_t position) {
  const int width = ByteWidth(array.type());
  uint64_t bits = 0;
  std::memcpy(&bits, array.bytes().data() + position * width, width);
  return bits;
}

// Keeps a trace of the bits that a double cannot hold, so that rounding it again is still correct.
double RoundToOdd(int64_t value) {
  uint64_t magnitude = value < 0 ? -static_cast<uint64_t>(value) : value;
  const int excess = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
  const uint64_t lost = (uint64_t{1} << excess) - 1;
  if ((magnitude & lost) != 0) magnitude = (magnitude & ~lost) | (lost + 1);
  return std::copysign(static_cast<double>(magnitude), static_cast<double>(value));
}

uint64_t SaturateToInteger(Type type, double value) {
  if (std::isnan(value)) return 0;
  const uint64_t largest = IsSigned(type) ? MaskOf(type) >> 1 : MaskOf(type);
  const double limit = std::ldexp(1.0, BitWidth(type) - (IsSigned(type) ? 1 : 0));
  if (value >= limit) return largest;
  if (IsUnsigned(type)) return value <= 0 ? 0 : static_cast<uint64_t>(value);
  return static_cast<int64_t>(std::max(value, -limit)) & MaskOf(type);
}

void CollectLeaves(const Literal& literal, std::vector<const Literal*>& leaves) {
  if (literal.shape().is_array()) leaves.push_back(&literal);
  for (const Literal& element : literal.elements()) CollectLeaves(element, leaves);
}

// Calls `visit` with each element's position in the layout's order and in row-major order.
template <typename Visit>
void ForEachInLayout(const Dims& dims, std::span<const int64_t> minor_to_major, Visit visit) {
  const Dims sizes = Pick(dims, minor_to_major);
  const Dims strides = Pick(RowMajorStrides(dims), minor_to_major);
  const int64_t count = Product(dims);
  Dims index(sizes.size());
  int64_t logical = 0;
  for (int64_t physical = 0; physical < count; ++physical) {
    visit(physical, logical);
    for (size_t d = 0; d < sizes.size(); ++d) {
      logical += strides[d];
      if (++index[d] < sizes[d]) break;
      logical -= strides[d] * sizes[d];
      index[d] = 0;
    }
  }
}

bool IsRowMajor(std::span<const int64_t> minor_to_major) {
  return std::ranges::is_sorted(minor_to_major, std::greater<>());
}

}  // namespace

Literal Literal::Zeros(const Shape& shape) {
  if (shape.is_tuple()) return Tuple(Mapped(shape.elements, Zeros));
  Literal zeros = Uninitialized(shape.type, shape.dims);
  std::ranges::fill(zeros.mutable_bytes(), 0);
  return zeros;
}

Literal Literal::Uninitialized(Type type, Dims dims) {
  Literal array;
  array.shape_ = Shape::Array(type, std::move(dims));
  array.size_ = array.shape_.byte_size();
  array.bytes_.reset(new char[array.size_]);
  PreferHugePages(array.bytes_.get(), array.size_);
  return array;
}

Literal Literal::FromBytes(Type type, Dims dims, std::string_view bytes) {
  Literal array = Uninitialized(type, std::move(dims));
  bytes.copy(array.bytes_.get(), array.size_);
  return array;
}

Literal Literal::Tuple(std::vector<Literal> elements) {
  Literal tuple;
  tuple.shape_.elements = Mapped(elements, &Literal::shape);
  tuple.elements_ = std::move(elements);
  return tuple;
}

Literal Literal::Token() {
  Literal token;
  token.shape_ = Shape::Token();
  return token;
}

Literal Literal::FromInteger(Type type, int64_t value) {
  if (IsInteger(type)) return ScalarFromBits(type, value & MaskOf(type));
  return FromDouble(type,
                    RealPart(type) == Type::kF64 ? static_cast<double>(value) : RoundToOdd(value));
}

Literal Literal::FromDouble(Type type, double value) {
  if (type == Type::kPred) return ScalarFromBits(type, value != 0 ? 1 : 0);
  if (IsInteger(type)) return ScalarFromBits(type, SaturateToInteger(type, value));
  return ScalarFromBits(type, EncodeFloat(RealPart(type), value));
}

std::vector<Literal> Literal::TakeElements() && {
  shape_.elements.clear();
  return std::move(elements_);
}

std::span<char> Literal::mutable_bytes() {
  if (is_shared()) *this = FromBytes(type(), dims(), bytes());
  return {bytes_.get(), size_};
}

int64_t Literal::IntegerAt(int64_t position) const {
  const int unused = IsSigned(type()) ? 64 - BitWidth(type()) : 0;
  return static_cast<int64_t>(BitsAt(*this, position) << unused) >> unused;
}

double Literal::DoubleAt(int64_t position) const {
  if (IsFloat(type())) return DecodeFloat(type(), BitsAt(*this, position));
  if (IsSigned(type())) return static_cast<double>(IntegerAt(position));
  return static_cast<double>(BitsAt(*this, position));
}

Literal Literal::Reinterpret(Type type, Dims dims) const {
  Literal array;
  array.shape_ = Shape::Array(type, std::move(dims));
  array.bytes_ = bytes_;
  array.size_ = size_;
  return array;
}

bool Literal::IsSplat() const {
  if (size_ == 0) return false;
  const size_t width = ByteWidth(type());
  return bytes().substr(width) == bytes().substr(0, size_ - width);
}

bool Literal::operator==(const Literal& other) const {
  return type() == other.type() && dims() == other.dims() && elements_ == other.elements_ &&
         (bytes_ == other.bytes_ || bytes() == other.bytes());
}

std::vector<const Literal*> Leaves(const Literal& literal) {
  std::vector<const Literal*> leaves;
  CollectLeaves(literal, leaves);
  return leaves;
}

void ClearUnusedBits(Literal& array) {
  const int bits = BitWidth(array.type());
  if (bits >= 8) return;
  const bool is_pred = array.type() == Type::kPred;
  for (uint8_t& byte : array.mutable_data<uint8_t>()) {
    byte = is_pred ? byte != 0 : byte & ((1 << bits) - 1);
  }
}

std::string BytesInLayout(const Literal& array, std::span<const int64_t> minor_to_major) {
  std::string bytes(array.bytes());
  if (IsRowMajor(minor_to_major)) return bytes;
  const int width = ByteWidth(array.type());
  ForEachInLayout(array.dims(), minor_to_major, [&](int64_t physical, int64_t logical) {
    std::memcpy(&bytes[physical * width], &array.bytes()[logical * width], width);
  });
  return bytes;
}

Literal FromBytesInLayout(Type type, const Dims& dims, std::span<const int64_t> minor_to_major,
                          std::string_view bytes) {
  if (IsRowMajor(minor_to_major)) return Literal::FromBytes(type, dims, bytes);
  Literal array = Literal::Uninitialized(type, dims);
  const std::span<char> out = array.mutable_bytes();
  const int width = ByteWidth(type);
  ForEachInLayout(dims, minor_to_major, [&](int64_t physical, int64_t logical) {
    std::memcpy(&out[logical * width], &bytes[physical * width], width);
  });
  return array;
}

}  // namespace hlod
