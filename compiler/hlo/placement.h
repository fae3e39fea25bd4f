// Instructions that steer placement and leave values as they are.
#pragma once

#include "compiler/hlo/module.h"

namespace hlod {

// Whether an instruction only says where its operand should live.
bool IsPlacement(const Instruction& op);

}  // namespace hlod
