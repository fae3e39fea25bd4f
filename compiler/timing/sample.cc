// Evaluates every atom once, for all points together.
#include "compiler/timing/sample.h"

#include <algorithm>
#include <bit>

#include "support/ranges.h"

namespace hlod::timing {
namespace {

uint64_t Scrambled(uint64_t x) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  return std::rotl((x + 1) * kOdd, 29) * kOdd >> 16;
}

}  // namespace

Sample::Sample(const Graph& graph, const std::vector<Dims>& points)
    : graph_(graph), count_(points.size()) {
  // An atom comes after those that it is made of.
  for (const Atom& atom : graph.indices().atoms()) {
    Dims values = atom.kind == Atom::kRuntime ? RuntimeValues(atom) : Values(atom.dividend);
    for (size_t i = 0; i < count_; ++i) {
      if (atom.kind == Atom::kQuotient) values[i] /= atom.operand;
      if (atom.kind == Atom::kRemainder) values[i] %= atom.operand;
      if (atom.kind == Atom::kVariable && atom.operand < std::ssize(points[i]))
        values[i] = points[i][atom.operand];
    }
    atoms_.push_back(std::move(values));
  }
}

Dims Sample::Values(const Index& index) const {
  Dims values(count_, index.constant);
  for (const auto& [atom, coefficient] : index.terms) {
    for (size_t i = 0; i < count_; ++i) values[i] += atoms_[atom][i] * coefficient;
  }
  return values;
}

// What comes from positions alone, as a clamped or reflected one does, moves along with them.
Dims Sample::RuntimeValues(const Atom& atom) const {
  const auto root = static_cast<NodeId>(atom.operand);
  std::vector<uint64_t> sums(count_);
  for (const NodeId id : graph_.Reachable({&root, 1})) {
    const Node& node = graph_[id];
    if (node.kind != Node::kLoad && node.kind != Node::kIndex) continue;
    const Dims values = Values(node.index);
    for (size_t i = 0; i < count_; ++i)
      sums[i] += node.kind == Node::kLoad ? Scrambled(values[i] + id) : values[i];
  }
  return Mapped(sums, [&](uint64_t sum) -> int64_t { return sum % (atom.range.high + 1); });
}

std::vector<bool> Sample::MayHold(NodeId guard) const {
  std::vector<bool> holds(count_, true);
  for (std::vector<NodeId> pending = {guard}; !pending.empty();) {
    const Node& node = graph_[pending.back()];
    pending.pop_back();
    if (node.kind == Node::kOp && node.opcode == Opcode::kAnd)
      pending.insert(pending.end(), {node.operands[0], node.operands[1]});
    if (node.kind != Node::kIsNonNegative) continue;
    const Dims values = Values(node.index);
    for (size_t i = 0; i < count_; ++i) holds[i] = holds[i] && values[i] >= 0;
  }
  return holds;
}

}  // namespace hlod::timing
