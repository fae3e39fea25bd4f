// The order in which a computation's tasks run.
#pragma once

#include "compiler/plan/fusion/tasks.h"

namespace hlod::plan {

// One launch that does the work of several steps with equal kernels, which only the first need
// have.
DraftStep Together(std::span<const DraftStep* const> steps);

// Puts the tasks' steps in one sequence. It follows the computation's order, but runs a task early
// if that frees much memory, finishes the work behind one barrier before it passes the next, and
// launches equal kernels together when they are ready together. `results` stay alive to the end.
DraftSequence OrderTasks(Tasks& tasks, const Draft& draft, const BufferIds& results);

}  // namespace hlod::plan
