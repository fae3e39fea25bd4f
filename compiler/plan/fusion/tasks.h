// A computation as tasks: the stored instructions that do work, which fusion then merges.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/plan/draft/scope.h"
#include "compiler/plan/fusion/task_graph.h"

namespace hlod::plan {

struct Task {
  // In the computation's order. A task that was merged into another has none.
  std::vector<const Instruction*> members;
  BufferIds reads;  // Sorted.
  DraftSequence steps;
  TaskId barrier = kNoTask;  // The last that it has to wait for.

  bool is_barrier() const { return members[0]->opcode == Opcode::kOptBarrier; }

  // Takes over what `other` waits for and leaves it empty, once its members have been added.
  void Absorb(Task& other) {
    BufferIds both;
    std::ranges::set_union(reads, other.reads, back_inserter(both));
    reads = std::move(both);
    barrier = std::max(barrier, other.barrier);
    other = {};
  }
};

struct Tasks {
  std::vector<Task> all;  // By TaskId.
  TaskGraph graph;
  // As they were before any merging.
  absl::flat_hash_map<BufferId, TaskId> writers;
  absl::flat_hash_map<BufferId, std::vector<TaskId>> readers;

  TaskId WriterOf(BufferId buffer) {
    const auto writer = writers.find(buffer);
    return writer == writers.end() ? kNoTask : graph.Find(writer->second);
  }
};

template <typename T>
void SortAndDeduplicate(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace hlod::plan
