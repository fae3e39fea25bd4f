// Floating-point arithmetic. An f32 or narrower result that is NaN is the canonical one, as on the
// GPU. An approximate function gives the rounded true value, to which worst_case.h may add an
// error.
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <limits>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"
#include "gpu/emulator/instructions/worst_case.h"

namespace hlod::emulator {
namespace {

using Compute = absl::FunctionRef<Reg(std::span<Reg>)>;

float Result(float value) { return CanonicalNan(value); }
double Result(double value) { return value; }

DataType TakeFloatType(Decoder& d) {
  const DataType type = d.TakeType();
  if (type.is_float() && type.bits >= 16 && type.format != kTF32) return type;
  d.Refuse("it does not take this type");
  return {DataType::kFloat, 32, 1, kF32};
}

void SetHostRounding(Warp&, const Operation& operation, LaneMask) {
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[operation.immediate]);
}

// As in add.f32.f16, where every operand but the last has the second, narrower type.
void MixedArithmetic(Decoder& d, DataType type, int arity, Compute compute) {
  const DataType narrow = TakeFloatType(d);
  d.RefuseUnless(type.format == kF32 && type.count == 1 && narrow.total_bits() == 16 &&
                 (d.opcode() == "add" || d.opcode() == "sub" || d.opcode() == "fma"));
  Regs x;
  for (int index = 1; index < arity; ++index) {
    x.push_back(WidenFloat(d, d.Source(index, narrow), narrow.format));
  }
  x.push_back(d.Source(arity, type));
  const Reg result = compute(x);
  d.Set(0, type, d.Take("sat") ? Saturate(d, result) : result);
}

// `compute` sees f32 or f64 operands; the modifiers .ftz, .sat and .relu are handled here.
void Arithmetic(Decoder& d, DataType type, int arity, Compute compute) {
  if (d.HasFloatType()) return MixedArithmetic(d, type, arity, compute);
  const bool flushes = d.Take("ftz");
  const bool saturates = d.Take("sat");
  const bool rectifies = d.Take("relu");
  ForEachElement(d, type, arity, [&](std::span<Reg> x) {
    for (Reg& input : x) {
      input = WidenFloat(d, flushes ? FlushSubnormals(d, input, type.format) : input, type.format);
    }
    Reg result = compute(x);
    if (saturates) result = Saturate(d, result);
    if (rectifies) result = Rectify(d, result);
    result = RoundFloat(d, result, type.format);
    return flushes ? FlushSubnormals(d, result, type.format) : result;
  });
}

// The same, with the host's rounding mode set from the instruction while `compute` runs.
void RoundedArithmetic(Decoder& d, DataType type, int arity, Compute compute) {
  const Rounding rounding = TakeRounding(d).value_or(Rounding::kNearestEven);
  if (rounding == Rounding::kNearestEven) return Arithmetic(d, type, arity, compute);
  d.RefuseUnless(type.bits >= 32, "16-bit arithmetic only rounds to nearest");
  Arithmetic(d, type, arity, [&](std::span<Reg> x) {
    d.Emit(SetHostRounding, {}, {}).immediate = static_cast<int>(rounding);
    const Reg result = compute(x);
    d.Emit(SetHostRounding, {}, {}).immediate = static_cast<int>(Rounding::kNearestEven);
    return result;
  });
}

// An f32 has over twice the digits of a 16-bit format, so rounding through it changes nothing.
template <typename Operator>
void DecodeBinary(Decoder& d) {
  RoundedArithmetic(d, TakeFloatType(d), 2, [&](std::span<Reg> x) {
    return ApplyFloat(d, [](auto a, auto b) { return Result(Operator{}(a, b)); }, x[0], x[1]);
  });
}

template <typename T>
[[gnu::always_inline]] inline void Fuse(Warp& warp, const Operation& operation, LaneMask lanes) {
  const auto* a = warp.Lanes<Storage<T>>(operation.input(0));
  const auto* b = warp.Lanes<Storage<T>>(operation.input(1));
  const auto* c = warp.Lanes<Storage<T>>(operation.input(2));
  PerLane<Storage<T>> results;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    results[lane] = ToStorage(Result(
        std::fma(std::bit_cast<T>(a[lane]), std::bit_cast<T>(b[lane]), std::bit_cast<T>(c[lane]))));
  }
  warp.Write(operation.regs[0], results, lanes);
}

HLOD_CLONE_FOR_FMA void FuseSingle(Warp& warp, const Operation& operation, LaneMask lanes) {
  Fuse<float>(warp, operation, lanes);
}

HLOD_CLONE_FOR_FMA void FuseDouble(Warp& warp, const Operation& operation, LaneMask lanes) {
  Fuse<double>(warp, operation, lanes);
}

// a × b + c for 16-bit operands, whose product is exact. An inexact sum gets an odd last bit, so
// that rounding it again gives what rounding once would.
double FuseToOdd(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);
  const auto bits = std::bit_cast<uint64_t>(sum);
  if (error == 0 || !std::isfinite(sum) || (bits & 1) != 0) return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

void DecodeFusedMultiplyAdd(Decoder& d) {
  const DataType type = TakeFloatType(d);
  RoundedArithmetic(d, type, 3, [&](std::span<Reg> x) {
    if (type.bits > 16) {
      return d.Compute(x[0].wide ? FuseDouble : FuseSingle, x[0].wide, {x[0], x[1], x[2]});
    }
    const auto fuse = [](float a, float b, float c) { return FuseToOdd(a, b, c); };
    return ApplyAs<float>(d, fuse, x[0], x[1], x[2]);
  });
}

// The hardware multiplies by the reciprocal, so even 41 / 41 is not 1. It first scales a subnormal
// divisor, and for .full also one whose reciprocal would be subnormal, which counts as zero.
template <bool kFullRange>
float ApproximateQuotient(float a, float b) {
  const float size = std::abs(b);
  const float scale = size < 0x1p-126f ? 0x1p24f : kFullRange && size > 0x1p126f ? 0.25f : 1;
  return Result(a * scale * FlushSubnormal(1 / (b * scale)));
}

void DecodeDivide(Decoder& d) {
  const int accuracy = d.TakeOneOf({"approx", "full"});
  if (accuracy < 0) return DecodeBinary<std::divides<>>(d);
  const DataType type = TakeFloatType(d);
  if (type.format != kF32) return d.Refuse("only f32 has an approximate division");
  const auto limited = [](float a, float b) { return ApproximateQuotient<false>(a, b); };
  const auto full = [](float a, float b) { return ApproximateQuotient<true>(a, b); };
  Arithmetic(d, type, 2, [&](std::span<Reg> x) {
    const Reg quotient = accuracy == 0 ? ApplyAs<float>(d, limited, x[0], x[1])
                                       : ApplyAs<float>(d, full, x[0], x[1]);
    return WithApproximationError(d, kF32, quotient, x[0], x[1]);
  });
}

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only the upper 32 bits.
template <typename Function>
void CoarseDouble(Decoder& d, DataType type) {
  const auto coarse = [](uint64_t bits) {
    constexpr uint64_t kUpper = ~LowBits(32);
    const bool is_nan = std::isnan(std::bit_cast<double>(bits));
    const double result = Function{}(std::bit_cast<double>(bits & kUpper));
    return (is_nan || std::isnan(result) ? kF64.nan() : std::bit_cast<uint64_t>(result)) & kUpper;
  };
  const Reg input = FlushSubnormals(d, d.Source(1, type), kF64);
  d.Set(0, type, FlushSubnormals(d, Apply<uint64_t>(d, coarse, input), kF64));
}

// rcp, sqrt and rsqrt.
template <typename Function>
void DecodeRoot(Decoder& d) {
  const DataType type = TakeFloatType(d);
  d.RefuseUnless(type.bits >= 32 && type.count == 1);
  const bool is_approximate = d.Take("approx");
  if (is_approximate && type.wide() && d.Take("ftz")) return CoarseDouble<Function>(d, type);
  RoundedArithmetic(d, type, 1, [&](std::span<Reg> x) {
    const Reg result =
        ApplyFloat(d, []<typename T>(T a) { return Result(static_cast<T>(Function{}(a))); }, x[0]);
    return is_approximate ? WithApproximationError(d, type.format, result, x[0], x[0]) : result;
  });
}

using Reciprocal = decltype([](auto x) { return 1 / x; });
using SquareRoot = decltype([](auto x) { return std::sqrt(x); });
using InverseSquareRoot = decltype([](double x) { return 1 / std::sqrt(x); });

template <float (*kFunction)(float)>
void DecodeApproximate(Decoder& d) {
  d.Require("approx");
  const DataType type = TakeFloatType(d);
  if (type.bits == 64) return d.Refuse("it does not take this type");
  Arithmetic(d, type, 1, [&](std::span<Reg> x) {
    const Reg result = Apply<float>(d, [](float a) { return Result(kFunction(a)); }, x[0]);
    return WithApproximationError(d, type.format, result, x[0], x[0]);
  });
}

// The hardware adds to zero, so a NaN does not get the sign that it should.
void DecodeNegateOrAbs(Decoder& d) {
  const auto negate = [](auto x) { return Result(std::isnan(x) ? x : -x); };
  const auto absolute = [](auto x) { return Result(std::isnan(x) ? x : std::abs(x)); };
  Arithmetic(d, TakeFloatType(d), 1, [&](std::span<Reg> x) {
    return d.opcode() == "neg" ? ApplyFloat(d, negate, x[0]) : ApplyFloat(d, absolute, x[0]);
  });
}

// The sign comes from the first operand.
void DecodeCopySign(Decoder& d) {
  const DataType type = TakeFloatType(d);
  d.RefuseUnless(type.bits >= 32 && type.count == 1);
  const auto copy = [](auto sign, auto magnitude) { return std::copysign(magnitude, sign); };
  d.Set(0, type, ApplyFloat(d, copy, d.Source(1, type), d.Source(2, type)));
}

// -0 is less than +0, and a NaN loses to a number.
template <bool kMaximum, typename T>
T Extreme(T a, T b) {
  const T of_equals = std::bit_cast<T>(kMaximum ? ToStorage(a) & ToStorage(b)  //
                                                : ToStorage(a) | ToStorage(b));
  const bool prefers_a = (kMaximum ? a > b : a < b) || std::isnan(b);
  return Result(a == b ? of_equals : prefers_a ? a : b);
}

template <bool kMaximum>
void DecodeMinOrMax(Decoder& d) {
  const DataType type = TakeFloatType(d);
  const bool keeps_nan = type.bits < 64 && d.Take("NaN");
  const auto plain = [](auto a, auto b) { return Extreme<kMaximum>(a, b); };
  const auto with_nan = [](float a, float b) {
    return std::isunordered(a, b) ? Result(std::numeric_limits<float>::quiet_NaN())
                                  : Extreme<kMaximum>(a, b);
  };
  const int arity = type.format == kF32 && d.operand_count() == 4 ? 3 : 2;
  Arithmetic(d, type, arity, [&](std::span<Reg> x) {
    Reg result = x[0];
    for (const Reg next : x.subspan(1)) {
      result = keeps_nan ? ApplyAs<float>(d, with_nan, result, next)
                         : ApplyFloat(d, plain, result, next);
    }
    return result;
  });
}

constexpr InstructionInfo kInstructions[] = {
    {"abs", DecodeNegateOrAbs},
    {"add", DecodeBinary<std::plus<>>},
    {"copysign", DecodeCopySign},
    {"cos", DecodeApproximate<cosf>},
    {"div", DecodeDivide},
    {"ex2", DecodeApproximate<exp2f>},
    {"fma", DecodeFusedMultiplyAdd},
    {"lg2", DecodeApproximate<log2f>},
    {"mad", DecodeFusedMultiplyAdd},
    {"max", DecodeMinOrMax<true>},
    {"min", DecodeMinOrMax<false>},
    {"mul", DecodeBinary<std::multiplies<>>},
    {"neg", DecodeNegateOrAbs},
    {"rcp", DecodeRoot<Reciprocal>},
    {"rsqrt", DecodeRoot<InverseSquareRoot>},
    {"sin", DecodeApproximate<sinf>},
    {"sqrt", DecodeRoot<SquareRoot>},
    {"sub", DecodeBinary<std::minus<>>},
    {"tanh", DecodeApproximate<tanhf>},
};

}  // namespace

std::span<const InstructionInfo> FloatInstructions() { return kInstructions; }

}  // namespace hlod::emulator
