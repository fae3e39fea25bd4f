// The loops that widen each type to its compute type, and round from that to any other.
#include "compiler/eval/elements/conversion.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace hlod::eval {
namespace {

template <typename From, typename To, typename Function>
void Transform(const void* in, void* out, int64_t count, Function function) {
  const auto* from = static_cast<const From*>(in);
  auto* to = static_cast<To*>(out);
  for (int64_t i = 0; i < count; ++i) to[i] = function(from[i]);
}

template <typename From, typename To>
void Cast(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<From, To>(in, out, count, [](From x) { return static_cast<To>(x); });
}

void WidenSignedByte(const void* in, void* out, int64_t count, const TypeInfo& stored) {
  const int unused = 32 - stored.bits;
  Transform<uint8_t, int32_t>(
      in, out, count, [unused](uint32_t x) { return static_cast<int32_t>(x << unused) >> unused; });
}

void WidenBF16(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<uint16_t, float>(in, out, count,
                             [](uint32_t x) { return std::bit_cast<float>(x << 16); });
}

void WidenF16(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<uint16_t, float>(in, out, count, [](uint32_t x) {
    const uint32_t fields = (x & 0x7fff) << 13;
    // The multiplication moves the exponent to f32's bias, and normalises a subnormal.
    const uint32_t magnitude =
        (x & 0x7c00) == 0x7c00 ? fields | 0x7f800000
                               : std::bit_cast<uint32_t>(std::bit_cast<float>(fields) * 0x1p112F);
    return std::bit_cast<float>(magnitude | (x & 0x8000) << 16);
  });
}

void WidenByteFloat(const void* in, void* out, int64_t count, const TypeInfo& stored) {
  Transform<uint8_t, float>(in, out, count, [&stored](uint8_t x) {
    return static_cast<float>(DecodeFloat(stored.type, x));
  });
}

Conversion::Loop WideningLoop(Type from) {
  if (from == EvaluationType(from)) return nullptr;
  if (from == Type::kC64) return Cast<std::complex<float>, Complex>;
  if (from == Type::kBF16) return WidenBF16;
  if (from == Type::kF16) return WidenF16;
  if (from == Type::kS16) return Cast<int16_t, int32_t>;
  if (from == Type::kU16) return Cast<uint16_t, uint32_t>;
  if (IsFloat(from)) return WidenByteFloat;
  return IsSigned(from) ? WidenSignedByte : Cast<uint8_t, uint32_t>;
}

template <typename T>
auto RealOf(T x) {
  if constexpr (std::is_same_v<T, Complex>) {
    return x.real();
  } else {
    return x;
  }
}

// Bits that a double cannot hold are folded into its last one, so that rounding it to a narrower
// type gives what rounding `x` would.
template <typename T>
double StickyDouble(T x) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    const bool negative = std::cmp_less(x, 0);
    uint64_t magnitude = negative ? 0 - static_cast<uint64_t>(x) : x;
    if (magnitude >> 53 != 0 && (magnitude & 0x7ff) != 0) magnitude = (magnitude | 0xfff) - 0x7ff;
    return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
  } else {
    return RealOf(x);
  }
}

template <typename From>
void NarrowToPred(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<From, uint8_t>(in, out, count, [](From x) { return RealOf(x) != 0; });
}

// Integers wrap. Floats are truncated and saturate, and NaN gives 0.
template <typename From, typename Word>
void NarrowToInteger(const void* in, void* out, int64_t count, const TypeInfo& stored) {
  const uint64_t mask = ~uint64_t{0} >> (64 - stored.bits);
  if constexpr (std::is_integral_v<From>) {
    Transform<From, Word>(in, out, count, [mask](From x) { return static_cast<Word>(x) & mask; });
  } else {
    const bool is_signed = stored.kind == TypeKind::kSigned;
    const uint64_t largest = is_signed ? mask >> 1 : mask;
    const double above = std::ldexp(1.0, stored.bits - (is_signed ? 1 : 0));
    const double lowest = is_signed ? -above : 0;
    Transform<From, Word>(in, out, count, [=](From element) -> uint64_t {
      const double x = RealOf(element);
      if (std::isnan(x)) return 0;
      if (x >= above) return largest;
      if (x < 0) return static_cast<int64_t>(std::max(x, lowest)) & mask;
      return static_cast<uint64_t>(x);
    });
  }
}

template <typename From, typename To>
void NarrowToNative(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<From, To>(in, out, count, [](From x) { return static_cast<To>(RealOf(x)); });
}

template <typename From, typename Word>
void NarrowToEncoded(const void* in, void* out, int64_t count, const TypeInfo& stored) {
  Transform<From, Word>(in, out, count,
                        [&stored](From x) { return EncodeFloat(stored.type, StickyDouble(x)); });
}

template <typename From, typename Part>
void NarrowToComplex(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<From, std::complex<Part>>(in, out, count, [](From x) {
    return std::complex<Part>(static_cast<Part>(RealOf(x)), static_cast<Part>(std::imag(x)));
  });
}

void NarrowF32ToBF16(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<float, uint16_t>(in, out, count, [](float x) {
    const auto bits = std::bit_cast<uint32_t>(x);
    return std::isnan(x) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  });
}

void NarrowF32ToF16(const void* in, void* out, int64_t count, const TypeInfo&) {
  Transform<float, uint16_t>(in, out, count, [](float x) -> uint32_t {
    const uint32_t sign = std::bit_cast<uint32_t>(x) >> 16 & 0x8000;
    const float size = std::abs(x);
    const auto bits = std::bit_cast<uint32_t>(size);
    if (std::isnan(x)) return sign | 0x7e00 | (bits >> 13 & 0x3ff);
    if (size >= 65520) return sign | 0x7c00;
    // The last bit of 0.5F is worth as much as that of a subnormal f16.
    if (size < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(size + 0.5F) & 0x7ff);
    return sign | (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  });
}

template <typename From>
Conversion::Loop NarrowingLoopFrom(Type to) {
  if (to == Type::kPred) return NarrowToPred<From>;
  if (to == Type::kF32) return NarrowToNative<From, float>;
  if (to == Type::kF64) return NarrowToNative<From, double>;
  if (to == Type::kC64) return NarrowToComplex<From, float>;
  if (to == Type::kC128) return NarrowToComplex<From, double>;
  const int width = ByteWidth(to);
  if (IsFloat(to)) {
    return width == 1 ? NarrowToEncoded<From, uint8_t> : NarrowToEncoded<From, uint16_t>;
  }
  if (width == 1) return NarrowToInteger<From, uint8_t>;
  if (width == 2) return NarrowToInteger<From, uint16_t>;
  return width == 4 ? NarrowToInteger<From, uint32_t> : NarrowToInteger<From, uint64_t>;
}

Conversion::Loop NarrowingLoop(Type compute, Type to) {
  if (compute == to) return nullptr;
  switch (compute) {
    case Type::kS32:
      return NarrowingLoopFrom<int32_t>(to);
    case Type::kU32:
      return NarrowingLoopFrom<uint32_t>(to);
    case Type::kS64:
      return NarrowingLoopFrom<int64_t>(to);
    case Type::kU64:
      return NarrowingLoopFrom<uint64_t>(to);
    case Type::kF32:
      if (to == Type::kBF16) return NarrowF32ToBF16;
      return to == Type::kF16 ? NarrowF32ToF16 : NarrowingLoopFrom<float>(to);
    case Type::kF64:
      return NarrowingLoopFrom<double>(to);
    default:
      return NarrowingLoopFrom<Complex>(to);
  }
}

}  // namespace

Type EvaluationType(Type type) {
  if (IsComplex(type)) return Type::kC128;
  if (BitWidth(type) >= 32) return type;
  if (IsFloat(type)) return Type::kF32;
  return IsSigned(type) ? Type::kS32 : Type::kU32;
}

Conversion::Conversion(Type from, Type to) : from_(&Info(from)), to_(&Info(to)) {
  if (from == to) return;
  widen_ = WideningLoop(from);
  narrow_ = NarrowingLoop(EvaluationType(from), to);
}

void Conversion::Run(const void* in, void* out, int64_t count) const {
  if (is_identity()) {
    std::memmove(out, in, count * ByteWidth(to_->type));
  } else if (narrow_ == nullptr) {
    widen_(in, out, count, *from_);
  } else if (widen_ == nullptr) {
    narrow_(in, out, count, *to_);
  } else {
    BlockBuffer wide;
    widen_(in, wide.bytes, count, *from_);
    narrow_(wide.bytes, out, count, *to_);
  }
}

Literal Convert(const Literal& array, Type type) {
  if (array.type() == type) return array;
  const Conversion conversion(array.type(), type);
  Literal result = Literal::Uninitialized(type, array.dims());
  const char* in = array.bytes().data();
  char* out = result.mutable_bytes().data();
  const int64_t count = array.element_count();
  const int64_t in_width = ByteWidth(array.type());
  const int64_t out_width = ByteWidth(type);
  for (int64_t i = 0; i < count; i += kBlock) {
    conversion.Run(in + i * in_width, out + i * out_width, std::min(kBlock, count - i));
  }
  return result;
}

}  // namespace hlod::eval
