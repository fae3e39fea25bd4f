// The passes that make a module smaller or plainer. Each is explained at the top of its file.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// The module is static and row-major, and has no `bitcast`. Its barriers are flat.
Status Simplify(Module& module);

// Whether two instructions would give the same value if they had the same operands.
bool IsSameOperation(const Instruction& a, const Instruction& b);

Status SimplifyScatters(Module& module);

}  // namespace hlod::passes
