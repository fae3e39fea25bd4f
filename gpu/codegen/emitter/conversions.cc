// Rounds between formats, by bit arithmetic where the hardware has no instruction.
#include "gpu/codegen/emitter/conversions.h"

#include <cmath>
#include <limits>

namespace hlod::codegen {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Bit patterns of a floating-point type. If it has no sign, that lies just above its bits.
struct Patterns {
  explicit Patterns(const TypeInfo& info)
      : sign(uint64_t{1} << (info.exponent_bits + info.mantissa_bits)),
        top_exponent(((uint64_t{1} << info.exponent_bits) - 1) << info.mantissa_bits),
        largest(info.non_finite == NonFinite::kIeee         ? top_exponent - 1
                : info.non_finite == NonFinite::kNanAllOnes ? sign - 2
                                                            : sign - 1) {}

  int64_t sign;
  int64_t top_exponent;
  int64_t largest;
};

Value BitsOf(Value x) { return x.builder->Bitcast(x, UnsignedOfWidth(BitWidth(x.type))); }

// Adds what makes dropping the lowest bits round to the nearest, and a tie to even.
Value BiasForRounding(Value bits, int dropped) {
  return bits + ((bits >> dropped) & 1) + ((int64_t{1} << (dropped - 1)) - 1);
}

Value DecodePowerOfTwo(Value code) {
  IrBuilder& ir = *code.builder;
  const Value normal = ir.Bitcast(code << 23, Type::kF32);
  const Value finite = Select(Eq(code, 0), ir.Real(Type::kF32, std::ldexp(1, -127)), normal);
  return Select(Eq(code, 0xFF), ir.Real(Type::kF32, kNan), finite);
}

// A float of fewer than 16 bits, as an f32.
Value DecodeSmallFloat(Value x) {
  IrBuilder& ir = *x.builder;
  // An e5m2 is the upper half of an f16, and e4m3 has an instruction.
  if (x.type == Type::kF8E5M2)
    return ir.Cast(ir.Bitcast(ir.Split(x, Type::kU16)[0] << 8, Type::kF16), Type::kF32);
  if (x.type == Type::kF8E4M3FN && ir.sm() >= 89) {
    const Value pair =
        ir.Asm("cvt.rn.f16x2.e4m3x2 $0, $1;", {Type::kU32}, ir.Split(x, Type::kU16))[0];
    return ir.Cast(ir.Join({pair}, Type::kF16), Type::kF32);
  }
  const Value code = ir.Split(x, Type::kU32)[0];
  if (x.type == Type::kF8E8M0FNU) return DecodePowerOfTwo(code);
  const TypeInfo& info = Info(x.type);
  const Patterns patterns(info);

  // With its bits in an f32's places, the value is off by a power of two, subnormal or not.
  const Value magnitude = code & (patterns.sign - 1);
  Value value = ir.Bitcast(magnitude << (23 - info.mantissa_bits), Type::kF32) *
                ir.Real(Type::kF32, std::ldexp(1, 127 - info.exponent_bias));
  const Value is_nan = info.non_finite == NonFinite::kNanNegativeZero
                           ? Eq(code, patterns.sign)
                           : Gt(magnitude, patterns.largest);
  value = Select(is_nan, ir.Real(Type::kF32, kNan), value);
  if (info.non_finite == NonFinite::kIeee) {
    value = Select(Eq(magnitude, patterns.top_exponent), ir.Real(Type::kF32, kInfinity), value);
  }
  if (!HasSignBit(x.type)) return value;
  return ir.Bitcast(BitsOf(value) | ((code & patterns.sign) << (32 - info.bits)), Type::kF32);
}

Value EncodePowerOfTwo(Value x) {
  IrBuilder& ir = *x.builder;
  x = ir.Cast(x, Type::kF64);
  const Value exponent = ir.Cast((BitsOf(x) + (int64_t{1} << 51)) >> 52, Type::kS32) - (1023 - 127);
  const Value nan = ir.Integer(Type::kS32, 0xFF);
  const Value clamped = ir.Binary(
      Opcode::kMinimum, ir.Binary(Opcode::kMaximum, exponent, ir.Integer(Type::kS32, 0)), nan);
  return ir.Join({Select(Gt(x, 0), clamped, nan)}, Type::kF8E8M0FNU);
}

// An f32 or f64, rounded once to a float of fewer than 16 bits.
Value EncodeSmallFloat(Value x, Type type) {
  if (type == Type::kF8E8M0FNU) return EncodePowerOfTwo(x);
  IrBuilder& ir = *x.builder;
  const TypeInfo& from = Info(x.type);
  const TypeInfo& to = Info(type);
  const Patterns patterns(to);

  const Value bits = BitsOf(x);
  const Value size = ir.Overloaded("fabs", {x});
  const int dropped = from.mantissa_bits - to.mantissa_bits;
  const Value normal = (BiasForRounding(BitsOf(size), dropped) >> dropped) -
                       (int64_t{from.exponent_bias - to.exponent_bias} << to.mantissa_bits);
  const Value steps =
      size * ir.Real(x.type, std::ldexp(1, to.exponent_bias - 1 + to.mantissa_bits));
  const Value subnormal = ir.Cast(ir.Overloaded("roundeven", {steps}), bits.type);
  const Value magnitude =
      Select(Lt(size, ir.Real(x.type, std::ldexp(1, 1 - to.exponent_bias))), subnormal, normal);

  const Value overflows = Gt(magnitude, patterns.largest);
  if (!HasSignBit(type)) {
    const Value nan = ir.Integer(bits.type, patterns.sign - 1);
    return ir.Join({Select(overflows | Lt(x, 0), nan, magnitude)}, type);
  }
  const Value sign = (bits >> (from.bits - to.bits)) & patterns.sign;
  const Value sign_alone = ir.Integer(bits.type, patterns.sign);
  Value code = sign | magnitude;
  switch (to.non_finite) {
    case NonFinite::kIeee:
      code = Select(overflows, sign | patterns.top_exponent, code);
      code = Select(Ne(x, x), code | (int64_t{1} << (to.mantissa_bits - 1)), code);
      break;
    case NonFinite::kNanAllOnes:
      code = Select(overflows, sign | (patterns.sign - 1), code);
      break;
    case NonFinite::kNanNegativeZero:
      code = Select(overflows, sign_alone, Select(Eq(magnitude, 0), magnitude, code));
      break;
    case NonFinite::kNone:
      code = Select(Ne(x, x), sign_alone, Select(overflows, sign | patterns.largest, code));
      break;
  }
  return ir.Join({code}, type);
}

// A 64-bit integer as an f64 that keeps a trace of the bits that it has no room for, so that
// rounding it again to a narrow type gives what rounding the integer would.
Value ToStickyDouble(Value x) {
  IrBuilder& ir = *x.builder;
  const Value sticky = (x | ((x & 0x7FF) + 0x7FF)) & ~int64_t{0x7FF};
  const Value exact_limit = ir.Real(Type::kF64, std::ldexp(1, 53));
  const Value plain = ir.Cast(x, Type::kF64);
  return Select(Lt(ir.Overloaded("fabs", {plain}), exact_limit), plain,
                ir.Cast(sticky, Type::kF64));
}

// The instruction for this runs at an eighth of the rate of additions. From 2^23 to 2^24, an f32's
// lowest bits count in ones.
Value ShortIntegerToFloat(Value x) {
  IrBuilder& ir = *x.builder;
  if (x.type == Type::kPred) return ir.Cast(x, Type::kF32);
  const Value middle = ir.Real(Type::kF32, 3 << 22);
  return ir.Bitcast(ir.Cast(x, Type::kS32) + ir.Bitcast(middle, Type::kS32), Type::kF32) - middle;
}

// The value as an f32 or f64, with no rounding that could change a later, coarser one.
Value ToWideFloat(Value x) {
  IrBuilder& ir = *x.builder;
  if (x.type == Type::kF64) return x;
  if (IsFloat(x.type)) return IsNativeFloat(x.type) ? ir.Cast(x, Type::kF32) : DecodeSmallFloat(x);
  if (BitWidth(x.type) == 64) return ToStickyDouble(x);
  return BitWidth(x.type) == 32 ? ir.Cast(x, Type::kF64) : ShortIntegerToFloat(x);
}

}  // namespace

Value EmitConvert(Value x, Type type) {
  IrBuilder& ir = *x.builder;
  const bool to_narrow_float = IsFloat(type) && BitWidth(type) < 32;
  const bool is_widened = type == Type::kF32 && BitWidth(x.type) <= 16;
  if (IsFloat(x.type) || to_narrow_float || is_widened) x = ToWideFloat(x);
  if (type == Type::kPred) return Ne(x, 0);
  // LLVM 22 inverts a saturating conversion to one bit.
  if (IsFloat(x.type) && BitWidth(type) == 1) {
    return ir.Cast(IsSigned(type) ? Le(x, -1) : Ge(x, 1), type);
  }
  if (IsFloat(type) && !IsNativeFloat(type)) return EncodeSmallFloat(x, type);
  return ir.Cast(x, type);
}

Value EmitReducePrecision(Value x, ReducedPrecision precision) {
  IrBuilder& ir = *x.builder;
  const TypeInfo& info = Info(x.type);
  const Patterns patterns(info);
  const Value original = BitsOf(x);
  Value bits = original;
  if (const int dropped = info.mantissa_bits - precision.mantissa_bits; dropped > 0) {
    bits = BiasForRounding(bits, dropped) & -(int64_t{1} << dropped);
  }
  if (precision.exponent_bits < info.exponent_bits) {
    const int64_t reach = (int64_t{1} << (precision.exponent_bits - 1)) - 1;
    const Value exponent = (bits & patterns.top_exponent) >> info.mantissa_bits;
    const Value zero = bits & patterns.sign;
    bits = Select(Gt(exponent, info.exponent_bias + reach), zero | patterns.top_exponent, bits);
    bits = Select(Le(exponent, info.exponent_bias - reach), zero, bits);
  }
  const Value is_nan =
      Gt(original & (static_cast<uint64_t>(patterns.sign) - 1), patterns.top_exponent);
  return ir.Bitcast(Select(is_nan, original, bits), x.type);
}

}  // namespace hlod::codegen
