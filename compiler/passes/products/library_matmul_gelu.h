// Recognises GELU's tanh approximation by what it computes. The arithmetic is multiplied out, so
// the order of factors, and powers or products, make no difference. The form with `logistic` is
// another matter: it keeps the small results of negative arguments, which 1 + tanh rounds away.
#pragma once

#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>

#include "compiler/hlo/module.h"

namespace hlod::passes {

struct Gelu {
  const Instruction* argument = nullptr;
  // From the argument, which is not among them, to the result. Constants are left out.
  std::vector<const Instruction*> steps;
};

// Whether `result` is the GELU of a value for which `is_argument` holds, with constants that are
// right to the precision of the result's type.
std::optional<Gelu> MatchGelu(const Instruction& result,
                              absl::FunctionRef<bool(const Instruction&)> is_argument);

}  // namespace hlod::passes
