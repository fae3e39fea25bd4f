// Works out the copies that a module needs, and turns each mode of groups into their numbers.
#include "compiler/passes/expand/device_grid.h"

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

constexpr int64_t kMaxCopies = int64_t{1} << 16;

// What the numbers in a collective's groups stand for.
enum class Ids {
  kReplicas,                  // Each partition has groups of its own.
  kPartitions,                // Each replica has groups of its own.
  kReplicasAcrossPartitions,  // A group holds all partitions of its replicas.
  kCopies,
};

Ids IdsOf(const Instruction& collective, bool has_partitions) {
  if (!collective.flag(Attr::kChannelId)) return Ids::kReplicas;
  if (collective.flag(Attr::kUseGlobalDeviceIds)) return Ids::kCopies;
  const Opcode opcode = collective.opcode;
  const bool spans_partitions = opcode == Opcode::kAllGather || opcode == Opcode::kAllReduce ||
                                opcode == Opcode::kCollectiveReduce ||
                                opcode == Opcode::kReduceScatter;
  if (spans_partitions) return Ids::kReplicasAcrossPartitions;
  return has_partitions ? Ids::kPartitions : Ids::kReplicas;
}

const Dims& NamedIds(const Instruction& collective) {
  return collective.list(collective.opcode == Opcode::kCollectivePermute ? Attr::kSourceTargetPairs
                                                                         : Attr::kReplicaIds);
}

// The least that a module's collectives ask for. Sizes are capped, so products cannot overflow.
struct Needs {
  int64_t replicas = 1;
  int64_t partitions = 1;
  int64_t copies = 1;
  bool has_partitions = false;

  static void Raise(int64_t& need, int64_t least) {
    need = std::max(need, std::min(least, kMaxCopies + 1));
  }

  void Add(const Instruction& collective) {
    const Dims& named = NamedIds(collective);
    const int64_t size = RequiredGroupSize(collective);
    const int64_t count = named.empty() ? size : std::min(std::ranges::max(named), kMaxCopies) + 1;
    switch (IdsOf(collective, has_partitions)) {
      case Ids::kReplicas:
        return Raise(replicas, count);
      case Ids::kPartitions:
        return Raise(partitions, count);
      case Ids::kCopies:
        return Raise(copies, count);
      case Ids::kReplicasAcrossPartitions:
        if (named.empty()) return Raise(copies, count);
        Raise(replicas, count);
        return Raise(partitions, size / collective.list(Attr::kReplicaGroupSizes)[0]);
    }
  }
};

bool HasInstruction(const Module& module, bool (*is_wanted)(const Instruction&)) {
  return std::ranges::any_of(module.computations, [&](const auto& computation) {
    return std::ranges::any_of(computation->instructions,
                               [&](const auto& instruction) { return is_wanted(*instruction); });
  });
}

bool TellsPartitionsApart(const Instruction& instruction) {
  return instruction.opcode == Opcode::kPartitionId ||
         (Has(instruction.opcode, kCollective) && instruction.flag(Attr::kChannelId));
}

// XLA's partitioner removes the steps from whole arrays to shards.
bool TakesShard(const Instruction& instruction) {
  const std::string& target = instruction.attributes.bytes(Attr::kCustomCallTarget);
  return target == "SPMDFullToShardShape" || target == "xla.sdy.GlobalToLocalShape";
}

Needs NeedsOf(const Module& module, int64_t partitions) {
  Needs needs = {.has_partitions = partitions > 1 || Occurs(module, {Opcode::kPartitionId})};
  Needs::Raise(needs.partitions, partitions);
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) {
      if (Has(instruction->opcode, kCollective)) needs.Add(*instruction);
    }
  }
  // Older dumps of split modules do not say how many partitions they have.
  if (needs.has_partitions && module.num_partitions == 1) {
    Needs::Raise(
        needs.partitions,
        CeilDiv(needs.copies, std::clamp(module.replica_count, needs.replicas, kMaxCopies + 1)));
  }
  Needs::Raise(needs.replicas, CeilDiv(needs.copies, needs.partitions));
  return needs;
}

// The groups as they are written. With none written, all `count` ids form one.
Groups WrittenGroups(const Instruction& collective, int64_t count) {
  const Dims& named = NamedIds(collective);
  const bool is_permute = collective.opcode == Opcode::kCollectivePermute;
  if (named.empty() && !is_permute) return {Iota(count)};
  Groups groups;
  auto next = named.begin();
  for (const int64_t size :
       is_permute ? Dims(named.size() / 2, 2) : collective.list(Attr::kReplicaGroupSizes)) {
    groups.emplace_back(next, next + size);
    next += size;
  }
  return groups;
}

// Each group once for every i below `count`, as the copies `id * id_step + i * step`.
Groups Repeated(const Groups& groups, int64_t id_step, int64_t count, int64_t step) {
  Groups repeated;
  for (int64_t i = 0; i < count; ++i) {
    for (Dims group : groups) {
      for (int64_t& id : group) id = id * id_step + i * step;
      repeated.push_back(std::move(group));
    }
  }
  return repeated;
}

Groups AcrossPartitions(const Groups& groups, int64_t partitions) {
  Groups widened;
  for (const Dims& group : groups) {
    Dims& copies = widened.emplace_back();
    for (const int64_t replica : group) {
      for (int64_t i = 0; i < partitions; ++i) copies.push_back(replica * partitions + i);
    }
  }
  return widened;
}

Groups CopiesOf(const Instruction& collective, const DeviceGrid& grid) {
  const int64_t replicas = grid.replicas;
  const int64_t partitions = grid.partitions;
  switch (IdsOf(collective, grid.has_partitions)) {
    case Ids::kReplicas:
      return Repeated(WrittenGroups(collective, replicas), partitions, partitions, 1);
    case Ids::kPartitions:
      return Repeated(WrittenGroups(collective, partitions), 1, replicas, partitions);
    case Ids::kReplicasAcrossPartitions:
      return AcrossPartitions(WrittenGroups(collective, replicas), partitions);
    case Ids::kCopies:
      break;
  }
  return WrittenGroups(collective, grid.copies());
}

}  // namespace

StatusOr<DeviceGrid> ChooseDeviceGrid(const Module& module, int64_t requested) {
  if (module.num_partitions > 1 && HasInstruction(module, TakesShard)) {
    return WithHint(Unimplemented("the module is sharded over {} partitions, and not yet split",
                                  module.num_partitions),
                    "lower it for one device, or use a dump from after XLA's SPMD partitioner");
  }
  // Partitions that neither talk nor ask who they are all compute one function. So the module runs
  // once, on the arrays that it declares, wherever its shardings would put them.
  const bool is_whole = !HasInstruction(module, TellsPartitionsApart) &&
                        (requested == 1 || requested % module.num_partitions != 0);
  const Needs needs = NeedsOf(module, is_whole ? 1 : module.num_partitions);
  DeviceGrid grid = {needs.replicas, needs.partitions, needs.has_partitions, requested != 1};
  if (requested == 1) {
    Needs::Raise(grid.replicas, module.replica_count);
  } else if (requested < grid.copies() || requested % grid.partitions != 0) {
    return WithHint(
        InvalidArgument(
            "the module needs {} replicas of {} partitions, which {} copies cannot hold",
            grid.replicas, grid.partitions, requested),
        fmt::format("pass --replicas {}, or leave the flag out", grid.copies()));
  } else {
    grid.replicas = requested / grid.partitions;
  }
  if (grid.copies() > kMaxCopies) {
    return ResourceExhausted("the program would run as more than {} copies", kMaxCopies);
  }
  return grid;
}

StatusOr<Groups> GroupsOf(const Instruction& collective, const DeviceGrid& grid) {
  Groups groups = CopiesOf(collective, grid);
  const int64_t required = RequiredGroupSize(collective);
  int64_t members = 0;
  for (const Dims& group : groups) {
    members += std::ssize(group);
    if (required == 0 || std::ssize(group) == required) continue;
    return InvalidArgument("the shapes of `{}` need groups of {}, but a group has {} members",
                           Name(collective.opcode), required, group.size());
  }
  const bool may_leave_out = collective.opcode == Opcode::kCollectivePermute ||
                             collective.opcode == Opcode::kCollectiveBroadcast ||
                             collective.opcode == Opcode::kCollectiveReduce;
  if (grid.is_requested && !may_leave_out && members != grid.copies()) {
    return InvalidArgument("`replica_groups` holds {} of the {} replicas", members, grid.copies());
  }
  return groups;
}

int64_t RequiredGroupSize(const Instruction& collective) {
  const bool has_dimension = !collective.list(Attr::kDimensions).empty();
  if (collective.opcode == Opcode::kAllToAll) {
    return has_dimension ? 0 : std::ssize(collective.operands);
  }
  if (!has_dimension) return 0;
  const int64_t d = collective.list(Attr::kDimensions)[0];
  const int64_t before = collective.operands[0]->dims()[d];
  const int64_t after = Leaves(collective.shape)[0]->dims[d];
  return before == 0 ? 0 : std::max(before, after) / std::min(before, after);
}

}  // namespace hlod::passes
