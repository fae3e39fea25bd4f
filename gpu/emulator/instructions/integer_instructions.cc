// Integer arithmetic.
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

// PTX leaves division by zero to the machine. No compiler should be right by luck.
constexpr uint64_t kUnspecified = 0x5a5a5a5a5a5a5a5a;

DataType TakeIntegerType(Decoder& d) {
  const DataType type = d.TakeType();
  d.RefuseUnless(type.is_integer() && type.bits >= 16);
  return type;
}

// `compute` sees operands of 32 or 64 bits.
void Arithmetic(Decoder& d, DataType type, int arity,
                absl::FunctionRef<Reg(std::span<Reg>)> compute) {
  const int bits = std::max(type.bits, 32);
  ForEachElement(d, type, arity, [&](std::span<Reg> x) {
    for (Reg& input : x) input = Resize(d, input, type.element(), bits);
    return Resize(d, compute(x), {.bits = bits}, type.bits);
  });
}

Reg Subtract(Decoder& d, Reg a, Reg b) { return ApplyUnsigned(d, std::minus<>(), a, b); }

// a + b or a - b, as the instruction's carry modifiers say.
Reg Accumulate(Decoder& d, Reg a, Reg b, bool subtracts) {
  const bool reads_carry = d.opcode().ends_with('c');
  const bool writes_carry = d.Take("cc");
  const auto step = [&](Reg x, Reg y) { return subtracts ? Subtract(d, x, y) : Add(d, x, y); };
  const auto wrapped = [&](Reg before, Reg after) {
    return ApplyUnsigned(d, std::less<>(), subtracts ? before : after, subtracts ? after : before);
  };
  const Reg partial = step(a, b);
  Reg sum = partial;
  if (reads_carry) sum = step(partial, Resize(d, d.builder().Carry(), kB32, a.wide ? 64 : 32));
  if (writes_carry) d.Move(d.builder().Carry(), Or(d, wrapped(a, partial), wrapped(partial, sum)));
  return sum;
}

int32_t Clamp32(int64_t value) {
  return std::clamp<int64_t>(value, std::numeric_limits<int32_t>::min(),
                             std::numeric_limits<int32_t>::max());
}

void DecodeAddOrSubtract(Decoder& d) {
  const DataType type = TakeIntegerType(d);
  const bool subtracts = d.opcode().starts_with("sub");
  const bool saturates = type.is_signed() && type.bits == 32 && d.Take("sat");
  Arithmetic(d, type, 2, [&](std::span<Reg> x) {
    if (!saturates) return Accumulate(d, x[0], x[1], subtracts);
    const auto clamped = [](int32_t a, int64_t b, int32_t sign) { return Clamp32(a + sign * b); };
    return ApplyAs<int32_t>(d, clamped, x[0], x[1], d.Constant(subtracts ? -1u : 1u));
  });
}

Reg WideProduct(Decoder& d, DataType type, Reg a, Reg b) {
  if (type.bits == 16) {
    return ApplyAs<uint32_t>(d, std::multiplies<>(), Resize(d, a, type, 32),
                             Resize(d, b, type, 32));
  }
  return type.is_signed()
             ? ApplyAs<int32_t>(
                   d, [](int64_t x, int64_t y) { return x * y; }, a, b)
             : ApplyAs<uint32_t>(d, [](uint64_t x, uint64_t y) { return x * y; }, a, b);
}

Reg HighProduct(Decoder& d, DataType type, Reg a, Reg b) {
  if (type.bits < 64) return Extract(d, WideProduct(d, type, a, b), type.bits, 1);
  const auto high = [](auto x, auto y) -> uint64_t {
    return static_cast<__uint128_t>(x) * static_cast<__uint128_t>(y) >> 64;
  };
  return type.is_signed() ? ApplyAs<int64_t>(d, high, a, b) : ApplyAs<uint64_t>(d, high, a, b);
}

// mul, mad and madc.
void DecodeMultiply(Decoder& d) {
  enum Part { kLow, kHigh, kWide };
  const int part = d.RequireOneOf({"lo", "hi", "wide"});
  const DataType type = TakeIntegerType(d);
  if (type.count != 1 || (part == kWide && type.wide())) return d.Refuse("the type is too wide");
  const DataType result_type{type.kind, part == kWide ? 2 * type.bits : type.bits};
  const Reg a = d.Source(1, type);
  const Reg b = d.Source(2, type);
  Reg result = part == kLow    ? ApplyUnsigned(d, std::multiplies<>(), a, b)
               : part == kHigh ? HighProduct(d, type, a, b)
                               : WideProduct(d, type, a, b);
  if (d.opcode() != "mul") result = Accumulate(d, result, d.Source(3, result_type), false);
  if (result_type.bits == 16) result = Resize(d, result, kB32, 16);
  d.Set(0, result_type, result);
}

// mul24 and mad24.
void DecodeMultiply24(Decoder& d) {
  const bool high = d.RequireOneOf({"lo", "hi"}) == 1;
  const DataType type = TakeIntegerType(d);
  if (type.bits != 32) return d.Refuse("the type has 32 bits");
  const auto factor = [&](int index) {
    return Resize(d, Resize(d, d.Source(index, type), kB32, 24), {type.kind, 24}, 32);
  };
  const Reg product = WideProduct(d, type, factor(1), factor(2));
  const auto field = [](uint64_t x, uint32_t shift) -> uint32_t { return x >> shift; };
  const Reg part = Apply<uint64_t, uint32_t>(d, field, product, d.Constant(high ? 16 : 0));
  d.Set(0, type, d.opcode() == "mul24" ? part : Add(d, part, d.Source(3, type)));
}

template <typename T>
T Negate(T value) {
  return -static_cast<std::make_unsigned_t<T>>(value);
}

void DecodeDivide(Decoder& d) {
  const DataType type = TakeIntegerType(d);
  const auto divide = []<typename T>(T a, T b) -> T {
    if (b == 0) return static_cast<T>(kUnspecified);
    return std::is_signed_v<T> && b == T(-1) ? Negate(a) : a / b;
  };
  Arithmetic(d, type, 2,
             [&](std::span<Reg> x) { return ApplyInteger(d, type, divide, x[0], x[1]); });
}

void DecodeRemainder(Decoder& d) {
  const DataType type = TakeIntegerType(d);
  const auto remainder = []<typename T>(T a, T b) -> T {
    if (b == 0) return static_cast<T>(kUnspecified);
    return std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
  };
  Arithmetic(d, type, 2,
             [&](std::span<Reg> x) { return ApplyInteger(d, type, remainder, x[0], x[1]); });
}

void DecodeNegateOrAbs(Decoder& d) {
  const DataType type = TakeIntegerType(d);
  d.RefuseUnless(type.is_signed());
  Arithmetic(d, type, 1, [&](std::span<Reg> x) {
    const Reg negated = Subtract(d, d.Constant(0, x[0].wide), x[0]);
    return d.opcode() == "neg" ? negated : Maximum(d, type, x[0], negated);
  });
}

void DecodeMinOrMax(Decoder& d) {
  const DataType type = TakeIntegerType(d);
  const bool rectifies = type.is_signed() && d.Take("relu");
  Arithmetic(d, type, 2, [&](std::span<Reg> x) {
    const Reg chosen = (d.opcode() == "min" ? Minimum : Maximum)(d, type, x[0], x[1]);
    return rectifies ? Maximum(d, type, chosen, d.Constant(0, chosen.wide)) : chosen;
  });
}

void DecodeSumOfAbsoluteDifference(Decoder& d) {
  const DataType type = TakeIntegerType(d);
  Arithmetic(d, type, 3, [&](std::span<Reg> x) {
    return Add(d, x[2], Subtract(d, Maximum(d, type, x[0], x[1]), Minimum(d, type, x[0], x[1])));
  });
}

void DecodeDotProduct(Decoder& d) {
  const DataType a_type = TakeIntegerType(d);
  const DataType b_type = TakeIntegerType(d);
  const auto byte = [&](int index, DataType type, int position) {
    return Resize(d, Extract(d, d.Source(index, kB32), 8, position), {type.kind, 8}, 32);
  };
  Reg sum = d.Source(3, kB32);
  for (int position = 0; position < 4; ++position) {
    const Reg a = byte(1, a_type, position);
    sum = Add(d, sum, ApplyAs<uint32_t>(d, std::multiplies<>(), a, byte(2, b_type, position)));
  }
  d.Set(0, kB32, sum);
}

constexpr InstructionInfo kInstructions[] = {
    {"abs", DecodeNegateOrAbs},
    {"add", DecodeAddOrSubtract},
    {"addc", DecodeAddOrSubtract},
    {"div", DecodeDivide},
    {"dp4a", DecodeDotProduct},
    {"mad", DecodeMultiply},
    {"mad24", DecodeMultiply24},
    {"madc", DecodeMultiply},
    {"max", DecodeMinOrMax},
    {"min", DecodeMinOrMax},
    {"mul", DecodeMultiply},
    {"mul24", DecodeMultiply24},
    {"neg", DecodeNegateOrAbs},
    {"rem", DecodeRemainder},
    {"sad", DecodeSumOfAbsoluteDifference},
    {"sub", DecodeAddOrSubtract},
    {"subc", DecodeAddOrSubtract},
};

}  // namespace

std::span<const InstructionInfo> IntegerInstructions() { return kInstructions; }

}  // namespace hlod::emulator
