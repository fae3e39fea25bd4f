// Recognises the combiners that reductions and scatters usually have.
#pragma once

#include <optional>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"

namespace hlod {

// Whether `opcode` is add, multiply, maximum, minimum, and, or or xor.
bool IsKnownReducer(Opcode opcode);

// The operation, if the computation just applies a known reducer to its two parameters.
std::optional<Opcode> KnownReducer(const Computation& computation);

// The scalar that a known reducer starts from. For a sum of floats it is +0, as in most programs.
Literal IdentityOf(Opcode reducer, Type type);

// The scalar that leaves every value as it is, -0 included: for a sum of floats it is -0.
Literal NeutralOf(Opcode reducer, Type type);

// Whether a reduction may start from `scalar` any number of times: it is the identity, or -0 and
// the reducer is add.
bool IsIdentityOf(Opcode reducer, const Literal& scalar);

}  // namespace hlod
