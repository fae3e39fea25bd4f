// The passes over loops and branches. Each is explained at the top of its file, and all but the
// first need control flow that is flat.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/module.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

// Runs after InlineCalls.
Status FlattenControlFlow(Module& module);

Status HoistInvariants(Module& module);

// The module has no dead code.
Status PruneControlFlow(Module& module);

// The elements that fall out of use are left for PruneControlFlow.
Status SinkConstants(Module& module);

// Whether a dynamic-update-slice in the loop's body writes one whole layer after another.
bool OverwritesEveryLayer(const Instruction& update, const Instruction& loop, int64_t trips);

Status MarkUnreadStacks(Module& module, const Target& target);
Status ScanStacksInPlace(Module& module, const Target& target);

// Dots are lowered. Totals of floats keep the order of their terms at the highest precision, and at
// any if they are narrower than f32 or of another type than the terms.
Status BatchLoopProducts(Module& module, Precision precision, const Target& target);

Status CarryConditions(Module& module);

// If the loop has kRowsStopAlone: the element of its state with a flag for each row that goes on.
std::optional<int64_t> RunningRows(const Instruction& loop);

}  // namespace hlod::passes
