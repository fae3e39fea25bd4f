// The work of a call to one of NVIDIA's libraries.
#pragma once

#include "compiler/launch/library_call.pb.h"
#include "compiler/timing/work.h"
#include "config/target.h"

namespace hlod::timing {

Work WorkOf(const launch::LibraryCall& call, const Target& target);

// Its time with nothing in the cache, for choosing between a library and a kernel.
double LibraryUs(const launch::LibraryCall& call, const Target& target);

}  // namespace hlod::timing
