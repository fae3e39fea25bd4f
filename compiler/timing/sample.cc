// Evaluates every atom once, for all points together.
#include "compiler/timing/sample.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "support/ranges.h"

namespace hlod::timing {
namespace {

std::vector<Dims> PointsOf(const Sweep& sweep, const Dims& extents) {
  std::vector<Dims> points;
  const auto add = [&](int64_t step, int64_t lane, int64_t element) {
    Dims& point = points.emplace_back(extents.size());
    point[sweep.along] += lane % sweep.lanes * sweep.vector + element;
    point[sweep.across.variable] += lane / sweep.lanes * sweep.across.step;
    point[sweep.next.variable] += step * sweep.next.step;
    for (size_t v = 0; v < point.size(); ++v) point[v] %= std::max<int64_t>(extents[v], 1);
  };
  for (int64_t i = 0; i < 2 * Sample::kEnds; ++i)
    add(i / Sample::kEnds, i % Sample::kEnds / 2, i % 2 * (sweep.vector - 1));
  for (int64_t i = 0; i < Sample::kSpread; ++i) {
    Dims& point = points.emplace_back(extents.size());
    // In order along the first variable, and out of step with any short period.
    for (size_t v = 0; v < point.size(); ++v) {
      const int64_t place = v == 0 ? i : i * 7 % Sample::kSpread;
      const int64_t stretch = std::max<int64_t>(extents[v] / Sample::kSpread, 1);
      point[v] = place * extents[v] / Sample::kSpread + Scrambled(i + 16 * v) % stretch;
    }
  }
  for (int64_t element = 0; element < sweep.vector; ++element) add(0, 0, element);
  return points;
}

}  // namespace

uint64_t Scrambled(uint64_t x) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  return std::rotl(std::rotl((x + 1) * kOdd, 29) * kOdd, 32);
}

int64_t Distinct(Dims values) {
  std::ranges::sort(values);
  return std::ranges::unique(values).begin() - values.begin();
}

int64_t Sample::InVector(const Dims& values) {
  return Distinct({values.begin() + kFirstOfVector, values.end()});
}

Sample::Sample(const Graph& graph, const Sweep& sweep, const Dims& extents)
    : graph_(graph), vector_(sweep.vector), points_(PointsOf(sweep, extents)) {
  // An atom comes after those that it is made of.
  for (const Atom& atom : graph.indices().atoms()) {
    Dims values = atom.kind == Atom::kRuntime ? RuntimeValues(atom) : Values(atom.dividend);
    for (size_t i = 0; i < points_.size(); ++i) {
      if (atom.kind == Atom::kQuotient) values[i] /= atom.operand;
      if (atom.kind == Atom::kRemainder) values[i] %= atom.operand;
      if (atom.kind == Atom::kVariable && atom.operand < std::ssize(points_[i]))
        values[i] = points_[i][atom.operand];
    }
    // A vector that may straddle a multiple of a divisor has to be divided element by element.
    const bool divides = atom.kind == Atom::kQuotient || atom.kind == Atom::kRemainder;
    const Dims dividends = divides ? Values(atom.dividend) : Dims(points_.size());
    const int64_t length = InVector(dividends);
    int64_t run = RunLength(atom.dividend);
    const int64_t start = std::min(dividends[0], dividends[1]);
    if (length > 1 && length % atom.operand != 0)
      run = std::gcd(run, std::gcd(atom.operand, start));
    run_lengths_.push_back(run);
    atoms_.push_back(std::move(values));
  }
}

int64_t Sample::RunLength(const Index& index) const {
  int64_t run = vector_;
  for (const Index::Term& term : index.terms) run = std::gcd(run, run_lengths_[term.atom]);
  return run;
}

Dims Sample::Values(const Index& index) const {
  Dims values(points_.size(), index.constant);
  for (const auto& [atom, coefficient] : index.terms) {
    for (size_t i = 0; i < points_.size(); ++i) values[i] += atoms_[atom][i] * coefficient;
  }
  return values;
}

// What comes from positions alone, as a clamped or reflected one does, moves along with them.
Dims Sample::RuntimeValues(const Atom& atom) const {
  const auto root = static_cast<NodeId>(atom.operand);
  std::vector<uint64_t> sums(points_.size());
  for (const NodeId id : graph_.Reachable({&root, 1})) {
    const Node& node = graph_[id];
    // The band of a resident loop, or a result of the schedule, such as a place in a sorted row.
    for (size_t i = 0; node.kind == Node::kGiven && i < points_.size(); ++i) {
      if (node.variables == 0) sums[i] += points_[i].back();
      for (size_t v = 0; v < points_[i].size(); ++v) {
        if ((node.variables & OnlyVariable(v)) != 0) sums[i] = Scrambled(sums[i] + points_[i][v]);
      }
    }
    if (node.kind != Node::kLoad && node.kind != Node::kIndex) continue;
    const Dims values = Values(node.index);
    for (size_t i = 0; i < points_.size(); ++i)
      sums[i] += node.kind == Node::kLoad ? Scrambled(values[i] + id) : values[i];
  }
  return Mapped(sums, [&](uint64_t sum) -> int64_t { return sum % (atom.range.high + 1); });
}

std::vector<bool> Sample::MayHold(NodeId guard) const {
  std::vector<bool> holds(points_.size(), true);
  for (std::vector<NodeId> pending = {guard}; !pending.empty();) {
    const Node& node = graph_[pending.back()];
    pending.pop_back();
    if (node.kind == Node::kOp && node.opcode == Opcode::kAnd)
      pending.insert(pending.end(), {node.operands[0], node.operands[1]});
    if (node.kind != Node::kIsNonNegative) continue;
    const Dims values = Values(node.index);
    for (size_t i = 0; i < points_.size(); ++i) holds[i] = holds[i] && values[i] >= 0;
  }
  return holds;
}

}  // namespace hlod::timing
