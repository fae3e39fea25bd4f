// Finds the sums over the keys that cancel whatever the data are.
#pragma once

#include <optional>

#include <absl/functional/function_ref.h>

#include "compiler/passes/attention/attention_arrangement.h"

namespace hlod::passes {

// Gives the terms of a value that is a sum over the keys, and nothing for any other.
using TermsOfSum = absl::FunctionRef<std::optional<Placed>(const Placed&)>;

// Whether arithmetic makes the value zero, but for rounding. A rational function that is zero at an
// arbitrary point is zero everywhere, so this evaluates it at one.
bool IsIdenticallyZero(const Placed& value, TermsOfSum terms_of);

}  // namespace hlod::passes
