// Turns a convolution into a dot of its input's windows with its kernel, with the groups as the
// batch. The windows are a view, so no kernel has to store them.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandConvolutions(Module& module);

}  // namespace hlod::passes
