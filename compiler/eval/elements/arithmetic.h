// The arithmetic of the elementwise operations, as loops over one compute type.
#pragma once

#include <array>
#include <cmath>
#include <complex>
#include <cstdint>

#include "compiler/hlo/attributes.h"
#include "compiler/hlo/opcode.h"
#include "compiler/hlo/type.h"

namespace hlod::eval {

using LoopInputs = std::array<const void*, 3>;

struct LoopOptions {
  const TypeInfo* stored = nullptr;  // The type that the last operand had before it was widened.
  int64_t exponent_bits = 0;         // Of reduce-precision.
  int64_t mantissa_bits = 0;
};

// `out` may equal an input whose elements are as wide.
using ArithmeticLoop = void (*)(const LoopInputs& in, void* out, int64_t count,
                                const LoopOptions& options);

// Each gives null for an operation that has no meaning on the type. Results are of the operands'
// type, except that is-finite gives pred, `complex` c128, and abs, real and imag of c128 give f64.
ArithmeticLoop IntegerLoop(Opcode opcode, Type compute);
ArithmeticLoop FloatLoop(Opcode opcode, Type compute);
ArithmeticLoop ComplexLoop(Opcode opcode);

ArithmeticLoop CompareLoop(Direction direction, Type compute);
// These work on the bits of floats, held in u64s.
ArithmeticLoop TotalOrderLoop(Direction direction);
ArithmeticLoop ReducePrecisionLoop();
// These work on stored elements.
ArithmeticLoop SelectLoop(int width);
ArithmeticLoop ByteLogicLoop(Opcode opcode);
// On floats narrower than f32, held in f64s.
ArithmeticLoop NarrowFmaLoop();
// From f64 and u64 to a whole f64.
ArithmeticLoop StochasticRoundLoop();

// The rank of a float's bits in the order -NaN < -inf < -0 < +0 < +inf < +NaN.
inline uint64_t TotalOrderKey(uint64_t bits, const TypeInfo& type) {
  if (!HasSignBit(type.type)) return bits;
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  return (bits & sign) != 0 ? ~bits & (sign - 1) : bits | sign;
}

// The loop that applies `Function`, a lambda without captures, to elements of type T. It takes the
// options as well if it has a parameter for them.
template <typename T, int kArity, typename Function>
ArithmeticLoop LoopOf(Function) {
  return [](const LoopInputs& in, void* out, int64_t count, const LoopOptions& options) {
    const auto apply = [options](auto... x) {
      if constexpr (requires { Function{}(x..., options); }) {
        return Function{}(x..., options);
      } else {
        return Function{}(x...);
      }
    };
    const auto element = [a = static_cast<const T*>(in[0]), b = static_cast<const T*>(in[1]),
                          c = static_cast<const T*>(in[2]), apply](int64_t i) {
      if constexpr (kArity == 1) return apply(a[i]);
      if constexpr (kArity == 2) return apply(a[i], b[i]);
      if constexpr (kArity == 3) return apply(a[i], b[i], c[i]);
    };
    auto* result = static_cast<decltype(element(0))*>(out);
    // Otherwise the vector loop is passed over whenever `out` is one of the inputs.
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#endif
    for (int64_t i = 0; i < count; ++i) result[i] = element(i);
  };
}

// The functions that the standard library has for real and complex numbers alike. Those whose f32
// versions are off by more than one ulp run in `Wide`.
template <typename T, typename Wide>
ArithmeticLoop StandardFunctionLoop(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAcos:
      return LoopOf<T, 1>([](Wide x) -> T { return std::acos(x); });
    case Opcode::kAcosh:
      return LoopOf<T, 1>([](Wide x) -> T { return std::acosh(x); });
    case Opcode::kAsin:
      return LoopOf<T, 1>([](Wide x) -> T { return std::asin(x); });
    case Opcode::kAsinh:
      return LoopOf<T, 1>([](Wide x) -> T { return std::asinh(x); });
    case Opcode::kAtan:
      return LoopOf<T, 1>([](Wide x) -> T { return std::atan(x); });
    case Opcode::kAtanh:
      return LoopOf<T, 1>([](Wide x) -> T { return std::atanh(x); });
    case Opcode::kCos:
      return LoopOf<T, 1>([](T x) -> T { return std::cos(x); });
    case Opcode::kCosh:
      return LoopOf<T, 1>([](Wide x) -> T { return std::cosh(x); });
    case Opcode::kExp:
      return LoopOf<T, 1>([](T x) -> T { return std::exp(x); });
    case Opcode::kLog:
      return LoopOf<T, 1>([](T x) -> T { return std::log(x); });
    case Opcode::kSin:
      return LoopOf<T, 1>([](T x) -> T { return std::sin(x); });
    case Opcode::kSinh:
      return LoopOf<T, 1>([](Wide x) -> T { return std::sinh(x); });
    case Opcode::kSqrt:
      return LoopOf<T, 1>([](T x) -> T { return std::sqrt(x); });
    case Opcode::kTan:
      return LoopOf<T, 1>([](Wide x) -> T { return std::tan(x); });
    default:
      return nullptr;
  }
}

}  // namespace hlod::eval
