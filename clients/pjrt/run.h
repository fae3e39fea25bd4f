// One call of an executable: from the caller's buffers to the program's slots, and back.
#pragma once

#include <xla/pjrt/c/pjrt_c_api.h>

#include "support/status.h"

namespace hlod::pjrt {

// Returns once the run is queued. If it fails before that, for want of memory say, the arguments
// that were to be donated are still there.
Status Execute(PJRT_LoadedExecutable_Execute_Args& args);

}  // namespace hlod::pjrt
