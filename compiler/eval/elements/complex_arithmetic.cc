// The elementwise operations on complex numbers, in long double where digits would be lost.
#include <cfloat>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <utility>

#include "compiler/eval/elements/arithmetic.h"
#include "compiler/eval/elements/conversion.h"

namespace hlod::eval {
namespace {

// The schoolbook product. C's would go on to recover infinities from a NaN result; HLO's does not.
Complex Multiply(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// What the C library lacks is made in a type whose range holds every square and quotient of
// doubles.
using Long = long double;
using Wide = std::complex<Long>;
static_assert(std::numeric_limits<Long>::max_exponent > 8 * DBL_MAX_EXP);

constexpr Long kInfinity = std::numeric_limits<Long>::infinity();
constexpr Long kLn2 = std::numbers::ln2_v<Long>;

bool IsInfinite(Wide z) { return std::isinf(z.real()) || std::isinf(z.imag()); }

// Zero, if either factor is, whatever the other.
Long ZeroOrProduct(Long a, Long b) { return std::isnan(a * b) && (a == 0 || b == 0) ? 0 : a * b; }

// a b + c d, which keeps its digits where the products cancel.
Long SumOfProducts(Long a, Long b, Long c, Long d) {
  return std::fma(a, b, c * d) - std::fma(-c, d, c * d);
}

Wide Exp2(Wide z) {
  const Wide turn = std::exp(Wide(0, z.imag() * kLn2));
  const Long modulus = std::exp2(z.real());
  if (!std::isnormal(modulus)) return std::exp(z * kLn2);
  return turn * modulus;
}

Wide Expm1(Wide z) {
  const Wide power = std::exp(z);
  if (std::abs(z.real()) > 1) return power - Long{1};
  const Long half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine, power.imag()};
}

Wide Log1p(Wide z) {
  const Long x = z.real();
  const Long y = z.imag();
  if (x == 0 && y == 0) return z;
  // From here on adding 1 to a double is exact, or its error does not count.
  if (!(std::abs(x) < 0x1p-10)) return std::log(Long{1} + z);
  const Long dropped = std::isfinite(y) ? std::fma(y, y, -y * y) + std::fma(x, x, -x * x) : 0;
  const Long excess = 2 * x + y * y + x * x + dropped;
  return {std::log1p(excess) / 2, std::atan2(y, 1 + x)};
}

// The real part of 1 + exp(w) is written so that it keeps its digits near the poles.
Wide Logistic(Wide z) {
  const Wide w = z.real() < 0 ? z : -z;
  const Wide power = std::exp(w);
  const Long half_cosine = std::cos(w.imag() / 2);
  const Long sum = w.real() < -1
                       ? 1 + power.real()
                       : 2 * half_cosine * half_cosine + std::expm1(w.real()) * std::cos(w.imag());
  const Long divisor = sum * sum + power.imag() * power.imag();
  if (z.real() < 0) return Wide(power.real() + std::norm(power), power.imag()) / divisor;
  return Wide(sum, -power.imag()) / divisor;
}

Wide Rsqrt(Wide z) {
  if (IsInfinite(z)) return {0, -std::copysign(Long{0}, z.imag())};
  if (z == Long{0}) return {kInfinity, NAN};
  return std::conj(std::sqrt(z)) / std::abs(z);
}

Wide Cbrt(Wide z) { return std::exp(std::log(z) / Long{3}); }

Wide Power(Wide base, Wide exponent) {
  if (exponent == Long{0} || base == Long{1}) return 1;
  if (base == Long{0} && exponent.real() > 0) return 0;
  const Wide log = std::log(base);
  const Long a = exponent.real();
  const Long b = exponent.imag();
  const Long size = ZeroOrProduct(a, log.real()) - ZeroOrProduct(b, log.imag());
  return std::exp(Wide(size, ZeroOrProduct(a, log.imag()) + ZeroOrProduct(b, log.real())));
}

// -i log((x + i y) / sqrt(x^2 + y^2)). Near zero, where that loses its digits, it is atan(y / x).
Wide Atan2(Wide y, Wide x) {
  if (x.imag() == 0 && y.imag() == 0) return std::atan2(y.real(), x.real());
  const Wide i_y(-y.imag(), y.real());
  const Wide squares(((x + i_y) * (x - i_y)).real(),
                     2 * SumOfProducts(x.real(), x.imag(), y.real(), y.imag()));
  const Wide logarithm = std::log((x + i_y) / std::sqrt(squares));
  if (std::abs(logarithm) < 0.5) return std::atan(y / x);
  // Beside the branch cut the quotient is too coarse to tell the side.
  const Long side = SumOfProducts(x.real(), y.real(), x.imag(), y.imag()) > 0 ? -1 : 1;
  const Long angle = logarithm.imag();
  return {std::abs(angle) > 3 ? std::copysign(angle, side) : angle, -logarithm.real()};
}

Wide Divide(Wide a, Wide b) { return a / b; }
Wide Log2(Wide z) { return std::log(z) / kLn2; }
Wide Sign(Wide z) { return z == Long{0} ? z : z / std::abs(z); }

template <Wide (*kFunction)(Wide)>
ArithmeticLoop WideLoop() {
  return LoopOf<Complex, 1>([](Complex z) { return Complex(kFunction(z)); });
}

template <Wide (*kFunction)(Wide, Wide)>
ArithmeticLoop WideLoop() {
  return LoopOf<Complex, 2>([](Complex a, Complex b) { return Complex(kFunction(a, b)); });
}

// Complex numbers are ordered by their real parts, then by their imaginary parts.
bool Less(Complex a, Complex b) {
  return std::pair(a.real(), a.imag()) < std::pair(b.real(), b.imag());
}
Complex Maximum(Complex a, Complex b) { return Less(a, b) ? b : a; }
Complex Minimum(Complex a, Complex b) { return Less(b, a) ? b : a; }

}  // namespace

ArithmeticLoop ComplexLoop(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAdd:
      return LoopOf<Complex, 2>([](Complex a, Complex b) { return a + b; });
    case Opcode::kSubtract:
      return LoopOf<Complex, 2>([](Complex a, Complex b) { return a - b; });
    case Opcode::kMultiply:
      return LoopOf<Complex, 2>([](Complex a, Complex b) { return Multiply(a, b); });
    case Opcode::kDivide:
      return WideLoop<Divide>();
    case Opcode::kMaximum:
      return LoopOf<Complex, 2>([](Complex a, Complex b) { return Maximum(a, b); });
    case Opcode::kMinimum:
      return LoopOf<Complex, 2>([](Complex a, Complex b) { return Minimum(a, b); });
    case Opcode::kClamp:
      return LoopOf<Complex, 3>(
          [](Complex low, Complex z, Complex high) { return Minimum(Maximum(z, low), high); });
    case Opcode::kNegate:
      return LoopOf<Complex, 1>([](Complex z) { return -z; });
    case Opcode::kSign:
      return WideLoop<Sign>();
    case Opcode::kAbs:
      return LoopOf<Complex, 1>([](Complex z) { return std::abs(z); });
    case Opcode::kReal:
      return LoopOf<Complex, 1>([](Complex z) { return z.real(); });
    case Opcode::kImag:
      return LoopOf<Complex, 1>([](Complex z) { return z.imag(); });
    case Opcode::kAtan2:
      return WideLoop<Atan2>();
    case Opcode::kCbrt:
      return WideLoop<Cbrt>();
    case Opcode::kExp2:
      return WideLoop<Exp2>();
    case Opcode::kExpm1:
      return WideLoop<Expm1>();
    case Opcode::kLog1p:
      return WideLoop<Log1p>();
    case Opcode::kLog2:
      return WideLoop<Log2>();
    case Opcode::kLogistic:
      return WideLoop<Logistic>();
    case Opcode::kPower:
      return WideLoop<Power>();
    case Opcode::kRsqrt:
      return WideLoop<Rsqrt>();
    case Opcode::kTanh:
      return LoopOf<Complex, 1>([](Complex z) { return std::tanh(z); });
    default:
      return StandardFunctionLoop<Complex, Complex>(opcode);
  }
}

}  // namespace hlod::eval
