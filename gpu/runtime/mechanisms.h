// The ways of launching that go beyond XLA's defaults (docs/running.md).
#pragma once

#include <cstdint>

#include "support/status.h"

namespace hlod {

// Each stays off by default until the GPU check has passed with it, and shown a gain.
struct Mechanisms {
  // What HLOD_EARLY_LAUNCH and the variables named like the others make of the defaults.
  static StatusOr<Mechanisms> FromEnvironment();

  bool early_launch = false;       // A kernel starts beside the one before, and waits on the GPU.
  bool conditional_nodes = false;  // A graph holds loops and branches that depend on data.
  bool parallel_branches = false;  // In a graph, steps that share no written memory overlap.

  // The way back: even the plan's own target runs the kernels that were made for later GPUs.
  bool portable_kernels = false;
};

// How often each was used.
struct MechanismCounts {
  MechanismCounts& operator+=(const MechanismCounts& other);
  bool operator==(const MechanismCounts&) const = default;

  int64_t early_launches = 0;
  int64_t conditional_nodes = 0;
  int64_t parallel_branches = 0;  // Nodes that do not wait for the one before them.
};

}  // namespace hlod
