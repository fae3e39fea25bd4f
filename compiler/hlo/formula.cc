// The formulas that take more than one line.
#include "compiler/hlo/formula.h"

#include <limits>

namespace hlod {

Formula Apply(Opcode opcode, Formula a, Term b) {
  return {a.builder(), a.builder().Binary(opcode, a.value(), b.Beside(a))};
}

Formula Compare(Direction direction, Formula a, Term b) {
  return {a.builder(), a.builder().Compare(direction, a.value(), b.Beside(a))};
}

Formula Select(Formula condition, Term if_true, Formula if_false) {
  Builder& b = condition.builder();
  return {b, b.Select(condition.value(), if_true.Beside(if_false), if_false.value())};
}

Formula IsInfinite(Formula x) { return Equal(Abs(x), std::numeric_limits<double>::infinity()); }

Formula CopySign(Formula magnitude, Formula sign) {
  Builder& b = sign.builder();
  const Formula bits(b, b.BitcastConvert(sign.value(), SignedOfWidth(BitWidth(sign.type()))));
  const Formula positive = Abs(magnitude);
  return Select(bits < 0, -positive, positive);
}

Formula Conjugate(Formula z) {
  if (!IsComplex(z.type())) return z;
  const Formula real = z.Apply(Opcode::kReal);
  return Apply(Opcode::kComplex, real, -z.Apply(Opcode::kImag));
}

Type WorkingType(Type type) { return IsFloat(type) && BitWidth(type) < 32 ? Type::kF32 : type; }

Attributes HighestPrecision() { return Attributes().SetList(Attr::kOperandPrecision, {2, 2}); }

}  // namespace hlod
