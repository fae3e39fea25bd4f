// Counts a kernel's bytes, and finds the inputs that it may overwrite.
#include "compiler/plan/kernels/traffic.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/product_operands.h"

namespace hlod::plan {
namespace {

std::vector<NodeId> LoadsBehind(const Graph& graph, const std::vector<NodeId>& roots) {
  std::vector<NodeId> nodes = graph.Reachable(roots);
  std::erase_if(nodes, [&](NodeId id) { return graph[id].kind != Node::kLoad; });
  return nodes;
}

double Evaluations(VariableSet variables, const Dims& extents) {
  double count = 1;
  for (size_t v = 0; v < extents.size(); ++v) {
    if ((variables & OnlyVariable(v)) != 0) count *= extents[v];
  }
  return count;
}

// Whether the kernel loads its terms again for each reduction that waits for another.
bool Rereads(const Schedule& schedule) {
  if (const auto* rows = std::get_if<RowSchedule>(&schedule)) {
    return rows->terms / rows->vector > rows->team * rows->unroll;
  }
  const auto* columns = std::get_if<ColumnSchedule>(&schedule);
  return columns != nullptr && columns->terms > columns->depth * columns->unroll * columns->run;
}

// The roots that share their loads, and how often those are repeated.
struct Sweep {
  std::vector<NodeId> roots;
  int64_t repeats = 1;
};

// How many tiles meet each element of the rhs, and of the lhs.
std::optional<ProductTiles> TilesOfProduct(const Schedule& schedule) {
  const auto tiles_of = []<typename T>(const T& product) -> std::optional<ProductTiles> {
    if constexpr (std::derived_from<T, ProductExtents>) {
      ProductTiles tiles = product.tiles();
      if (product.ragged == ProductExtents::kM) tiles.along_m /= product.groups;
      return tiles;
    }
    if constexpr (std::same_as<T, SkinnyProductSchedule>) return product.tiles();
    return std::nullopt;
  };
  return std::visit(tiles_of, schedule);
}

std::vector<Sweep> Sweeps(const Kernel& kernel) {
  if (const std::optional<ProductTiles> tiles = TilesOfProduct(kernel.schedule)) {
    const auto [lhs, rhs] = TiledOperands(kernel);
    Sweep epilogue;
    for (const Store& store : kernel.stores) epilogue.roots.push_back(store.value);
    return {{lhs, tiles->along_n}, {rhs, tiles->along_m}, epilogue};
  }
  if (const auto* sort = std::get_if<RadixSortSchedule>(&kernel.schedule)) {
    // The keys are read for every two passes, and then each part by itself.
    std::vector<Sweep> sweeps;
    for (const NodeId term : kernel.reductions[0].terms) sweeps.push_back({{term}});
    sweeps[0].repeats = CeilDiv(sort->passes, 2);
    return sweeps;
  }
  if (!Rereads(kernel.schedule)) return {{Roots(kernel)}};
  const std::vector<int> depths = ReductionDepths(kernel);
  std::vector<Sweep> sweeps(std::ranges::max(depths) + 1);
  const auto add = [&](const std::vector<NodeId>& roots) {
    std::ranges::copy(roots, back_inserter(sweeps[DepthOf(roots, depths)].roots));
  };
  for (const Reduction& reduction : kernel.reductions) add(reduction.terms);
  for (const Store& store : kernel.stores) add(Roots(kernel.graph, store));
  return sweeps;
}

// For each input, the width of its elements if all its loads are at `index`, and else 0 or less.
std::vector<int> WidthsReadAt(const Kernel& kernel, const Index& index) {
  const Graph& graph = kernel.graph;
  std::vector<int> widths(kernel.inputs);
  for (const NodeId id : Loads(kernel)) {
    int& width = widths[graph[id].immediate];
    width = width >= 0 && graph[id].index == index ? ByteWidth(graph[id].type) : -1;
  }
  return widths;
}

}  // namespace

std::vector<NodeId> Loads(const Kernel& kernel) { return LoadsBehind(kernel.graph, Roots(kernel)); }

int64_t Stride(const Graph& graph, const Index& index, int64_t variable) {
  Dims point(graph.indices().variable_count());
  const int64_t start = graph.indices().Evaluate(index, point);
  point[variable] = 1;
  return graph.indices().Evaluate(index, point) - start;
}

int64_t BytesMoved(const Kernel& kernel, const Dims& extents, const Dims& input_bytes,
                   const Dims& output_bytes) {
  const Graph& graph = kernel.graph;
  std::vector<double> read(input_bytes.size());
  absl::flat_hash_set<NodeId> on_chip;
  for (const Sweep& sweep : Sweeps(kernel)) {
    std::vector<double> touched(input_bytes.size());
    for (const NodeId id : LoadsBehind(graph, sweep.roots)) {
      if (std::ranges::count(kernel.held, id) > 0 && !on_chip.insert(id).second) continue;
      const Node& load = graph[id];
      touched[load.immediate] +=
          Evaluations(graph.indices().VariablesOf(load.index), extents) * ByteWidth(load.type);
    }
    for (size_t i = 0; i < read.size(); ++i)
      read[i] += std::min<double>(touched[i], input_bytes[i]) * sweep.repeats;
  }
  double total = 0;
  for (size_t i = 0; i < read.size(); ++i) {
    total += input_bytes[i] < kCachedBytes ? std::min<double>(read[i], input_bytes[i]) : read[i];
  }
  for (const Store& store : kernel.stores) {
    const double bytes = Evaluations(graph.indices().VariablesOf(store.index), extents) *
                         ByteWidth(graph[store.value].type);
    total += store.combiner.results.empty() ? std::min<double>(bytes, output_bytes[store.output])
                                            : bytes;
  }
  return static_cast<int64_t>(std::min(total, 0x1p62));
}

Shareable ShareablePairs(const Kernel& kernel, const Index& index) {
  const Graph& graph = kernel.graph;
  const std::vector<int> widths = WidthsReadAt(kernel, index);
  // Only the last pass over a row may overwrite it, and reductions across rows come after that.
  const std::vector<int> depths = ReductionDepths(kernel);
  int last_pass = 0;
  for (const Reduction& reduction : kernel.reductions) {
    if (reduction.across_rows) return {};
    last_pass = std::max(last_pass, DepthOf(reduction.terms, depths));
  }
  for (const Store& store : kernel.stores) {
    if (store.index == index) last_pass = std::max(last_pass, depths[store.value]);
  }
  Shareable pairs;
  for (const Store& store : kernel.stores) {
    if (store.index != index || depths[store.value] < last_pass) continue;
    for (int64_t input = 0; input < kernel.inputs; ++input) {
      if (widths[input] == ByteWidth(graph[store.value].type))
        pairs.emplace_back(input, store.output);
    }
  }
  return pairs;
}

Shareable ShareableResults(const Kernel& kernel, const Index& index) {
  if (std::ranges::any_of(kernel.reductions, &Reduction::across_rows)) return {};
  const Graph& graph = kernel.graph;
  const std::vector<int> depths = ReductionDepths(kernel);
  Shareable pairs;
  for (const Store& store : kernel.stores) {
    if (store.index != index) continue;
    // One thread does these stores of a pass together. Other threads read what the rest needs.
    std::vector<NodeId> others;
    for (const Reduction& reduction : kernel.reductions) {
      std::ranges::copy(reduction.terms, back_inserter(others));
      std::ranges::copy(reduction.inits, back_inserter(others));
    }
    for (const Store& other : kernel.stores) {
      const std::vector<NodeId> roots = Roots(graph, other);
      if (other.index != index || DepthOf(roots, depths) != DepthOf(Roots(graph, store), depths))
        std::ranges::copy(roots, back_inserter(others));
    }
    std::vector<int> widths = WidthsReadAt(kernel, index);
    for (const NodeId id : LoadsBehind(graph, others)) widths[graph[id].immediate] = 0;
    for (int64_t input = 0; input < kernel.inputs; ++input) {
      if (widths[input] == ByteWidth(graph[store.value].type))
        pairs.emplace_back(input, store.output);
    }
  }
  return pairs;
}

}  // namespace hlod::plan
