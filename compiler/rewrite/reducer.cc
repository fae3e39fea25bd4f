// The known reducers and their identities.
#include "compiler/rewrite/reducer.h"

#include <limits>

namespace hlod {
namespace {

enum class End : bool { kLowest, kHighest };

Literal FloatAt(End end, Type type) {
  const TypeInfo& info = Info(type);
  const double sign = end == End::kHighest ? 1 : -1;
  if (info.non_finite == NonFinite::kIeee) {
    return Literal::FromDouble(type, sign * std::numeric_limits<double>::infinity());
  }
  if (!HasSignBit(type) && end == End::kLowest) {
    return Literal::FromDouble(type, DecodeFloat(type, 0));
  }
  uint64_t largest = (uint64_t{1} << (info.exponent_bits + info.mantissa_bits)) - 1;
  if (info.non_finite == NonFinite::kNanAllOnes) --largest;
  return Literal::FromDouble(type, sign * DecodeFloat(type, largest));
}

Literal ValueAt(End end, Type type) {
  if (IsFloat(type)) return FloatAt(end, type);
  if (!IsSigned(type)) return Literal::FromInteger(type, end == End::kHighest ? -1 : 0);
  const auto highest = static_cast<int64_t>((uint64_t{1} << (BitWidth(type) - 1)) - 1);
  return Literal::FromInteger(type, end == End::kHighest ? highest : ~highest);
}

}  // namespace

bool IsKnownReducer(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAdd:
    case Opcode::kAnd:
    case Opcode::kMaximum:
    case Opcode::kMinimum:
    case Opcode::kMultiply:
    case Opcode::kOr:
    case Opcode::kXor:
      return true;
    default:
      return false;
  }
}

std::optional<Opcode> KnownReducer(const Computation& computation) {
  const Instruction& root = *computation.root;
  if (computation.parameters.size() != 2 || !IsKnownReducer(root.opcode)) return std::nullopt;
  const Instruction* a = root.operands[0];
  const Instruction* b = root.operands[1];
  const bool of_both = a->opcode == Opcode::kParameter && b->opcode == Opcode::kParameter && a != b;
  if (!of_both || a->type() != root.type() || b->type() != root.type()) return std::nullopt;
  return root.opcode;
}

Literal IdentityOf(Opcode reducer, Type type) {
  switch (reducer) {
    case Opcode::kMultiply:
      return Literal::FromInteger(type, 1);
    case Opcode::kAnd:
      return Literal::FromInteger(type, -1);
    case Opcode::kMaximum:
      return ValueAt(End::kLowest, type);
    case Opcode::kMinimum:
      return ValueAt(End::kHighest, type);
    default:
      return Literal::FromInteger(type, 0);
  }
}

Literal NeutralOf(Opcode reducer, Type type) {
  if (reducer == Opcode::kAdd && IsFloat(type)) return Literal::FromDouble(type, -0.0);
  return IdentityOf(reducer, type);
}

bool IsIdentityOf(Opcode reducer, const Literal& scalar) {
  if (reducer == Opcode::kAdd && IsFloat(scalar.type())) return scalar.DoubleAt(0) == 0;
  return scalar == IdentityOf(reducer, scalar.type());
}

}  // namespace hlod
