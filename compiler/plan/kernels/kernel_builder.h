// Builds a kernel's graph by asking for elements of instructions. An element of a stored value is a
// load, and any other is computed from elements of its operands.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/kernel/kernel.h"
#include "compiler/plan/draft/scope.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {

class KernelBuilder {
 public:
  // The kernel gets a variable for each extent.
  KernelBuilder(const Scope& scope, Dims extents);

  Kernel& kernel() { return kernel_; }
  Graph& graph() { return kernel_.graph; }
  IndexPool& indices() { return kernel_.graph.indices(); }
  const Index& variable(int number) const { return variables_[number]; }
  const BufferIds& inputs() const { return inputs_; }

  // Where `guard` is false the position may be outside the array, and nothing is loaded.
  NodeId Element(const Instruction& value, Position position, NodeId guard = kTrue);
  // By row-major number. `Computed` computes the value even though it is stored.
  NodeId FlatElement(const Instruction& value, const Index& number);
  NodeId Computed(const Instruction& value, const Index& number);

  // For a gather or a scatter: the position in the array that goes with a position in the result or
  // the updates, with the window clamped to the array, and whether it was inside to begin with.
  struct Indexed {
    Position position;
    NodeId is_inside = kTrue;
  };
  Indexed IndexedPosition(const Instruction& instruction, const Position& position,
                          NodeId guard = kTrue);
  // Stores an element of a dynamic-update-slice's window, by row-major number, in its result.
  void StoreUpdate(const Instruction& update, const Index& number);

  int64_t Input(BufferId buffer);
  int64_t Output(BufferId buffer);
  NodeId Load(BufferId buffer, Type type, Index index, NodeId guard = kTrue);
  // From now on the buffer's element is `node`. Every read of it must be at that node's index.
  void Forward(BufferId buffer, NodeId node) { forwarded_[buffer] = node; }
  Store& AddStore(BufferId buffer, Index index, NodeId value);
  // Gives it a result of the type of each node in `like`, which depends on `variables`.
  const Reduction& AddReduction(Reduction reduction, std::span<const NodeId> like,
                                VariableSet variables);

  // The schedule must have been chosen.
  DraftStep Finish(const Shareable& shareable = {}) &&;

 private:
  using PositionId = int32_t;

  PositionId Intern(const Dims& dims, Position position);
  NodeId ElementAt(const Instruction& value, PositionId position, NodeId guard);
  NodeId Compute(const Instruction& value, PositionId at, NodeId guard);
  NodeId Elementwise(const Instruction& value, PositionId at, NodeId guard);
  NodeId Padded(const Instruction& pad, Position position, NodeId guard);
  NodeId Concatenated(const Instruction& concatenate, Position position, NodeId guard);
  NodeId Updated(const Instruction& update, const Position& position, NodeId guard);
  // For a dynamic slice or update: where the window of these sizes starts.
  Position WindowStart(const Instruction& instruction, const Dims& sizes);
  bool IsPrivate(const Instruction& value) const;

  const Scope& scope_;
  Kernel kernel_;
  Dims extents_;
  std::vector<Index> variables_;
  BufferIds inputs_;
  BufferIds outputs_;
  std::vector<Position> positions_;
  absl::flat_hash_map<Position, PositionId> position_ids_;
  absl::flat_hash_map<std::tuple<int32_t, PositionId, NodeId>, NodeId> elements_;
  absl::flat_hash_map<BufferId, NodeId> forwarded_;
};

}  // namespace hlod::plan
