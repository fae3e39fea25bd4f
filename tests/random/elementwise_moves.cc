// The moves that add elementwise operations to a random module.
#include <algorithm>
#include <cmath>

#include "tests/random/scope.h"

namespace hlod::random {
namespace {

using enum Opcode;

Value FloatBinary(Scope& s, Value x, Value y) {
  const Opcode opcode = s.dice.OneOf({kAdd, kAdd, kSubtract, kMultiply, kMaximum, kMinimum});
  double bound = std::max(x.bound, y.bound);
  if (opcode != kMaximum && opcode != kMinimum) {
    const double limit = ExactLimit(x.type());
    const double each = opcode == kMultiply ? std::sqrt(limit) : limit / 2;
    x = s.Within(x, each);
    y = s.Within(y, each);
    bound = opcode == kMultiply ? x.bound * y.bound : x.bound + y.bound;
  }
  return {s.b.Binary(opcode, x.op, y.op), bound};
}

Opcode IntegerOpcode(Dice& dice) {
  if (dice.OneIn(4)) {
    return dice.OneOf({kDivide, kRemainder, kShiftLeft, kShiftRightArithmetic, kShiftRightLogical});
  }
  return dice.OneOf({kAdd, kAdd, kSubtract, kMultiply, kMaximum, kMinimum, kAnd, kOr, kXor});
}

}  // namespace

Outcome Unary(Scope& s, Value x) {
  if (IsFloat(x.type())) {
    const Opcode opcode = s.dice.OneOf({kNegate, kNegate, kAbs, kSign, kFloor, kRoundNearestEven});
    return Value{s.b.Unary(opcode, x.op), x.bound};
  }
  Opcode opcode = kNot;
  if (IsInteger(x.type())) opcode = s.dice.OneOf({kNot, kNegate, kPopcnt, kClz});
  if (IsSigned(x.type()) && s.dice.OneIn(3)) opcode = s.dice.OneOf({kAbs, kSign});
  return Value{s.b.Unary(opcode, x.op), kAnySize};
}

Outcome Binary(Scope& s, Value x) {
  Value y = s.Partner(x);
  if (s.dice.OneIn(2)) std::swap(x, y);
  if (IsFloat(x.type())) return FloatBinary(s, x, y);
  const Opcode opcode =
      IsInteger(x.type()) ? IntegerOpcode(s.dice) : s.dice.OneOf({kAnd, kOr, kXor});
  return Value{s.b.Binary(opcode, x.op, y.op), kAnySize};
}

Outcome Choose(Scope& s, Value x) {
  const Value y = s.Partner(x);
  const Value z = s.Partner(x);
  const double bound = std::max({x.bound, y.bound, z.bound});
  if (x.type() != Type::kPred && s.dice.OneIn(4)) return Value{s.b.Clamp(y.op, x.op, z.op), bound};
  Instruction* condition = s.b.Compare(static_cast<Direction>(s.dice.Below(6)), x.op, y.op);
  if (s.dice.OneIn(4)) s.Keep({condition, 1});
  return Value{s.b.Select(condition, x.op, z.op), bound};
}

Outcome ChangeType(Scope& s, Value x) {
  const Type type = s.dice.AnyType();
  if (!IsInteger(x.type()) || !IsInteger(type) || s.dice.OneIn(2)) return s.Convert(x, type);
  if (BitWidth(type) > BitWidth(x.type())) return std::nullopt;
  return Value{s.b.BitcastConvert(x.op, type), kAnySize};
}

}  // namespace hlod::random
