// XLA has three ways to say which devices take part in a collective together. Each is expanded to
// the plain lists.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/formats/common/limits.h"
#include "compiler/hlo/attributes.h"
#include "support/status.h"

namespace hlod::formats {

// [2,4]T(1,0): the numbers from 0, laid out as `dims` and then transposed.
struct TransposedIota {
  Dims dims;
  Dims permutation;
};

// [4,2]<=[2,4]T(1,0)
struct IotaGroups {
  int64_t count = 0;
  int64_t size = 0;
  TransposedIota devices;
};

// mesh['x'=2,'y'=4] {'y'}: a group is the devices of a mesh that differ only along some axes.
struct MeshGroups {
  // 'y', or 'y':(2)2 for the factor of its size that follows a factor of 2.
  struct Axis {
    int64_t index = 0;
    int64_t pre_size = 1;
    std::optional<int64_t> size;
  };
  Dims axis_sizes;
  std::vector<Axis> grouped;
  // The devices in the mesh's row-major order. With neither, they count from 0.
  Dims device_ids;
  std::optional<TransposedIota> device_iota;
};

void SetReplicaGroups(Attributes& attributes, std::span<const Dims> groups);
Status SetReplicaGroups(Attributes& attributes, const IotaGroups& groups, ExpansionBudget& budget);
Status SetReplicaGroups(Attributes& attributes, const MeshGroups& groups, ExpansionBudget& budget);

}  // namespace hlod::formats
