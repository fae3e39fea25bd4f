// Decides whether a sum over the keys can share the kernel that finds the maxima and totals.
#pragma once

#include <optional>

#include "compiler/passes/attention/attention_pattern.h"

namespace hlod::passes {

// The pattern has its members, its exponentials and their statistics.
std::optional<AttentionPattern::Output> AsOutput(const AttentionPattern& pattern,
                                                 const AttentionPattern::Sum& sum);

}  // namespace hlod::passes
