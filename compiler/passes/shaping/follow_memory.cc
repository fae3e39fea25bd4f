// Moves a transpose past the elementwise operations, reshapes and reductions that follow it.
//   before:  reduce(exp(reshape(transpose(x))))
//   after:   transpose(reduce(reshape(exp(x))))
// A library's convolution gives its features last, so in a network that has them first this keeps
// all that lies between two convolutions in the library's order.
#include <algorithm>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/passes/simplify/simplify_rules.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"
#include "support/ranges.h"

namespace hlod::passes {
namespace {

// A digit of an element's row-major number, and how far it moves in memory.
struct Digit {
  int64_t size;
  int64_t stride;

  bool operator==(const Digit&) const = default;
};
using Digits = std::vector<Digit>;  // The most significant first. None has size 1.

Digits Merged(const Digits& digits) {
  Digits merged;
  for (const Digit& digit : digits) {
    if (!merged.empty() && merged.back().stride == digit.size * digit.stride) {
      merged.back() = {merged.back().size * digit.size, digit.stride};
    } else {
      merged.push_back(digit);
    }
  }
  return merged;
}

// The digits of each dimension. Nullopt if one ends where no digit can.
std::optional<std::vector<Digits>> ByDimension(Digits digits, const Dims& dims) {
  std::vector<Digits> split(dims.size());
  auto next = digits.begin();
  for (size_t d = 0; d < dims.size(); ++d) {
    for (int64_t rest = dims[d]; rest > 1; rest /= split[d].back().size) {
      const int64_t size = std::min(rest, next->size);
      if (rest % size != 0 || next->size % size != 0) return std::nullopt;
      next->size /= size;
      split[d].push_back({size, next->stride * next->size});
      if (next->size == 1) ++next;
    }
  }
  return split;
}

Dims Sizes(const Digits& digits) { return Mapped(digits, &Digit::size); }

// The digits' numbers, in the order of memory.
Dims MemoryOrder(const Digits& digits) {
  Dims order = Iota(std::ssize(digits));
  std::ranges::sort(order, std::greater(), [&](int64_t i) { return digits[i].stride; });
  return order;
}

// Whether its elements are its operand's, in the same order.
bool OnlyRegroups(const Instruction& x) {
  return x.opcode == Opcode::kReshape ||
         (x.opcode == Opcode::kBroadcast &&
          x.shape.element_count() == x.operands[0]->shape.element_count());
}

bool IsPlainReduction(const Instruction& x) {
  return x.opcode == Opcode::kReduce && !IsPairReduction(x);
}

// A broadcast lies in no order.
bool HasOrder(const Instruction* value) {
  while (OnlyRegroups(*value)) value = value->operands[0];
  return !IsSpread(*value);
}

// A value that is `source` in another order.
struct Permuted {
  Instruction* source;
  Digits digits;
  bool is_from_library;

  bool is_against_the_grain() const { return digits.back().stride != 1; }
};

class MemoryFollower {
 public:
  MemoryFollower(const Computation& computation, const Target& target)
      : users_(computation), target_(target) {
    for (size_t id = computation.instructions.size(); id-- > 0;) {
      const Instruction& x = *computation.instructions[id];
      const bool passes_on = IsElementwise(x) || OnlyRegroups(x);
      if (IsPlainReduction(x) || (passes_on && reduced_.contains(&x)))
        reduced_.insert(x.operands.begin(), x.operands.end());
    }
  }

  Instruction* Follow(Instruction& x, Builder& b) {
    if (IsPlainReduction(x)) return Reduce(x, b);
    if (!x.shape.is_array() || x.shape.element_count() < target_.resident_threads()) return nullptr;
    if (x.opcode == Opcode::kTranspose) return Transpose(x, b);
    if (OnlyRegroups(x)) {
      if (const std::optional<Permuted> form = FormOf(x.operands[0])) forms_[&x] = *form;
    }
    if (OnlyRegroups(x) || IsElementwise(x)) NoteCrossing(x);
    return IsElementwise(x) ? Elementwise(x, b) : nullptr;
  }

 private:
  std::optional<Permuted> FormOf(const Instruction* value) const {
    const auto found = forms_.find(value);
    return found == forms_.end() ? std::nullopt : std::optional(found->second);
  }

  // The one form of all the values, but for broadcasts.
  std::optional<Permuted> CommonForm(const Instructions& values) const {
    std::optional<Permuted> common;
    for (const Instruction* value : values) {
      if (!HasOrder(value)) continue;
      const std::optional<Permuted> form = FormOf(value);
      if (!form || (common && common->digits != form->digits)) return std::nullopt;
      common = form;
    }
    return common && common->is_against_the_grain() ? common : std::nullopt;
  }

  // With a dimension for each of the digits.
  Instruction* InMemoryOrder(Builder& b, Instruction* value, const Digits& digits) const {
    const Dims order = MemoryOrder(digits);
    if (const std::optional<Permuted> form = FormOf(value); form && form->digits == Merged(digits))
      return b.Reshape(form->source, Pick(Sizes(digits), order));
    return b.Transpose(b.Reshape(value, Sizes(digits)), order);
  }

  Instruction* InOwnOrder(Builder& b, Permuted form, const Dims& dims) {
    form.digits = Merged(form.digits);
    if (form.digits.size() <= 1) return b.Reshape(form.source, dims);
    const Dims order = MemoryOrder(form.digits);
    Instruction* source = b.Reshape(form.source, Pick(Sizes(form.digits), order));
    Instruction* value = b.Reshape(b.Transpose(source, InversePermutation(order)), dims);
    forms_[value] = std::move(form);
    return value;
  }

  Instruction* Transpose(Instruction& transpose, Builder& b) {
    Instruction* x = transpose.operands[0];
    const Instruction& base = SkipReshapes(*x);
    // A product can write its result in either order, and windows lie in none.
    if (base.opcode == Opcode::kDot || base.opcode == Opcode::kWindows) return nullptr;
    const bool is_from_library =
        base.opcode == Opcode::kGetTupleElement && base.operands[0]->opcode == Opcode::kLibraryCall;
    const std::optional<Permuted> earlier = FormOf(x);
    Permuted form = earlier.value_or(Permuted{x, {{x->shape.element_count(), 1}}, is_from_library});
    const std::optional<std::vector<Digits>> split = ByDimension(form.digits, x->dims());
    if (!split) return nullptr;
    form.digits.clear();
    for (const int64_t d : transpose.list(Attr::kDimensions))
      std::ranges::copy((*split)[d], back_inserter(form.digits));
    form.digits = Merged(form.digits);
    if (form.digits.size() == 1) return b.Reshape(form.source, transpose.dims());
    forms_[&transpose] = std::move(form);
    return nullptr;
  }

  Instruction* Elementwise(const Instruction& x, Builder& b) {
    std::optional<Permuted> form = reduced_.contains(&x) ? CommonForm(x.operands) : std::nullopt;
    // What is added to a library's result will probably go into the next call with it.
    for (const Instruction* operand : x.operands) {
      const std::optional<Permuted> own = FormOf(operand);
      if (own && own->is_from_library && own->is_against_the_grain()) form = own;
    }
    if (!form) return nullptr;
    form->source = CopyWithOperands(
        b, x, Each(x.operands, [&](Instruction* y) { return InMemoryOrder(b, y, form->digits); }));
    form->source->shape.dims = form->source->operands[0]->dims();
    return InOwnOrder(b, *form, x.dims());
  }

  // Where arrays in two orders meet in a value that will not be stored, notes its longest rows that
  // are rows or columns of both.
  void NoteCrossing(const Instruction& x) {
    if (users_.Count(&x) != 1 || CommonForm(x.operands)) return;
    for (const Instruction* operand : x.operands) {
      if (const std::optional<Permuted> form = FormOf(operand);
          form && form->is_against_the_grain()) {
        crossed_rows_[&x] = form->digits.back().size;
      } else if (const auto known = crossed_rows_.find(operand); known != crossed_rows_.end()) {
        crossed_rows_.insert_or_assign(&x, int64_t{known->second});
      }
    }
  }

  Instruction* Reduce(const Instruction& reduce, Builder& b) {
    const size_t count = reduce.operands.size() / 2;
    const Instructions inputs = OperandRange(reduce, 0, count);
    const Dims& dimensions = reduce.list(Attr::kDimensions);
    const std::optional<Permuted> form = CommonForm(inputs);
    const auto split = form ? ByDimension(form->digits, inputs[0]->dims()) : std::nullopt;
    if (!split) return ReduceCrossedRows(reduce, b);

    Digits digits;
    Dims kept;
    for (size_t d = 0; d < split->size(); ++d) {
      for (const Digit& digit : (*split)[d]) {
        if (!Contains(dimensions, d)) kept.push_back(std::ssize(digits));
        digits.push_back(digit);
      }
    }
    const Dims order = MemoryOrder(digits);
    kept = Pick(InversePermutation(order), kept);
    Instruction* totals = b.Reduce(
        Each(inputs, [&](Instruction* x) { return InMemoryOrder(b, x, digits); }),
        OperandRange(reduce, count, count), OtherDims(std::ssize(order), kept), reduce.called[0]);
    Dims sizes(order.size(), 1);
    for (const int64_t d : kept) sizes[d] = digits[order[d]].size;
    const Dims strides = RowMajorStrides(sizes);
    const Digits of_totals = Mapped(kept, [&](int64_t d) { return Digit{sizes[d], strides[d]}; });
    return Assemble(b, reduce.shape, Each(TakeApart(b, totals), [&](Instruction* x) {
                      return InOwnOrder(b, {x, of_totals, false}, Leaves(reduce.shape)[0]->dims);
                    }));
  }

  // One kernel can read one array along its terms and another along its results.
  Instruction* ReduceCrossedRows(const Instruction& reduce, Builder& b) {
    Instruction* x = reduce.operands[0];
    const auto crossed = crossed_rows_.find(x);
    if (crossed == crossed_rows_.end() || !KnownReducer(*reduce.called[0])) return nullptr;
    const int64_t row = crossed->second;
    Dims dims = x->dims();
    dims.resize(NonUnitDims(dims).back() + 1);
    Dims dimensions = reduce.list(Attr::kDimensions);
    std::erase_if(dimensions, [&](int64_t d) { return d >= std::ssize(dims); });
    if (row < 2 * kWarpSize || !Contains(dimensions, std::ssize(dims) - 1) ||
        dims.back() % row != 0 || Product(Pick(dims, dimensions)) == row) {
      return nullptr;
    }
    dims.back() /= row;
    const Instructions init = {reduce.operands[1]};
    x = b.Reduce({b.Reshape(x, Concat(dims, Dims{row}))}, init, {std::ssize(dims)},
                 reduce.called[0]);
    return b.Reshape(b.Reduce({x}, init, dimensions, reduce.called[0]), reduce.dims());
  }

  const Users users_;
  const Target& target_;
  absl::flat_hash_set<const Instruction*> reduced_;  // Values on their way into a reduction.
  absl::flat_hash_map<const Instruction*, Permuted> forms_;
  absl::flat_hash_map<const Instruction*, int64_t> crossed_rows_;
};

}  // namespace

Status FollowMemory(Module& core, const Target& target) {
  bool has_followed = false;
  for (const auto& computation : core.computations) {
    if (!Occurs(*computation, {Opcode::kTranspose})) continue;
    MemoryFollower follower(*computation, target);
    RETURN_IF_ERROR(Rewrite(core, *computation, [&](Instruction& x, Builder& b) {
      Instruction* replacement = follower.Follow(x, b);
      has_followed |= replacement != nullptr;
      return replacement;
    }));
  }
  if (has_followed) RemoveDeadCode(core);
  return OkStatus();
}

}  // namespace hlod::passes
