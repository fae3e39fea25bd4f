// Gives a stored artifact, which has no names, those of the module that it was compiled from.
#pragma once

#include <string>

#include "clients/rpc/session.h"
#include "gpu/artifact/artifact.h"

namespace hlod {

// Compiles the module for a profile, with the program's own config, and takes over the names and
// the steps' origins. It is an error if that gives another plan.
Status NameSteps(Session& session, const std::string& file, const Bytes& module, Artifact& program);

}  // namespace hlod
