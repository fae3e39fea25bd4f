// One run of a loaded program: the walk over its steps.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "gpu/runtime/communicator.h"
#include "gpu/runtime/feeds.h"
#include "gpu/runtime/handlers.h"
#include "gpu/runtime/loaded_plan.h"
#include "gpu/runtime/profile.h"
#include "gpu/runtime/recordings.h"

namespace hlod {

// What a run talks to. Each is needed only by a program that has such steps.
struct RunOptions {
  Feeds* feeds = nullptr;
  Handlers* handlers = nullptr;
  Communicator* communicator = nullptr;
  Profile* profile = nullptr;      // If set, each step is timed by itself and nothing is replayed.
  std::string_view why_no_graphs;  // Unless it is empty, nothing is recorded or replayed.
};

// How a program's kernels were loaded, and how a run reached the device.
struct RunPath {
  std::string why_ptx;    // Empty if every kernel came from its cubin.
  std::string why_steps;  // Empty if graphs were launched, and the device refused none.
  MechanismCounts counts;
};

// Where a plan's buffers are.
struct BufferPlacement {
  AddressSet addresses;
  std::vector<DeviceSpan> buffers;  // By position in the plan.
  DeviceSpan replica_id;
};

// What a program keeps from run to run.
struct RunHistory {
  absl::node_hash_map<const void*, Recordings> recordings;  // By stretch or loop.
  RunPath path;                                             // Of the latest run.
};

// Queues the steps on the device. Work is recorded the second time that it runs, so a program that
// runs once pays for no recording, except in its loops.
Status Execute(Device& device, const launch::Plan& plan, const LoadedPlan& loaded,
               const BufferPlacement& placement, const RunOptions& options, RunHistory& history);

}  // namespace hlod
