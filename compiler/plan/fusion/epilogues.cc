// Tests whether a task can run on a product's or a scan's results in registers.
#include "compiler/plan/fusion/epilogues.h"

#include <algorithm>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/plan/kernels/domain.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

// A thread repeats the epilogue's code for each of up to 64 results.
constexpr int64_t kMaxCost = 64;
constexpr int kMaxLoads = 4;

// How many readers of each of its values a scan tries, and how far its kernel may grow.
constexpr size_t kScanReaders = 3;
constexpr size_t kMaxScanMembers = 12;
constexpr int64_t kMaxTotalBytes = 32;

int64_t Elements(const Instruction& value) { return Leaves(value.shape)[0]->element_count(); }
bool IsAlongLines(const Instruction& x) { return x.opcode == Opcode::kPrefix || IsReduce(x); }

// A scan's kernel can also run more scans and reductions along its lines, and work on their totals.
bool FitsScan(const Instruction& scan, std::span<const Instruction* const> members) {
  const Axis axis = AxisOf(scan);
  int64_t bytes = 0;
  for (const Instruction* member : members) {
    if (!IsAlongLines(*member)) {
      const int64_t elements = IsFusible(*member) ? Elements(*member) : 0;
      if (elements != axis.elements() && elements != axis.lines()) return false;
      continue;
    }
    const bool runs_along = IsReduce(*member)
                                ? !IsPairReduction(*member)
                                : member->flag(Attr::kIsReverse) == scan.flag(Attr::kIsReverse);
    if (!runs_along || AxisOf(*member) != axis) return false;
    for (const Shape* total : Leaves(member->shape)) bytes += ByteWidth(total->type);
  }
  const bool has_one_scan =
      std::ranges::count_if(members, [](auto* x) { return IsAlongLines(*x); }) == 1;
  return members.size() <= kMaxScanMembers && (has_one_scan || bytes <= kMaxTotalBytes);
}

bool CanFollow(const Task& leader, const Task& task, const Scope& scope) {
  const Instruction& first = *leader.members[0];
  std::vector<const Instruction*> members = leader.members;
  std::ranges::copy(task.members, back_inserter(members));
  const auto is_elementwise = [&](const Instruction* x) {
    return IsFusible(*x) && Elements(*x) == Elements(first);
  };
  if (first.opcode == Opcode::kPrefix ? !FitsScan(first, members)
                                      : !std::ranges::all_of(task.members, is_elementwise)) {
    return false;
  }

  absl::flat_hash_map<BufferId, int64_t> in_registers;  // With their elements.
  for (const Instruction* member : members) {
    for (const BufferId buffer : scope.buffers[member->id])
      in_registers[buffer] = Elements(*member);
  }
  int64_t cost = 0;
  int loads = 0;
  for (const Instruction* member : task.members) {
    const int64_t points = IsReduce(*member) ? Points(*member) : Elements(*member);
    KernelBuilder builder(scope, {points});
    const Index own = builder.variable(0);
    if (IsAlongLines(*member)) {
      for (const Instruction* x : member->operands)
        builder.AddStore(0, own, builder.FlatElement(*x, x->dims().empty() ? 0 : own));
    } else {
      builder.AddStore(0, own, builder.Computed(*member, own));
    }
    for (const NodeId id : Loads(builder.kernel())) {
      const Node& load = builder.graph()[id];
      const auto held = in_registers.find(builder.inputs()[load.immediate]);
      if (held == in_registers.end()) {
        loads += load.variables != 0 ? 1 : 0;
      } else if (held->second != points || load.index != own) {
        return false;
      }
    }
    cost += PointCost(builder.kernel(), 0);
    if (WantsTranspose(builder.kernel(), points)) return false;
  }
  return cost <= kMaxCost && loads <= kMaxLoads;
}

// The first readers of its results, in their order.
std::vector<TaskId> FirstReaders(const Instruction& value, size_t most, Tasks& tasks,
                                 const Scope& scope) {
  std::vector<TaskId> first;
  for (const BufferId buffer : scope.BuffersOf(value)) {
    const std::vector<TaskId>& readers = tasks.readers[buffer];
    std::copy_n(readers.begin(), std::min(most, readers.size()), back_inserter(first));
  }
  SortAndDeduplicate(first);
  return first;
}

}  // namespace

void FuseEpilogues(Tasks& tasks, const Scope& scope) {
  for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
    Task& task = tasks.all[id];
    if (task.members.empty()) continue;
    const Instruction& leader = *task.members[0];
    if (!IsDot(leader) && !IsPairReduction(leader) && leader.opcode != Opcode::kPrefix) continue;
    const bool is_scan = leader.opcode == Opcode::kPrefix;
    for (size_t i = 0; i < (is_scan ? task.members.size() : 1); ++i) {
      for (const TaskId candidate :
           FirstReaders(*task.members[i], is_scan ? kScanReaders : 1, tasks, scope)) {
        const TaskId reader = tasks.graph.Find(candidate);
        Task& epilogue = tasks.all[reader];
        if (reader == id || !CanFollow(task, epilogue, scope) || !tasks.graph.TryMerge(id, reader))
          continue;
        std::ranges::copy(epilogue.members, back_inserter(task.members));
        task.Absorb(epilogue);
      }
    }
  }
}

}  // namespace hlod::plan
