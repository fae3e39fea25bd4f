// The gradient of a tree has no shape that is worth matching: its sums come in any order, and each
// odd length adds a case. But along the scanned dimension it is just a polynomial in the elements
// of its inputs. So one line of it is evaluated on arbitrary residues, and held against a
// recurrence.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/passes/scans/residue.h"
#include "compiler/passes/scans/trees.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/values.h"
#include "support/ranges.h"

namespace hlod::passes {
namespace {

constexpr int64_t kMaxLength = 1 << 16;
// A tree has some 50 values on each level, which are half as long as those of the level before.
constexpr size_t kMaxValues = 1000;
constexpr int64_t kMaxWorkForAnElement = 200;
constexpr size_t kMaxTerms = 16;

using Residues = std::vector<Residue>;

// An array, by one of its lines. Dimensions of size 1 do not count here.
struct Line {
  Residues elements;
  Dims across;             // The other dimensions.
  int64_t axis = 0;        // How many of those come first, if there are several elements.
  bool is_summed = false;  // Whether it stands for a sum over several lines.

  bool is_zero() const { return std::ranges::count(elements, Residue()) == std::ssize(elements); }
};

// A line that stands for a sum can be added only to another, or to padding.
bool Add(Line& total, const Line& term) {
  if (total.is_summed != term.is_summed && !total.is_zero() && !term.is_zero()) return false;
  if (!term.is_zero()) total.is_summed = term.is_summed;
  std::ranges::transform(total.elements, term.elements, total.elements.begin(), std::plus());
  return true;
}

Line LineOf(const Dims& dims, int64_t axis) {
  Dims others = dims;
  others[axis] = 1;
  return {.elements = Residues(dims[axis]),
          .across = LargeSizes(others),
          .axis = std::ssize(LargeSizes({dims.begin(), dims.begin() + axis}))};
}

bool HaveOneShape(const Line& a, const Line& b) {
  return a.elements.size() == b.elements.size() && a.across == b.across &&
         (a.elements.size() == 1 || a.axis == b.axis);
}

// Some lengths make JAX write a slice or a pad that does nothing, or add an array of mere padding.
Instruction* SkipIdle(Instruction* value) {
  const auto is_zero = [](const Instruction* x) {
    const Literal* scalar = SplatOf(*x);
    return scalar != nullptr && *scalar == Literal::Zeros(scalar->shape());
  };
  while (value->opcode == Opcode::kSlice || value->opcode == Opcode::kPad ||
         value->opcode == Opcode::kAdd) {
    const Instructions& operands = value->operands;
    if (value->opcode == Opcode::kAdd) {
      if (std::ranges::none_of(operands, is_zero)) break;
      value = operands[is_zero(operands[0]) ? 1 : 0];
    } else {
      const Dims& low = value->list(Attr::kPadLow);
      const Dims& high = value->list(Attr::kPadHigh);
      if (value->dims() != operands[0]->dims() || low != high || low != Dims(low.size())) break;
      value = operands[0];
    }
  }
  return value;
}

// The formulas of RecurrenceTree.
Residues Evaluate(RecurrenceTree::Kind kind, const std::vector<const Residues*>& inputs) {
  if (kind == RecurrenceTree::kSumsGradient) {
    Residues sums = *inputs[0];
    std::partial_sum(sums.rbegin(), sums.rend(), sums.rbegin());
    return sums;
  }
  const Residues& a = *inputs[0];
  Residues x = *inputs[1];
  if (kind == RecurrenceTree::kStates) {
    for (size_t t = 1; t < x.size(); ++t) x[t] = a[t] * x[t - 1] + x[t];
    return x;
  }
  for (size_t t = x.size() - 1; t > 0; --t) x[t - 1] = a[t] * x[t] + x[t - 1];
  Residue h;
  for (size_t t = 0; t < x.size() && kind == RecurrenceTree::kFactorsGradient; ++t) {
    x[t] = x[t] * h;
    h = a[t] * h + (*inputs[2])[t];
  }
  return x;
}

class RecurrenceMatcher {
 public:
  RecurrenceMatcher(const Instruction& root, int64_t axis)
      : type_(root.type()),
        axis_(axis),
        length_(root.dims()[axis]),
        total_(LineOf(root.dims(), axis)) {}

  std::optional<RecurrenceTree> Match(Instruction& root) && {
    if (!AddUp(root) || inputs_.empty()) return std::nullopt;
    const auto size = [](const Input& x) { return x.array->shape.element_count(); };
    const Input& widest = *std::ranges::max_element(inputs_, {}, size);
    tree_.dims = widest.array->dims();
    tree_.axis = widest.axis;
    const std::optional<Dims> of_root = MappingOf(total_);
    if (!of_root || total_.is_summed != (total_.across != widest.line.across)) return std::nullopt;
    tree_.summed = OtherDims(std::ssize(tree_.dims), *of_root);
    if (!FindRoles()) return std::nullopt;
    return std::move(tree_);
  }

 private:
  struct Input {
    Instruction* array;
    int64_t axis;
    Line line;
  };
  // Factors may be shared by several lines of terms, as those of a batch. A tree has one such way.
  struct Sharing {
    Dims across;
    Dims shared;  // Places in `across`.

    bool operator==(const Sharing&) const = default;
  };

  // The tree's share of a sum is its pads. A gradient may have come from elsewhere too.
  bool AddUp(Instruction& root) {
    Instructions pending = {&root};
    for (size_t terms = 0; !pending.empty() && terms < kMaxTerms; ++terms) {
      Instruction* term = pending.back();
      pending.pop_back();
      const auto is_share = [&](const Instruction* x) {
        return PadsWithZeros(*x) && ChangedDimension(*x) == axis_;
      };
      if (term->opcode == Opcode::kAdd && std::ranges::any_of(term->operands, is_share)) {
        pending.insert(pending.end(), term->operands.begin(), term->operands.end());
        if (term != &root) tree_.inner.push_back(term);
      } else if (!is_share(term)) {
        tree_.addends.push_back(term);
      } else if (const Line* line = Follow(term); line == nullptr || !Add(total_, *line)) {
        return false;
      }
    }
    return pending.empty();
  }

  // Null if the value is not made of the inputs as a tree's are.
  const Line* Follow(Instruction* value) {
    value = SkipIdle(value);
    if (const auto known = lines_.find(value); known != lines_.end()) return &known->second;
    if (tree_.inner.size() > kMaxValues || value->type() != type_) return nullptr;
    tree_.inner.push_back(value);
    std::optional<Line> line = Compute(*value);
    if (!line) return nullptr;
    work_ += std::ssize(line->elements);
    return work_ > kMaxWorkForAnElement * length_ ? nullptr : &(lines_[value] = *std::move(line));
  }

  std::optional<Line> Compute(const Instruction& value) {
    if (value.opcode == Opcode::kConcatenate) return Concatenated(value);
    if (value.opcode == Opcode::kPad || value.opcode == Opcode::kSlice) return Moved(value);
    const bool is_arithmetic = value.opcode == Opcode::kAdd || value.opcode == Opcode::kMultiply;
    if (!is_arithmetic && value.opcode != Opcode::kBroadcast && value.opcode != Opcode::kReshape &&
        value.opcode != Opcode::kReduce) {
      return std::nullopt;
    }
    const Line* first = Follow(value.operands[0]);
    if (first == nullptr) return std::nullopt;
    if (!is_arithmetic) return Regrouped(value, *first);
    const Line* second = Follow(value.operands[1]);
    if (second == nullptr || !HaveOneShape(*first, *second)) return std::nullopt;
    Line line = *first;
    if (value.opcode == Opcode::kAdd)
      return Add(line, *second) ? std::optional(line) : std::nullopt;
    if (line.is_summed && second->is_summed) return std::nullopt;
    line.is_summed |= second->is_summed;
    std::ranges::transform(line.elements, second->elements, line.elements.begin(),
                           std::multiplies());
    return line;
  }

  // An operand of a view that runs along `axis`. One of the full length is an input.
  std::optional<Line> Along(Instruction* array, int64_t axis) {
    array = SkipIdle(array);
    Line line = LineOf(array->dims(), axis);
    if (line.elements.empty()) return line;
    if (std::ssize(line.elements) != length_) {
      const Line* known = Follow(array);
      return known != nullptr && HaveOneShape(*known, line) ? std::optional(*known) : std::nullopt;
    }
    const auto known = std::ranges::find(inputs_, array, &Input::array);
    if (known != inputs_.end())
      return known->axis == axis ? std::optional(known->line) : std::nullopt;
    if (inputs_.size() == 3 || array->type() != type_) return std::nullopt;
    for (int64_t t = 0; t < length_; ++t) line.elements[t] = Residue::Arbitrary(inputs_.size(), t);
    inputs_.push_back({array, axis, line});
    return line;
  }

  std::optional<Line> Moved(const Instruction& view) {
    const bool is_slice = view.opcode == Opcode::kSlice;
    const std::optional<int64_t> axis = ChangedDimension(view);
    if (!axis || view.dims()[*axis] > length_ || (!is_slice && !PadsWithZeros(view)))
      return std::nullopt;
    const std::optional<Line> source = Along(view.operands[0], *axis);
    if (!source) return std::nullopt;
    Line line = LineOf(view.dims(), *axis);
    line.is_summed = source->is_summed;
    const int64_t start = view.list(is_slice ? Attr::kSliceStarts : Attr::kPadLow)[*axis];
    const int64_t step =
        is_slice ? view.list(Attr::kSliceStrides)[*axis] : view.list(Attr::kPadInterior)[*axis] + 1;
    for (int64_t i = 0; i < std::ssize(is_slice ? line.elements : source->elements); ++i) {
      const int64_t place = start + i * step;
      if (is_slice) {
        line.elements[i] = source->elements[place];
      } else if (place >= 0 && place < std::ssize(line.elements)) {
        line.elements[place] = source->elements[i];
      }
    }
    return line;
  }

  std::optional<Line> Concatenated(const Instruction& concatenate) {
    const int64_t axis = concatenate.list(Attr::kDimensions)[0];
    if (concatenate.dims()[axis] > length_) return std::nullopt;
    Line line = LineOf(concatenate.dims(), axis);
    auto next = line.elements.begin();
    for (Instruction* operand : concatenate.operands) {
      const std::optional<Line> piece = Along(operand, axis);
      if (!piece || piece->is_summed) return std::nullopt;
      next = std::ranges::copy(piece->elements, next).out;
    }
    return line;
  }

  // A reshape, a broadcast or a sum, none of which touches the line itself.
  std::optional<Line> Regrouped(const Instruction& value, Line line) {
    const Dims& from = value.operands[0]->dims();
    if (value.opcode == Opcode::kReshape)
      return LargeSizes(from) == LargeSizes(value.dims()) ? std::optional(line) : std::nullopt;
    const bool sums = value.opcode == Opcode::kReduce;
    if (sums && !IsPlainSum(value)) return std::nullopt;
    const Dims& listed = value.list(Attr::kDimensions);
    const Dims& wide = sums ? from : value.dims();
    const Dims large = NonUnitDims(wide);
    Dims kept = sums ? OtherDims(std::ssize(wide), listed) : Pick(listed, NonUnitDims(from));
    std::erase_if(kept, [&](int64_t d) { return wide[d] == 1; });
    if (kept == large) return line;
    if (line.is_summed || !std::ranges::is_sorted(kept)) return std::nullopt;

    const int64_t axis = line.elements.size() == 1 ? -1 : (sums ? large : kept)[line.axis];
    if (axis >= 0 && !Contains(kept, axis)) return std::nullopt;
    Sharing sharing;
    line.across.clear();
    for (const int64_t d : large) {
      if (d == axis) {
        line.axis = std::ssize(line.across);
        continue;
      }
      if (!Contains(kept, d)) sharing.shared.push_back(std::ssize(sharing.across));
      sharing.across.push_back(wide[d]);
      if (!sums || Contains(kept, d)) line.across.push_back(wide[d]);
    }
    if (sharing_.value_or(sharing) != sharing) return std::nullopt;
    sharing_ = sharing;
    line.is_summed = sums;
    return line;
  }

  static bool IsPlainSum(const Instruction& reduce) {
    const Literal* init = SplatOf(*reduce.operands[1]);
    return KnownReducer(*reduce.called[0]) == Opcode::kAdd && init != nullptr &&
           *init == Literal::Zeros(init->shape());
  }

  // Where the dimensions of an array of the full length lie among those of the scan.
  std::optional<Dims> MappingOf(const Line& line) const {
    const Line wide = LineOf(tree_.dims, tree_.axis);
    if (sharing_ && sharing_->across != wide.across) return std::nullopt;
    Dims mapping = NonUnitDims(tree_.dims);
    std::erase(mapping, tree_.axis);
    if (sharing_ && line.across != wide.across)
      mapping = Pick(mapping, OtherDims(std::ssize(mapping), sharing_->shared));
    if (Pick(tree_.dims, mapping) != line.across) return std::nullopt;
    mapping.insert(mapping.begin() + line.axis, tree_.axis);
    return std::ranges::is_sorted(mapping) ? std::optional(mapping) : std::nullopt;
  }

  // Tries the inputs in each order.
  bool FindRoles() {
    using enum RecurrenceTree::Kind;
    Dims order = Iota(std::ssize(inputs_));
    do {
      const auto lines =
          Mapped(order, [&](int64_t i) { return &std::as_const(inputs_[i].line.elements); });
      for (const auto& [kind, inputs] : {std::pair(kSumsGradient, 1),
                                         {kStates, 2},
                                         {kTermsGradient, 2},
                                         {kFactorsGradient, 3}}) {
        if (std::ssize(order) != inputs || Evaluate(kind, lines) != total_.elements) {
          continue;
        }
        tree_.kind = kind;
        for (const int64_t i : order) {
          const std::optional<Dims> mapping = MappingOf(inputs_[i].line);
          if (!mapping) return false;
          tree_.inputs.push_back({inputs_[i].array, *mapping});
        }
        return true;
      }
    } while (std::ranges::next_permutation(order).found);
    return false;
  }

  const Type type_;
  const int64_t axis_;  // Of the root.
  const int64_t length_;
  int64_t work_ = 0;
  Line total_;
  RecurrenceTree tree_;
  std::vector<Input> inputs_;
  std::map<const Instruction*, Line> lines_;
  std::optional<Sharing> sharing_;
};

}  // namespace

std::optional<RecurrenceTree> MatchRecurrenceTree(Instruction& root, int64_t axis) {
  if (root.dims()[axis] > kMaxLength) return std::nullopt;
  return RecurrenceMatcher(root, axis).Match(root);
}

}  // namespace hlod::passes
