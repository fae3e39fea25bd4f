// A list scheduler over the tasks that are ready.
#include "compiler/plan/order.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include <absl/container/flat_hash_set.h>

#include "compiler/launch/limits.h"

namespace hlod::plan {
namespace {

constexpr int64_t kWorthFreeing = 4 << 20;
// Launching kernels together starts some early, and so keeps their results alive for longer.
constexpr int64_t kMaxEarlyBytes = 16 << 20;
constexpr size_t kMaxCopies = 128;
constexpr int64_t kManyBlocks = 128;

class Orderer {
 public:
  Orderer(Tasks& tasks, const Draft& draft, const BufferIds& results)
      : tasks_(tasks),
        draft_(draft),
        results_(results.begin(), results.end()),
        waits_for_(tasks.all.size()),
        is_on_demand_(tasks.all.size()),
        demands_(tasks.all.size()) {
    for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
      if (tasks.all[id].members.empty()) continue;
      for (const TaskId successor : tasks.graph.Successors(id)) ++waits_for_[successor];
      for (const BufferId buffer : tasks.all[id].reads) {
        const TaskId writer = tasks.WriterOf(buffer);
        if (writer != kNoTask && writer != id && !results_.contains(buffer))
          pending_readers_[buffer].insert(id);
      }
    }
    for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
      is_on_demand_[id] =
          waits_for_[id] == 0 && !KindOf(id).empty() && !tasks.graph.Successors(id).empty();
    }
    for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
      if (!is_on_demand_[id]) continue;
      ready_by_kind_[KindOf(id)].insert(EntryOf(id));
      for (const TaskId successor : tasks.graph.Successors(id)) {
        --waits_for_[successor];
        demands_[successor].push_back(id);
      }
    }
    for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
      if (!tasks.all[id].members.empty() && !is_on_demand_[id] && waits_for_[id] == 0)
        MakeReady(id);
    }
  }

  DraftSequence Order() && {
    while (!ready_.empty()) Run(Next());
    return std::move(steps_);
  }

 private:
  using Entry = std::pair<int32_t, TaskId>;

  TaskId Next() const {
    if (!urgent_.empty()) return urgent_.begin()->second;
    const TaskId first = ready_.begin()->second;
    const bool waits = tasks_.all[first].is_barrier() && !before_barriers_.empty();
    return waits ? before_barriers_.begin()->second : first;
  }

  void Run(TaskId first) {
    const std::vector<TaskId> batch = BatchOf(first);
    for (const TaskId id : batch) Withdraw(id);
    for (const TaskId id : batch) {
      for (const TaskId demanded : demands_[id]) {
        if (ready_by_kind_[KindOf(demanded)].contains(EntryOf(demanded))) Run(demanded);
      }
    }
    if (batch.size() == 1) {
      std::ranges::copy(tasks_.all[first].steps, back_inserter(steps_));
    } else {
      std::vector<const DraftStep*> steps;
      steps.reserve(batch.size());
      for (const TaskId id : batch) steps.push_back(tasks_.all[id].steps.data());
      steps_.push_back(Together(steps));
    }
    for (const TaskId id : batch) Retire(id);
  }

  Entry EntryOf(TaskId id) const { return {tasks_.all[id].members.back()->id, id}; }

  // Equal for tasks that one launch can do, and empty for a task that stands alone.
  std::string_view KindOf(TaskId id) const {
    const DraftSequence& steps = tasks_.all[id].steps;
    const KernelStep* launch = steps.size() == 1 ? steps[0].as<KernelStep>() : nullptr;
    if (launch == nullptr || launch->as_launches) return "";
    // Only the portable form comes in copies, and few blocks gain more from those.
    if (launch->kernel->warpgroups && launch->kernel->blocks >= kManyBlocks) return "";
    return launch->description;
  }

  // The scratch memory that the task's results keep.
  int64_t BytesKept(const Task& task) const {
    if (task.steps.empty()) return 0;
    int64_t bytes = 0;
    for (const BufferId buffer : task.steps.back().outputs) {
      if (pending_readers_.contains(buffer)) bytes += draft_.bytes(buffer);
    }
    return bytes;
  }

  // A barrier lets a recomputation begin, so what the last one began should be finished first. So
  // should any task that keeps less memory than its share of what it reads.
  bool GoesBeforeBarriers(const Task& task) const {
    if (task.is_barrier()) return false;
    int64_t share = 0;
    for (const BufferId buffer : task.reads) {
      const auto readers = pending_readers_.find(buffer);
      if (readers != pending_readers_.end() && !readers->second.empty())
        share += draft_.bytes(buffer) / std::ssize(readers->second);
    }
    return task.barrier != kNoTask || BytesKept(task) <= share;
  }

  // By how much scratch memory grows if the task runs now.
  int64_t Growth(TaskId id) {
    const Task& task = tasks_.all[id];
    int64_t growth = BytesKept(task);
    for (const BufferId buffer : task.reads) {
      const auto readers = pending_readers_.find(buffer);
      if (readers != pending_readers_.end() && readers->second.size() == 1 &&
          readers->second.contains(id)) {
        growth -= draft_.bytes(buffer);
      }
    }
    return growth;
  }

  void MakeReady(TaskId id) {
    ready_.insert(EntryOf(id));
    if (!KindOf(id).empty()) ready_by_kind_[KindOf(id)].insert(EntryOf(id));
    if (Growth(id) <= -kWorthFreeing) urgent_.insert(EntryOf(id));
    if (GoesBeforeBarriers(tasks_.all[id])) before_barriers_.insert(EntryOf(id));
  }

  std::vector<TaskId> BatchOf(TaskId first) {
    std::vector<TaskId> batch = {first};
    if (KindOf(first).empty()) return batch;
    const DraftStep& step = tasks_.all[first].steps[0];
    const size_t limit = std::min(
        kMaxCopies, launch::kMaxTableAddresses / (step.inputs.size() + step.outputs.size()));
    int64_t early_bytes = 0;
    for (const auto& [position, id] : ready_by_kind_[KindOf(first)]) {
      if (id == first || is_on_demand_[id] != is_on_demand_[first]) continue;
      early_bytes += std::max<int64_t>(Growth(id), 0);
      if (batch.size() >= limit || early_bytes > kMaxEarlyBytes) break;
      batch.push_back(id);
    }
    return batch;
  }

  void Withdraw(TaskId id) {
    ready_.erase(EntryOf(id));
    urgent_.erase(EntryOf(id));
    before_barriers_.erase(EntryOf(id));
    if (!KindOf(id).empty()) ready_by_kind_[KindOf(id)].erase(EntryOf(id));
  }

  void Retire(TaskId id) {
    if (is_on_demand_[id]) return;
    for (const BufferId buffer : tasks_.all[id].reads) {
      const auto readers = pending_readers_.find(buffer);
      if (readers == pending_readers_.end() || readers->second.erase(id) == 0 ||
          readers->second.size() != 1)
        continue;
      const TaskId last = *readers->second.begin();
      if (ready_.contains(EntryOf(last))) MakeReady(last);
    }
    for (const TaskId successor : tasks_.graph.Successors(id)) {
      if (--waits_for_[successor] == 0) MakeReady(successor);
    }
  }

  Tasks& tasks_;
  const Draft& draft_;
  const absl::flat_hash_set<BufferId> results_;
  std::vector<int> waits_for_;
  // A kernel that needs no other task would only hold memory if it ran before something needs it.
  std::vector<bool> is_on_demand_;
  std::vector<std::vector<TaskId>> demands_;
  absl::flat_hash_map<BufferId, std::set<TaskId>> pending_readers_;  // Of scratch buffers.
  std::set<Entry> ready_;
  std::set<Entry> urgent_;
  std::set<Entry> before_barriers_;
  std::unordered_map<std::string_view, std::set<Entry>> ready_by_kind_;
  DraftSequence steps_;
};

}  // namespace

DraftStep Together(std::span<const DraftStep* const> steps) {
  const KernelStep& each = *steps[0]->as<KernelStep>();
  Kernel kernel = each.kernel->portable.empty() ? *each.kernel : each.kernel->portable[0];
  kernel.copies = std::ssize(steps);
  DraftStep all{KernelStep(std::move(kernel), each.extents)};
  for (const DraftStep* step : steps) {
    std::ranges::copy(step->inputs, back_inserter(all.inputs));
    std::ranges::copy(step->outputs, back_inserter(all.outputs));
    std::ranges::copy(step->shareable, back_inserter(all.shareable));
    std::ranges::copy(step->origins, back_inserter(all.origins));
    all.bytes_moved += step->bytes_moved;
  }
  std::erase_if(all.shareable,
                [&](const auto& pair) { return std::ranges::count(all.inputs, pair.first) > 1; });
  return all;
}

DraftSequence OrderTasks(Tasks& tasks, const Draft& draft, const BufferIds& results) {
  return Orderer(tasks, draft, results).Order();
}

}  // namespace hlod::plan
