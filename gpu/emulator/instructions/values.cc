// Emits the operations that resize, pack, widen and round values.
#include "gpu/emulator/instructions/values.h"

#include <algorithm>
#include <functional>

#include "gpu/emulator/instructions/lanewise.h"

namespace hlod::emulator {
namespace {

Reg ShiftLeft(Decoder& d, Reg value, int count) {
  const auto shift = [](auto bits, auto by) { return bits << by; };
  return ApplyUnsigned(d, shift, value, d.Constant(count, value.wide));
}

Reg ToDouble(Decoder& d, Reg value) {
  return value.wide ? value : Apply<float>(d, [](float x) -> double { return x; }, value);
}

}  // namespace

Reg Resize(Decoder& d, Reg value, DataType type, int bits) {
  const int from = type.total_bits();
  if (bits == from) return value;
  if (from == 64) value = Apply<uint64_t>(d, [](uint64_t x) -> uint32_t { return x; }, value);
  const bool extends_sign = type.is_signed() && from < bits;
  if (extends_sign && from < 32) {
    const auto extend = [](uint32_t x, uint32_t sign) { return (x ^ sign) - sign; };
    value = ApplyAs<uint32_t>(d, extend, value, d.Constant(1 << (from - 1)));
  }
  if (bits == 64) {
    return extends_sign ? Apply<int32_t>(
                              d, [](int32_t x) -> int64_t { return x; }, value)
                        : Apply<uint32_t>(d, [](uint32_t x) -> uint64_t { return x; }, value);
  }
  const bool has_stray_bits = bits < 32 && (bits < from || extends_sign);
  return has_stray_bits ? And(d, value, d.Constant(LowBits(bits))) : value;
}

Reg Extract(Decoder& d, Reg packed, int bits, int index) {
  if (packed.wide) {
    const auto low = [](uint64_t x) -> uint32_t { return x; };
    const auto high = [](uint64_t x) -> uint32_t { return x >> 32; };
    packed = bits * index < 32 ? Apply<uint64_t>(d, low, packed) : Apply<uint64_t>(d, high, packed);
    if (bits == 32) return packed;
  }
  const auto field = [](uint32_t x, uint32_t shift, uint32_t mask) { return x >> shift & mask; };
  return ApplyAs<uint32_t>(d, field, packed, d.Constant(bits * index % 32),
                           d.Constant(LowBits(bits)));
}

Reg Pack(Decoder& d, std::span<const Reg> elements, int bits) {
  if (elements.size() == 1) return elements[0];
  const int half = elements.size() / 2;
  const Reg low = Pack(d, elements.first(half), bits);
  const Reg high = Pack(d, elements.subspan(half), bits);
  if (half * bits < 32) return Or(d, low, ShiftLeft(d, high, half * bits));
  const auto join = [](uint32_t a, uint32_t b) { return a | uint64_t{b} << 32; };
  return ApplyAs<uint32_t>(d, join, low, high);
}

void ForEachElement(Decoder& d, DataType type, int arity,
                    absl::FunctionRef<Reg(std::span<Reg>)> compute) {
  Regs results;
  for (int element = 0; element < type.count; ++element) {
    Regs inputs;
    for (int index = 1; index <= arity; ++index) {
      const Reg whole = d.Source(index, type);
      inputs.push_back(type.count == 1 ? whole : Extract(d, whole, type.bits, element));
    }
    results.push_back(compute(inputs));
  }
  d.Set(0, type, Pack(d, results, type.bits));
}

Reg Not(Decoder& d, Reg predicate) { return Xor(d, predicate, d.Constant(1)); }
Reg And(Decoder& d, Reg a, Reg b) { return ApplyUnsigned(d, std::bit_and<>(), a, b); }
Reg Or(Decoder& d, Reg a, Reg b) { return ApplyUnsigned(d, std::bit_or<>(), a, b); }
Reg Xor(Decoder& d, Reg a, Reg b) { return ApplyUnsigned(d, std::bit_xor<>(), a, b); }
Reg Add(Decoder& d, Reg a, Reg b) { return ApplyUnsigned(d, std::plus<>(), a, b); }

Reg Select(Decoder& d, Reg predicate, Reg if_true, Reg if_false) {
  const auto select = [](uint32_t holds, auto a, auto b) { return holds != 0 ? a : b; };
  return if_true.wide ? Apply<uint32_t, uint64_t, uint64_t>(d, select, predicate, if_true, if_false)
                      : ApplyAs<uint32_t>(d, select, predicate, if_true, if_false);
}

Reg Minimum(Decoder& d, DataType type, Reg a, Reg b) {
  return ApplyInteger(d, type, [](auto x, auto y) { return x < y ? x : y; }, a, b);
}

Reg Maximum(Decoder& d, DataType type, Reg a, Reg b) {
  return ApplyInteger(d, type, [](auto x, auto y) { return x > y ? x : y; }, a, b);
}

std::optional<Rounding> TakeRounding(Decoder& d) {
  const int choice = d.TakeOneOf({"rn", "rz", "rm", "rp"});
  if (choice < 0) return std::nullopt;
  return static_cast<Rounding>(choice);
}

Reg WidenFloat(Decoder& d, Reg value, FloatFormat format) {
  if (format == kF16) return Apply<uint32_t>(d, [](uint32_t x) { return FromF16(x); }, value);
  if (format == kBF16) return Apply<uint32_t>(d, [](uint32_t x) { return FromBF16(x); }, value);
  if (format == kE4M3) {
    return Apply<uint32_t>(d, [](uint32_t x) -> float { return Decode(kE4M3, x); }, value);
  }
  if (format == kE5M2) return Apply<uint32_t>(d, [](uint32_t x) { return FromF16(x << 8); }, value);
  return value;
}

Reg RoundFloat(Decoder& d, Reg value, FloatFormat format, Rounding rounding) {
  if (format == kF64) return ToDouble(d, value);
  if (format == kF32 && !value.wide) return value;
  if (rounding == Rounding::kNearestEven) {
    if (format == kF32) return Apply<double>(d, [](double x) -> float { return x; }, value);
    if (format == kF16 && !value.wide) {
      return Apply<float>(d, [](float x) { return ToF16(x); }, value);
    }
    if (format == kBF16 && !value.wide) {
      return Apply<float>(d, [](float x) { return ToBF16(x); }, value);
    }
  }
  const auto encode = [](double x, int exponent_bits, int mantissa_bits, int mode) -> uint32_t {
    const bool has_infinity = exponent_bits != kE4M3.exponent_bits;
    return Encode({exponent_bits, mantissa_bits, has_infinity}, static_cast<Rounding>(mode), x);
  };
  const Reg bits = Apply<double, int, int, int>(
      d, encode, ToDouble(d, value), d.Constant(format.exponent_bits),
      d.Constant(format.mantissa_bits), d.Constant(static_cast<int>(rounding)));
  return format == kTF32 ? ShiftLeft(d, bits, kTF32Padding) : bits;
}

Reg FlushSubnormals(Decoder& d, Reg value, FloatFormat format) {
  const auto flush = [](auto x, auto exponent, auto sign) {
    return (x & exponent) == 0 ? x & sign : x;
  };
  return ApplyUnsigned(d, flush, value, d.Constant(format.exponent_mask(), value.wide),
                       d.Constant(format.sign_mask(), value.wide));
}

Reg Saturate(Decoder& d, Reg value) {
  return ApplyFloat(d, [](auto x) { return x > 1 ? 1 : x > 0 ? x : 0; }, value);
}

Reg Rectify(Decoder& d, Reg value) {
  return ApplyFloat(d, [](auto x) { return x <= 0 ? 0 : x; }, value);
}

}  // namespace hlod::emulator
