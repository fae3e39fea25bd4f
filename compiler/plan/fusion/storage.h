// The first half of fusion: which values go to memory. Each of the others is computed inside every
// kernel that needs it.
#pragma once

#include <span>
#include <vector>

#include "compiler/hlo/module.h"
#include "config/target.h"

namespace hlod::plan {

// By instruction id.
std::vector<bool> ChooseStored(const Computation& computation, const Target& target);

// Calls `visit` once with each instruction that computing `values` involves, down to stored ones.
void ForEachInvolved(std::span<Instruction* const> values, const std::vector<bool>& stored,
                     absl::FunctionRef<void(const Instruction&)> visit);

}  // namespace hlod::plan
