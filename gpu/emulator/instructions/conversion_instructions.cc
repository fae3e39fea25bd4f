// mov and cvt.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

void DecodeMove(Decoder& d) {
  const DataType type = d.TakeType();
  const int unpacked = d.operand(0).terms.size();
  const int packed = d.operand(1).terms.size();
  const int count = std::max(unpacked, packed);
  if (count == 1) return d.Set(0, type, d.Source(1, type));
  const DataType part{.bits = type.bits / count};
  if (type.kind != DataType::kBits || (count != 2 && count != 4) || part.bits < 8) {
    return d.Refuse("it packs two or four values into a .b type");
  }
  if (packed > 1) return d.Set(0, type, Pack(d, d.Sources(1, count, part), part.bits));
  const Reg whole = d.Source(1, type);
  const std::span<const Term> terms = d.Terms(0, count);
  for (int index = 0; index < count; ++index) {
    if (terms[index].text != "_") d.Set(terms[index], part, Extract(d, whole, part.bits, index));
  }
}

uint64_t Largest(DataType type) { return LowBits(type.bits - type.is_signed()); }
int64_t Smallest(DataType type) { return type.is_signed() ? ~Largest(type) : 0; }

Reg IntegerToInteger(Decoder& d, Reg value, DataType from, DataType to) {
  if (!d.Take("sat")) return Resize(d, value, from, to.bits);
  value = Resize(d, value, from, 64);
  value = Minimum(d, from, value, d.Constant(std::min(Largest(to), Largest(from)), true));
  if (from.is_signed()) value = Maximum(d, from, value, d.Constant(Smallest(to), true));
  return Resize(d, value, kB64, to.bits);
}

Reg IntegerToFloat(Decoder& d, Reg value, DataType from, DataType to) {
  const std::optional<Rounding> rounding = TakeRounding(d);
  d.RefuseUnless(rounding.has_value(), "it needs a rounding modifier");
  d.Take("ftz");  // No integer is subnormal.
  if (rounding == Rounding::kNearestEven && to.bits >= 32) {
    value = Resize(d, value, from, std::max(from.bits, 32));
    return to.wide() ? ApplyInteger(
                           d, from, [](auto x) -> double { return x; }, value)
                     : ApplyInteger(d, from, [](auto x) -> float { return x; }, value);
  }
  const auto encode = [](uint64_t x, int is_signed, int exponent_bits, int mantissa_bits,
                         int mode) {
    const bool negative = is_signed != 0 && x >> 63 != 0;
    return Encode({exponent_bits, mantissa_bits}, static_cast<Rounding>(mode), negative,
                  negative ? -x : x, 0);
  };
  const Reg bits = Apply<uint64_t, int, int, int, int>(
      d, encode, Resize(d, value, from, 64), d.Constant(from.is_signed()),
      d.Constant(to.format.exponent_bits), d.Constant(to.format.mantissa_bits),
      d.Constant(static_cast<int>(rounding.value_or(Rounding::kZero))));
  return Resize(d, bits, kB64, to.bits);
}

// Applies .rni, .rzi, .rmi or .rpi, if there is one.
std::optional<Reg> RoundToIntegral(Decoder& d, Reg value) {
  switch (d.TakeOneOf({"rni", "rzi", "rmi", "rpi"})) {
    case 0:
      return ApplyFloat(d, [](auto x) { return std::rint(x); }, value);
    case 1:
      return ApplyFloat(d, [](auto x) { return std::trunc(x); }, value);
    case 2:
      return ApplyFloat(d, [](auto x) { return std::floor(x); }, value);
    case 3:
      return ApplyFloat(d, [](auto x) { return std::ceil(x); }, value);
    default:
      return std::nullopt;
  }
}

Reg FloatToInteger(Decoder& d, Reg value, DataType from, DataType to) {
  if (d.Take("ftz") && from.format == kF32) value = FlushSubnormals(d, value, kF32);
  d.Take("sat");  // It always saturates.
  const std::optional<Reg> integral = RoundToIntegral(d, WidenFloat(d, value, from.format));
  d.RefuseUnless(integral.has_value(), "it needs a modifier such as .rzi");
  const auto convert = [](double x, int64_t smallest, uint64_t largest, uint64_t nan) -> uint64_t {
    if (std::isnan(x)) return nan;
    if (x <= static_cast<double>(smallest)) return smallest;
    if (x >= static_cast<double>(largest)) return largest;
    return x < 0 ? static_cast<int64_t>(x) : static_cast<uint64_t>(x);
  };
  // NaN becomes 0, unless either side has 64 bits.
  const uint64_t nan = from.wide() || to.wide() ? uint64_t{1} << (to.bits - 1) : 0;
  const Reg result = Apply<double, int64_t, uint64_t, uint64_t>(
      d, convert, RoundFloat(d, integral.value_or(value), kF64), d.Constant(Smallest(to), true),
      d.Constant(Largest(to), true), d.Constant(nan, true));
  return Resize(d, result, kB64, to.bits);
}

Reg ClampToFinite(Decoder& d, Reg value, FloatFormat format) {
  const auto clamp = [](auto x, auto limit) { return x > limit ? limit : x < -limit ? -limit : x; };
  const uint64_t limit =
      Encode(value.wide ? kF64 : kF32, Rounding::kZero, Decode(format, format.largest()));
  return ApplyFloat(d, clamp, value, d.Constant(limit, value.wide));
}

// Converts the elements in place.
void FloatToFloat(Decoder& d, Regs& values, FloatFormat from, FloatFormat to) {
  const bool flushes = d.Take("ftz");
  const bool saturates = d.Take("sat");
  const bool rectifies = d.Take("relu");
  const bool stays_finite = d.Take("satfinite");
  const auto rounding = d.Take("rna") ? Rounding::kNearestAway : TakeRounding(d);
  d.RefuseUnless(rounding || to.mantissa_bits >= from.mantissa_bits,
                 "it needs a rounding modifier");
  for (Reg& value : values) {
    if (flushes && from == kF32) value = FlushSubnormals(d, value, kF32);
    value = WidenFloat(d, value, from);
    if (from == to) value = RoundToIntegral(d, value).value_or(value);
    if (from == to && from == kF32) {
      value = Apply<float>(d, [](float x) { return CanonicalNan(x); }, value);
    }
    if (saturates) value = Saturate(d, value);
    if (rectifies) value = Rectify(d, value);
    if (stays_finite) value = ClampToFinite(d, value, to);
    value = RoundFloat(d, value, to, rounding.value_or(Rounding::kNearestEven));
    if (flushes && to == kF32) value = FlushSubnormals(d, value, kF32);
  }
}

void DecodePackedConvert(Decoder& d, DataType from, DataType to) {
  if (!from.is_float() || !to.is_float() || to.count != 2 || to.bits > 16 || from.wide()) {
    return d.Refuse("it does not convert between these types");
  }
  Regs values;
  if (from.count == 2) {
    const Reg packed = d.Source(1, from);
    values = {Extract(d, packed, from.bits, 0), Extract(d, packed, from.bits, 1)};
  } else {
    values = {d.Source(2, from), d.Source(1, from)};  // The first operand goes to the upper half.
  }
  FloatToFloat(d, values, from.format, to.format);
  d.Set(0, to, Pack(d, values, to.bits));
}

void DecodeConvert(Decoder& d) {
  const DataType to = d.TakeType();
  const DataType from = d.TakeType();
  if (to.count > 1 || from.count > 1) return DecodePackedConvert(d, from, to);
  if (!(from.is_float() || from.is_integer()) || !(to.is_float() || to.is_integer())) {
    return d.Refuse("it does not convert between these types");
  }
  Regs value = {d.Source(1, from, Fit::kAtLeast)};
  if (from.is_float() && to.is_float()) {
    FloatToFloat(d, value, from.format, to.format);
  } else {
    const auto convert = from.is_float() ? FloatToInteger
                         : to.is_float() ? IntegerToFloat
                                         : IntegerToInteger;
    value[0] = convert(d, value[0], from, to);
  }
  d.Set(0, to, value[0], Fit::kAtLeast);
}

constexpr InstructionInfo kInstructions[] = {{"cvt", DecodeConvert}, {"mov", DecodeMove}};

}  // namespace

std::span<const InstructionInfo> ConversionInstructions() { return kInstructions; }

}  // namespace hlod::emulator
