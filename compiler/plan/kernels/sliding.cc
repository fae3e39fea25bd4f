// Guesses the lines from the divisors in the kernel's indices, and proves a guess by writing those
// indices in terms of it.
#include "compiler/plan/kernels/sliding.h"

#include <algorithm>
#include <set>

#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

// A thread's run of results. A filter does this many multiplications for each value that it reads.
constexpr int64_t kMaxRun = 15;
constexpr size_t kMaxDivisors = 8;

// How the nodes of a kernel depend on the place along a line and on the offset in the window.
class Dependence {
 public:
  Dependence(const Graph& graph, const WindowSchedule& window)
      : graph_(graph), indices_(graph.indices()) {
    const Index slab = indices_.NewVariable(window.results / window.length / window.inner);
    const Index column = indices_.NewVariable(window.inner);
    place_ = indices_.NewVariable(window.length);
    offset_ = indices_.NewVariable(window.width);
    term_ = indices_.NewVariable(window.window_rows()) * window.width + offset_;
    result_ = (slab * window.length + place_) * window.inner + column;
  }

  // Whether it depends on them only through their sum.
  bool Slides(NodeId id) {
    return AllIndices(id, [&](Index index) {
      const auto step = std::ranges::find(index.terms, offset_.terms[0].atom, &Index::Term::atom);
      if (step != index.terms.end()) index = index - (place_ + offset_) * step->coefficient;
      return !DependsOn(index, place_) && !DependsOn(index, offset_);
    });
  }
  bool IgnoresPlace(NodeId id) {
    return AllIndices(id, [&](const Index& index) { return !DependsOn(index, place_); });
  }

 private:
  bool DependsOn(const Index& index, const Index& variable) const {
    return (indices_.VariablesOf(index) & indices_.VariablesOf(variable)) != 0;
  }

  // A run-time value is a node behind `id` too, and so is tested by itself.
  bool AllIndices(NodeId id, absl::FunctionRef<bool(Index)> holds) {
    return std::ranges::all_of(graph_.Reachable({&id, 1}), [&](NodeId part) {
      return holds(indices_.Substitute(graph_[part].index, [&](const Atom& atom) {
        if (atom.kind != Atom::kVariable) return indices_.Intern(atom);
        return atom.operand == 0 ? result_ : term_;
      }));
    });
  }

  const Graph& graph_;
  IndexPool indices_;
  Index place_;
  Index offset_;
  Index term_;
  Index result_;
};

// Where a variable may fall apart into coordinates, in ascending order.
Dims Divisors(const Kernel& kernel, int64_t variable, int64_t extent) {
  std::set<int64_t> found = {1, extent};
  const std::vector<Atom>& atoms = kernel.graph.indices().atoms();
  for (const Atom& atom : atoms) {
    if (atom.variables != OnlyVariable(variable) || atom.dividend.terms.size() != 1) continue;
    const Atom& inner = atoms[atom.dividend.terms[0].atom];
    found.insert(atom.operand * (inner.kind == Atom::kQuotient ? inner.operand : 1));
  }
  // Without padding, nothing but the step from term to term shows where the columns end.
  for (const NodeId id : variable == 0 ? Loads(kernel) : std::vector<NodeId>())
    found.insert(Stride(kernel.graph, kernel.graph[id].index, 1));
  Dims divisors;
  std::ranges::copy_if(found, back_inserter(divisors),
                       [&](int64_t d) { return d > 0 && extent % d == 0; });
  return divisors;
}

bool IsSum(const Graph& graph, const Function& function) {
  const Node& sum = graph[function.results[0]];
  return function.results.size() == 1 && sum.kind == Node::kOp && sum.opcode == Opcode::kAdd &&
         std::ranges::is_permutation(std::span(sum.operands).first(2), function.parameters);
}

// The values to hold, if the window slides as guessed. Sets the weight of a filter.
std::vector<NodeId> HeldValues(const Kernel& kernel, WindowSchedule& window) {
  const Reduction& reduction = kernel.reductions[0];
  Dependence dependence(kernel.graph, window);
  if (std::ranges::all_of(reduction.terms, [&](NodeId id) { return dependence.Slides(id); }))
    return reduction.terms;
  const Node& term = kernel.graph[reduction.terms[0]];
  if (term.kind != Node::kOp || term.opcode != Opcode::kMultiply || ByteWidth(term.type) < 4 ||
      !IsSum(kernel.graph, reduction.function)) {
    return {};
  }
  for (const int side : {0, 1}) {
    const NodeId weight = term.operands[1 - side];
    if (!dependence.Slides(term.operands[side]) || !dependence.IgnoresPlace(weight)) continue;
    window.weight = weight;
    return {term.operands[side]};
  }
  return {};
}

bool Tile(Kernel& kernel, WindowSchedule window, const Target& target) {
  constexpr int64_t kAlignment = 16;
  // Few results get shorter runs, and so more threads. Without weights, a run's code is short.
  const bool is_long = window.weight == kNoNode && window.width > 8 * kMaxRun;
  const int64_t longest = std::clamp<int64_t>(window.results / (target.resident_threads() / 16), 3,
                                              is_long ? 2 * kMaxRun + 1 : kMaxRun);
  const int64_t runs =
      std::max(CeilDiv(window.length, longest), kWarpSize / PowerOfTwoAtLeast(window.inner));
  window.run = std::min(CeilDiv(window.length, runs) | 1, (window.width - 1) | 1);
  // A narrower block has a longer stretch, and so shares less of it with its neighbours.
  const int64_t threads = BlockThreads(target);
  window.lanes = std::min<int64_t>(PowerOfTwoAtLeast(window.inner), kWarpSize);
  while (window.lanes > WindowSchedule::kLeastLanes && threads / window.lanes < runs &&
         threads / window.lanes * window.run < 2 * window.width) {
    window.lanes /= 2;
  }
  while (window.lanes * runs < threads / 2 && window.lanes < window.inner) window.lanes *= 2;
  const int64_t needed = CeilDiv(window.length, window.run);
  const int64_t stretches = CeilDiv(needed, std::max<int64_t>(threads / window.lanes, 1));
  window.depth = CeilDiv(needed, stretches);
  window.depth = RoundUp(window.depth, std::max<int64_t>(kWarpSize / window.lanes, 1));

  for (const NodeId id : kernel.held) {
    kernel.dynamic_shared_bytes +=
        RoundUp(window.held_places() * window.lanes * ByteWidth(kernel.graph[id].type), kAlignment);
  }
  kernel.schedule = window;
  kernel.threads = window.lanes * window.depth;
  kernel.blocks = window.results / window.length / window.inner *
                  CeilDiv(window.length, window.depth * window.run) *
                  CeilDiv(window.inner, window.lanes);
  return kernel.dynamic_shared_bytes <= target.shared_bytes_per_block;
}

}  // namespace

std::optional<Kernel> AsSlidingWindow(const Kernel& kernel, int64_t results, int64_t terms,
                                      const Target& target) {
  const auto is_total = [&](const Store& store) {
    return (kernel.graph.indices().VariablesOf(store.index) & OnlyVariable(1)) == 0;
  };
  if (kernel.reductions.size() != 1 || !std::ranges::all_of(kernel.stores, is_total))
    return std::nullopt;
  const int64_t width = Divisors(kernel, 1, terms)[1];
  const Dims divisors = Divisors(kernel, 0, results);
  for (size_t low = 0; low < divisors.size() && divisors.size() <= kMaxDivisors; ++low) {
    for (size_t high = divisors.size() - 1; high > low; --high) {
      WindowSchedule window{.results = results,
                            .terms = terms,
                            .width = width,
                            .length = divisors[high] / divisors[low],
                            .inner = divisors[low],
                            .weight = kNoNode};
      if (divisors[high] % window.inner != 0 || !WindowSchedule::Fits(window.length, window.inner))
        continue;
      std::vector<NodeId> held = HeldValues(kernel, window);
      if (held.empty()) continue;
      Kernel tiled = kernel;
      tiled.held = std::move(held);
      if (Tile(tiled, window, target)) return tiled;
    }
  }
  return std::nullopt;
}

}  // namespace hlod::plan
