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

bool CanFollow(const Instruction& leader, const Task& task, const Scope& scope) {
  const int64_t elements = Leaves(leader.shape)[0]->element_count();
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
    const bool reads_leader =
        std::ranges::count(scope.BuffersOf(leader), builder.inputs()[node.immediate]) > 0;
    if (reads_leader && node.index != own) return false;
    if (!reads_leader && node.variables != 0) ++loads;
  }
  return PointCost(builder.kernel(), {}) <= kMaxCost && loads <= kMaxLoads &&
         !WantsTranspose(builder.kernel(), elements);
}

}  // namespace

void FuseEpilogues(Tasks& tasks, const Scope& scope) {
  for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
    Task& task = tasks.all[id];
    if (task.members.empty()) continue;
    const Instruction& leader = *task.members[0];
    if (!IsDot(leader) && !IsPairReduction(leader) && leader.opcode != Opcode::kPrefix) continue;
    const std::vector<TaskId>& readers = tasks.readers[scope.BuffersOf(leader).back()];
    if (readers.empty()) continue;
    const TaskId reader = tasks.graph.Find(readers[0]);
    Task& epilogue = tasks.all[reader];
    if (!CanFollow(leader, epilogue, scope) || !tasks.graph.TryMerge(id, reader)) continue;
    std::ranges::copy(epilogue.members, back_inserter(task.members));
    task.Absorb(epilogue);
  }
}

}  // namespace hlod::plan
