// `compile --dump`: the daemon sends the stages of a compile, and hloc writes them.
#pragma once

#include <string>

#include "clients/rpc/session.h"

namespace hlod {

// Fills the folder `prefix`.TARGET, in place of an earlier dump. `params` are those of the compile.
// If that fails halfway, the stages up to there are written, and the compile reports the error.
Status WriteDump(Session& session, const Json& params, const std::string& file, const Bytes& module,
                 const std::string& prefix);

}  // namespace hlod
