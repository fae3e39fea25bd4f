// Encodes and decodes any format of float, in any mode of rounding.
#include "gpu/emulator/ptx/float_formats.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace hlod::emulator {
namespace {

// Whether the magnitude grows, given what was cut off as a fraction of 2^64.
bool RoundsAway(Rounding rounding, bool negative, bool odd, uint64_t fraction) {
  constexpr uint64_t kHalf = uint64_t{1} << 63;
  switch (rounding) {
    case Rounding::kNearestEven:
      return fraction > kHalf || (fraction == kHalf && odd);
    case Rounding::kNearestAway:
      return fraction >= kHalf;
    case Rounding::kZero:
      return false;
    case Rounding::kDown:
      return negative && fraction != 0;
    case Rounding::kUp:
      return !negative && fraction != 0;
  }
  return false;
}

}  // namespace

uint64_t Encode(FloatFormat format, Rounding rounding, bool negative, uint64_t significand,
                int exponent) {
  const uint64_t sign = negative ? format.sign_mask() : 0;
  if (significand == 0) return sign;
  const int leading_zeros = std::countl_zero(significand);
  significand <<= leading_zeros;
  const int biased = exponent - leading_zeros + 63 + format.bias();
  const int dropped = 63 - format.mantissa_bits + std::max(1 - biased, 0);
  const uint64_t kept = dropped < 64 ? significand >> dropped : 0;
  const uint64_t fraction = dropped <= 64 ? significand << (64 - dropped) : 1;

  // The leading one of `kept` carries into the exponent field, and so does rounding up.
  const uint64_t field = std::clamp(biased, 1, 1 << format.exponent_bits) - 1;
  const uint64_t magnitude = (field << format.mantissa_bits) + kept +
                             RoundsAway(rounding, negative, (kept & 1) != 0, fraction);
  if (magnitude <= format.largest()) return sign | magnitude;
  return sign | (format.largest() + RoundsAway(rounding, negative, true, ~uint64_t{0}));
}

uint64_t Encode(FloatFormat format, Rounding rounding, double value) {
  if (std::isnan(value)) return format.nan();
  const bool negative = std::signbit(value);
  if (std::isinf(value)) return (negative ? format.sign_mask() : 0) | (format.largest() + 1);
  const auto bits = std::bit_cast<uint64_t>(value);
  const int field = (bits & kF64.exponent_mask()) >> kF64.mantissa_bits;
  const uint64_t hidden_one = uint64_t{1} << kF64.mantissa_bits;
  const uint64_t significand = (bits & (hidden_one - 1)) | (field != 0 ? hidden_one : 0);
  return Encode(format, rounding, negative, significand,
                std::max(field, 1) - kF64.bias() - kF64.mantissa_bits);
}

double Decode(FloatFormat format, uint64_t bits) {
  const uint64_t magnitude = bits & (format.sign_mask() - 1);
  const double sign = (bits & format.sign_mask()) != 0 ? -1 : 1;
  if (magnitude > format.largest()) {
    return format.has_infinity && magnitude == format.exponent_mask()
               ? sign * std::numeric_limits<double>::infinity()
               : std::numeric_limits<double>::quiet_NaN();
  }
  const int field = std::max<int>(magnitude >> format.mantissa_bits, 1);
  const uint64_t significand =
      magnitude - (static_cast<uint64_t>(field - 1) << format.mantissa_bits);
  return sign * std::ldexp(significand, field - format.bias() - format.mantissa_bits);
}

}  // namespace hlod::emulator
