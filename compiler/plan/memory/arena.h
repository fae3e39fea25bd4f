// Offsets in one piece of memory for buffers whose lifetimes are known.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan/memory/liveness.h"

namespace hlod::plan {

struct Tenant {
  int64_t bytes = 0;
  Lifetime lifetime;
};

// Memory that is filled from its start, in any order of time.
class Shelf {
 public:
  // The lowest offset that is free throughout the tenant's life.
  int64_t FreeOffset(const Tenant& tenant) const;
  void Place(const Tenant& tenant, int64_t offset);

 private:
  struct Placed {
    int64_t offset;
    Tenant tenant;
  };
  std::vector<Placed> placed_;  // By offset.
};

struct ArenaLayout {
  std::vector<int64_t> offsets;  // For each tenant. Those that are alive together do not overlap.
  int64_t bytes = 0;
};

ArenaLayout LayOutArena(const std::vector<Tenant>& tenants);

}  // namespace hlod::plan
