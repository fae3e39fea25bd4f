// Every node keeps its number. Constants become arguments where they stand, and indices are built
// anew from atoms whose ranges are bounds that do not depend on the shape.
#include "compiler/kernel/general_form.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>

#include "compiler/kernel/open_extents.h"
#include "compiler/launch/limits.h"

namespace hlod {
namespace {

// Smaller numbers tend to be a part of what is computed, such as a window or a point's coordinates.
constexpr int64_t kMaxFixedFactor = 16;
constexpr int64_t kMaxFixedOffset = 64;
// What a variable and any other atom may add to an index. Several fit 32 bits together.
constexpr int64_t kVariableReach = 1 << 29;
constexpr int64_t kAtomReach = 1 << 28;
// More constants than this are the coefficients of a function, and more arguments than this take
// too long to assemble.
constexpr size_t kMaxScalars = 16;
constexpr size_t kMaxArguments = 64;
// A table of addresses has room for this many copies, or else for as many as a launch can have.
constexpr int64_t kFewCopies = 16;

bool IsWorthLifting(const Node& constant) {
  if (BitWidth(constant.type) < 16) return false;
  if (IsFloat(constant.type)) {
    const double size = std::abs(DecodeFloat(constant.type, constant.immediate));
    return std::isfinite(size) && size != 0 && size != 1;
  }
  const int unused = 64 - BitWidth(constant.type);
  const int64_t value = (constant.immediate << unused) >> unused;
  return value > kMaxFixedOffset || value < -kMaxFixedOffset;
}

// Whether the instruction is the same for any value of an operand.
bool TakesAnyValue(const Node& user) {
  using enum Opcode;
  constexpr Opcode kPlain[] = {kAdd,     kSubtract, kMultiply, kMaximum,
                               kMinimum, kCompare,  kConvert,  kSelect};
  return user.kind == Node::kFma ||
         (user.kind == Node::kOp && (std::ranges::count(kPlain, user.opcode) > 0 ||
                                     (user.opcode == kDivide && IsFloat(user.type))));
}

std::span<BulkSource> BulkSourcesOf(Kernel& kernel) {
  return kernel.warpgroups ? kernel.warpgroups->bulk_sources : std::span<BulkSource>();
}

// Every index of the kernel, with `nodes` in place of its own.
std::vector<Index*> IndicesOf(Kernel& kernel, std::vector<Node>& nodes) {
  std::vector<Index*> indices;
  for (Node& node : nodes) {
    if (!node.index.is_constant() || node.kind == Node::kLoad) indices.push_back(&node.index);
  }
  for (Store& store : kernel.stores) indices.push_back(&store.index);
  for (Store& store : kernel.riders.stores) indices.push_back(&store.index);
  for (BulkSource& source : BulkSourcesOf(kernel)) {
    for (Index& coordinate : source.coordinates) indices.push_back(&coordinate);
  }
  return indices;
}

// A transpose's height and width become strides, which they must be to come from the launch.
void TakeElementApart(Kernel& kernel, const TransposeSchedule& schedule) {
  IndexPool indices = kernel.graph.indices();
  std::vector<Node> nodes = kernel.graph.nodes();
  const Dims dims = {schedule.slabs, schedule.height, schedule.width};
  const Index element = indices.Flatten(indices.NewPosition(dims), dims);
  for (Index* index : IndicesOf(kernel, nodes)) {
    *index = indices.Substitute(*index, [&](const Atom& atom) {
      return atom.kind == Atom::kVariable ? element : indices.Intern(atom);
    });
  }
  kernel.graph = Graph(std::move(indices), std::move(nodes));
}

void LiftScalars(Kernel& kernel, std::vector<uint32_t>& arguments) {
  for (Kernel& part : kernel.parts) LiftScalars(part, arguments);
  std::vector<Node> nodes = kernel.graph.nodes();
  std::vector<bool> is_fixed(nodes.size());
  const auto fix = [&](const std::vector<NodeId>& ids) {
    for (const NodeId id : ids) is_fixed[id] = true;
  };
  for (const Reduction& reduction : kernel.reductions) {
    fix(kernel.graph.Reachable(reduction.function.results));
    fix(reduction.inits);
  }
  for (const Store& store : kernel.stores) fix(kernel.graph.Reachable(store.combiner.results));
  for (const Node& user : nodes) {
    for (const NodeId operand : user.operands) {
      if (operand != kNoNode && !TakesAnyValue(user)) is_fixed[operand] = true;
    }
  }
  std::vector<NodeId> lifted = NeededNodes(kernel);
  // A constant that nothing reads any more, such as a divisor, must not tell kernels apart either.
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    if (nodes[id].kind != Node::kConstant || is_fixed[id] || !IsFloat(nodes[id].type) ||
        !IsWorthLifting(nodes[id]) || std::ranges::binary_search(lifted, id)) {
      continue;
    }
    nodes[id].kind = Node::kArgument;
    nodes[id].immediate = -1 - id;
  }
  std::erase_if(lifted, [&](NodeId id) {
    return nodes[id].kind != Node::kConstant || is_fixed[id] || !IsWorthLifting(nodes[id]);
  });
  if (lifted.size() > kMaxScalars || arguments.size() + 2 * lifted.size() > kMaxArguments) return;
  for (const NodeId id : lifted) {
    const uint64_t bits = std::exchange(nodes[id].immediate, std::ssize(arguments));
    nodes[id].kind = Node::kArgument;
    arguments.push_back(bits);
    if (BitWidth(nodes[id].type) > 32) arguments.push_back(bits >> 32);
  }
  kernel.graph = Graph(kernel.graph.indices(), std::move(nodes));
}

class IndexLifter {
 public:
  IndexLifter(GeneralForm form, const Dims& extents, bool lifts_indices)
      : form_(std::move(form)),
        kernel_(form_.kernel),
        extents_(extents),
        old_(kernel_.graph.indices()),
        nodes_(kernel_.graph.nodes()),
        open_(OpenExtentsOf(kernel_, extents, lifts_indices)),
        indices_(IndicesOf(kernel_, nodes_)),
        weights_(old_.atoms().size(), 0),
        atoms_(old_.atoms().size()) {
    if (lifts_indices && open_.vector > 0) granule_ = HasNeighbours() ? 8 : open_.vector;
  }

  std::optional<GeneralForm> Lift() && {
    if (open_.all.empty() && granule_ == 0) return std::nullopt;
    for (const Index* index : indices_) Weigh(*index, 1);
    for (int64_t id = std::ssize(weights_); id-- > 0;) {
      if (weights_[id] > 0) Weigh(old_.atoms()[id].dividend, DividendWeight(id));
    }
    AddVariables();
    for (const Index* index : indices_)
      offsets_[*index - index->constant].push_back(index->constant);
    for (Index* index : indices_) *index = CopyOf(*index, 1);
    if (!fits_ || form_.arguments.size() > kMaxArguments) return std::nullopt;
    kernel_.graph = Graph(std::move(new_), std::move(nodes_));
    return std::move(form_);
  }

 private:
  // Whether loads of one point may become a vector.
  bool HasNeighbours() const {
    return std::ranges::any_of(nodes_, [&](Node node) {
      ++node.index.constant;
      return node.kind == Node::kLoad && kernel_.graph.Find(node);
    });
  }

  // Counts instructions that a vector takes again whenever one of the `variables` changes.
  void Charge(double instructions, VariableSet variables = ~VariableSet()) {
    const size_t count = (variables & open_.turning) != 0 ? extents_.size() : 1;
    for (size_t i = 0; i < std::min(count, extents_.size()); ++i) instructions *= extents_[i];
    form_.added_instructions += instructions / std::max<int64_t>(open_.vector, 1) / open_.reuse;
  }

  bool MayLift(VariableSet variables, const Index& index) const {
    return granule_ > 0 &&
           ((variables & open_.fixed) == 0 || (old_.VariablesOf(index) & open_.fixed_beside) == 0);
  }
  // `factor` goes with the atom in `index`, as its stride, its divisor or its bound.
  bool IsLifted(int64_t factor, int64_t atom, const Index& index) const {
    return std::abs(factor) > kMaxFixedFactor && MayLift(old_.atoms()[atom].variables, index);
  }
  int64_t AlignmentOf(const Index& index) const {
    const auto runs_along = [&](const Index::Term& term) {
      return std::abs(term.coefficient) < granule_ &&
             (old_.atoms()[term.atom].variables & *open_.along_vectors) != 0;
    };
    return !open_.along_vectors || std::ranges::any_of(index.terms, runs_along) ? granule_ : 1;
  }

  // An atom's weight is how far it moves any index at most, and 0 if it is part of none.
  void Weigh(const Index& index, double weight) {
    for (const auto& [atom, coefficient] : index.terms) {
      weights_[atom] = std::max(
          weights_[atom], IsLifted(coefficient, atom, index) ? 1 : weight * std::abs(coefficient));
    }
  }
  double DividendWeight(int64_t id) const {
    const Atom& atom = old_.atoms()[id];
    const bool passes_on =
        atom.kind == Atom::kQuotient && !IsLifted(atom.operand, id, atom.dividend);
    return passes_on ? std::max(weights_[id] / atom.operand, 1.0) : 1;
  }

  void AddVariables() {
    Dims bounds(old_.variable_count(), 1);
    std::vector<double> weights(bounds.size(), 1);
    for (size_t id = 0; id < weights_.size(); ++id) {
      const Atom& atom = old_.atoms()[id];
      if (atom.kind != Atom::kVariable) continue;
      bounds[atom.operand] = atom.range.high + 1;
      weights[atom.operand] = std::max(weights_[id], 1.0);
    }
    Dims open_bounds;
    for (const OpenExtent& one : open_.all) {
      const bool is_in_graph = one.variable < std::ssize(bounds);
      const int64_t steps = StepsOf(one);
      // The outermost variable can have the room that strides from the launch would need.
      const double reach = kVariableReach * (one.variable == 0 && granule_ == 0 ? 2 : 1);
      const double weight = is_in_graph ? weights[one.variable] : 1;
      int64_t most = std::min<int64_t>(reach / weight, one.most) / one.step;
      // A loop of one turn is no loop, and keeps its values in registers.
      if (IsCounted(one) && steps == 1 && one.stretch == 0) most = 1;
      const int64_t bound = most * one.step;
      fits_ &= one.extent <= bound;
      if (is_in_graph) bounds[one.variable] = bound;
      if (one.field != nullptr) *one.field = bound;
      if (one.kind <= OpenExtent::kBlocks) kernel_.blocks = kernel_.blocks / steps * most;
      open_bounds.push_back(bound);
    }
    variables_ = new_.NewPosition(bounds);
    for (size_t i = 0; i < open_.all.size(); ++i) AddLimit(open_.all[i], open_bounds[i]);
  }

  static int64_t StepsOf(const OpenExtent& one) {
    return CeilDiv(one.extent, one.step * std::max<int64_t>(one.stretch, 1));
  }
  static bool IsCounted(const OpenExtent& one) {
    return one.kind == OpenExtent::kTurns || one.kind == OpenExtent::kDigit;
  }

  void AddLimit(const OpenExtent& one, int64_t bound) {
    Limit limit{.variable = one.variable};
    const bool is_whole = one.extent % (one.step * std::max<int64_t>(one.stretch, 1)) == 0;
    if (!is_whole || one.is_guarded) {
      if (is_whole && one.kind == OpenExtent::kTurns) Charge(2 + 2 * open_.vector);
      limit.extent =
          Argument(one.extent / one.alignment, bound / one.alignment, {kOfLimit, one.variable}) *
          one.alignment;
    }
    if (IsCounted(one) && bound > one.step) {
      const Role role = {kOfTurns, one.variable};
      if (one.kind == OpenExtent::kDigit) DivisorOf(role, StepsOf(one));
      limit.turns = Argument(StepsOf(one), bound / one.step, role);
    }
    if (!limit.extent.is_constant() || !limit.turns.is_constant()) kernel_.limits.push_back(limit);
  }

  // Numbers of one role share an argument if they are equal. Those of others are equal by chance.
  enum Use : uint8_t { kOfStride, kOfOffset, kOfDivisor, kOfTurns, kOfLimit };
  using Role = std::pair<Use, int64_t>;  // And the variable or the atom that it goes with.
  int64_t NumberOf(Role role, std::initializer_list<int64_t> words) {
    const auto [known, is_new] =
        numbers_.try_emplace({role, *words.begin()}, form_.arguments.size());
    if (is_new) form_.arguments.insert(form_.arguments.end(), words.begin(), words.end());
    return known->second;
  }
  // For any x below 2^31, x / divisor is the high word of x * multiplier, shifted.
  int64_t DivisorOf(Role role, int64_t divisor) {
    const int shift = std::bit_width<uint64_t>(divisor - 1) - 1;
    return NumberOf(role, {divisor, CeilDiv(int64_t{1} << (32 + shift), divisor), shift});
  }
  Index Argument(int64_t value, int64_t bound, Role role) {
    fits_ &= value <= bound;
    return new_.Intern(
        {Atom::kArgument, NumberOf(role, {value}), 0, {0, std::max<int64_t>(bound, 1)}});
  }
  // An atom that stands for values up to `high`, and is multiplied by up to `weight`.
  Index Bounded(Atom atom, int64_t high, double weight) {
    atom.range = {0, std::max<int64_t>(kAtomReach / weight, 1)};
    fits_ &= high <= atom.range.high;
    atom.variables |= new_.VariablesOf(atom.dividend);
    return new_.Intern(atom);
  }

  Index CopyOf(const Index& index, double weight) {
    Index sum = Offset(index, weight);
    for (const auto& [id, coefficient] : index.terms) {
      if (!atoms_[id]) atoms_[id] = CopyOfAtom(id);
      if (!IsLifted(coefficient, id, index)) {
        sum = sum + *atoms_[id] * coefficient;
        continue;
      }
      const int64_t kept = std::gcd(coefficient, AlignmentOf(index));
      const int64_t stride = std::abs(coefficient) / kept;
      const Range range = old_.atoms()[id].range;
      fits_ &= range.low >= 0;
      const Index product =
          Bounded({Atom::kProduct, NumberOf({kOfStride, id}, {stride}), *atoms_[id]},
                  range.high * stride, weight * kept);
      sum = sum + product * (coefficient < 0 ? -kept : kept);
      if (old_.atoms()[id].kind == Atom::kVariable) Charge(1, old_.atoms()[id].variables);
    }
    return sum;
  }

  // Constants that lie close together in like indices stay a fixed distance apart.
  Index Offset(const Index& index, double weight) {
    if (!MayLift(old_.VariablesOf(index), index) || std::abs(index.constant) <= kMaxFixedOffset)
      return index.constant;
    Dims like = offsets_[index - index.constant];
    like.push_back(index.constant);
    std::ranges::sort(like);
    int64_t first = like[0];
    for (size_t i = 1; i < like.size() && like[i] <= index.constant; ++i) {
      if (like[i] - like[i - 1] > kMaxFixedFactor) first = like[i];
    }
    if (std::abs(first) <= kMaxFixedOffset) return index.constant;
    const int64_t granules = FloorDiv(first, granule_);
    if (first == index.constant) Charge(2);
    return Argument(std::abs(granules), kAtomReach / weight / granule_, {kOfOffset, 0}) *
               (granules < 0 ? -granule_ : granule_) +
           (index.constant - granules * granule_);
  }

  Index CopyOfAtom(int64_t id) {
    const Atom& atom = old_.atoms()[id];
    if (atom.kind == Atom::kVariable) return variables_[atom.operand];
    if (atom.kind == Atom::kRuntime)
      return IsLifted(atom.range.high, id, atom.dividend)
                 ? Bounded(atom, atom.range.high, weights_[id])
                 : new_.Intern(atom);
    const double weight = DividendWeight(id);
    const Index dividend = CopyOf(atom.dividend, weight);
    const bool is_quotient = atom.kind == Atom::kQuotient;
    if (!IsLifted(atom.operand, id, atom.dividend))
      return is_quotient ? new_.Quotient(dividend, atom.operand)
                         : new_.Remainder(dividend, atom.operand);

    // The neighbours in a vector share the division, as they did.
    const int64_t kept = std::gcd(atom.operand, AlignmentOf(atom.dividend));
    const int64_t divisor = atom.operand / kept;
    fits_ &= FitsS32(old_.RangeOf(atom.dividend));
    const Atom divided = {is_quotient ? Atom::kRatio : Atom::kModulo,
                          DivisorOf({kOfDivisor, 0}, divisor), new_.Quotient(dividend, kept)};
    if (std::has_single_bit<uint64_t>(divisor)) Charge(2, atom.variables);
    if (is_quotient) return Bounded(divided, atom.range.high, weights_[id]);
    return Bounded(divided, divisor, weights_[id] * kept) * kept + new_.Remainder(dividend, kept);
  }

  GeneralForm form_;
  Kernel& kernel_;
  const Dims& extents_;
  const IndexPool& old_;
  IndexPool new_;
  std::vector<Node> nodes_;
  const OpenExtents open_;
  const std::vector<Index*> indices_;
  int64_t granule_ = 0;  // What is kept of strides, divisors and offsets: 0 for all.
  absl::flat_hash_map<Index, Dims> offsets_;
  Position variables_;
  std::vector<double> weights_;
  std::vector<std::optional<Index>> atoms_;
  std::map<std::pair<Role, int64_t>, int64_t> numbers_;
  bool fits_ = true;
};

}  // namespace

GeneralForm Generalize(const Kernel& kernel, const Dims& extents, Generality most) {
  GeneralForm form{kernel, kernel.blocks, kernel.copies};
  for (Kernel& portable : form.kernel.portable)
    portable = form.portable.emplace_back(Generalize(portable, extents, most)).kernel;
  // What a tensor map says is no concern of the code.
  for (BulkSource& source : BulkSourcesOf(form.kernel)) {
    source.offset = 0;
    source.extents = source.strides = {};
  }
  if (const auto* transpose = std::get_if<TransposeSchedule>(&kernel.schedule))
    TakeElementApart(form.kernel, *transpose);
  const int64_t arrays = kernel.inputs + kernel.outputs;
  if (arrays > launch::kMaxTableAddresses) return form;
  if (kernel.copies > 1) {
    const int64_t room = launch::kMaxTableAddresses / arrays;
    form.kernel.copies = kernel.copies <= kFewCopies ? std::min(kFewCopies, room) : room;
  }
  LiftScalars(form.kernel, form.arguments);
  std::optional<GeneralForm> lifted;
  if (most >= Generality::kIndices) lifted = IndexLifter(form, extents, true).Lift();
  if (most >= Generality::kExtents && !lifted) lifted = IndexLifter(form, extents, false).Lift();
  if (lifted) form = *std::move(lifted);
  form.kernel.arguments = std::ssize(form.arguments);
  return form;
}

}  // namespace hlod
