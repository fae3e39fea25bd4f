// Elementwise work on the result of a generated product, or of a scan, joins its kernel.
#pragma once

#include "compiler/plan/fusion/tasks.h"

namespace hlod::plan {

// Runs after MergeTasks. The dot or the prefix becomes the first member of the merged task.
void FuseEpilogues(Tasks& tasks, const Scope& scope);

}  // namespace hlod::plan
