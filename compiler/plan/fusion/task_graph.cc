// Merges and orders tasks by bounded searches between their ranks.
#include "compiler/plan/fusion/task_graph.h"

#include <algorithm>

namespace hlod::plan {
namespace {

// Keeps planning linear. Tasks this far apart gain little from being one.
constexpr size_t kMaxSearch = 256;

}  // namespace

TaskId TaskGraph::Add(const std::vector<TaskId>& predecessors) {
  const TaskId id = std::ssize(tasks_);
  tasks_.push_back({id, id});
  for (const TaskId predecessor : predecessors) Link(predecessor, id);
  return id;
}

void TaskGraph::Link(TaskId before, TaskId after) {
  tasks_[before].edges[kForward].push_back(after);
  tasks_[after].edges[kBackward].push_back(before);
}

TaskId TaskGraph::Find(TaskId task) {
  while (tasks_[task].merged_into != task) {
    task = tasks_[task].merged_into = tasks_[tasks_[task].merged_into].merged_into;
  }
  return task;
}

const std::vector<TaskId>& TaskGraph::Neighbours(TaskId task, Way way) {
  std::vector<TaskId>& edges = tasks_[task].edges[way];
  for (TaskId& edge : edges) edge = Find(edge);
  std::erase(edges, task);
  if (!std::ranges::is_sorted(edges)) std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

// The tasks ranked between `start` and `end` that can be reached from `start`.
TaskGraph::Search TaskGraph::Between(TaskId start, TaskId end, Way way) {
  Search search;
  const int64_t stamp = ++searches_;
  for (size_t next = 0; next <= search.found.size(); ++next) {
    const TaskId task = next == 0 ? start : search.found[next - 1];
    if (search.found.size() > kMaxSearch || tasks_[task].edges[way].size() > 8 * kMaxSearch) {
      return {.gave_up = true};
    }
    for (const TaskId neighbour : Neighbours(task, way)) {
      if (neighbour == end && task != start) return {.reaches_end = true};
      Task& found = tasks_[neighbour];
      const bool is_between =
          way == kForward ? found.rank < tasks_[end].rank : found.rank > tasks_[end].rank;
      if (is_between && std::exchange(found.last_search, stamp) != stamp)
        search.found.push_back(neighbour);
    }
  }
  return search;
}

// Deals the ranks of the three groups out again, so that they come in this order.
void TaskGraph::Rerank(std::vector<TaskId> earlier, const std::vector<TaskId>& middle,
                       std::vector<TaskId> later) {
  const auto rank = [&](TaskId task) { return tasks_[task].rank; };
  std::ranges::sort(earlier, {}, rank);
  std::ranges::sort(later, {}, rank);
  std::vector<TaskId> all = std::move(earlier);
  all.insert(all.end(), middle.begin(), middle.end());
  all.insert(all.end(), later.begin(), later.end());
  std::vector<int32_t> ranks(all.size());
  std::ranges::transform(all, ranks.begin(), rank);
  std::ranges::sort(ranks);
  for (size_t i = 0; i < all.size(); ++i) tasks_[all[i]].rank = ranks[i];
}

bool TaskGraph::TryMerge(TaskId kept, TaskId other) {
  const auto [first, last] =
      tasks_[kept].rank < tasks_[other].rank ? std::pair(kept, other) : std::pair(other, kept);
  const auto is_empty = [](const Search& s) {
    return s.found.empty() && !s.reaches_end && !s.gave_up;
  };
  const Search after_first = Between(first, last, kForward);
  if (after_first.reaches_end) return false;
  if (is_empty(after_first)) {
    tasks_[kept].rank = tasks_[last].rank;
  } else if (const Search before_last = Between(last, first, kBackward); is_empty(before_last)) {
    tasks_[kept].rank = tasks_[first].rank;
  } else if (after_first.gave_up || before_last.gave_up) {
    return false;
  } else {
    Rerank(before_last.found, {kept, other}, after_first.found);
  }
  tasks_[other].merged_into = kept;
  for (const Way way : {kForward, kBackward}) {
    std::ranges::copy(std::exchange(tasks_[other].edges[way], {}),
                      back_inserter(tasks_[kept].edges[way]));
  }
  return true;
}

bool TaskGraph::TryOrder(TaskId before, TaskId after) {
  if (before == after) return false;
  if (tasks_[before].rank > tasks_[after].rank) {
    if (std::ranges::binary_search(Successors(after), before)) return false;
    const Search followers = Between(after, before, kForward);
    if (followers.reaches_end || followers.gave_up) return false;
    const Search leaders = Between(before, after, kBackward);
    if (leaders.gave_up) return false;
    Rerank(leaders.found, {before, after}, followers.found);
  }
  Link(before, after);
  return true;
}

}  // namespace hlod::plan
