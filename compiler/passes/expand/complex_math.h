// Complex functions as formulas in their real and imaginary parts. They avoid overflow where the
// result is finite, and take the side of a branch cut from the sign of a zero, as C's do.
#pragma once

#include "compiler/hlo/formula.h"

namespace hlod::passes {

struct ComplexFormula {
  Formula re;
  Formula im;
};

ComplexFormula Select(Formula condition, ComplexFormula if_true, ComplexFormula if_false);
Formula Modulus(ComplexFormula z);

// `opcode` is elementwise, and takes and gives complex numbers.
ComplexFormula ApplyComplex(Opcode opcode, ComplexFormula z);
ComplexFormula ApplyComplex(Opcode opcode, ComplexFormula a, ComplexFormula b);

// Orders by the real parts, then by the imaginary parts.
Formula CompareComplex(Direction direction, ComplexFormula a, ComplexFormula b);

}  // namespace hlod::passes
