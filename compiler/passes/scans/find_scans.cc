// Goes back through each computation, so that it meets the root of a tree before its inner levels.
#include "compiler/passes/scans/find_scans.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/graph.h"
#include "compiler/passes/scans/trees.h"
#include "compiler/rewrite/replace.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"
#include "support/ranges.h"

namespace hlod::passes {
namespace {

// A shorter tree fits one elementwise kernel.
constexpr int64_t kMinLength = 8;

// The dimension in which the last operation of a tree would interleave two arrays.
std::optional<int64_t> InterleavedDimension(const Instruction& value) {
  if ((value.opcode != Opcode::kAdd && value.opcode != Opcode::kOr) || IsEmptyArray(value.shape))
    return std::nullopt;
  for (const Instruction* pad : value.operands) {
    const std::optional<int64_t> d = PadsWithZeros(*pad) ? ChangedDimension(*pad) : std::nullopt;
    if (d && pad->list(Attr::kPadInterior)[*d] == 1 && value.dims()[*d] >= kMinLength) return d;
  }
  return std::nullopt;
}

bool Rounds(Type type) { return IsFloat(RealPart(type)); }

class ScanFinder {
 public:
  ScanFinder(Module& module, Computation& computation, Precision precision)
      : b_(module, computation), precision_(precision) {}

  Replacements Find() && {
    const auto& instructions = b_.computation().instructions;
    for (size_t id = instructions.size(); id-- > 0;) {
      Instruction& root = *instructions[id];
      const std::optional<int64_t> axis = InterleavedDimension(root);
      if (!axis || inner_.contains(&root) || !MayRegroup(root.type())) continue;
      b_.MadeFrom(root);
      const std::optional<RecurrenceTree> recurrence =
          root.type() == Type::kPred ? std::nullopt : MatchRecurrenceTree(root, *axis);
      if (recurrence) {
        replacements_[&root] = Recurrence(*recurrence, root);
        inner_.insert(recurrence->inner.begin(), recurrence->inner.end());
      } else if (std::optional<CombinerTree> tree = MatchCombinerTree(root, *axis)) {
        inner_.insert(tree->inner.begin(), tree->inner.end());
        trees_.emplace_back(&root, *std::move(tree));
      }
    }
    // A tree with several results is found from each, with the inputs that that one needs.
    std::ranges::sort(trees_, std::greater(), [](const auto& found) {
      return std::pair(found.second.inputs.size(), found.first->id);
    });
    for (const auto& [root, tree] : trees_) Replace(*root, tree);
    return std::move(replacements_);
  }

 private:
  // Floats of 8 bits overflow too soon for that to be left to the grouping.
  bool MayRegroup(Type type) const {
    return !Rounds(type) || (precision_ != Precision::kHighest && BitWidth(type) >= 16);
  }

  // In the scan's dimensions, and in the type that it accumulates in.
  Instruction* Spread(const ScanInput& input, const FoundScan& scan) {
    Instruction* x = b_.Convert(input.array, ComputeType(input.array->type()));
    if (x->dims() == scan.dims) return x;
    return b_.Broadcast(b_.Reshape(x, LargeSizes(x->dims())), scan.dims, input.mapping);
  }

  // A tree adds its padding to every result, and so gives no -0.
  Instruction* PlusZero(Instruction* x) { return Rounds(x->type()) ? b_.Add(x, b_.Like(x, 0)) : x; }

  // A scan from the end is written as one of reversed arrays. Reversing those again gives a kernel
  // that runs backwards, and Simplify then removes all the reversals.
  static bool IsReversed(const FoundScan& scan) {
    return std::ranges::any_of(scan.inputs, [](const ScanInput& input) {
      return input.array->opcode == Opcode::kReverse;
    });
  }
  Instruction* Oriented(Instruction* x, const FoundScan& scan) {
    return IsReversed(scan) ? b_.Reverse(x, {scan.axis}) : x;
  }

  Instructions Prefix(const Instructions& arrays, Computation* combiner, int64_t axis,
                      bool is_reverse) {
    const Attributes attributes =
        Attributes().SetList(Attr::kDimensions, {axis}).Set(Attr::kIsReverse, is_reverse);
    return TakeApart(b_, b_.AddInferred(Opcode::kPrefix, arrays, attributes, {combiner}));
  }

  void Replace(const Instruction& root, const CombinerTree& tree) {
    b_.MadeFrom(root);
    const auto known = results_.find(tree.pairs[0]);
    if (known == results_.end() || known->second->dims() != root.dims()) {
      if (!std::ranges::all_of(tree.pairs, [&](auto* x) { return MayRegroup(x->type()); })) return;
      Computation* combiner = CombinerOf(b_, tree);
      if (!IsAssociative(*combiner)) return;
      const Instructions inputs =
          Mapped(tree.inputs, [&](const ScanInput& x) { return Oriented(Spread(x, tree), tree); });
      const Instructions results = Prefix(inputs, combiner, tree.axis, IsReversed(tree));
      for (size_t i = 0; i < results.size(); ++i) {
        Instruction* result = b_.Convert(PlusZero(results[i]), tree.pairs[i]->type());
        results_[tree.pairs[i]] = Oriented(result, tree);
      }
    }
    replacements_[&root] = results_[tree.pairs[0]];
  }

  // x[t] = factors[t] x[t-1] + terms[t]. If no term is -0, no such sum is.
  Instruction* States(Instruction* factors, Instruction* terms, int64_t axis, bool is_reverse) {
    const std::vector scalars(4, Shape::Scalar(terms->type()));
    Computation* compose =
        b_.NewComputation("compose", scalars, [](Builder& b, const Instructions& x) {
          return b.Tuple({b.Mul(x[0], x[2]), b.Add(b.Mul(x[2], x[1]), x[3])});
        });
    return Prefix({factors, PlusZero(terms)}, compose, axis, is_reverse)[1];
  }

  // The h or the g of a RecurrenceTree, in the orientation in which it is computed.
  Instruction* Solution(const RecurrenceTree& tree, const ScanInput& terms, bool is_gradient,
                        bool is_reversed) {
    const ScanInput& factors = tree.inputs[0];
    const auto is_same = [&](const Solved& s) {
      return s.factors == factors && s.terms == terms && s.is_gradient == is_gradient &&
             s.is_reversed == is_reversed && s.axis == tree.axis && s.states->dims() == tree.dims;
    };
    std::vector<Solved>& solved = solved_[terms.array];
    if (const auto known = std::ranges::find_if(solved, is_same); known != solved.end())
      return known->states;
    const auto oriented = [&](const ScanInput& input) {
      return b_.Reverse(Spread(input, tree), is_reversed ? Dims{tree.axis} : Dims{});
    };
    Instruction* a = oriented(factors);
    if (is_gradient) a = Shifted(a, tree.axis, is_reversed ? 1 : -1);
    Instruction* states = States(a, oriented(terms), tree.axis, is_reversed != is_gradient);
    return solved.emplace_back(factors, terms, tree.axis, is_gradient, is_reversed, states).states;
  }

  // Towards the end, with zeros coming in.
  Instruction* Shifted(Instruction* x, int64_t axis, int64_t places) {
    return b_.PadInDim(x, b_.Scalar(x->type(), 0), axis, places, -places);
  }

  Instruction* Recurrence(const RecurrenceTree& tree, const Instruction& root) {
    const bool is_reversed = tree.inputs[0].array->opcode == Opcode::kReverse;
    const Dims reversed = is_reversed ? Dims{tree.axis} : Dims{};
    Instruction* x = nullptr;
    if (tree.kind == RecurrenceTree::kSumsGradient) {
      x = PlusZero(b_.Reverse(Spread(tree.inputs[0], tree), reversed));
      x = Prefix({x}, b_.NewCombiner(Opcode::kAdd, x->type()), tree.axis, !is_reversed)[0];
    } else {
      x = Solution(tree, tree.inputs[1], tree.kind != RecurrenceTree::kStates, is_reversed);
    }
    if (tree.kind == RecurrenceTree::kFactorsGradient) {
      // The first factor multiplies no state, so its gradient is zero whatever g is.
      Instruction* h = Solution(tree, tree.inputs[2], false, is_reversed);
      x = PlusZero(b_.Mul(x, Shifted(h, tree.axis, is_reversed ? -1 : 1)));
      Instruction* place = b_.Iota(Type::kS32, tree.dims, tree.axis);
      Instruction* first = b_.IntegerLike(place, is_reversed ? tree.dims[tree.axis] - 1 : 0);
      x = b_.Select(b_.Eq(place, first), b_.Like(x, 0), x);
    }
    if (Product(Pick(tree.dims, tree.summed)) > 1) {
      x = b_.Convert(b_.Sum(b_.Reverse(x, reversed), tree.summed), root.type());
    } else {
      x = b_.Reverse(b_.Convert(x, root.type()), reversed);
    }
    x = b_.Reshape(x, root.dims());
    for (Instruction* addend : tree.addends) x = b_.Add(addend, x);
    return x;
  }

  struct Solved {
    ScanInput factors;
    ScanInput terms;
    int64_t axis;
    bool is_gradient;
    bool is_reversed;
    Instruction* states;
  };

  Builder b_;
  const Precision precision_;
  Replacements replacements_;
  absl::flat_hash_set<const Instruction*> inner_;
  std::vector<std::pair<Instruction*, CombinerTree>> trees_;
  absl::flat_hash_map<const Instruction*, Instruction*> results_;        // By CombinerTree::pairs.
  absl::flat_hash_map<const Instruction*, std::vector<Solved>> solved_;  // By terms.
};

}  // namespace

std::optional<int64_t> ChangedDimension(const Instruction& view) {
  std::optional<int64_t> changed;
  for (int64_t d = 0; d < view.shape.rank(); ++d) {
    const bool shifts = view.opcode == Opcode::kPad &&
                        (view.list(Attr::kPadLow)[d] != 0 || view.list(Attr::kPadHigh)[d] != 0);
    if (!shifts && view.dims()[d] == view.operands[0]->dims()[d]) continue;
    if (changed) return std::nullopt;
    changed = d;
  }
  return changed;
}

bool PadsWithZeros(const Instruction& value) {
  const Literal* filler = value.opcode == Opcode::kPad ? SplatOf(*value.operands[1]) : nullptr;
  return filler != nullptr && *filler == Literal::Zeros(filler->shape());
}

Dims LargeSizes(const Dims& dims) { return Pick(dims, NonUnitDims(dims)); }

Status FindScans(Module& module, Precision precision) {
  const size_t computations = module.computations.size();
  std::vector<bool> effects;
  for (size_t i = 0; i < computations; ++i) {
    Computation& computation = *module.computations[i];
    if (!Occurs(computation, {Opcode::kPad})) continue;
    const size_t first_new = computation.instructions.size();
    const Replacements replacements = ScanFinder(module, computation, precision).Find();
    if (replacements.empty()) continue;
    if (effects.empty()) effects = ComputationsWithEffects(module);
    ReplaceAll(computation, replacements, first_new, effects);
  }
  if (module.computations.size() > computations) SortComputations(module);
  return OkStatus();
}

}  // namespace hlod::passes
