// The second half of fusion: which stored values one kernel computes. Values are merged with those
// that they read, which then pass in registers, with those that read the same array, and
// if they are small with those that are needed together.
#pragma once

#include <optional>
#include <span>

#include "compiler/plan/fusion/tasks.h"

namespace hlod::plan {

void MergeTasks(Tasks& tasks, const Scope& scope, const BufferIds& results);

}  // namespace hlod::plan
