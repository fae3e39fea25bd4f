// The table of element types, and the encoding of every format of float.
#include "compiler/hlo/type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace hlod {
namespace {

constexpr TypeInfo kTypes[] = {
    {Type::kF32, "f32", TypeKind::kFloat, 32, 8, 23, 127},
    {Type::kS32, "s32", TypeKind::kSigned, 32},
    {Type::kBF16, "bf16", TypeKind::kFloat, 16, 8, 7, 127},
    {Type::kPred, "pred", TypeKind::kPred, 1},
    {Type::kF16, "f16", TypeKind::kFloat, 16, 5, 10, 15},
    {Type::kF64, "f64", TypeKind::kFloat, 64, 11, 52, 1023},
    {Type::kS1, "s1", TypeKind::kSigned, 1},
    {Type::kS2, "s2", TypeKind::kSigned, 2},
    {Type::kS4, "s4", TypeKind::kSigned, 4},
    {Type::kS8, "s8", TypeKind::kSigned, 8},
    {Type::kS16, "s16", TypeKind::kSigned, 16},
    {Type::kS64, "s64", TypeKind::kSigned, 64},
    {Type::kU1, "u1", TypeKind::kUnsigned, 1},
    {Type::kU2, "u2", TypeKind::kUnsigned, 2},
    {Type::kU4, "u4", TypeKind::kUnsigned, 4},
    {Type::kU8, "u8", TypeKind::kUnsigned, 8},
    {Type::kU16, "u16", TypeKind::kUnsigned, 16},
    {Type::kU32, "u32", TypeKind::kUnsigned, 32},
    {Type::kU64, "u64", TypeKind::kUnsigned, 64},
    {Type::kC64, "c64", TypeKind::kComplex, 64},
    {Type::kC128, "c128", TypeKind::kComplex, 128},
    {Type::kF8E5M2, "f8e5m2", TypeKind::kFloat, 8, 5, 2, 15},
    {Type::kF8E4M3, "f8e4m3", TypeKind::kFloat, 8, 4, 3, 7},
    {Type::kF8E3M4, "f8e3m4", TypeKind::kFloat, 8, 3, 4, 3},
    {Type::kF8E4M3FN, "f8e4m3fn", TypeKind::kFloat, 8, 4, 3, 7, NonFinite::kNanAllOnes},
    {Type::kF8E8M0FNU, "f8e8m0fnu", TypeKind::kFloat, 8, 8, 0, 127, NonFinite::kNanAllOnes},
    {Type::kF8E5M3FNU, "f8e5m3fnu", TypeKind::kFloat, 8, 5, 3, 15, NonFinite::kNanAllOnes},
    {Type::kF8E4M3B11FNUZ, "f8e4m3b11fnuz", TypeKind::kFloat, 8, 4, 3, 11,
     NonFinite::kNanNegativeZero},
    {Type::kF8E5M2FNUZ, "f8e5m2fnuz", TypeKind::kFloat, 8, 5, 2, 16, NonFinite::kNanNegativeZero},
    {Type::kF8E4M3FNUZ, "f8e4m3fnuz", TypeKind::kFloat, 8, 4, 3, 8, NonFinite::kNanNegativeZero},
    {Type::kF6E3M2FN, "f6e3m2fn", TypeKind::kFloat, 6, 3, 2, 3, NonFinite::kNone},
    {Type::kF6E2M3FN, "f6e2m3fn", TypeKind::kFloat, 6, 2, 3, 1, NonFinite::kNone},
    {Type::kF4E2M1FN, "f4e2m1fn", TypeKind::kFloat, 4, 2, 1, 1, NonFinite::kNone},
    {Type::kTuple, "tuple", TypeKind::kOther, 0},
    {Type::kToken, "token", TypeKind::kOther, 0},
    {Type::kOpaque, "opaque", TypeKind::kOther, 0},
};

constexpr auto kTypesByNumber = [] {
  std::array<const TypeInfo*, static_cast<size_t>(Type::kF8E5M3FNU) + 1> table{};
  for (const TypeInfo& info : kTypes) table[static_cast<size_t>(info.type)] = &info;
  return table;
}();

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t LowBits(int count) { return (uint64_t{1} << count) - 1; }
// Of a type without a sign, it lies just above the bits.
uint64_t SignBit(const TypeInfo& info) {
  return uint64_t{1} << (info.exponent_bits + info.mantissa_bits);
}
uint64_t TopExponent(const TypeInfo& info) {
  return LowBits(info.exponent_bits) << info.mantissa_bits;
}

Type IntegerOfWidth(TypeKind kind, int bits) {
  return std::ranges::find_if(
             kTypes, [&](const TypeInfo& info) { return info.kind == kind && info.bits == bits; })
      ->type;
}

uint64_t LargestFinite(const TypeInfo& info) {
  if (info.non_finite == NonFinite::kIeee) return TopExponent(info) - 1;
  return SignBit(info) - (info.non_finite == NonFinite::kNanAllOnes ? 2 : 1);
}

uint64_t EncodeNan(const TypeInfo& info, uint64_t sign) {
  switch (info.non_finite) {
    case NonFinite::kIeee:
      return sign | TopExponent(info) | (uint64_t{1} << (info.mantissa_bits - 1));
    case NonFinite::kNanAllOnes:
      return sign | (SignBit(info) - 1);
    case NonFinite::kNanNegativeZero:
    case NonFinite::kNone:
      break;
  }
  return SignBit(info);
}

uint64_t EncodeOverflow(const TypeInfo& info, uint64_t sign) {
  if (info.non_finite == NonFinite::kIeee) return sign | TopExponent(info);
  if (info.non_finite == NonFinite::kNone) return sign | LargestFinite(info);
  return EncodeNan(info, sign);
}

uint64_t EncodePowerOfTwo(double value) {
  constexpr int kBias = 127;
  constexpr int kNanBits = 0xFF;
  if (!(value > 0) || std::isinf(value)) return kNanBits;
  int exponent = std::ilogb(value);
  if (std::ldexp(value, -exponent) >= 1.5) ++exponent;
  return std::clamp(exponent + kBias, 0, kNanBits);
}

}  // namespace

const TypeInfo& Info(Type type) { return *kTypesByNumber[static_cast<size_t>(type)]; }

std::optional<Type> TypeFromName(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &TypeInfo::name);
  if (found == std::end(kTypes)) return std::nullopt;
  return found->type;
}

std::optional<Type> TypeFromNumber(int64_t number) {
  if (number < 0 || number >= std::ssize(kTypesByNumber) || !kTypesByNumber[number]) {
    return std::nullopt;
  }
  return static_cast<Type>(number);
}

Type RealPart(Type type) {
  if (type == Type::kC64) return Type::kF32;
  return type == Type::kC128 ? Type::kF64 : type;
}

Type UnsignedOfWidth(int bits) { return IntegerOfWidth(TypeKind::kUnsigned, bits); }
Type SignedOfWidth(int bits) { return IntegerOfWidth(TypeKind::kSigned, bits); }

double DecodeFloat(Type type, uint64_t bits) {
  if (type == Type::kF64) return std::bit_cast<double>(bits);
  if (type == Type::kF32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const TypeInfo& info = Info(type);
  if (type == Type::kF8E8M0FNU) {
    return bits == 0xFF ? kNan : std::ldexp(1.0, static_cast<int>(bits) - info.exponent_bias);
  }
  if (info.non_finite == NonFinite::kNanNegativeZero && bits == SignBit(info)) return kNan;
  const double sign = (bits & SignBit(info)) != 0 ? -1 : 1;
  const uint64_t magnitude = bits & (SignBit(info) - 1);
  if (magnitude > LargestFinite(info)) {
    const bool infinite = info.non_finite == NonFinite::kIeee && magnitude == TopExponent(info);
    return std::copysign(infinite ? kInfinity : kNan, sign);
  }
  const int exponent = static_cast<int>(magnitude >> info.mantissa_bits);
  uint64_t significand = magnitude & LowBits(info.mantissa_bits);
  if (exponent != 0) significand |= uint64_t{1} << info.mantissa_bits;
  return sign * std::ldexp(static_cast<double>(significand),
                           std::max(exponent, 1) - info.exponent_bias - info.mantissa_bits);
}

uint64_t EncodeFloat(Type type, double value) {
  if (type == Type::kF64) return std::bit_cast<uint64_t>(value);
  if (type == Type::kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == Type::kF8E8M0FNU) return EncodePowerOfTwo(value);
  const TypeInfo& info = Info(type);
  const uint64_t sign = std::signbit(value) && HasSignBit(type) ? SignBit(info) : 0;
  if (std::isnan(value) || (value < 0 && !HasSignBit(type))) return EncodeNan(info, sign);
  if (std::isinf(value)) return EncodeOverflow(info, sign);

  // The significand's leading one adds itself to the exponent field, and so does a carry.
  const int min_exponent = 1 - info.exponent_bias;
  const int exponent = value == 0 ? min_exponent : std::max(std::ilogb(value), min_exponent);
  const double significand =
      std::nearbyint(std::ldexp(std::abs(value), info.mantissa_bits - exponent));
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent - min_exponent) << info.mantissa_bits) +
      static_cast<uint64_t>(significand);
  if (magnitude > LargestFinite(info)) return EncodeOverflow(info, sign);
  if (magnitude == 0 && info.non_finite == NonFinite::kNanNegativeZero) return 0;
  return sign | magnitude;
}

}  // namespace hlod
