// Lists the nodes that attention evaluates, and lays its matrices out in shared memory.
#include "compiler/kernel/attention_parts.h"

#include <algorithm>

#include "compiler/hlo/shape.h"

namespace hlod {

std::vector<NodeId> AttentionParts::Roots() const {
  std::vector<NodeId> roots = Formula();
  roots.insert(roots.end(), {factor, keep, threshold, may_keep, must_keep});
  if (scale != kNoNode) roots.insert(roots.end(), {shift, scale});
  for (const Product& product : products) roots.push_back(product.by_row.element);
  for (const AttentionMatrix& matrix : Streamed()) roots.push_back(matrix.element);
  for (const Inspection& inspection : inspections) roots.push_back(inspection.holds);
  return roots;
}

std::vector<NodeId> AttentionParts::Formula() const {
  std::vector<NodeId> roots = {score, maximum};
  for (const Sum& sum : sums) roots.push_back(sum.weight);
  if (term != kNoNode) roots.push_back(term);
  return roots;
}

std::vector<AttentionMatrix> AttentionParts::Streamed() const {
  std::vector<AttentionMatrix> matrices;
  const auto add = [&](const AttentionMatrix& matrix) {
    if (std::ranges::count(matrices, matrix) == 0) matrices.push_back(matrix);
  };
  for (const Product& product : products) add(product.by_column);
  for (const Sum& sum : sums) add(sum.by_column);
  return matrices;
}

AttentionMatrix MatrixOf(const Graph& graph, NodeId element, int64_t features,
                         AttentionSchedule::Variable position) {
  const IndexPool& indices = graph.indices();
  const auto is_contiguous = [&](const Index& index, int64_t variable) {
    Dims point(indices.variable_count());
    const int64_t start = indices.Evaluate(index, point);
    point[variable] = 1;
    return indices.Evaluate(index, point) == start + 1;
  };
  int64_t votes = 0;
  for (const NodeId id : graph.Reachable({&element, 1})) {
    if (graph[id].kind != Node::kLoad) continue;
    if (is_contiguous(graph[id].index, position)) ++votes;
    if (is_contiguous(graph[id].index, AttentionSchedule::kFeature)) --votes;
  }
  // `ldmatrix` transposes only elements of 16 bits.
  return {element, features, votes > 0 && BitWidth(graph[element].type) == 16};
}

}  // namespace hlod
