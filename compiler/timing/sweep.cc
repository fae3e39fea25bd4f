// Follows one warp for two steps, and multiplies what it does by the number of such steps.
#include "compiler/timing/sweep.h"

#include <algorithm>
#include <map>
#include <optional>

#include "compiler/kernel/costs.h"
#include "compiler/timing/sample.h"

namespace hlod::timing {
namespace {

// The sample's points, in this order: both ends of each lane's vector, the same a step later, some
// from all over the kernel's space, and the first lane's whole vector.
constexpr int64_t kEnds = 2 * kWarpSize;
constexpr int64_t kSpread = 16;
constexpr int64_t kFirstSpread = 2 * kEnds;
constexpr int64_t kFirstOfVector = kFirstSpread + kSpread;
constexpr int64_t kRequestBytes = 16;

std::vector<Dims> PointsOf(const Sweep& sweep, const Dims& extents) {
  std::vector<Dims> points;
  const auto add = [&](int64_t step, int64_t lane, int64_t element) {
    Dims& point = points.emplace_back(extents.size());
    point[sweep.along] += lane % sweep.lanes * sweep.vector + element;
    point[sweep.across.variable] += lane / sweep.lanes * sweep.across.step;
    point[sweep.next.variable] += step * sweep.next.step;
    for (size_t v = 0; v < point.size(); ++v) point[v] %= std::max<int64_t>(extents[v], 1);
  };
  for (int64_t i = 0; i < 2 * kEnds; ++i) add(i / kEnds, i % kEnds / 2, i % 2 * (sweep.vector - 1));
  for (int64_t i = 0; i < kSpread; ++i) {
    Dims& point = points.emplace_back(extents.size());
    // In order along the first variable, and out of step with any power of two.
    for (size_t v = 0; v < point.size(); ++v) {
      const int64_t place = v == 0 ? i : i * 7 % kSpread;
      point[v] = static_cast<int64_t>((place + 0.382) / kSpread * extents[v]);
    }
  }
  for (int64_t element = 0; element < sweep.vector; ++element) add(0, 0, element);
  return points;
}

int64_t Distinct(Dims values) {
  std::ranges::sort(values);
  return std::ranges::unique(values).begin() - values.begin();
}

double ArithmeticCost(const Graph& graph, const Node& node, const Rates& rates) {
  const Type type = node.kind == Node::kOp ? graph[node.operands[0]].type : node.type;
  const bool is_double = RealPart(type) == Type::kF64 && node.opcode != Opcode::kSelect;
  // A double counts for two, as on the GPUs that are built for them.
  const double slowness = is_double ? std::max(rates.f32_lanes / rates.f64_lanes / 2, 1.0) : 1;
  return NodeCost(graph, node) * slowness;
}

class SweepCounter {
 public:
  SweepCounter(const Kernel& kernel, const Dims& extents, const Sweep& sweep, const Rates& rates,
               Work& work, std::span<const Placement> places)
      : kernel_(kernel),
        graph_(kernel.graph),
        extents_(extents),
        sweep_(sweep),
        rates_(rates),
        work_(work),
        places_(places),
        sample_(graph_, PointsOf(sweep, extents)),
        in_vector_(graph_.nodes().size(), 1),
        depths_(graph_.nodes().size()),
        is_counted_(graph_.indices().atoms().size()) {}

  ThreadWork Count() && {
    std::vector<NodeId> roots = sweep_.roots;
    for (const Store* store : sweep_.stores)
      std::ranges::copy(Roots(graph_, *store), back_inserter(roots));
    for (const NodeId id : graph_.Reachable(roots)) CountNode(id);
    for (const Store* store : sweep_.stores) CountStore(*store);
    for (const auto& [key, stream] : streams_) CountStream(key.first, stream);
    work_.instructions += sweep_.threads * thread_.instructions;
    if (asked_bytes_ > 0) thread_.missed_share = std::min(fetched_bytes_ / asked_bytes_, 1.0);
    return thread_;
  }

 private:
  // Accesses to one array that move together, and so share sectors.
  struct Stream {
    Dims first_sectors;
    Dims both_sectors;  // With those of the second step.
    double steps = 0;   // For each thread.
    double guarded_share = 0;
    double asked = 0;
    std::optional<Range> reach;  // In bytes.
    bool is_written = false;
    bool returns = false;
    bool is_random = false;
  };

  // How many vectors a thread has in which something that depends on `variables` differs.
  double Steps(VariableSet variables) const {
    double steps = 1;
    for (size_t v = 0; v < sweep_.each.size(); ++v) {
      if ((variables & OnlyVariable(v)) != 0)
        steps *= v == sweep_.along ? sweep_.each[v] / sweep_.vector : sweep_.each[v];
    }
    return steps;
  }

  static int64_t InVector(const Dims& values) {
    return Distinct({values.begin() + kFirstOfVector, values.end()});
  }

  // Quotients and remainders are shared, and so counted once.
  double IndexCost(const Index& index) {
    double cost = 0;
    for (const Index::Term& term : index.terms) {
      const Atom& atom = graph_.indices().atoms()[term.atom];
      if (atom.kind == Atom::kVariable || is_counted_[term.atom]) continue;
      is_counted_[term.atom] = true;
      const bool is_shift =
          atom.kind == Atom::kRuntime || std::has_single_bit<uint64_t>(atom.operand);
      cost += (is_shift ? 2 : 4) + IndexCost(atom.dividend);
    }
    return cost;
  }

  void CountNode(NodeId id) {
    const Node& node = graph_[id];
    int64_t& in_vector = in_vector_[id];
    graph_.ForEachOperand(id, [&](NodeId operand) {
      in_vector = std::max(in_vector, in_vector_[operand]);
      depths_[id] = std::max(depths_[id], depths_[operand]);
    });
    double cost = 0;
    if (node.kind == Node::kLoad) return CountLoad(id);
    if (node.kind == Node::kGiven && (node.variables & OnlyVariable(sweep_.along)) != 0) {
      in_vector = sweep_.vector;
    } else if (node.kind == Node::kIndex || node.kind == Node::kIsNonNegative) {
      in_vector = InVector(sample_.Values(node.index));
      // The simplifier often finds that a guard is the same for a whole vector.
      const int64_t step = node.kind == Node::kIndex ? 0 : sweep_.vector;
      if (step > 0 && FloorMod(node.index.constant + 1, step) <= 1) in_vector = 1;
      cost = 1 + IndexCost(node.index) / in_vector;
    } else if (node.kind == Node::kOp || node.kind == Node::kFma) {
      cost = ArithmeticCost(graph_, node, rates_);
    }
    thread_.instructions += cost * in_vector * Steps(node.variables);
  }

  void CountLoad(NodeId id) {
    const Node& load = graph_[id];
    const bool is_held = std::ranges::count(sweep_.on_chip, id) > 0;
    in_vector_[id] = CountAccess(is_held ? -1 : ArrayOf(load.immediate, 0), load.index, load.type,
                                 load.operands[0]);
    thread_.loaded_words += ByteWidth(load.type) / 4.0 * in_vector_[id] / sweep_.vector;
    if (!is_held && ArrayOf(load.immediate, 0) >= 0) ++depths_[id];
    thread_.load_depth = std::max(thread_.load_depth, depths_[id]);
  }

  void CountStore(const Store& store) {
    const int64_t array = ArrayOf(store.output, kernel_.inputs);
    const Type type = graph_[store.value].type;
    const int64_t in_vector = CountAccess(array, store.index, type, store.guard);
    if (array < 0) return;
    const IndexPool& indices = graph_.indices();
    streams_[{array, indices.VariablesOf(store.index)}].is_written = true;
    if (store.combiner.results.empty()) return;

    // Updates of one line of the cache take turns.
    const Range range = indices.RangeOf(store.index);
    const double lines = 1 + (range.high - range.low) * ByteWidth(type) / kLineBytes;
    const Dims values = sample_.Values(store.index);
    Dims addresses(values.begin(), values.begin() + kEnds);
    const double collisions =
        1.0 * kWarpSize * std::min<int64_t>(in_vector, 2) / Distinct(addresses);
    for (int64_t& address : addresses) address = address * ByteWidth(type) / kSectorBytes;
    const double updates =
        sweep_.threads / kWarpSize * Steps(indices.VariablesOf(store.index)) *
        std::min<double>(Distinct(addresses) * collisions, kWarpSize * in_vector);
    // A swap has to be waited for, and the first one only finds what is there.
    const bool swaps = NeedsSwap(graph_, store.combiner, type);
    if (swaps) thread_.load_depth += 2;
    work_.atomic_cycles +=
        (swaps ? 3 : 1) * updates / std::min(lines, kAtomicsPerCycle * rates_.multiprocessors);
    work_.arrays[array].is_updated = true;
  }

  static bool NeedsSwap(const Graph& graph, const Function& combiner, Type type) {
    const bool adds = std::ranges::all_of(graph.Reachable(combiner.results), [&](NodeId id) {
      const Node& node = graph[id];
      return node.kind != Node::kOp || node.opcode == Opcode::kAdd ||
             node.opcode == Opcode::kConvert;
    });
    return IsFloat(type) ? !adds : BitWidth(type) < 32;
  }

  // Its place in Work::arrays, or -1 if it is on the chip.
  int64_t ArrayOf(int64_t number, int64_t first) const {
    if (places_.empty()) return first + number;
    return places_[number].space == Placement::kGlobal ? places_[number].start : -1;
  }

  // Returns how many different elements a vector has.
  int64_t CountAccess(int64_t array, const Index& index, Type type, NodeId guard) {
    const IndexPool& indices = graph_.indices();
    const VariableSet variables = indices.VariablesOf(index);
    const int64_t width = ByteWidth(type);
    const Dims values = sample_.Values(index);
    const int64_t in_vector = InVector(values);
    bool is_whole = in_vector == sweep_.vector;
    for (int64_t i = 0; i < kEnds && is_whole; i += 2) {
      is_whole = std::abs(values[i + 1] - values[i]) == sweep_.vector - 1 &&
                 std::min(values[i], values[i + 1]) % sweep_.vector == 0;
    }
    const double requests = is_whole ? CeilDiv(sweep_.vector * width, kRequestBytes) : in_vector;
    const double steps = Steps(variables);
    const bool is_private = array < 0 && !places_.empty();
    thread_.instructions +=
        steps * (requests + (is_private ? 0 : 1) + IndexCost(index) * (is_whole ? 1 : in_vector));
    if (array < 0) return in_vector;

    const auto pieces = [&](int64_t bytes, int64_t end, int64_t stride) {
      Dims numbers;
      for (int64_t i = 0; i < end; i += stride)
        numbers.push_back(FloorDiv(values[i] * width, bytes));
      return numbers;
    };
    double share = 1;
    if (guard != kTrue) {
      const std::vector<bool> holds = sample_.MayHold(guard);
      share = 1.0 * std::count(holds.begin() + kFirstSpread, holds.begin() + kFirstOfVector, true) /
              kSpread;
    }
    const double warp_requests = sweep_.threads / kWarpSize * steps * requests * share;
    const double sectors = Distinct(pieces(kSectorBytes, kEnds, 2));
    work_.sectors += warp_requests * sectors;
    work_.request_cycles += warp_requests * Distinct(pieces(kLineBytes, kEnds, 2));
    asked_bytes_ += warp_requests * sectors * kSectorBytes;

    Stream& stream = streams_[{array, variables}];
    std::ranges::copy(pieces(kSectorBytes, kEnds, 1), back_inserter(stream.first_sectors));
    std::ranges::copy(pieces(kSectorBytes, 2 * kEnds, 1), back_inserter(stream.both_sectors));
    // Far apart, the elements between a vector's ends have sectors of their own.
    const bool is_scattered = std::abs(values[1] - values[0]) * width >= kSectorBytes * in_vector;
    stream.steps =
        std::max(stream.steps, is_scattered ? steps * std::max(in_vector / 2.0, 1.0) : steps);
    stream.guarded_share = std::min(stream.guarded_share + share, 1.0);
    DescribeReach(index, width, values, stream);
    return in_vector;
  }

  // How much of its array an access covers, and whether it comes back to where it has been.
  void DescribeReach(const Index& index, int64_t width, const Dims& values, Stream& stream) const {
    const IndexPool& indices = graph_.indices();
    Index moving;
    bool is_random = false;
    for (const Index::Term& term : index.terms) {
      const Atom& atom = indices.atoms()[term.atom];
      if (atom.variables == 0 && places_.empty()) continue;
      moving.terms.push_back(term);
      is_random |= atom.kind == Atom::kRuntime && atom.variables != 0;
    }
    double asked = width;
    for (size_t v = 0; v < extents_.size(); ++v) {
      if ((indices.VariablesOf(index) & OnlyVariable(v)) != 0) asked *= extents_[v];
    }
    const Range range = indices.RangeOf(moving);
    const double span = (range.high - range.low + 1.0) * width;
    const Range own = {(range.low + index.constant) * width,
                       (range.high + index.constant + 1) * width};
    const Range known = stream.reach.value_or(own);
    stream.reach = {std::min(known.low, own.low), std::max(known.high, own.high)};
    const std::span spread = std::span(values).subspan(kFirstSpread, kSpread);
    const bool goes_on = std::ranges::adjacent_find(spread, std::greater_equal()) == spread.end() ||
                         std::ranges::adjacent_find(spread, std::less_equal()) == spread.end();
    stream.asked += std::min(asked, span);
    stream.is_random |= is_random;
    stream.returns |= !goes_on && asked > span && sweep_.repeats_late;
  }

  void CountStream(int64_t array, const Stream& stream) {
    const double first = Distinct(stream.first_sectors);
    const double more = sweep_.next.step == 0 ? first : Distinct(stream.both_sectors) - first;
    double bytes = sweep_.threads / kWarpSize * stream.guarded_share * kSectorBytes *
                   (first * std::min(stream.steps, 1.0) + more * std::max(stream.steps - 1, 0.0));
    const double span = stream.reach->high - stream.reach->low;
    const double asked = std::min(stream.asked, span);
    if (!stream.is_written && span <= kNearCacheBytes)
      bytes = std::min(bytes, span * rates_.multiprocessors);
    if (places_.empty()) bytes = std::max(bytes, asked * stream.guarded_share);
    work_.cache_bytes += bytes;
    fetched_bytes_ += bytes;

    Traffic& traffic = work_.arrays[array];
    const double once = std::max(std::min(bytes, span), asked);
    traffic.needed += asked;
    traffic.once += once;
    traffic.again += stream.is_random || stream.returns ? bytes : once * stream.guarded_share;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const Dims& extents_;
  const Sweep& sweep_;
  const Rates& rates_;
  Work& work_;
  const std::span<const Placement> places_;
  const Sample sample_;
  Dims in_vector_;           // For each node, how many values it has in a vector.
  std::vector<int> depths_;  // For each node, how many loads it waits for in turn.
  std::vector<bool> is_counted_;
  std::map<std::pair<int64_t, VariableSet>, Stream> streams_;
  ThreadWork thread_;
  double asked_bytes_ = 0;
  double fetched_bytes_ = 0;
};

}  // namespace

ThreadWork AddSweep(const Kernel& kernel, const Dims& extents, const Sweep& sweep,
                    const Rates& rates, Work& work, std::span<const Placement> places) {
  return SweepCounter(kernel, extents, sweep, rates, work, places).Count();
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
