// Counts each node as often as a thread computes it.
#include "compiler/timing/sweep.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/scatters.h"
#include "compiler/timing/accesses.h"

namespace hlod::timing {
namespace {

constexpr int64_t kInSharedMemory = -1;
constexpr int64_t kInRegisters = -2;

double ArithmeticCost(const Graph& graph, const Node& node, const Rates& rates) {
  const Type type = node.kind == Node::kOp ? graph[node.operands[0]].type : node.type;
  return NodeCost(graph, node) * (node.opcode == Opcode::kSelect ? 1 : rates.Slowness(type));
}

class SweepCounter {
 public:
  SweepCounter(const Kernel& kernel, const Dims& extents, const Sweep& sweep, const Rates& rates,
               std::span<const Placement> places)
      : kernel_(kernel),
        graph_(kernel.graph),
        sweep_(sweep),
        rates_(rates),
        places_(places),
        sample_(graph_, sweep, extents),
        accesses_(graph_, extents, sweep, sample_),
        in_vector_(graph_.nodes().size(), 1),
        identities_(graph_.nodes().size() * sweep.vector),
        depths_(graph_.nodes().size()),
        is_counted_(graph_.indices().atoms().size()) {}

  ThreadWork Count(Work& work) && {
    std::vector<NodeId> roots = sweep_.roots;
    for (const Store* store : sweep_.stores)
      std::ranges::copy(Roots(graph_, *store), back_inserter(roots));
    for (const NodeId id : graph_.Reachable(roots)) CountNode(id);
    for (const Store* store : sweep_.stores) CountStore(*store);
    accesses_.Finish(rates_, work, thread_);
    work.instructions += sweep_.threads * thread_.instructions;
    return thread_;
  }

 private:
  // For a vector. Quotients and remainders are shared, and so counted once.
  double IndexCost(const Index& index) {
    double cost = 0;
    for (const Index::Term& term : index.terms) {
      const Atom& atom = graph_.indices().atoms()[term.atom];
      if (atom.kind == Atom::kVariable || is_counted_[term.atom]) continue;
      if (sweep_.has_constant_indices && atom.kind != Atom::kRuntime) continue;
      is_counted_[term.atom] = true;
      const bool is_runtime = atom.kind == Atom::kRuntime;
      const bool is_shift = is_runtime || std::has_single_bit<uint64_t>(atom.operand);
      Index alone;
      alone.terms = {term};
      const int64_t times =
          is_runtime ? in_vector_[atom.operand] : sweep_.vector / sample_.RunLength(alone);
      cost += (is_shift ? 2 : 4) * times + IndexCost(atom.dividend);
    }
    return cost;
  }

  // Gives the node a number for each element of a vector, which is the same for equal values.
  // Returns how many of those are new: the code generator computes the others only once.
  int64_t Identify(NodeId id) {
    const Node& node = graph_[id];
    const bool has_index = !node.index.is_constant();
    const Dims values = has_index ? sample_.Values(node.index) : Dims();
    // Different indices may happen to meet in the first lane.
    const int64_t slope = has_index ? values[Sample::kEnds + 34] - values[0] : 0;
    const bool varies = (node.variables & OnlyVariable(sweep_.along)) != 0;
    const int64_t run = sample_.RunLength(node.index);
    int64_t fresh = 0;
    for (int64_t i = 0; i < sweep_.vector; ++i) {
      uint64_t identity = 0;
      const auto mix = [&](uint64_t x) { identity = Scrambled(identity ^ x) + x; };
      for (const int64_t part : std::initializer_list<int64_t>{
               node.kind, static_cast<int64_t>(node.opcode), static_cast<int64_t>(node.type),
               node.immediate, slope,
               has_index ? values[Sample::kFirstOfVector + i] : node.index.constant}) {
        mix(part);
      }
      if (node.kind == Node::kGiven) mix(id * sweep_.vector + (varies ? i : 0));
      if (has_index && !sweep_.has_constant_indices) mix(node.variables + (i / run << 8));
      for (const NodeId operand : node.operands) {
        if (operand != kNoNode) mix(identities_[operand * sweep_.vector + i]);
      }
      identities_[id * sweep_.vector + i] = identity;
      fresh += seen_.insert(identity).second ? 1 : 0;
    }
    return fresh;
  }

  void CountNode(NodeId id) {
    const Node& node = graph_[id];
    graph_.ForEachOperand(
        id, [&](NodeId operand) { depths_[id] = std::max(depths_[id], depths_[operand]); });
    int64_t& in_vector = in_vector_[id] = Identify(id);
    const double steps = sweep_.Steps(node.variables);
    if (node.kind == Node::kLoad) {
      CountLoad(id);
    } else if (node.kind == Node::kIndex || node.kind == Node::kIsNonNegative) {
      // The simplifier finds that a guard at the edge of a vector is the same for all of it.
      if (node.kind == Node::kIsNonNegative && sample_.RunLength(node.index) == sweep_.vector &&
          FloorMod(node.index.constant + 1, sweep_.vector) <= 1) {
        in_vector = 1;
        const auto own = identities_.begin() + id * sweep_.vector;
        std::fill_n(own, sweep_.vector, *own);
      }
      thread_.instructions +=
          steps * ((sweep_.has_constant_indices ? 0 : in_vector) + IndexCost(node.index));
    } else if (node.kind == Node::kOp || node.kind == Node::kFma) {
      const double instructions = steps * in_vector * ArithmeticCost(graph_, node, rates_);
      thread_.instructions += instructions;
      if (node.opcode != Opcode::kSelect && node.opcode != Opcode::kConvert)
        thread_.arithmetic += instructions;
    }
  }

  void CountLoad(NodeId id) {
    const Node& load = graph_[id];
    const bool is_held = std::ranges::count(sweep_.on_chip, id) > 0;
    const int64_t array = is_held ? kInSharedMemory : ArrayOf(load.immediate, 0);
    const double share = CountAccess({array, &load.index, load.type, load.operands[0]});
    thread_.loaded_words += share * ByteWidth(load.type) / 4 * in_vector_[id] / sweep_.vector;
    if (array >= 0) ++depths_[id];
    thread_.load_depth = std::max(thread_.load_depth, depths_[id]);
  }

  void CountStore(const Store& store) {
    Access access{ArrayOf(store.output, kernel_.inputs), &store.index, graph_[store.value].type,
                  store.guard, true};
    if (!store.combiner.results.empty()) {
      // A swap has to be waited for, and the first one only finds what is there.
      const Atomic::Form form = AtomicOf(graph_, store.combiner, rates_.sm).form;
      access.atomic_operations = form == Atomic::kSwap ? 3 : 1;
      access.looks_first = form == Atomic::kOrderedBits;
      const int waits = form == Atomic::kSwap ? 2 : access.looks_first ? 1 : 0;
      thread_.load_depth += waits;
      thread_.instructions += 10 * waits * sweep_.Steps(graph_.indices().VariablesOf(store.index));
    }
    CountAccess(access);
  }

  double CountAccess(const Access& access) {
    const double addressing = IndexCost(*access.index);
    thread_.instructions += addressing * sweep_.Steps(graph_.indices().VariablesOf(*access.index));
    const bool is_register = access.array == kInRegisters && sweep_.has_constant_indices;
    return is_register ? 1 : accesses_.Add(access);
  }

  // Its place in Work::arrays, unless it is on the chip.
  int64_t ArrayOf(int64_t number, int64_t first) const {
    if (places_.empty()) return first + number;
    const Placement& place = places_[number];
    if (place.space == Placement::kGlobal) return place.start;
    return place.space == Placement::kShared ? kInSharedMemory : kInRegisters;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Sweep& sweep_;
  const Rates& rates_;
  const std::span<const Placement> places_;
  const Sample sample_;
  AccessCounter accesses_;
  Dims in_vector_;  // For each node, how many new values it has in a vector.
  std::vector<uint64_t> identities_;
  absl::flat_hash_set<uint64_t> seen_;
  std::vector<int> depths_;  // For each node, how many loads it waits for in turn.
  std::vector<bool> is_counted_;
  ThreadWork thread_;
};

}  // namespace

double Sweep::Steps(VariableSet variables) const {
  double steps = 1;
  for (size_t v = 0; v < each.size(); ++v) {
    if ((variables & OnlyVariable(v)) != 0) steps *= v == along ? each[v] / vector : each[v];
  }
  return steps;
}

Sweep WholeGraph(const Kernel& kernel, double threads, const Dims& extents) {
  Sweep sweep{.threads = threads, .each = std::vector<double>(extents.size(), 1)};
  for (const Reduction& reduction : kernel.reductions) {
    std::ranges::copy(reduction.terms, back_inserter(sweep.roots));
    std::ranges::copy(reduction.inits, back_inserter(sweep.roots));
  }
  for (const Store& store : kernel.stores) sweep.stores.push_back(&store);
  return sweep;
}

ThreadWork AddSweep(const Kernel& kernel, const Dims& extents, const Sweep& sweep,
                    const Rates& rates, Work& work, std::span<const Placement> places) {
  return SweepCounter(kernel, extents, sweep, rates, places).Count(work);
}

double InstructionsOf(const Graph& graph, const Function& function, const Rates& rates) {
  double instructions = 0;
  for (const NodeId id : graph.Reachable(function.results)) {
    if (graph[id].kind == Node::kOp || graph[id].kind == Node::kFma)
      instructions += ArithmeticCost(graph, graph[id], rates);
  }
  return instructions;
}

}  // namespace hlod::timing
