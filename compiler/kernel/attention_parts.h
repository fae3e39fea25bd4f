// The roles of the nodes in a kernel that has one of attention's schedules.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/kernel/attention_schedule.h"
#include "compiler/kernel/graph.h"
#include "compiler/kernel/tiles.h"

namespace hlod {

// An operand of a matrix product: an element for each row, or each column, and feature.
struct AttentionMatrix {
  NodeId element = kNoNode;
  int64_t features = 0;
  // Whether positions lie side by side in its tiles, rather than features.
  bool is_transposed = false;

  bool operator==(const AttentionMatrix&) const = default;
};

struct AttentionParts {
  // `result`, a kGiven, is the sum over the features of `by_row` times `by_column`.
  struct Product {
    AttentionMatrix by_row;
    AttentionMatrix by_column;
    NodeId result = kNoNode;
  };
  // `result`, a kGiven, is the sum over the columns of `weight` times `by_column`. The kernel's
  // store of the same number writes it.
  struct Sum {
    NodeId weight = kNoNode;
    AttentionMatrix by_column;
    NodeId result = kNoNode;
    Type type = Type::kF32;  // In which they are multiplied: the matrix's, or f32 if it is widened.
  };

  std::vector<Product> products;
  std::vector<Sum> sums;

  // The weights follow from `exponential`, a kGiven: exp((score - maximum) * factor).
  NodeId score = kNoNode;
  NodeId maximum = kNoNode;
  NodeId factor = kNoNode;
  NodeId exponential = kNoNode;
  // In the forward pass, the maximum and the total of a row's exponentials are kGiven nodes, found
  // along the way. Any other pass loads the maximum.
  NodeId total = kNoNode;
  // A kGiven of the forward pass. If the weights use it, so does the sum's store, and it is the
  // reciprocal of the total in one of the two and 1 in the other.
  NodeId reciprocal = kNoNode;
  // Of a forward pass whose weights are not just divided by the total. They follow from a row's
  // maximum and total. A weight's exponential is taken from `shift`, which is nearly always the
  // maximum, and `scale` takes the place of the total's reciprocal.
  NodeId shift = kNoNode;
  NodeId scale = kNoNode;
  // A pass that loads the maximum and has no sums gives the total of this instead: over the
  // columns, or over the repeats of an AttentionTermsSchedule, which computes its own exponentials.
  NodeId term = kNoNode;

  // Where `keep` is false, no sum or total gains anything, provided that the row's maximum is above
  // `threshold` and every inspection holds there.
  NodeId keep = kTrue;
  NodeId threshold = kNoNode;
  struct Inspection {
    NodeId holds = kTrue;
    int64_t features = 1;
    bool is_transposed = false;  // Whether positions lie side by side, rather than features.
  };
  std::vector<Inspection> inspections;
  // For a tile: whether `keep` may be true anywhere, and whether it must be true everywhere.
  NodeId may_keep = kTrue;
  NodeId must_keep = kTrue;
  double kept_share = 1;  // Of the tiles. Only for the model of time.

  bool is_forward() const { return reciprocal != kNoNode; }
  // What a visit to a tile evaluates for each element.
  std::vector<NodeId> Formula() const;

  // And all else that the schedule evaluates, stores aside.
  std::vector<NodeId> Roots() const;

  // The matrices that a block loads for each tile, each once.
  std::vector<AttentionMatrix> Streamed() const;
};

// A tile is transposed if its source is, which keeps the loads from global memory wide.
AttentionMatrix MatrixOf(const Graph& graph, NodeId element, int64_t features,
                         AttentionSchedule::Variable position);

inline TileLayout LayoutOf(const Graph& graph, const AttentionMatrix& matrix, int64_t positions) {
  return {graph[matrix.element].type, positions, matrix.features, matrix.is_transposed};
}

}  // namespace hlod
