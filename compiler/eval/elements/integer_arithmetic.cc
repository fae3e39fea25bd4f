// Integers wrap, so sums and products are taken without sign. Those narrower than 32 bits arrive
// extended, and what depends on their width reads it from the options.
#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "compiler/eval/elements/arithmetic.h"

namespace hlod::eval {
namespace {

template <typename T>
using Unsigned = std::make_unsigned_t<T>;

// The bits that `x` had before it was extended.
template <typename T>
Unsigned<T> StoredBits(T x, const LoopOptions& options) {
  return x & ~Unsigned<T>{0} >> (8 * sizeof(T) - options.stored->bits);
}

template <typename T>
bool IsMinusOne(T x) {
  return std::cmp_equal(x, -1);
}

template <typename T>
T Negate(T x) {
  return 0 - static_cast<Unsigned<T>>(x);
}

template <typename T>
T Divide(T a, T b) {
  if (b == 0) return ~T{0};
  return IsMinusOne(b) ? Negate(a) : a / b;
}

template <typename T>
T Remainder(T a, T b) {
  if (b == 0) return a;
  return IsMinusOne(b) ? 0 : a % b;
}

template <typename T>
T Power(T base, T exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && !IsMinusOne(base)) return 0;
  Unsigned<T> result = 1;
  Unsigned<T> factor = base;
  for (Unsigned<T> rest = exponent; rest != 0; rest >>= 1) {
    if ((rest & 1) != 0) result *= factor;
    factor *= factor;
  }
  return result;
}

template <typename T>
T ShiftRightArithmetic(T x, T count, const LoopOptions& options) {
  const Unsigned<T> bits = options.stored->bits;
  const int unused = 8 * sizeof(T) - bits;
  const auto at_top = static_cast<std::make_signed_t<T>>(static_cast<Unsigned<T>>(x) << unused);
  return at_top >> unused >> std::min<Unsigned<T>>(StoredBits(count, options), bits - 1);
}

template <typename T>
ArithmeticLoop BitLoop(Opcode opcode) {
  using Options = const LoopOptions&;
  switch (opcode) {
    case Opcode::kAnd:
      return LoopOf<T, 2>([](T a, T b) -> T { return a & b; });
    case Opcode::kOr:
      return LoopOf<T, 2>([](T a, T b) -> T { return a | b; });
    case Opcode::kXor:
      return LoopOf<T, 2>([](T a, T b) -> T { return a ^ b; });
    case Opcode::kNot:
      return LoopOf<T, 1>([](T x, Options options) { return StoredBits<T>(~x, options); });
    case Opcode::kPopcnt:
      return LoopOf<T, 1>(
          [](T x, Options options) -> T { return std::popcount(StoredBits(x, options)); });
    case Opcode::kClz:
      return LoopOf<T, 1>([](T x, Options options) -> T {
        return options.stored->bits - std::bit_width(StoredBits(x, options));
      });
    case Opcode::kShiftLeft:
      return LoopOf<T, 2>([](T x, T count, Options options) -> T {
        return count < T(options.stored->bits) ? x << count : 0;
      });
    case Opcode::kShiftRightLogical:
      return LoopOf<T, 2>([](T x, T count, Options options) -> T {
        return count < T(options.stored->bits) ? StoredBits(x, options) >> count : 0;
      });
    case Opcode::kShiftRightArithmetic:
      return LoopOf<T, 2>(
          [](T x, T count, Options options) { return ShiftRightArithmetic(x, count, options); });
    default:
      return nullptr;
  }
}

// The operations that do the same to signed and unsigned numbers.
template <typename T>
ArithmeticLoop SignlessLoop(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAdd:
      return LoopOf<T, 2>([](T a, T b) { return a + b; });
    case Opcode::kSubtract:
      return LoopOf<T, 2>([](T a, T b) { return a - b; });
    case Opcode::kMultiply:
      return LoopOf<T, 2>([](T a, T b) { return a * b; });
    case Opcode::kNegate:
      return LoopOf<T, 1>([](T x) { return Negate(x); });
    default:
      return BitLoop<T>(opcode);
  }
}

template <typename T>
ArithmeticLoop Loop(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAbs:
      return LoopOf<T, 1>([](T x) { return std::cmp_less(x, 0) ? Negate(x) : x; });
    case Opcode::kSign:
      return LoopOf<T, 1>([](T x) -> T { return std::cmp_less(x, 0) ? -1 : x != 0; });
    case Opcode::kDivide:
      return LoopOf<T, 2>([](T a, T b) { return Divide(a, b); });
    case Opcode::kRemainder:
      return LoopOf<T, 2>([](T a, T b) { return Remainder(a, b); });
    case Opcode::kPower:
      return LoopOf<T, 2>([](T a, T b) { return Power(a, b); });
    case Opcode::kMaximum:
      return LoopOf<T, 2>([](T a, T b) { return std::max(a, b); });
    case Opcode::kMinimum:
      return LoopOf<T, 2>([](T a, T b) { return std::min(a, b); });
    case Opcode::kClamp:
      return LoopOf<T, 3>([](T low, T x, T high) { return std::min(std::max(x, low), high); });
    case Opcode::kMulhi:
      return LoopOf<T, 2>([](T a, T b, const LoopOptions& options) -> T {
        using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
        return static_cast<Wide>(a) * b >> options.stored->bits;
      });
    default:
      return SignlessLoop<Unsigned<T>>(opcode);
  }
}

}  // namespace

ArithmeticLoop IntegerLoop(Opcode opcode, Type compute) {
  if (compute == Type::kS32) return Loop<int32_t>(opcode);
  if (compute == Type::kU32) return Loop<uint32_t>(opcode);
  return compute == Type::kS64 ? Loop<int64_t>(opcode) : Loop<uint64_t>(opcode);
}

ArithmeticLoop ByteLogicLoop(Opcode opcode) {
  if (opcode == Opcode::kAnd) {
    return LoopOf<uint8_t, 2>([](uint8_t a, uint8_t b) -> uint8_t { return a & b; });
  }
  if (opcode == Opcode::kOr) {
    return LoopOf<uint8_t, 2>([](uint8_t a, uint8_t b) -> uint8_t { return a | b; });
  }
  return nullptr;
}

}  // namespace hlod::eval
