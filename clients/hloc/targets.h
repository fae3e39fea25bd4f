// `--target sm_80,sm_90`. The daemon compiles and caches one target at a time, and hloc merges
// them.
#pragma once

#include <string>
#include <vector>

#include "clients/rpc/session.h"
#include "daemon/protocol/params.h"

namespace hlod {

// Checks `target`, as TakeTarget does with a single one.
void TakeTargets(Params& params);

// The parameters of one request for each target that `params` lists, in order and without repeats.
std::vector<Json> ForEachTarget(const Json& params);

// Calls `compile` for each target, and answers as if the daemon had taken them all at once.
StatusOr<Packet> CompileForTargets(Session& session, const Json& params, const std::string& file,
                                   const Bytes& module);

}  // namespace hlod
