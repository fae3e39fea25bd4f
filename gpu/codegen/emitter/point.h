// One point of a kernel's iteration space, with the values that are known there.
#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/kernel/kernel.h"

namespace hlod::codegen {

// A kernel's graph at one point of its iteration space, which a schedule names in terms of threads,
// blocks and loop counters. It adds to the graph copies of nodes with the variables replaced, and
// since equal nodes are one, points share whatever does not differ between them.
class Point {
 public:
  struct Coordinate {
    Index index;
    NodeId guard = kTrue;  // False where the index has run past the variable's extent.
  };

  // One coordinate for each of the kernel's variables.
  Point(Graph& graph, std::vector<Coordinate> coordinates)
      : graph_(&graph), coordinates_(std::move(coordinates)) {}

  // From now on, `node` stands for `value`.
  void Give(NodeId node, NodeId value) { copies_[node] = value; }
  void Give(const std::vector<NodeId>& nodes, std::span<const NodeId> values);

  // Loads and stores take on the guards, so that a point outside the space touches no memory.
  NodeId operator()(NodeId id);
  std::vector<NodeId> operator()(const std::vector<NodeId>& ids);
  Index operator()(const Index& index);
  Store operator()(const Store& store);

 private:
  NodeId WithGuards(NodeId guard, VariableSet variables);

  Graph* graph_;
  std::vector<Coordinate> coordinates_;
  absl::flat_hash_map<NodeId, NodeId> copies_;
};

}  // namespace hlod::codegen
