// Which computations run inside instructions of some kind.
#pragma once

#include <vector>

#include <absl/functional/function_ref.h>

#include "compiler/hlo/module.h"

namespace hlod {

// For each computation, by id: whether such a caller runs it, directly or not.
std::vector<bool> CalleesOf(const Module& module,
                            absl::FunctionRef<bool(const Instruction&)> is_such);

}  // namespace hlod
