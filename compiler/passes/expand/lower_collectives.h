// Leaves only collectives that move bytes, each with one operand and explicit groups of copies:
//   all-gather  [1,...] -> [members,...]        all-to-all  [members,...] -> [members,...]
//   collective-permute, collective-broadcast
// Reductions become one of the first two and a `reduce`, and a group of one needs no collective.
// `replica-id` then numbers the copies, and `partition-id` is derived from it.
#pragma once

#include "compiler/hlo/module.h"
#include "compiler/passes/expand/device_grid.h"
#include "support/status.h"

namespace hlod::passes {

Status LowerCollectives(Module& module, const DeviceGrid& grid);

}  // namespace hlod::passes
