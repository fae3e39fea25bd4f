// Expands transposed iotas and meshes to lists of devices.
#include "compiler/formats/common/replica_groups.h"

#include <algorithm>

namespace hlod::formats {
namespace {

// The product, if every size is positive and it does not overflow.
std::optional<int64_t> DeviceCount(const Dims& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size <= 0 || __builtin_mul_overflow(count, size, &count)) return std::nullopt;
  }
  return count;
}

StatusOr<Dims> Expand(const TransposedIota& iota, std::optional<int64_t> count,
                      ExpansionBudget& budget) {
  if (!count || DeviceCount(iota.dims) != count ||
      !IsPermutation(iota.permutation, std::ssize(iota.dims))) {
    return InvalidArgument("[{}]T({}) does not lay out the devices of these replica groups",
                           Join(iota.dims), Join(iota.permutation));
  }
  RETURN_IF_ERROR(budget.Spend(*count, 2 * sizeof(int64_t)));

  // From the fastest dimension outwards, each repeats the ids so far at its stride.
  const Dims strides = RowMajorStrides(iota.dims);
  Dims ids = {0};
  ids.reserve(*count);
  for (int64_t i = std::ssize(iota.permutation) - 1; i >= 0; --i) {
    const int64_t dim = iota.permutation[i];
    const int64_t added = std::ssize(ids) * (iota.dims[dim] - 1);
    for (int64_t next = 0; next < added; ++next) ids.push_back(ids[next] + strides[dim]);
  }
  return ids;
}

void SetEqualGroups(Attributes& attributes, Dims ids, int64_t size) {
  attributes.SetList(Attr::kReplicaGroupSizes, Dims(ids.size() / size, size));
  attributes.SetList(Attr::kReplicaIds, std::move(ids));
}

// Positions in the mesh, a group after another. The mesh is seen as one run of factors, in which an
// axis or a part of one lies between two cuts; a cut is the product of the factors before it.
StatusOr<IotaGroups> PositionsInMesh(const MeshGroups& mesh) {
  Status invalid = InvalidArgument("the replica groups' axes do not fit their mesh");
  const std::optional<int64_t> count = DeviceCount(mesh.axis_sizes);
  if (!count) return invalid;
  const Dims strides = RowMajorStrides(mesh.axis_sizes);

  std::vector<std::pair<int64_t, int64_t>> spans;
  Dims cuts = {1, *count};
  for (const MeshGroups::Axis& axis : mesh.grouped) {
    if (axis.index < 0 || axis.index >= std::ssize(mesh.axis_sizes)) return invalid;
    const int64_t whole = mesh.axis_sizes[axis.index];
    const std::optional<int64_t> used = DeviceCount({axis.pre_size, axis.size.value_or(whole)});
    if (!used || whole % *used != 0) return invalid;
    const int64_t before = *count / (whole * strides[axis.index]);
    spans.emplace_back(before * axis.pre_size, before * *used);
    cuts.insert(cuts.end(), {spans.back().first, spans.back().second});
  }
  std::ranges::sort(cuts);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());

  Dims factors;
  for (size_t i = 1; i < cuts.size(); ++i) {
    if (cuts[i] % cuts[i - 1] != 0) return invalid;
    factors.push_back(cuts[i] / cuts[i - 1]);
  }
  Dims inner;
  for (const auto& [begin, end] : spans) {
    for (int64_t i = 0; i < std::ssize(factors); ++i) {
      if (cuts[i] < begin || cuts[i] >= end) continue;
      if (Contains(inner, i)) return invalid;
      inner.push_back(i);
    }
  }
  const int64_t size = Product(Pick(factors, inner));
  return IotaGroups{
      *count / size, size, {factors, Concat(OtherDims(std::ssize(factors), inner), inner)}};
}

}  // namespace

void SetReplicaGroups(Attributes& attributes, std::span<const Dims> groups) {
  Dims ids;
  Dims sizes;
  for (const Dims& group : groups) {
    ids.insert(ids.end(), group.begin(), group.end());
    sizes.push_back(std::ssize(group));
  }
  if (ids.empty()) return;  // `{{}}` is one group of all replicas, as `{}` is.
  attributes.SetList(Attr::kReplicaIds, std::move(ids))
      .SetList(Attr::kReplicaGroupSizes, std::move(sizes));
}

Status SetReplicaGroups(Attributes& attributes, const IotaGroups& groups, ExpansionBudget& budget) {
  ASSIGN_OR_RETURN(Dims ids,
                   Expand(groups.devices, DeviceCount({groups.count, groups.size}), budget));
  SetEqualGroups(attributes, std::move(ids), groups.size);
  return OkStatus();
}

Status SetReplicaGroups(Attributes& attributes, const MeshGroups& groups, ExpansionBudget& budget) {
  ASSIGN_OR_RETURN(const IotaGroups layout, PositionsInMesh(groups));
  const int64_t count = layout.count * layout.size;
  ASSIGN_OR_RETURN(const Dims positions, Expand(layout.devices, count, budget));
  Dims devices = groups.device_ids.empty() ? Iota(count) : groups.device_ids;
  if (groups.device_iota) {
    ASSIGN_OR_RETURN(devices, Expand(*groups.device_iota, count, budget));
  }
  if (std::ssize(devices) != count) {
    return InvalidArgument("a mesh of {} devices lists {}", count, devices.size());
  }
  SetEqualGroups(attributes, Pick(devices, positions), layout.size);
  return OkStatus();
}

}  // namespace hlod::formats
