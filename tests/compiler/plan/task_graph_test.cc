// The task graph refuses exactly the merges that would close a cycle.
#include "compiler/plan/fusion/task_graph.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

namespace hlod::plan {
namespace {

using Edges = std::vector<std::pair<TaskId, TaskId>>;

// Whether a path of at least `steps` edges leads from one merged task to another.
bool Reaches(TaskGraph& graph, const Edges& edges, TaskId from, TaskId to, int steps) {
  std::vector<TaskId> pending;
  std::set<TaskId> seen;
  const auto expand = [&](TaskId task, bool may_end) {
    for (const auto& [before, after] : edges) {
      const TaskId next = graph.Find(after);
      if (graph.Find(before) == task && next != task && (may_end || next != to) &&
          seen.insert(next).second)
        pending.push_back(next);
    }
  };
  expand(from, steps == 1);
  while (!pending.empty()) {
    const TaskId task = pending.back();
    pending.pop_back();
    expand(task, true);
  }
  return seen.contains(to);
}

void CheckRandomChanges(uint64_t seed) {
  constexpr int kTasks = 24;
  std::mt19937_64 engine(seed);
  TaskGraph graph;
  Edges edges;
  for (TaskId id = 0; id < kTasks; ++id) {
    std::vector<TaskId> predecessors;
    for (int i = engine() % 3; i > 0 && id > 0; --i)
      edges.emplace_back(predecessors.emplace_back(engine() % id), id);
    graph.Add(predecessors);
  }
  for (int change = 0; change < 30; ++change) {
    const TaskId a = graph.Find(engine() % kTasks);
    const TaskId b = graph.Find(engine() % kTasks);
    if (a == b) continue;
    if (engine() % 2 == 0) {
      const bool is_free = !Reaches(graph, edges, a, b, 2) && !Reaches(graph, edges, b, a, 2);
      ASSERT_EQ(graph.TryMerge(a, b), is_free) << "seed " << seed;
    } else {
      const bool is_free = !Reaches(graph, edges, b, a, 1);
      ASSERT_EQ(graph.TryOrder(a, b), is_free) << "seed " << seed;
      if (is_free) edges.emplace_back(a, b);
    }
  }
}

TEST(TaskGraphTest, RefusesExactlyWhatWouldCloseACycle) {
  for (uint64_t seed = 0; seed < 150; ++seed) CheckRandomChanges(seed);
}

}  // namespace
}  // namespace hlod::plan
