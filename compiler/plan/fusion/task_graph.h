// Which tasks have to come before which. It stays acyclic as tasks are merged and ordered, by
// keeping a topological order and repairing only the part that a change upsets (Pearce and Kelly).
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace hlod::plan {

using TaskId = int32_t;
inline constexpr TaskId kNoTask = -1;

class TaskGraph {
 public:
  // The new task comes after `predecessors`.
  TaskId Add(const std::vector<TaskId>& predecessors);

  // The task that `task` has been merged into, which is itself at first.
  TaskId Find(TaskId task);
  const std::vector<TaskId>& Successors(TaskId task) { return Neighbours(task, kForward); }

  // These refuse what would close a cycle, and also what would take a long search to clear.

  // Merges `other` into `kept`.
  bool TryMerge(TaskId kept, TaskId other);
  bool TryOrder(TaskId before, TaskId after);

 private:
  enum Way : uint8_t { kForward, kBackward };
  struct Task {
    TaskId merged_into;
    int32_t rank;
    std::vector<TaskId> edges[2];  // By Way. They may be stale or repeated.
    int64_t last_search = 0;
  };
  struct Search {
    std::vector<TaskId> found;
    bool reaches_end = false;
    bool gave_up = false;
  };

  const std::vector<TaskId>& Neighbours(TaskId task, Way way);
  Search Between(TaskId start, TaskId end, Way way);
  void Rerank(std::vector<TaskId> earlier, const std::vector<TaskId>& middle,
              std::vector<TaskId> later);
  void Link(TaskId before, TaskId after);

  std::vector<Task> tasks_;
  int64_t searches_ = 0;
};

}  // namespace hlod::plan
