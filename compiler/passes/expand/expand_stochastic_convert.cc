// Writes `stochastic-convert` as a plain conversion of a value that is already whole: its magnitude
// is rounded up if the random bits, read as a fraction, are below its own fraction.
#include <cmath>

#include "compiler/hlo/formula.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {

Status ExpandStochasticConverts(Module& module) {
  const auto expand = [](Instruction& op, Builder& b) -> StatusOr<Instruction*> {
    const Type from = op.operands[0]->type();
    if (!IsInteger(op.type())) {
      return Unimplemented("`stochastic-convert` from {} to {} is not supported", Name(from),
                           Name(op.type()));
    }
    const Formula x = Formula(b, op.operands[0]).As(WorkingType(from));
    const Formula random(b, op.operands[1]);
    const Formula magnitude = Abs(x);
    const Formula whole = magnitude.Apply(Opcode::kFloor);
    const Formula threshold =
        ((magnitude - whole) * std::ldexp(1.0, BitWidth(from))).As(random.type());
    return CopySign(Select(random < threshold, whole + 1, whole), x).As(op.type()).value();
  };
  return Rewrite(module, {Opcode::kStochasticConvert}, expand);
}

}  // namespace hlod::passes
