// Rewrites a module into a smaller one with the same results, bit for bit: forwards tuples, merges
// equal instructions and chains of views, moves elementwise operations below broadcasts, applies
// exact identities, folds constants within a budget and removes dead code.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// The module is static and row-major, and has no `bitcast`. Its barriers are flat.
Status Simplify(Module& module);

// Whether two instructions would give the same value if they had the same operands.
bool IsSameOperation(const Instruction& a, const Instruction& b);

}  // namespace hlod::passes
