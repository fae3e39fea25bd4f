// A kernel as text, for people. docs/internals/planner.md explains it.
#pragma once

#include <string>

#include "compiler/kernel/kernel.h"

namespace hlod {

std::string PrintKernel(const Kernel& kernel);

}  // namespace hlod
