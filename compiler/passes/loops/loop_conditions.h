// Moves the condition of a loop without a trip count to the end of its body, where it fuses with
// the work that it depends on. The state carries the answer.
//
// A vmapped loop goes on while any row's condition holds, and selects the old state for the other
// rows. It carries a flag for each row instead, and is marked kIsStable: a row that has stopped
// stays as it is, so independent rows need not wait for one another.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// Control flow is flat.
Status CarryConditions(Module& module);

// The element of the state that has the flags, if the loop is marked.
std::optional<int64_t> RunningRows(const Instruction& loop);

}  // namespace hlod::passes
