// The identities of elementwise operations that hold bit for bit.
#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/passes/simplify/simplify_rules.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// clamp and select allow scalars among arrays.
Instruction* BroadcastScalarOperands(const Instruction& instruction, Builder& b) {
  const auto is_whole = [&](const Instruction* x) { return x->dims() == instruction.dims(); };
  if (std::ranges::all_of(instruction.operands, is_whole)) return nullptr;
  return CopyWithOperands(b, instruction, Each(instruction.operands, [&](Instruction* x) {
                            return b.Broadcast(x, instruction.dims());
                          }));
}

// Computes only along the dimensions in which an operand varies, and broadcasts the result.
//   before:  exp(f32[64,1024] broadcast(f32[64] x))
//   after:   f32[64,1024] broadcast(exp(f32[64] x))
// A reshape that just adds dimensions of size 1 counts as a broadcast.
Instruction* SinkBroadcasts(const Instruction& instruction, Builder& b) {
  const auto is_candidate = [](const Instruction* x) {
    return IsSpread(*x) || x->opcode == Opcode::kReshape;
  };
  if (!std::ranges::all_of(instruction.operands, is_candidate)) return nullptr;
  const Dims& dims = instruction.dims();
  Dims varying;
  for (const Instruction* x : instruction.operands) {
    const Dims own = IsSpread(*x) ? x->list(Attr::kDimensions) : NonUnitDims(dims);
    if (!IsSpread(*x) && x->operands[0]->dims() != Pick(dims, own)) return nullptr;
    varying.insert(varying.end(), own.begin(), own.end());
  }
  varying = OtherDims(std::ssize(dims), OtherDims(std::ssize(dims), varying));
  if (varying.size() == dims.size()) return nullptr;

  const Dims fewer = Pick(dims, varying);
  Instructions operands = Each(instruction.operands, [&](Instruction* x) {
    if (!IsSpread(*x)) return x->operands[0];
    Dims mapping = x->list(Attr::kDimensions);
    for (int64_t& d : mapping) d = std::ranges::find(varying, d) - varying.begin();
    return Respread(b, *x, fewer, std::move(mapping));
  });
  Instruction* smaller = CopyWithOperands(b, instruction, std::move(operands));
  smaller->shape.dims = fewer;
  return b.Broadcast(smaller, dims, std::move(varying));
}

// Whether `x op constant` is x for every x, -0 and NaN included.
bool IsRightIdentity(Opcode opcode, const Literal& constant) {
  const double value = constant.DoubleAt(0);
  const bool is_float = IsFloat(constant.type());
  switch (opcode) {
    case Opcode::kAdd:
      return value == 0 && (!is_float || std::signbit(value));
    case Opcode::kSubtract:
      return value == 0 && !std::signbit(value);
    case Opcode::kDivide:
    case Opcode::kPower:
      return value == 1;
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical:
      return value == 0;
    default:
      return IsKnownReducer(opcode) && IsIdentityOf(opcode, constant);
  }
}

// Whether `x op constant` is the constant for every x.
bool Absorbs(Opcode opcode, const Literal& constant) {
  if (IsFloat(constant.type())) return false;
  if (opcode == Opcode::kOr) return IsIdentityOf(Opcode::kAnd, constant);
  return (opcode == Opcode::kAnd || opcode == Opcode::kMultiply) && constant.IntegerAt(0) == 0;
}

bool HasExactReciprocal(const Literal& constant) {
  const double value = constant.DoubleAt(0);
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5 &&
         Literal::FromDouble(constant.type(), 1 / value).DoubleAt(0) * value == 1;
}

// Such a sum is never -0, which is all that adding 0 would change.
bool IsSumFromZero(const Instruction* x) {
  while (x->opcode == Opcode::kReshape) x = x->operands[0];
  if (x->opcode != Opcode::kReduce || KnownReducer(*x->called[0]) != Opcode::kAdd) return false;
  const Literal* init = SplatOf(*x->operands[1]);
  return init != nullptr && init->DoubleAt(0) == 0 && !std::signbit(init->DoubleAt(0));
}

Instruction* WithConstant(Opcode opcode, Instruction* x, Instruction* other, Builder& b) {
  const Literal* constant = SplatOf(*other);
  if (!constant || IsComplex(constant->type())) return nullptr;
  if (IsRightIdentity(opcode, *constant)) return x;
  if (Absorbs(opcode, *constant)) return other;
  const double value = constant->DoubleAt(0);
  if (opcode == Opcode::kAdd && value == 0 && IsSumFromZero(x)) return x;
  const bool is_float = IsFloat(x->type());
  if (opcode == Opcode::kDivide && is_float && HasExactReciprocal(*constant)) {
    return b.Mul(x, b.Like(x, 1 / value));
  }
  if (opcode != Opcode::kPower) return nullptr;
  if (value == 0) return b.Like(x, 1);
  if (value == 2) return b.Mul(x, x);
  return value == -1 && is_float ? b.Div(b.Like(x, 1), x) : nullptr;
}

Instruction* SimplifyBinary(const Instruction& instruction, Builder& b) {
  const Opcode opcode = instruction.opcode;
  Instruction* lhs = instruction.operands[0];
  Instruction* rhs = instruction.operands[1];
  if (lhs->type() != instruction.type() || rhs->type() != instruction.type()) return nullptr;
  if (Instruction* simpler = WithConstant(opcode, lhs, rhs, b)) return simpler;
  return Has(opcode, kCommutative) ? WithConstant(opcode, rhs, lhs, b) : nullptr;
}

Instruction* SimplifySelect(const Instruction& select, Builder& b) {
  Instruction* condition = select.operands[0];
  Instruction* if_true = select.operands[1];
  Instruction* if_false = select.operands[2];
  if (if_true == if_false) return if_true;
  if (const Literal* known = SplatOf(*condition)) return known->IntegerAt(0) ? if_true : if_false;
  if (condition->opcode != Opcode::kNot) return nullptr;
  return b.Select(condition->operands[0], if_false, if_true);
}

// Whether converting back gives the same value, and converting on gives what `from` would.
bool ConvertsExactly(Type from, Type to) {
  const TypeInfo& a = Info(from);
  const TypeInfo& b = Info(to);
  if (from == Type::kPred) return (IsInteger(to) || IsFloat(to)) && b.bits >= 16;
  if (IsInteger(from)) return IsInteger(to) && a.bits < b.bits && (IsSigned(to) || !IsSigned(from));
  return IsFloat(from) && IsFloat(to) && b.bits >= 32 && a.bits < b.bits;
}

Instruction* SimplifyUnary(const Instruction& instruction, Builder& b) {
  Instruction* x = instruction.operands[0];
  const bool is_twice = x->opcode == instruction.opcode;
  switch (instruction.opcode) {
    case Opcode::kBitcastConvert:
      if (x->type() == instruction.type()) return x;
      return is_twice && IsElementwise(*x) ? b.BitcastConvert(x->operands[0], instruction.type())
                                           : nullptr;
    case Opcode::kConvert:
      if (x->type() == instruction.type()) return x;
      return is_twice && ConvertsExactly(x->operands[0]->type(), x->type())
                 ? b.Convert(x->operands[0], instruction.type())
                 : nullptr;
    case Opcode::kImag:
      if (x->opcode == Opcode::kComplex) return x->operands[1];
      if (IsComplex(x->type())) return nullptr;
      // Zero bits, since f8e8m0fnu has no zero to convert to.
      return b.Broadcast(b.Constant(Literal::Zeros(Shape::Scalar(x->type()))), x->dims());
    case Opcode::kReal:
      if (x->opcode == Opcode::kComplex) return x->operands[0];
      return IsComplex(x->type()) ? nullptr : x;
    case Opcode::kNegate:
    case Opcode::kNot:
      return is_twice && (!IsFloat(x->type()) || HasSignBit(x->type())) ? x->operands[0] : nullptr;
    default:
      return nullptr;
  }
}

Instruction* ApplyIdentities(const Instruction& instruction, Builder& b) {
  switch (instruction.operands.size()) {
    case 1:
      return SimplifyUnary(instruction, b);
    case 2:
      return SimplifyBinary(instruction, b);
    default:
      return instruction.opcode == Opcode::kSelect ? SimplifySelect(instruction, b) : nullptr;
  }
}

}  // namespace

Instruction* SimplifyElementwise(Instruction& instruction, Builder& b) {
  if (Instruction* simpler = BroadcastScalarOperands(instruction, b)) return simpler;
  if (Instruction* simpler = ApplyIdentities(instruction, b)) return simpler;
  return SinkBroadcasts(instruction, b);
}

}  // namespace hlod::passes
