// Every formula computes all of its cases and selects one. The sign of a zero, and what an infinity
// or a NaN gives, follow Annex G of the C standard.
#include "compiler/passes/expand/complex_math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

namespace hlod::passes {
namespace {

using Z = ComplexFormula;
using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Formula Sin(Formula x) { return x.Apply(Opcode::kSin); }
Formula Cos(Formula x) { return x.Apply(Opcode::kCos); }
Formula Log1p(Formula x) { return x.Apply(Opcode::kLog1p); }
Formula Atan2(Formula y, Formula x) { return Apply(Opcode::kAtan2, y, x); }
Formula Fma(Formula a, Formula b, Formula c) {
  return {a.builder(), a.builder().AddInferred(Opcode::kFma, {a.value(), b.value(), c.value()})};
}
// a b + c d, which keeps its digits where the products cancel.
Formula SumOfProducts(Formula a, Formula b, Formula c, Formula d) {
  const Formula rounded = c * d;
  return Fma(a, b, rounded) - Fma(-c, d, rounded);
}
Formula Either(Formula condition, double if_true, double if_false, Formula model) {
  return Select(condition, if_true, model.Splat(if_false));
}
// Zero, if either factor is, whatever the other.
Formula ZeroOrProduct(Formula a, Formula b) {
  const Formula product = a * b;
  return Select(IsNan(product) & (Equal(a, 0) | Equal(b, 0)), 0, product);
}

double MinNormal(Formula x) { return std::ldexp(1, 1 - Info(x.type()).exponent_bias); }
// Between this and its reciprocal a number can be squared. The square also brings every other
// number in between, as a factor or a divisor.
double Moderate(Formula x) { return x.type() == Type::kF64 ? 0x1p350 : 0x1p50; }

Z Real(Formula model, double number) { return {model.Splat(number), model.Splat(0)}; }
Z operator+(Z a, Z b) { return {a.re + b.re, a.im + b.im}; }
Z operator-(Z a, Z b) { return {a.re - b.re, a.im - b.im}; }
Z operator*(Z a, Z b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
Z Scale(Z z, Term factor) { return {z.re * factor, z.im * factor}; }
Z Conjugate(Z z) { return {z.re, -z.im}; }
Z TimesI(Z z) { return {-z.im, z.re}; }
Z OverI(Z z) { return {z.im, -z.re}; }
Z Convert(Z z, Type part) { return {z.re.As(part), z.im.As(part)}; }

Formula IsZero(Z z) { return Equal(z.re, 0) & Equal(z.im, 0); }
Formula IsInfinite(Z z) { return IsInfinite(z.re) | IsInfinite(z.im); }
Formula IsFinite(Z z) { return IsFinite(z.re) & IsFinite(z.im); }
Formula LargerPart(Z z) { return Apply(Opcode::kMaximum, Abs(z.re), Abs(z.im)); }
Formula SmallerPart(Z z) { return Apply(Opcode::kMinimum, Abs(z.re), Abs(z.im)); }

// A power of two that takes numbers of some size away from both ends of the range.
class Rescaling {
 public:
  // Leaves room for a few sums and for rounding errors, and hardly touches a smaller part.
  static Rescaling ForSums(Formula size) {
    const double boost = Moderate(size) * Moderate(size);
    return {size, size > 1 / MinNormal(size), size < 1 / boost, 0.25, boost};
  }
  static Rescaling ForSquares(Formula size) {
    const double bound = Moderate(size);
    return {size, size > bound, size < 1 / bound, 1 / (bound * bound), bound * bound};
  }

  // A function of the factor, which is worked out here and not on the GPU.
  Formula Of(absl::FunctionRef<double(double)> function) const {
    return Select(is_huge_, function(shrink_),
                  Either(is_tiny_, function(boost_), function(1), size_));
  }
  Formula Factor() const {
    return Of([](double factor) { return factor; });
  }
  Formula Inverse() const {
    return Of([](double factor) { return 1 / factor; });
  }

 private:
  Rescaling(Formula size, Formula is_huge, Formula is_tiny, double shrink, double boost)
      : size_(size), is_huge_(is_huge), is_tiny_(is_tiny), shrink_(shrink), boost_(boost) {}

  Formula size_;
  Formula is_huge_;
  Formula is_tiny_;
  double shrink_;
  double boost_;
};

// A number times a factor that makes its modulus normal.
struct Rescaled {
  explicit Rescaled(Z given)
      : by(Rescaling::ForSums(LargerPart(given))), z(Scale(given, by.Factor())) {}

  Rescaling by;
  Z z;
};

// Smith's division, which squares nothing.
Z DivideFinite(Z a, Z b) {
  const Formula is_wide = Abs(b.re) >= Abs(b.im);
  const Rescaled dividend(Select(is_wide, a, OverI(a)));
  const Rescaled divisor(Select(is_wide, b, OverI(b)));
  const Z top = dividend.z;
  const Z bottom = divisor.z;
  const Formula ratio = bottom.im / bottom.re;
  const Formula inverse = 1 / bottom.re;
  const Formula has_underflowed = (Abs(ratio) < MinNormal(ratio)) & (Abs(bottom.re) > 1);
  const auto times_ratio = [&](Formula x) {
    return x * Select(has_underflowed, inverse, ratio) *
           Select(has_underflowed, bottom.im, ratio.Splat(1));
  };
  const Formula length = bottom.re + bottom.im * ratio;
  return Scale({(top.re + times_ratio(top.im)) / length, (top.im - times_ratio(top.re)) / length},
               divisor.by.Factor() * dividend.by.Inverse());
}

// 1 or -1 for each infinite part, and a zero for each other.
Z DirectionOfInfinity(Z z) {
  const auto direction = [](Formula x) { return CopySign(IsInfinite(x).As(x.type()), x); };
  return {direction(z.re), direction(z.im)};
}

Z operator/(Z a, Z b) {
  const Z quotient = DivideFinite(a, b);
  const Z vanishing = Scale(Scale(a, 0.5) * Conjugate(DirectionOfInfinity(b)), 0);
  Z limit = Select(IsInfinite(b) & IsFinite(a), vanishing, quotient);
  limit = Select(IsInfinite(a) & IsFinite(b),
                 Scale(DirectionOfInfinity(a) * Conjugate(b), kInfinity), limit);
  limit = Select(IsZero(b), Scale(a, CopySign(b.re.Splat(kInfinity), b.re)), limit);
  return Select(IsNan(quotient.re) & IsNan(quotient.im), limit, quotient);
}

// A power may overflow although its product with a sine does not. It is then two constant factors
// times the power of a smaller exponent, which is still too large for cosh or sinh to differ.
struct Growth {
  // `function` is exp2, exp, or one that becomes half of exp.
  static Growth Of(Opcode function, Formula exponent) {
    const bool is_binary = function == Opcode::kExp2;
    const double limit = std::floor(Info(exponent.type()).exponent_bias * (is_binary ? 1 : ln2));
    const double step = std::floor(limit * 0.75);
    const double factor = is_binary ? std::exp2(step) : std::exp(step);
    const Formula once = exponent > limit;
    const Formula twice = exponent > limit + step;
    const Formula taken = Select(twice, 2 * step, Either(once, step, 0, exponent));
    return {Either(once, factor, 1, exponent), Either(twice, factor, 1, exponent),
            (exponent - taken).Apply(function)};
  }

  // A zero wave wins.
  Formula Times(Formula wave) const {
    return Select(Equal(wave, 0), wave, wave * first * second * rest);
  }

  Formula first;
  Formula second;
  Formula rest;
};

// The number whose modulus has this logarithm. Zero and infinity need no angle.
Z Polar(Formula logarithm, const Growth& modulus, Formula angle) {
  angle = Select(Equal(logarithm, -kInfinity) & !IsFinite(angle), 0, angle);
  const Formula is_lost = Equal(logarithm, kInfinity) & !IsFinite(angle);
  return {Select(is_lost, kInfinity, modulus.Times(Cos(angle))), modulus.Times(Sin(angle))};
}

Z Exp(Z z) { return Polar(z.re, Growth::Of(Opcode::kExp, z.re), z.im); }
Z Exp2(Z z) { return Polar(z.re, Growth::Of(Opcode::kExp2, z.re), z.im * ln2); }

Z Expm1(Z z) {
  const Z power = Exp(z);
  const Formula half_sine = Sin(z.im * 0.5);
  const Formula near_zero = z.re.Apply(Opcode::kExpm1) * Cos(z.im) - half_sine * half_sine * 2;
  return {Select(Abs(z.re) > 1, power.re - 1, near_zero), power.im};
}

// With t = exp(-|x|), the squared modulus of the divisor is (1 - t)^2 + 4 t cos(y / 2)^2, in which
// nothing cancels near the poles.
Z Logistic(Z z) {
  const Formula angle = Select(IsInfinite(z.re) & !IsFinite(z.im), 0, z.im);
  const Formula t = Exp(-Abs(z.re));
  const Formula gap = -(-Abs(z.re)).Apply(Opcode::kExpm1);
  const Formula half_cosine = Cos(angle * 0.5);
  const Formula wave = half_cosine * half_cosine * 2;
  const Formula divisor = gap * gap + t * wave * 2;
  return {Select(z.re < 0, (wave - gap) * t, gap + t * wave) / divisor, Sin(angle) / divisor * t};
}

// The sum, and what its rounding dropped.
std::pair<Formula, Formula> TwoSum(Formula a, Formula b) {
  const Formula sum = a + b;
  const Formula from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

// offset + a^2 + b^2. Where the terms cancel, the digits come from what the roundings dropped.
Formula PlusSquares(Formula offset, Formula a, Formula b) {
  const Formula aa = a * a;
  const Formula bb = b * b;
  const auto [first, dropped] = TwoSum(offset, aa);
  const auto [second, low] = TwoSum(first + bb, dropped);
  const auto [third, lower] = TwoSum(second, Fma(a, a, -aa));
  return third + Fma(b, b, -bb) + (low + lower);
}

// `function` is log or log2. Near the unit circle the digits are in `excess`, which is |z|^2 - 1.
Z Logarithm(Opcode function, Z z, Formula excess) {
  const double unit = function == Opcode::kLog2 ? std::numbers::log2e : 1;
  const Rescaled scaled(z);
  const Formula far = Modulus(scaled.z).Apply(function) - scaled.by.Of([&](double factor) {
    return std::log2(factor) * (function == Opcode::kLog2 ? 1 : ln2);
  });
  return {Select((excess > -0.75) & (excess < 3), Log1p(excess) * (unit / 2), far),
          Atan2(z.im, z.re) * unit};
}

Z Log(Z z, Opcode function = Opcode::kLog) {
  return Logarithm(function, z, PlusSquares(z.re.Splat(-1), LargerPart(z), SmallerPart(z)));
}

Z Log1p(Z z) {
  const Z logarithm = Logarithm(Opcode::kLog, {z.re + 1, z.im}, PlusSquares(z.re * 2, z.re, z.im));
  return {Select(IsZero(z), z.re, logarithm.re), logarithm.im};
}

Z Sqrt(Z z) {
  const Rescaled scaled(z);
  const Formula major = Sqrt((Abs(scaled.z.re) + Modulus(scaled.z)) * 0.5) *
                        scaled.by.Of([](double factor) { return 1 / std::sqrt(factor); });
  const Formula minor =
      Select(IsInfinite(z.im), kInfinity, Select(Equal(major, 0), 0, Abs(z.im) / (major * 2)));
  const Formula root = Select(IsInfinite(z.im), kInfinity, major);
  const Formula is_left = z.re < 0;
  return {Select(is_left, minor, root), CopySign(Select(is_left, root, minor), z.im)};
}

Z Rsqrt(Z z) {
  const Rescaled scaled(z);
  const Z root = Conjugate(Sqrt(z));
  const Formula modulus = Modulus(scaled.z);
  const Z inverse = Scale({root.re / modulus, root.im / modulus}, scaled.by.Factor());
  const Formula zero = z.re.Splat(0);
  return Select(IsInfinite(z), Z{zero, -CopySign(zero, z.im)},
                Select(IsZero(z), Z{zero.Splat(kInfinity), zero.Splat(kNan)}, inverse));
}

Z Cbrt(Z z) {
  const Rescaled scaled(z);
  const Formula root = Modulus(scaled.z).Apply(Opcode::kCbrt) *
                       scaled.by.Of([](double factor) { return std::cbrt(1 / factor); });
  const Formula angle = Atan2(z.im, z.re) * (1.0 / 3);
  return {Select(IsInfinite(z), kInfinity, root * Cos(angle)),
          Select(Equal(angle, 0), angle, root * Sin(angle))};
}

// cosh(x) * even, and sinh(x) * odd.
Z Hyperbolic(Formula x, Formula even, Formula odd) {
  const Formula size = Growth::Of(Opcode::kSinh, Abs(x)).Times(odd);
  return {Growth::Of(Opcode::kCosh, Abs(x)).Times(even),
          Select(Equal(x, 0) & IsNan(odd), x, size * CopySign(x.Splat(1), x))};
}

Z Cosh(Z z) {
  const Z parts = Hyperbolic(z.re, Cos(z.im), Sin(z.im));
  return {Select(IsInfinite(z.re) & !IsFinite(z.im), kInfinity, parts.re), parts.im};
}

Z Sinh(Z z) {
  const Z parts = Hyperbolic(z.re, Sin(z.im), Cos(z.im));
  return {Select(IsInfinite(z.re) & !IsFinite(z.im), kInfinity, parts.im), parts.re};
}

// Kahan's form, from "Branch cuts for complex elementary functions", as are the inverses below.
Z Tanh(Z z) {
  const Formula tan = z.im.Apply(Opcode::kTan);
  const Formula sinh = z.re.Apply(Opcode::kSinh);
  const Formula stretched = (tan * tan + 1) * sinh;
  const Formula divisor = stretched * sinh + 1;
  const Z near = {Select(Equal(z.re, 0), z.re, stretched * Sqrt(sinh * sinh + 1) / divisor),
                  Select(Equal(z.im, 0), z.im, tan / divisor)};
  const Formula fading = tan / (tan * tan + 1) * Exp(Abs(z.re) * -2) * 4;
  const Formula is_lost = IsInfinite(z.re) & IsNan(tan);
  const Z far = {Select(IsNan(tan) & !is_lost, tan, CopySign(z.re.Splat(1), z.re)),
                 Select(is_lost, 0, fading)};
  return Select(Abs(z.re) > 20, far, near);
}

// asin(z) and acos(z), whose imaginary parts differ only in sign.
struct Arcs {
  Formula sine;
  Formula cosine;
  Formula height;  // Of asin.
};

Arcs ArcsOf(Z z) {
  const Z below = Sqrt(Z{-z.re + 1, -z.im});
  const Z above = Sqrt(Z{z.re + 1, z.im});
  // Out here the 1 no longer counts, and the products could overflow.
  const Formula is_far = (LargerPart(z) > 0x1p32) | IsInfinite(z);
  const Z root = Select(
      is_far, Z{Abs(z.im), Modulus(Scale(z, 0.5))},
      Z{below.re * above.re - below.im * above.im, Abs(below.re * above.im - below.im * above.re)});
  const Formula height = root.im.Apply(Opcode::kAsinh) + Either(is_far, ln2, 0, z.re);
  const Formula cosine =
      Atan2(Select(is_far, Abs(z.im), below.re), Select(is_far, z.re, above.re)) *
      Either(is_far, 1, 2, z.re);
  const Formula is_imaginary = Equal(z.re, 0);
  return {Select(is_imaginary, z.re, Atan2(z.re, root.re)), Select(is_imaginary, pi / 2, cosine),
          CopySign(height, z.im)};
}

Z Asin(Z z) {
  const Arcs arcs = ArcsOf(z);
  return {arcs.sine, arcs.height};
}

Z Acos(Z z) {
  const Arcs arcs = ArcsOf(z);
  return {arcs.cosine, -arcs.height};
}

Z Acosh(Z z) {
  const Arcs arcs = ArcsOf(z);
  return {Abs(arcs.height), Select(IsNan(z.im), arcs.cosine, CopySign(arcs.cosine, z.im))};
}

Z Atanh(Z z) {
  const Formula x = Abs(z.re);
  const Formula gap = 1 - x;
  // Beside a pole the square of the imaginary part may underflow.
  const Formula is_steep = Equal(x, 1) & (Abs(z.im) < 1 / Moderate(x));
  const Z near = {Select(is_steep, (ln2 - Log(Abs(z.im))) * 0.5,
                         Log1p(x * 4 / (gap * gap + z.im * z.im)) * 0.25),
                  Atan2(z.im * 2, gap * (x + 1) - z.im * z.im) * 0.5};
  const Formula half = Modulus(Scale(z, 0.5));
  const Z far = {Select(IsInfinite(z), 0, x / half * 0.25 / half),
                 Select(IsNan(z.im), z.im, CopySign(x.Splat(pi / 2), z.im))};
  const Z value = Select((LargerPart(z) > Moderate(x)) | IsInfinite(z), far, near);
  return {CopySign(Select(Equal(x, 0), 0, value.re), z.re), value.im};
}

Z Atan(Z z) { return OverI(Atanh(TimesI(z))); }

Z Sign(Z z) {
  const Z scaled = Rescaled(z).z;
  const Formula modulus = Modulus(scaled);
  return Select(IsZero(z), z, {scaled.re / modulus, scaled.im / modulus});
}

// In f64, because the exponential multiplies the logarithm's error by its size. Where that would
// still show in the result, a real power avoids it if it can.
Z Power(Z base, Z exponent, bool needs_every_digit) {
  const Z log = Log(base);
  const Formula size = ZeroOrProduct(exponent.re, log.re) - ZeroOrProduct(exponent.im, log.im);
  const Formula angle = ZeroOrProduct(exponent.re, log.im) + ZeroOrProduct(exponent.im, log.re);
  Growth modulus = Growth::Of(Opcode::kExp, size);
  if (needs_every_digit) {
    const Formula is_plain = Equal(exponent.im, 0) & (Abs(log.re) < 700) & (size < 700) &
                             ((Abs(log.re) > 0.5) | Equal(SmallerPart(base), 0));
    modulus.rest =
        Select(is_plain, Apply(Opcode::kPower, Modulus(base), exponent.re), modulus.rest);
  }
  const Z power = Polar(Select(size < -800, -kInfinity, size), modulus, angle);
  const Formula is_one = IsZero(exponent) | (Equal(base.re, 1) & Equal(base.im, 0));
  return Select(is_one, Real(size, 1),
                Select(IsZero(base) & (exponent.re > 0), Real(size, 0), power));
}

// -i log((x + i y) / sqrt(x^2 + y^2))
Z Atan2(Z y, Z x) {
  const Formula size = Apply(Opcode::kMaximum, LargerPart(x), LargerPart(y));
  const Formula factor = Rescaling::ForSquares(size).Factor();
  const Z p = Scale(x, factor);
  const Z q = Scale(y, factor);
  const Z turned = p + TimesI(q);
  // The signs of the two sums choose the sides of the branch cuts of the root and of the logarithm.
  const Z squares = {(turned * (p - TimesI(q))).re, SumOfProducts(p.re, p.im, q.re, q.im) * 2};
  const Formula is_below = SumOfProducts(p.re, q.re, p.im, q.im) > 0;
  Z angle = OverI(Log(turned / Sqrt(squares)));
  angle.re = Select(Abs(angle.re) > 3, Select(is_below, -Abs(angle.re), Abs(angle.re)), angle.re);
  // The logarithm of a quotient near 1 has only an absolute accuracy.
  angle = Select(LargerPart(angle) < 0.5, Atan(y / x), angle);
  return Select(Equal(x.im, 0) & Equal(y.im, 0), Z{Atan2(y.re, x.re), size.Splat(0)}, angle);
}

}  // namespace

Z Select(Formula condition, Z if_true, Z if_false) {
  return {Select(condition, if_true.re, if_false.re), Select(condition, if_true.im, if_false.im)};
}

Formula Modulus(Z z) {
  const Formula larger = LargerPart(z);
  const Rescaling rescaling = Rescaling::ForSquares(larger);
  const Z scaled = Scale(z, rescaling.Factor());
  const Formula root = Sqrt(scaled.re * scaled.re + scaled.im * scaled.im) * rescaling.Inverse();
  return Select(IsInfinite(z), kInfinity, Select(Equal(SmallerPart(z), 0), larger, root));
}

Z ApplyComplex(Opcode opcode, Z z) {
  switch (opcode) {
    case Opcode::kAcos:
      return Acos(z);
    case Opcode::kAcosh:
      return Acosh(z);
    case Opcode::kAsin:
      return Asin(z);
    case Opcode::kAsinh:
      return OverI(Asin(TimesI(z)));
    case Opcode::kAtan:
      return Atan(z);
    case Opcode::kAtanh:
      return Atanh(z);
    case Opcode::kCbrt:
      return Cbrt(z);
    case Opcode::kCos:
      return Cosh(TimesI(z));
    case Opcode::kCosh:
      return Cosh(z);
    case Opcode::kExp:
      return Exp(z);
    case Opcode::kExp2:
      return Convert(Exp2(Convert(z, Type::kF64)), z.re.type());
    case Opcode::kExpm1:
      return Expm1(z);
    case Opcode::kLog:
      return Log(z);
    case Opcode::kLog1p:
      return Log1p(z);
    case Opcode::kLog2:
      return Log(z, opcode);
    case Opcode::kLogistic:
      return Logistic(z);
    case Opcode::kRsqrt:
      return Rsqrt(z);
    case Opcode::kSign:
      return Sign(z);
    case Opcode::kSin:
      return OverI(Sinh(TimesI(z)));
    case Opcode::kSinh:
      return Sinh(z);
    case Opcode::kSqrt:
      return Sqrt(z);
    case Opcode::kTan:
      return OverI(Tanh(TimesI(z)));
    case Opcode::kTanh:
      return Tanh(z);
    default:
      return {z.re.Apply(opcode), z.im.Apply(opcode)};  // negate
  }
}

Z ApplyComplex(Opcode opcode, Z a, Z b) {
  const Type part = a.re.type();
  const auto wide = [](Z z) { return Convert(z, Type::kF64); };
  switch (opcode) {
    case Opcode::kAtan2:
      return Convert(Atan2(wide(a), wide(b)), part);
    case Opcode::kDivide:
      return a / b;
    case Opcode::kMaximum:
      return Select(CompareComplex(Direction::kLt, a, b), b, a);
    case Opcode::kMinimum:
      return Select(CompareComplex(Direction::kGt, a, b), b, a);
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kPower:
      return Convert(Power(wide(a), wide(b), part == Type::kF64), part);
    default:
      return {Apply(opcode, a.re, b.re), Apply(opcode, a.im, b.im)};  // add and subtract
  }
}

Formula CompareComplex(Direction direction, Z a, Z b) {
  return Select(Equal(a.re, b.re), Compare(direction, a.im, b.im), Compare(direction, a.re, b.re));
}

}  // namespace hlod::passes
