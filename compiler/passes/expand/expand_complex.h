// Turns complex arithmetic into real arithmetic, so that the code generator needs none.
//   before:  p = c64[4] multiply(a, b)
//   after:   p = c64[4] complex(real(a) * real(b) - imag(a) * imag(b), ...)
// Afterwards complex values occur only in `complex`, `real`, `imag`, `select`, constants, data
// movement and the operations that apply a computation. FFTs and solvers must be gone before.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandComplex(Module& module);

// A complex array as memory holds it: a real one with a last dimension of 2. Any other array stays.
Shape Interleaved(const Shape& shape);
Instruction* Interleave(Builder& b, Instruction* x);
Instruction* Deinterleave(Builder& b, Instruction* pairs, const Shape& shape);

}  // namespace hlod::passes
