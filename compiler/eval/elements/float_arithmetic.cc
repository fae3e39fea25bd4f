// The elementwise operations on f32 and f64.
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "compiler/eval/elements/arithmetic.h"

namespace hlod::eval {
namespace {

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// Unlike std::fmax, this keeps NaN and puts -0 below +0. It has no branches, to be vectorised.
template <typename T>
T Maximum(T a, T b) {
  const T if_equal = std::bit_cast<T>(std::bit_cast<BitsOf<T>>(a) & std::bit_cast<BitsOf<T>>(b));
  const T larger = a > b || std::isnan(a) ? a : b;
  return a == b ? if_equal : larger;
}

template <typename T>
T Minimum(T a, T b) {
  return -Maximum(-a, -b);
}

// Written so that the exponential cannot overflow while the result is still above zero.
double Logistic(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

// Away from zero, an exponential in double gives every bit of an f32 at a third of tanh's cost.
template <typename T>
T Tanh(T x) {
  const double size = std::abs(x);
  if (sizeof(T) == 8 || !(size > 0x1p-12)) return std::tanh(static_cast<double>(x));
  const double small = std::exp(-2 * std::min(size, 20.0));
  return std::copysign((1 - small) / (1 + small), x);
}

// Those that take a double are off by more than one ulp in the C library's f32 versions.
template <typename T>
ArithmeticLoop FunctionLoop(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAtan2:
      return LoopOf<T, 2>([](double y, double x) -> T { return std::atan2(y, x); });
    case Opcode::kCbrt:
      return LoopOf<T, 1>([](long double x) -> T { return std::cbrt(x); });
    case Opcode::kErf:
      return LoopOf<T, 1>([](double x) -> T { return std::erf(x); });
    case Opcode::kExpm1:
      return LoopOf<T, 1>([](double x) -> T { return std::expm1(x); });
    case Opcode::kLog1p:
      return LoopOf<T, 1>([](double x) -> T { return std::log1p(x); });
    case Opcode::kLogistic:
      return LoopOf<T, 1>([](double x) -> T { return Logistic(x); });
    case Opcode::kRsqrt:
      return LoopOf<T, 1>([](double x) -> T { return 1 / std::sqrt(x); });
    case Opcode::kExp2:
      return LoopOf<T, 1>([](T x) { return std::exp2(x); });
    case Opcode::kLog2:
      return LoopOf<T, 1>([](T x) { return std::log2(x); });
    case Opcode::kPower:
      // std::pow gives 1 in these cases for a quiet NaN, but not for a signalling one.
      return LoopOf<T, 2>([](T a, T b) { return a == 1 || b == 0 ? T{1} : std::pow(a, b); });
    case Opcode::kTanh:
      return LoopOf<T, 1>([](T x) { return Tanh(x); });
    default:
      return StandardFunctionLoop<T, double>(opcode);
  }
}

template <typename T>
ArithmeticLoop Loop(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAdd:
      return LoopOf<T, 2>([](T a, T b) { return a + b; });
    case Opcode::kSubtract:
      return LoopOf<T, 2>([](T a, T b) { return a - b; });
    case Opcode::kMultiply:
      return LoopOf<T, 2>([](T a, T b) { return a * b; });
    case Opcode::kDivide:
      return LoopOf<T, 2>([](T a, T b) { return a / b; });
    case Opcode::kFma:
      return LoopOf<T, 3>([](T a, T b, T c) { return std::fma(a, b, c); });
    case Opcode::kRemainder:
      return LoopOf<T, 2>([](T a, T b) { return std::fmod(a, b); });
    case Opcode::kMaximum:
      return LoopOf<T, 2>([](T a, T b) { return Maximum(a, b); });
    case Opcode::kMinimum:
      return LoopOf<T, 2>([](T a, T b) { return Minimum(a, b); });
    case Opcode::kClamp:
      return LoopOf<T, 3>([](T low, T x, T high) { return Minimum(Maximum(x, low), high); });
    case Opcode::kAbs:
      return LoopOf<T, 1>([](T x) { return std::abs(x); });
    case Opcode::kNegate:
      return LoopOf<T, 1>([](T x) { return -x; });
    case Opcode::kSign:
      return LoopOf<T, 1>([](T x) { return x == 0 || std::isnan(x) ? x : std::copysign(T{1}, x); });
    case Opcode::kCeil:
      return LoopOf<T, 1>([](T x) { return std::ceil(x); });
    case Opcode::kFloor:
      return LoopOf<T, 1>([](T x) { return std::floor(x); });
    case Opcode::kRoundNearestAfz:
      return LoopOf<T, 1>([](T x) { return std::round(x); });
    case Opcode::kRoundNearestEven:
      return LoopOf<T, 1>([](T x) { return std::nearbyint(x); });
    case Opcode::kIsFinite:
      return LoopOf<T, 1>([](T x) -> uint8_t { return std::isfinite(x); });
    case Opcode::kComplex:
      return LoopOf<T, 2>([](T real, T imag) { return std::complex<double>(real, imag); });
    default:
      return FunctionLoop<T>(opcode);
  }
}

// The product of two narrow floats is exact here. The sum keeps a trace of what it drops in its
// last bit, so that rounding it again gives what rounding once would.
double StickyFma(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double dropped = (product - (sum - from_c)) + (c - from_c);
  const bool is_odd = (std::bit_cast<uint64_t>(sum) & 1) != 0;
  if (is_odd || dropped == 0 || std::isnan(dropped)) return sum;
  return std::nextafter(sum, std::copysign(std::numeric_limits<double>::infinity(), dropped));
}

uint64_t ReducePrecision(uint64_t bits, const LoopOptions& options) {
  const TypeInfo& type = *options.stored;
  const uint64_t sign = bits & uint64_t{1} << (type.bits - 1);
  const uint64_t infinity = ((uint64_t{1} << type.exponent_bits) - 1) << type.mantissa_bits;
  uint64_t magnitude = bits ^ sign;
  if (magnitude > infinity) return bits;

  if (options.mantissa_bits < type.mantissa_bits) {
    const int64_t dropped = type.mantissa_bits - options.mantissa_bits;
    const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
    magnitude = (magnitude + below_half + (magnitude >> dropped & 1)) >> dropped << dropped;
  }
  if (options.exponent_bits < type.exponent_bits) {
    const int64_t exponent =
        static_cast<int64_t>(magnitude >> type.mantissa_bits) - type.exponent_bias;
    const int64_t largest = (int64_t{1} << (options.exponent_bits - 1)) - 1;
    if (exponent > largest) return sign | infinity;
    if (exponent <= -largest) return sign;
  }
  return sign | magnitude;
}

// Rounds away from zero with a probability equal to the fraction.
void StochasticRound(const LoopInputs& in, void* out, int64_t count, const LoopOptions& options) {
  const auto* values = static_cast<const double*>(in[0]);
  const auto* random = static_cast<const uint64_t*>(in[1]);
  for (int64_t i = 0; i < count; ++i) {
    double whole = 0;
    const double fraction = std::modf(std::abs(values[i]), &whole);
    if (fraction > 0 &&
        random[i] < static_cast<uint64_t>(std::ldexp(fraction, options.stored->bits))) {
      ++whole;
    }
    static_cast<double*>(out)[i] = std::copysign(whole, values[i]);
  }
}

}  // namespace

ArithmeticLoop FloatLoop(Opcode opcode, Type compute) {
  return compute == Type::kF32 ? Loop<float>(opcode) : Loop<double>(opcode);
}

ArithmeticLoop NarrowFmaLoop() {
  return LoopOf<double, 3>([](double a, double b, double c) { return StickyFma(a, b, c); });
}

ArithmeticLoop ReducePrecisionLoop() {
  return LoopOf<uint64_t, 1>(
      [](uint64_t bits, const LoopOptions& options) { return ReducePrecision(bits, options); });
}

ArithmeticLoop StochasticRoundLoop() { return StochasticRound; }

}  // namespace hlod::eval
