// Tests whether a task can run on a product's or a scan's results in registers.
#include "compiler/plan/fusion/epilogues.h"

#include <algorithm>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

// A thread repeats the epilogue's code for each of up to 64 results.
constexpr int64_t kMaxCost = 64;
constexpr int kMaxLoads = 4;

// How many readers of each of its results a scan tries.
constexpr size_t kScanReaders = 3;

bool CanFollow(const Task& leader, const Task& task, const Scope& scope) {
  const int64_t elements = Leaves(leader.members[0]->shape)[0]->element_count();
  KernelBuilder builder(scope, {elements});
  const Index own = builder.variable(0);
  for (const Instruction* member : task.members) {
    if (!IsFusible(*member) || member->shape.element_count() != elements) return false;
    const NodeId value = builder.Computed(*member, own);
    builder.Forward(scope.buffers[member->id][0], value);
    builder.AddStore(scope.buffers[member->id][0], own, value);
  }
  int loads = 0;
  for (const NodeId id : Loads(builder.kernel())) {
    const Node& node = builder.graph()[id];
    const bool reads_leader = std::ranges::any_of(leader.members, [&](const Instruction* member) {
      return std::ranges::count(scope.buffers[member->id], builder.inputs()[node.immediate]) > 0;
    });
    if (reads_leader && node.index != own) return false;
    if (!reads_leader && node.variables != 0) ++loads;
  }
  return PointCost(builder.kernel(), {}) <= kMaxCost && loads <= kMaxLoads &&
         !WantsTranspose(builder.kernel(), elements);
}

// The first readers of its results, in their order.
std::vector<TaskId> Candidates(const Instruction& leader, Tasks& tasks, const Scope& scope) {
  const size_t most = leader.opcode == Opcode::kPrefix ? kScanReaders : 1;
  std::vector<TaskId> candidates;
  for (const BufferId buffer : scope.BuffersOf(leader)) {
    const std::vector<TaskId>& readers = tasks.readers[buffer];
    std::copy_n(readers.begin(), std::min(most, readers.size()), back_inserter(candidates));
  }
  SortAndDeduplicate(candidates);
  return candidates;
}

}  // namespace

void FuseEpilogues(Tasks& tasks, const Scope& scope) {
  for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
    Task& task = tasks.all[id];
    if (task.members.empty()) continue;
    const Instruction& leader = *task.members[0];
    if (!IsDot(leader) && !IsPairReduction(leader) && leader.opcode != Opcode::kPrefix) continue;
    for (const TaskId candidate : Candidates(leader, tasks, scope)) {
      const TaskId reader = tasks.graph.Find(candidate);
      Task& epilogue = tasks.all[reader];
      if (reader == id || !CanFollow(task, epilogue, scope) || !tasks.graph.TryMerge(id, reader))
        continue;
      std::ranges::copy(epilogue.members, back_inserter(task.members));
      task.Absorb(epilogue);
    }
  }
}

}  // namespace hlod::plan
