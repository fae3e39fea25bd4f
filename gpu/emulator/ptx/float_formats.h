// The GPU's floating-point formats, and rounding into them.
#pragma once

#include <bit>
#include <cstdint>

namespace hlod::emulator {

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  bool has_infinity = true;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr uint64_t sign_mask() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  constexpr uint64_t exponent_mask() const { return sign_mask() - (uint64_t{1} << mantissa_bits); }
  constexpr uint64_t nan() const { return sign_mask() - 1; }
  constexpr uint64_t largest() const { return (has_infinity ? exponent_mask() : nan()) - 1; }
  constexpr uint64_t one() const { return static_cast<uint64_t>(bias()) << mantissa_bits; }

  bool operator==(const FloatFormat&) const = default;
};

inline constexpr FloatFormat kE4M3{4, 3, false};
inline constexpr FloatFormat kE5M2{5, 2};
inline constexpr FloatFormat kF16{5, 10};
inline constexpr FloatFormat kBF16{8, 7};
inline constexpr FloatFormat kTF32{8, 10};
inline constexpr FloatFormat kF32{8, 23};
inline constexpr FloatFormat kF64{11, 52};

// A register holds a tf32 in the upper bits of an f32.
inline constexpr int kTF32Padding = kF32.mantissa_bits - kTF32.mantissa_bits;

enum class Rounding : uint8_t { kNearestEven, kZero, kDown, kUp, kNearestAway };

// The bits of ±significand × 2^exponent.
uint64_t Encode(FloatFormat format, Rounding rounding, bool negative, uint64_t significand,
                int exponent);
uint64_t Encode(FloatFormat format, Rounding rounding, double value);
double Decode(FloatFormat format, uint64_t bits);

// The commonest cases of the above, written without branches so that loops over them vectorise.

inline float CanonicalNan(float value) {
  return value == value ? value : std::bit_cast<float>(static_cast<uint32_t>(kF32.nan()));
}

inline float FromBF16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

inline uint32_t ToBF16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
}

inline float FromF16(uint32_t bits) {
  const uint32_t aligned = (bits & 0x7fff) << 13;
  const auto rebiased = std::bit_cast<uint32_t>(std::bit_cast<float>(aligned) * 0x1p112f);
  const uint32_t magnitude = (bits & 0x7c00) == 0x7c00 ? aligned | 0x7f800000 : rebiased;
  return CanonicalNan(std::bit_cast<float>(magnitude | (bits & 0x8000) << 16));
}

inline uint32_t ToF16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const auto absolute = std::bit_cast<float>(magnitude);
  // Floats just above 0.5 are spaced as f16's subnormals are, so adding it rounds to them.
  const uint32_t subnormal = std::bit_cast<uint32_t>(absolute + 0.5f) & 0x7ff;
  const uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const uint32_t rounded = absolute < 0x1p-14f ? subnormal : absolute < 0x1p16f ? normal : 0x7c00;
  return value == value ? rounded | (bits >> 16 & 0x8000) : 0x7fff;
}

inline float FlushSubnormal(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
}

}  // namespace hlod::emulator
