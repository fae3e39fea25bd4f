// Holds a tree to the recursion that JAX unrolls. With x[0] the inputs and f the combiner:
//
//   x[l+1] = f(x[l][0:-1:2], x[l][1::2])
//   scan[l][1::2] = scan[l+1]
//   scan[l][0::2] = concatenate(x[l][:1], f(scan[l+1], x[l][2::2]))
//
// The combiner is read off x[1]. What no result needs is missing from the tree, so each array of a
// level is looked at only once another has turned out to need it.
#include <algorithm>
#include <map>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/graph.h"
#include "compiler/passes/scans/trees.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"
#include "support/ranges.h"

namespace hlod::passes {
namespace {

constexpr size_t kMaxInputs = 8;
constexpr size_t kMaxOperations = 100;
constexpr int64_t kNowhere = -1;

bool IsRegrouping(const Instruction& x) {
  return x.opcode == Opcode::kBroadcast || x.opcode == Opcode::kReshape;
}

class TreeMatcher {
 public:
  TreeMatcher(const Instruction& root, int64_t axis) {
    tree_.dims = root.dims();
    tree_.axis = axis;
  }

  std::optional<CombinerTree> Match(Instruction& root) && {
    Dims places(root.dims().size(), kNowhere);
    for (const int64_t d : NonUnitDims(root.dims())) places[d] = d;
    parts_.push_back({.places = places, .axis = tree_.axis});
    if (!IsScan(&root, 0, 0)) return std::nullopt;
    while (!uses_.empty()) {
      const auto is_ready = [&](const Use& use) { return totals_.contains({use.part, 1}); };
      const auto ready = std::ranges::find_if(uses_, is_ready);
      if (ready == uses_.end()) return std::nullopt;
      const Use use = *ready;
      uses_.erase(ready);
      compared_.clear();
      if (!Repeats(use.value, totals_[{use.part, 1}], use)) return std::nullopt;
    }
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (!totals_.contains({part, 1})) return std::nullopt;
      Dims mapping = parts_[part].places;
      std::erase(mapping, kNowhere);
      tree_.inputs.push_back({totals_[{part, 0}], mapping});
      tree_.pairs.push_back(totals_[{part, 1}]);
    }
    return std::move(tree_);
  }

 private:
  // One of the arrays that are scanned together.
  struct Part {
    Dims places;  // For each of its dimensions that is not of size 1, the root's.
    int64_t axis;
  };
  // A value that has to be a part of f: on the way up to a level, or on the way down to it.
  struct Use {
    Instruction* value;
    size_t part;
    int level;
    bool is_upwards;
  };
  using ByPartAndLevel = std::map<std::pair<size_t, int>, Instruction*>;

  int64_t Length(int level) const { return tree_.dims[tree_.axis] >> level; }

  Dims DimsOf(const Dims& places, int64_t length) const {
    return Mapped(places, [&](int64_t d) {
      return d == kNowhere ? 1 : d == tree_.axis ? length : tree_.dims[d];
    });
  }

  // The array at `level` of which `value` has the elements from `start` on, or null.
  Instruction* Sliced(Instruction* value, size_t part, int level, int64_t start,
                      int64_t stride) const {
    const Dims whole = DimsOf(parts_[part].places, Length(level));
    const int64_t axis = parts_[part].axis;
    if (value->opcode != Opcode::kSlice || value->operands[0]->dims() != whole)
      return value->dims() == whole && start == 0 ? value : nullptr;
    const int64_t count = value->dims()[axis];
    const bool fits = value->dims() == DimsOf(parts_[part].places, count) &&
                      value->list(Attr::kSliceStarts)[axis] == start &&
                      (count == 1 || value->list(Attr::kSliceStrides)[axis] == stride);
    return fits ? value->operands[0] : nullptr;
  }

  // Each of these two says that `value` is an array of the recursion, and checks what it can.
  bool IsTotals(Instruction* value, size_t part, int level) {
    if (value == nullptr || value->dims() != DimsOf(parts_[part].places, Length(level)))
      return false;
    const auto [known, is_new] = totals_.try_emplace({part, level}, value);
    if (!is_new) return known->second == value;
    if (level > 1) uses_.push_back({value, part, level, true});
    return level != 1 || Learn(value, Dims(parts_[part].places));
  }

  bool IsScan(Instruction* value, size_t part, int level) {
    const int64_t length = Length(level);
    if (length == 1 || value == nullptr) return IsTotals(value, part, level);
    const auto [known, is_new] = scans_.try_emplace({part, level}, value);
    if (!is_new) return known->second == value;
    const Opcode joins = value->type() == Type::kPred ? Opcode::kOr : Opcode::kAdd;
    if (value->opcode != joins || value->dims() != DimsOf(parts_[part].places, length))
      return false;
    if (level > 0) tree_.inner.push_back(value);
    Instruction* even = Spaced(*value->operands[0], part, 0, length - length / 2);
    return even != nullptr && IsEvenHalf(even, part, level) &&
           IsScan(Spaced(*value->operands[1], part, 1, length / 2), part, level + 1);
  }

  // The `count` elements that a pad puts at every other place from `start` on, or null.
  Instruction* Spaced(const Instruction& pad, size_t part, int64_t start, int64_t count) const {
    const int64_t axis = parts_[part].axis;
    const bool fits = PadsWithZeros(pad) && ChangedDimension(pad) == axis &&
                      pad.operands[0]->dims()[axis] == count &&
                      pad.list(Attr::kPadLow)[axis] == start &&
                      (count == 1 || pad.list(Attr::kPadInterior)[axis] == 1);
    return fits ? pad.operands[0] : nullptr;
  }

  bool IsEvenHalf(Instruction* even, size_t part, int level) {
    const int64_t axis = parts_[part].axis;
    Instructions pieces = {even};
    if (even->opcode == Opcode::kConcatenate && even->list(Attr::kDimensions)[0] == axis)
      pieces = even->operands;
    std::erase_if(pieces, [](const Instruction* x) { return IsEmptyArray(x->shape); });
    if (pieces.size() > 2 || pieces[0]->dims()[axis] != 1) return false;
    if (pieces.size() == 2) uses_.push_back({pieces[1], part, level, false});
    return IsTotals(Sliced(pieces[0], part, level, 0, 1), part, level);
  }

  // Takes in a value of x[1] and all that it is made of, down to slices of the inputs.
  bool Learn(Instruction* value, const Dims& places) {
    if (SplatOf(*value) != nullptr) return true;
    const auto [known, is_new] = places_.try_emplace(value, places);
    if (!is_new) return known->second == places;
    if (places_.size() > kMaxOperations || !Contains(places, tree_.axis)) return false;
    if (value->opcode == Opcode::kSlice) return LearnInput(value, places);
    if (Has(value->opcode, kElementwise)) {
      return std::ranges::all_of(value->operands, [&](Instruction* x) {
        return x->dims() == value->dims() && Learn(x, places);
      });
    }
    if (!IsRegrouping(*value)) return false;
    const Dims& dims = value->operands[0]->dims();
    const Dims large = NonUnitDims(dims);
    const Dims from = value->opcode == Opcode::kReshape
                          ? NonUnitDims(value->dims())
                          : Pick(value->list(Attr::kDimensions), large);
    if (Pick(value->dims(), from) != LargeSizes(dims) || !std::ranges::is_sorted(from))
      return false;
    Dims own(dims.size(), kNowhere);
    for (size_t i = 0; i < large.size(); ++i) own[large[i]] = places[from[i]];
    return Learn(value->operands[0], own);
  }

  bool LearnInput(Instruction* slice, const Dims& places) {
    size_t part = 0;
    while (part < parts_.size() && totals_[{part, 0}] != slice->operands[0]) ++part;
    const int64_t axis = std::ranges::find(places, tree_.axis) - places.begin();
    if (part == parts_.size()) parts_.push_back({places, axis});
    const int64_t start = slice->list(Attr::kSliceStarts)[axis];
    inputs_[slice] = {part, start == 1};
    return part < kMaxInputs && parts_[part].places == places && start <= 1 &&
           IsTotals(Sliced(slice, part, 0, start, 2), part, 0);
  }

  // Whether `value` is for this use what `model` is for x[1].
  bool Repeats(Instruction* value, const Instruction* model, const Use& use) {
    if (const Literal* constant = SplatOf(*model))
      return SplatOf(*value) != nullptr && *SplatOf(*value) == *constant;
    if (!compared_.insert({value, model}).second) return true;
    const int64_t length = use.is_upwards ? Length(use.level) : (Length(use.level) - 1) / 2;
    if (value->dims() != DimsOf(places_[model], length) || value->type() != model->type())
      return false;
    if (model->opcode == Opcode::kSlice) {
      const auto [part, is_later] = inputs_[model];
      if (!use.is_upwards && !is_later)
        return IsScan(Sliced(value, part, use.level + 1, 0, 1), part, use.level + 1);
      const int level = use.is_upwards ? use.level - 1 : use.level;
      const int64_t start = !use.is_upwards ? 2 : is_later ? 1 : 0;
      return IsTotals(Sliced(value, part, level, start, 2), part, level);
    }
    if (value->opcode != model->opcode || value->attributes != model->attributes) return false;
    for (size_t i = 0; i < model->operands.size(); ++i) {
      if (!Repeats(value->operands[i], model->operands[i], use)) return false;
    }
    return true;
  }

  CombinerTree tree_;
  std::vector<Part> parts_;
  ByPartAndLevel totals_;
  ByPartAndLevel scans_;
  std::vector<Use> uses_;  // That are still to be checked.
  // Of the values of x[1]: their places, and for a slice its part and whether it is the later.
  absl::flat_hash_map<const Instruction*, Dims> places_;
  absl::flat_hash_map<const Instruction*, std::pair<size_t, bool>> inputs_;
  absl::flat_hash_set<std::pair<const Instruction*, const Instruction*>> compared_;
};

// Copies the operations of x[1] for scalars.
class CombinerWriter {
 public:
  CombinerWriter(Builder& b, const CombinerTree& tree, const Instructions& parameters)
      : b_(b), tree_(tree), parameters_(parameters) {}

  Instruction* Scalar(Instruction* value) {
    if (const auto known = scalars_.find(value); known != scalars_.end()) return known->second;
    Instruction* scalar = Write(*value);
    return scalars_[value] = scalar;
  }

 private:
  Instruction* Write(const Instruction& value) {
    const Type type = ComputeType(value.type());
    if (const Literal* constant = SplatOf(value)) {
      return type == value.type() ? b_.Constant(*constant) : b_.Scalar(type, constant->DoubleAt(0));
    }
    if (IsRegrouping(value)) return Scalar(value.operands[0]);
    if (value.opcode == Opcode::kSlice) {
      const auto input = std::ranges::find(tree_.inputs, value.operands[0], &ScanInput::array);
      const bool is_later = Contains(value.list(Attr::kSliceStarts), 1);
      return parameters_[input - tree_.inputs.begin() + (is_later ? tree_.inputs.size() : 0)];
    }
    Instruction* copy = CopyWithOperands(
        b_, value, Each(value.operands, [&](Instruction* x) { return Scalar(x); }));
    copy->shape = Shape::Scalar(type);
    return copy;
  }

  Builder& b_;
  const CombinerTree& tree_;
  const Instructions& parameters_;
  absl::flat_hash_map<const Instruction*, Instruction*> scalars_;
};

}  // namespace

std::optional<CombinerTree> MatchCombinerTree(Instruction& root, int64_t axis) {
  return TreeMatcher(root, axis).Match(root);
}

Computation* CombinerOf(Builder& b, const CombinerTree& tree) {
  std::vector<Shape> scalars;
  for (const Instruction* pair : Joined(tree.pairs, tree.pairs))
    scalars.push_back(Shape::Scalar(ComputeType(pair->type())));
  return b.NewComputation("combiner", scalars, [&](Builder& nested, const Instructions& in) {
    CombinerWriter writer(nested, tree, in);
    const Instructions results = Each(tree.pairs, [&](Instruction* x) { return writer.Scalar(x); });
    return results.size() == 1 ? results[0] : nested.Tuple(results);
  });
}

}  // namespace hlod::passes
