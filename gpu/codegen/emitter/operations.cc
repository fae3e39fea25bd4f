// The instructions or the libdevice function for each operation and type.
#include "gpu/codegen/emitter/operations.h"

#include <bit>
#include <limits>
#include <numbers>

#include "gpu/codegen/emitter/conversions.h"
#include "support/format.h"

namespace hlod::codegen {
namespace {

// Maps floats to integers in the order -NaN < -inf < -0 < +0 < +inf < +NaN.
Value TotalOrderKey(Value x) {
  IrBuilder& ir = *x.builder;
  if (!HasSignBit(x.type)) return ir.Bitcast(x, Type::kU8);
  if (BitWidth(x.type) < 16) x = ir.Split(x, Type::kU32)[0] << (32 - BitWidth(x.type));
  const int bits = BitWidth(x.type);
  const Value key = ir.Bitcast(x, SignedOfWidth(bits));
  return key ^ (ir.Binary(Opcode::kShiftRightArithmetic, key, ir.Integer(key.type, bits - 1)) >> 1);
}

Value EmitCompare(Comparison comparison, Value a, Value b) {
  if (comparison.total_order != 0 && IsFloat(a.type)) {
    a = TotalOrderKey(a);
    b = TotalOrderKey(b);
  }
  return a.builder->Compare(static_cast<Direction>(comparison.direction), a, b);
}

Value EmitDivision(Opcode opcode, Value a, Value b) {
  IrBuilder& ir = *a.builder;
  const Value by_zero = Eq(b, 0);
  Value is_undefined = by_zero;
  // Dividing the most negative number by 1 instead of -1 gives HLO's results.
  if (IsSigned(a.type)) {
    const Value lowest = ir.Bits(a.type, uint64_t{1} << (BitWidth(a.type) - 1));
    is_undefined = by_zero | (Eq(a, lowest) & Eq(b, -1));
  }
  const Value result = ir.Binary(opcode, a, Select(is_undefined, ir.Integer(a.type, 1), b));
  return Select(by_zero, opcode == Opcode::kDivide ? ir.Integer(a.type, -1) : a, result);
}

Value EmitShift(Opcode opcode, Value x, Value count) {
  IrBuilder& ir = *x.builder;
  const int bits = BitWidth(x.type);
  count = ir.Bitcast(count, UnsignedOfWidth(bits));
  // LLVM 22 leaves the check below to the hardware's shift, which sees only 32 bits of the count.
  if (bits == 64) count = ir.Binary(Opcode::kMinimum, count, ir.Integer(count.type, bits));
  const Value fits = Le(count, bits - 1);
  count = ir.Bitcast(count, x.type);
  if (opcode == Opcode::kShiftRightArithmetic) {
    return ir.Binary(opcode, x, Select(fits, count, ir.Integer(x.type, bits - 1)));
  }
  return Select(fits, ir.Binary(opcode, x, count), ir.Integer(x.type, 0));
}

Value EmitIntegerPower(Value base, Value exponent) {
  IrBuilder& ir = *base.builder;
  Value result = ir.Integer(base.type, 1);
  Value square = base;
  for (int bit = 0; bit < BitWidth(base.type); ++bit) {
    result = Select(Ne(exponent & (uint64_t{1} << bit), 0), result * square, result);
    square = square * square;
  }
  if (!IsSigned(base.type)) return result;
  const Value vanishes = Lt(exponent, 0) & Ne(base, 1) & Ne(base, -1);
  return Select(vanishes, ir.Integer(base.type, 0), result);
}

Value EmitIntegerOperation(Opcode opcode, const Values& x) {
  IrBuilder& ir = *x[0].builder;
  const Type type = x[0].type;
  switch (opcode) {
    case Opcode::kAdd:
      return type == Type::kPred ? x[0] | x[1] : x[0] + x[1];
    case Opcode::kAbs:
      return IsSigned(type) ? Select(Lt(x[0], 0), ir.Negate(x[0]), x[0]) : x[0];
    case Opcode::kNegate:
      return ir.Negate(x[0]);
    case Opcode::kNot:
      return ir.Not(x[0]);
    case Opcode::kSign:
      return Select(Lt(x[0], 0), ir.Integer(type, -1), ir.Cast(Ne(x[0], 0), type));
    case Opcode::kClz:
      return ir.Overloaded("ctlz", {x[0], ir.Bits(Type::kPred, 0)});
    case Opcode::kPopcnt:
      return ir.Overloaded("ctpop", x);
    case Opcode::kDivide:
    case Opcode::kRemainder:
      return EmitDivision(opcode, x[0], x[1]);
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical:
      return EmitShift(opcode, x[0], x[1]);
    case Opcode::kPower:
      return EmitIntegerPower(x[0], x[1]);
    case Opcode::kMulhi:
      // A product of single bits is 0 or 1, and LLVM has no instruction for its high half.
      return BitWidth(type) == 1 ? ir.Integer(type, 0) : ir.MultiplyHigh(x[0], x[1]);
    default:
      return ir.Binary(opcode, x.front(), x.back());
  }
}

struct NamedFunction {
  Opcode opcode;
  std::string_view name;
};

constexpr NamedFunction kLibdeviceFunctions[] = {
    {Opcode::kAcos, "acos"},      {Opcode::kAcosh, "acosh"},
    {Opcode::kAsin, "asin"},      {Opcode::kAsinh, "asinh"},
    {Opcode::kAtan, "atan"},      {Opcode::kAtan2, "atan2"},
    {Opcode::kAtanh, "atanh"},    {Opcode::kCbrt, "cbrt"},
    {Opcode::kCos, "cos"},        {Opcode::kCosh, "cosh"},
    {Opcode::kErf, "erf"},        {Opcode::kExp, "exp"},
    {Opcode::kExp2, "exp2"},      {Opcode::kExpm1, "expm1"},
    {Opcode::kLog, "log"},        {Opcode::kLog1p, "log1p"},
    {Opcode::kLog2, "log2"},      {Opcode::kPower, "pow"},
    {Opcode::kRemainder, "fmod"}, {Opcode::kRoundNearestAfz, "round"},
    {Opcode::kSin, "sin"},        {Opcode::kSinh, "sinh"},
    {Opcode::kTan, "tan"},        {Opcode::kTanh, "tanh"},
};

constexpr NamedFunction kIntrinsics[] = {
    {Opcode::kAbs, "fabs"},
    {Opcode::kCeil, "ceil"},
    {Opcode::kFloor, "floor"},
    {Opcode::kSqrt, "sqrt"},
    {Opcode::kRoundNearestEven, "roundeven"},
};

Value Exp2(Value x) { return x.builder->Call("llvm.nvvm.ex2.approx.f32", Type::kF32, {x}); }

// e^x to 2 ulps without libdevice, which takes longer to link than a small kernel to compile. The
// product with log2(e) is rounded, so the result is corrected by what the rounding dropped.
Value EmitQuickExp(Value x) {
  IrBuilder& ir = *x.builder;
  const auto real = [&](double value) { return ir.Real(Type::kF32, value); };
  constexpr float kLn2 = std::numbers::ln2_v<float>;
  // Beyond these the result is 0 or infinite, and the correction would make it NaN.
  x = ir.Binary(Opcode::kMinimum, ir.Binary(Opcode::kMaximum, x, real(-128)), real(128));
  const Value power = x * real(std::numbers::log2e);
  Value dropped = ir.Overloaded("fma", {power, real(-kLn2), x});
  dropped = ir.Overloaded("fma", {power, real(kLn2 - std::numbers::ln2), dropped});
  return Exp2(power) * (dropped + 1);
}

// Beyond 4 it is 1 in bf16. The instruction only promises to come near that, and 1 + tanh(x), as in
// GELU, would be nothing but its error.
Value EmitCoarseTanh(Value x) {
  IrBuilder& ir = *x.builder;
  const Value near = ir.Asm("tanh.approx.f32 $0, $1;", {Type::kF32}, {x})[0];
  return Select(Gt(ir.Overloaded("fabs", {x}), ir.Real(Type::kF32, 4)),
                ir.Overloaded("copysign", {ir.Real(Type::kF32, 1), x}), near);
}

// The quicker forms that f32 has at less than full accuracy.
std::optional<Value> EmitApproximation(Opcode opcode, Accuracy accuracy, const Values& x) {
  IrBuilder& ir = *x[0].builder;
  const bool coarse = accuracy == Accuracy::kBFloat16;
  switch (opcode) {
    case Opcode::kDivide:
      return ir.Call("llvm.nvvm.div.full", Type::kF32, x);
    case Opcode::kSqrt:
      return ir.Call("llvm.nvvm.sqrt.approx.f", Type::kF32, x);
    case Opcode::kRsqrt:
      return ir.Call("llvm.nvvm.rsqrt.approx.f", Type::kF32, x);
    case Opcode::kExp:
      return coarse ? Exp2(x[0] * ir.Real(Type::kF32, std::numbers::log2e)) : EmitQuickExp(x[0]);
    case Opcode::kExp2:
      return Exp2(x[0]);
    case Opcode::kTanh:
      if (coarse) return EmitCoarseTanh(x[0]);
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

Value EmitFloatOperation(Opcode opcode, Accuracy accuracy, const Values& x) {
  IrBuilder& ir = *x[0].builder;
  const Type type = x[0].type;
  if (type == Type::kF32 && accuracy != Accuracy::kFull) {
    if (const std::optional<Value> quick = EmitApproximation(opcode, accuracy, x)) return *quick;
  }
  for (const auto& [known, name] : kLibdeviceFunctions) {
    if (known != opcode) continue;
    return ir.Call(fmt::format("__nv_{}{}", name, type == Type::kF32 ? "f" : ""), type, x);
  }
  for (const auto& [known, name] : kIntrinsics) {
    if (known == opcode) return ir.Overloaded(name, x);
  }
  const Value one = ir.Real(type, 1);
  switch (opcode) {
    case Opcode::kNegate:
      return ir.Negate(x[0]);
    case Opcode::kRsqrt:
      return one / ir.Overloaded("sqrt", x);
    case Opcode::kIsFinite:
      return Lt(ir.Overloaded("fabs", x), ir.Real(type, std::numeric_limits<double>::infinity()));
    case Opcode::kSign:
      return Select(Gt(x[0], 0), one, Select(Lt(x[0], 0), ir.Real(type, -1), x[0]));
    case Opcode::kLogistic: {
      // The exponential of a number that is not positive cannot overflow.
      const Value small =
          EmitFloatOperation(Opcode::kExp, accuracy, {ir.Negate(ir.Overloaded("fabs", x))});
      return EmitFloatOperation(Opcode::kDivide, accuracy,
                                {Select(Gt(x[0], 0), one, small), one + small});
    }
    default:
      return ir.Binary(opcode, x.front(), x.back());
  }
}

}  // namespace

Value EmitOperation(IrBuilder& ir, const Node& node, const Values& operands) {
  if (node.kind == Node::kFma) return ir.Overloaded("fma", operands);
  const Value x = operands[0];
  switch (node.opcode) {
    case Opcode::kSelect:
      return Select(x, operands[1], operands[2]);
    case Opcode::kCompare:
      return EmitCompare(std::bit_cast<Comparison>(node.immediate), x, operands[1]);
    case Opcode::kConvert:
      return EmitConvert(x, node.type);
    case Opcode::kBitcastConvert:
      return ir.Bitcast(x, node.type);
    case Opcode::kReducePrecision:
      return EmitReducePrecision(x, std::bit_cast<ReducedPrecision>(node.immediate));
    case Opcode::kComplex: {
      const Type part = UnsignedOfWidth(BitWidth(x.type));
      return ir.Join({ir.Bitcast(x, part), ir.Bitcast(operands[1], part)}, node.type);
    }
    case Opcode::kReal:
    case Opcode::kImag: {
      const Values parts = ir.Split(x, UnsignedOfWidth(BitWidth(node.type)));
      return ir.Bitcast(parts[node.opcode == Opcode::kImag ? 1 : 0], node.type);
    }
    default:
      return IsFloat(x.type)
                 ? EmitFloatOperation(node.opcode, static_cast<Accuracy>(node.immediate), operands)
                 : EmitIntegerOperation(node.opcode, operands);
  }
}

}  // namespace hlod::codegen
