// How many copies of a program run, and which of them meet in each collective. A module that was
// split over partitions runs each partition as a copy too: number `replica * partitions +
// partition`.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

struct DeviceGrid {
  int64_t replicas = 1;
  int64_t partitions = 1;
  // In a module that knows nothing of partitions, ids in groups are replicas, channel or not.
  bool has_partitions = false;
  // Whether the user chose the number of copies. Groups must then hold all of them.
  bool is_requested = false;

  int64_t copies() const { return replicas * partitions; }
};

// The grid of `requested` copies. If that is 1, it is the smallest that the module's header and its
// collectives allow. A module that has still to cut its arrays into shards is refused.
StatusOr<DeviceGrid> ChooseDeviceGrid(const Module& module, int64_t requested);

using Groups = std::vector<Dims>;

// The copies that meet in a collective. Those of a collective-permute are (source, target) pairs.
StatusOr<Groups> GroupsOf(const Instruction& collective, const DeviceGrid& grid);

// The size that a collective's shapes require of its groups, or 0 if they leave it open.
int64_t RequiredGroupSize(const Instruction& collective);

}  // namespace hlod::passes
