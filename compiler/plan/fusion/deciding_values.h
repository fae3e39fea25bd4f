// Which values must be exact although approximations are allowed. A GPU's quick division makes
// 41 / 41 a little less than 1, which is harmless until a `floor` turns it into 0.
#pragma once

#include <vector>

#include "compiler/hlo/module.h"

namespace hlod::plan {

// By computation id and instruction id: whether the value reaches an operation with steps, such as
// a rounding, a comparison or a sort. Values are followed into and out of loops and branches, but
// not through products and library calls, which have no exact result.
std::vector<std::vector<bool>> DecidingValues(const Module& core);

}  // namespace hlod::plan
