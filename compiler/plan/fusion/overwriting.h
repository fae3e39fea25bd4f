// Lets an update or a loop have its array's memory, although the old value has other readers.
#pragma once

#include <vector>

#include "compiler/plan/draft/scope.h"
#include "compiler/plan/fusion/tasks.h"

namespace hlod::plan {

// Stores what is read of an old value and needed during or after the update, which would otherwise
// keep the whole array alive.
void StoreOldValues(const Computation& computation, Scope& scope);

// Puts the readers of a large array before the task that overwrites it, so that no merge ties one
// of them to a reader of the new value.
void OrderOverwriting(Tasks& tasks, const Scope& scope);

// Whether the update reads the old array, and each thread just the element that it overwrites.
bool ReadsOwnWindow(const Instruction& update, const std::vector<bool>& stored);

}  // namespace hlod::plan
