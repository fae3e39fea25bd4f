// Arrays that are shared with other libraries, as DLPack does it.
#pragma once

#include <xla/pjrt/c/pjrt_c_api.h>

namespace hlod::pjrt {

// It adds the extension for streams.
void DefineSharing(PJRT_Api& api);

}  // namespace hlod::pjrt
