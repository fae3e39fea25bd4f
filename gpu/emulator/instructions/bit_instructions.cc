// Logic, shifts and bit fields.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

template <typename T>
constexpr uint32_t kWidth = 8 * sizeof(T);

DataType TakeType(Decoder& d, int min_bits, int max_bits = 64) {
  const DataType type = d.TakeType();
  if (!type.is_float() && type.count == 1 && type.bits >= min_bits && type.bits <= max_bits) {
    return type;
  }
  d.Refuse("it does not take this type");
  return kB32;
}

template <Reg (*kCombine)(Decoder&, Reg, Reg)>
void DecodeLogic(Decoder& d) {
  const DataType type = TakeType(d, 1);
  d.Set(0, type, kCombine(d, d.Source(1, type), d.Source(2, type)));
}

void DecodeNot(Decoder& d) {
  const DataType type = TakeType(d, 1);
  d.Set(0, type, Xor(d, d.Source(1, type), d.Constant(LowBits(type.bits), type.wide())));
}

void DecodeLogicalNot(Decoder& d) {
  const DataType type = TakeType(d, 16);
  const Reg is_zero = ApplyUnsigned(d, [](auto x) { return x == 0; }, d.Source(1, type));
  d.Set(0, type, Resize(d, is_zero, kB32, type.bits));
}

void DecodeLookupLogic(Decoder& d) {
  d.Require("b32");
  const auto lookup = [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row) {
      const uint32_t match = (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
      result |= match & -(table >> row & 1);
    }
    return result;
  };
  d.Set(0, kB32,
        ApplyAs<uint32_t>(d, lookup, d.Source(1, kB32), d.Source(2, kB32), d.Source(3, kB32),
                          d.Constant(d.Literal(4, 255))));
}

enum class Shift : uint8_t { kLeft, kLogical, kArithmetic };

template <Shift kShift, typename T>
T Shifted(T value, uint32_t count) {
  if constexpr (kShift == Shift::kArithmetic) {
    return static_cast<std::make_signed_t<T>>(value) >> std::min(count, kWidth<T> - 1);
  }
  if (count >= kWidth<T>) return 0;
  return kShift == Shift::kLeft ? value << count : value >> count;
}

// Most counts are constants, and the baseline's vectors can only shift all lanes alike.
template <Shift kShift, typename T>
void ShiftByImmediate(Warp& warp, const Operation& operation, LaneMask lanes) {
  const T* values = warp.Lanes<T>(operation.input(0));
  const uint32_t count = operation.immediate & (kWidth<T> - 1);
  PerLane<T> results;
  for (int lane = 0; lane < kWarpSize; ++lane) results[lane] = Shifted<kShift>(values[lane], count);
  warp.Write(operation.regs[0], results, lanes);
}

template <Shift kShift, typename T>
Reg EmitShift(Decoder& d, Reg value) {
  if (const Term& count = d.Terms(2, 1)[0];
      count.kind == Term::kInteger && count.value < kWidth<T>) {
    return d.Compute(ShiftByImmediate<kShift, T>, value.wide, {value}, count.value);
  }
  const auto shift = [](T x, uint32_t count) { return Shifted<kShift>(x, count); };
  return Apply<T, uint32_t>(d, shift, value, d.Source(2, kB32));
}

template <Shift kShift>
Reg EmitShift(Decoder& d, Reg value) {
  return value.wide ? EmitShift<kShift, uint64_t>(d, value) : EmitShift<kShift, uint32_t>(d, value);
}

void DecodeShift(Decoder& d) {
  const DataType type = TakeType(d, 16);
  const int bits = std::max(type.bits, 32);
  const Reg value = Resize(d, d.Source(1, type), type, bits);
  const Reg result = d.opcode() == "shl" ? EmitShift<Shift::kLeft>(d, value)
                     : type.is_signed()  ? EmitShift<Shift::kArithmetic>(d, value)
                                         : EmitShift<Shift::kLogical>(d, value);
  d.Set(0, type, Resize(d, result, {.bits = bits}, type.bits));
}

// A count that .wrap takes modulo 32 and .clamp limits to 32.
Reg LimitedCount(Decoder& d, int index, bool wraps) {
  const Reg count = d.Source(index, kB32);
  return wraps ? And(d, count, d.Constant(31)) : Minimum(d, kB32, count, d.Constant(32));
}

bool TakeWrap(Decoder& d) { return d.RequireOneOf({"clamp", "wrap"}) == 1; }

void DecodeFunnelShift(Decoder& d) {
  const bool left = d.RequireOneOf({"r", "l"}) == 1;
  const Reg count = LimitedCount(d, 3, TakeWrap(d));
  d.Require("b32");
  const auto shift = [](uint64_t low, uint64_t high, uint32_t by, uint32_t is_left) -> uint32_t {
    return (high << 32 | low) >> ((is_left != 0 ? 32 - by : by) & 63);
  };
  d.Set(0, kB32,
        ApplyAs<uint32_t>(d, shift, d.Source(1, kB32), d.Source(2, kB32), count, d.Constant(left)));
}

void DecodePopulationCount(Decoder& d) {
  const Reg value = d.Source(1, TakeType(d, 32));
  d.Set(0, kB32, ApplyUnsigned(d, [](auto x) { return std::popcount(x); }, value));
}

void DecodeLeadingZeros(Decoder& d) {
  const Reg value = d.Source(1, TakeType(d, 32));
  d.Set(0, kB32, ApplyUnsigned(d, [](auto x) { return std::countl_zero(x); }, value));
}

void DecodeReverse(Decoder& d) {
  const DataType type = TakeType(d, 32);
  const auto reverse = []<typename T>(T x) {
    T mask = ~T{0};
    for (uint32_t half = kWidth<T> / 2; half > 0; half /= 2) {
      mask ^= mask << half;
      x = (x >> half & mask) | (x & mask) << half;
    }
    return x;
  };
  d.Set(0, type, ApplyUnsigned(d, reverse, d.Source(1, type)));
}

void DecodeFindTopBit(Decoder& d) {
  const DataType type = TakeType(d, 32);
  const auto find = []<typename T>(T x, T as_shift) -> int32_t {
    const std::make_unsigned_t<T> bits = x < T{0} ? ~x : x;
    if (bits == 0) return -1;
    return as_shift != 0 ? std::countl_zero(bits) : kWidth<T> - 1 - std::countl_zero(bits);
  };
  const Reg as_shift = d.Constant(d.Take("shiftamt"), type.wide());
  d.Set(0, kB32, ApplyInteger(d, type, find, d.Source(1, type), as_shift));
}

Reg FieldBound(Decoder& d, int index, DataType type) {
  return Resize(d, d.Source(index, kB32), kB32, type.bits);
}

void DecodeExtractField(Decoder& d) {
  const DataType type = TakeType(d, 32);
  const auto extract = []<typename T>(T x, T position, T length) -> T {
    constexpr Shift kRight = std::is_signed_v<T> ? Shift::kArithmetic : Shift::kLogical;
    const uint32_t bits = std::min<uint32_t>(length & 0xff, kWidth<T>);
    if (bits == 0) return 0;
    const auto field = Shifted<kRight, std::make_unsigned_t<T>>(x, position & 0xff);
    return Shifted<kRight>(field << (kWidth<T> - bits), kWidth<T> - bits);
  };
  d.Set(0, type,
        ApplyInteger(d, type, extract, d.Source(1, type), FieldBound(d, 2, type),
                     FieldBound(d, 3, type)));
}

void DecodeInsertField(Decoder& d) {
  const DataType type = TakeType(d, 32);
  const auto insert = []<typename T>(T field, T base, T position, T length) -> T {
    const T mask = Shifted<Shift::kLeft, T>(LowBits(length & 0xff), position & 0xff);
    return (base & ~mask) | (Shifted<Shift::kLeft>(field, position & 0xff) & mask);
  };
  d.Set(0, type,
        ApplyUnsigned(d, insert, d.Source(1, type), d.Source(2, type), FieldBound(d, 3, type),
                      FieldBound(d, 4, type)));
}

void DecodeExtend(Decoder& d) {
  const Reg count = LimitedCount(d, 2, TakeWrap(d));
  const DataType type = TakeType(d, 32, 32);
  const auto extend = [](uint32_t x, uint32_t bits, uint32_t is_signed) -> uint32_t {
    const uint32_t sign = is_signed * ((LowBits(bits) + 1) >> 1);
    return ((x & LowBits(bits)) ^ sign) - sign;
  };
  d.Set(0, type,
        ApplyAs<uint32_t>(d, extend, d.Source(1, type), count, d.Constant(type.is_signed())));
}

void DecodeMask(Decoder& d) {
  const bool wraps = TakeWrap(d);
  d.Require("b32");
  const auto mask = [](uint32_t position, uint32_t length) -> uint32_t {
    return LowBits(length) << (position & 63);
  };
  d.Set(0, kB32, ApplyAs<uint32_t>(d, mask, LimitedCount(d, 1, wraps), LimitedCount(d, 2, wraps)));
}

void DecodePermute(Decoder& d) {
  d.Require("b32");
  // Each named mode is four ordinary selectors, of which the operand's low two bits pick one.
  constexpr uint64_t kSelectors[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                     0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                     0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  Reg selector = d.Source(3, kB32);
  if (const int mode = d.TakeOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0) {
    const auto pick = [](uint64_t four, uint32_t c) -> uint32_t { return four >> (c & 3) * 16; };
    selector = Apply<uint64_t, uint32_t>(d, pick, d.Constant(kSelectors[mode], true), selector);
  }
  const auto permute = [](uint64_t low, uint64_t high, uint32_t nibbles) {
    uint32_t result = 0;
    for (int position = 0; position < 4; ++position, nibbles >>= 4) {
      const uint32_t byte = (high << 32 | low) >> (nibbles & 7) * 8 & 0xff;
      result |= (nibbles & 8 ? (byte >> 7) * 0xff : byte) << position * 8;
    }
    return result;
  };
  d.Set(0, kB32, ApplyAs<uint32_t>(d, permute, d.Source(1, kB32), d.Source(2, kB32), selector));
}

constexpr InstructionInfo kInstructions[] = {
    {"and", DecodeLogic<And>},   {"bfe", DecodeExtractField}, {"bfi", DecodeInsertField},
    {"bfind", DecodeFindTopBit}, {"bmsk", DecodeMask},        {"brev", DecodeReverse},
    {"clz", DecodeLeadingZeros}, {"cnot", DecodeLogicalNot},  {"lop3", DecodeLookupLogic},
    {"not", DecodeNot},          {"or", DecodeLogic<Or>},     {"popc", DecodePopulationCount},
    {"prmt", DecodePermute},     {"shf", DecodeFunnelShift},  {"shl", DecodeShift},
    {"shr", DecodeShift},        {"szext", DecodeExtend},     {"xor", DecodeLogic<Xor>},
};

}  // namespace

std::span<const InstructionInfo> BitInstructions() { return kInstructions; }

}  // namespace hlod::emulator
