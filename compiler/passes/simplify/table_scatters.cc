// A few updates that are summed into zeros, scaled and then added to a table, as the gradient of an
// embedding is, are scaled and summed into the table.
//   before:  table - rate * scatter(zeros, rows, updates)
//   after:   scatter(table, rows, -(rate * updates))
// docs/numerics.md says what that means for floats.
#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/kernel/scatters.h"
#include "compiler/passes/simplify/in_place.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// One scalar in every place, and no constant that would turn a zero into a NaN.
bool IsFactor(const Instruction& x, Opcode opcode) {
  if (x.opcode != Opcode::kBroadcast || x.operands[0]->shape.rank() > 0) return false;
  const Literal* known = SplatOf(x);
  return known == nullptr || (std::isfinite(known->DoubleAt(0)) &&
                              (opcode != Opcode::kDivide || known->DoubleAt(0) != 0));
}

// The operand of which `x` is a multiple, if it is one.
Instruction* Scaled(const Instruction& x) {
  if (x.opcode == Opcode::kNegate || x.opcode == Opcode::kReshape) return x.operands[0];
  const bool is_product = x.opcode == Opcode::kMultiply;
  if (!is_product && (x.opcode != Opcode::kDivide || !IsFloat(x.type()))) return nullptr;
  if (IsFactor(*x.operands[1], x.opcode)) return x.operands[0];
  return is_product && IsFactor(*x.operands[0], x.opcode) ? x.operands[1] : nullptr;
}

bool IsSparseSum(const Instruction& x) {
  return x.opcode == Opcode::kScatter && KnownReducer(*x.called[0]) == Opcode::kAdd &&
         x.operands[2]->shape.element_count() <= x.shape.element_count();
}

// Scatters that follow one another from zeros, and the steps from their sum to a multiple. Each
// list has the last first, and nothing else needs any of them.
struct Term {
  std::vector<const Instruction*> scatters;
  std::vector<const Instruction*> steps;
};

std::optional<Term> TermOf(const Instruction* x, const Users& users) {
  Term term;
  for (; users.Count(x) == 1 && Scaled(*x) != nullptr; x = Scaled(*x)) term.steps.push_back(x);
  for (; users.Count(x) == 1 && IsSparseSum(*x); x = x->operands[0]) term.scatters.push_back(x);
  const Literal* start = term.scatters.empty() ? nullptr : SplatOf(*x);
  return start != nullptr && IsIdentityOf(Opcode::kAdd, *start) ? std::optional(term)
                                                                : std::nullopt;
}

// Each update is rounded to the table's magnitude, where one of a narrow type would be lost.
bool NeedsTotals(const Instruction& scatter) {
  return IsFloat(scatter.type()) && BitWidth(scatter.type()) < 32 &&
         CollisionsOf(scatter) != Collisions::kNone;
}

// Whether each update is a row of the table, and comparing all pairs costs less than a pass over
// it.
bool CanTotal(const Instruction& scatter) {
  const Instruction& updates = *scatter.operands[2];
  const int64_t rows = scatter.operands[1]->shape.element_count();
  const Dims& window_dims = scatter.list(Attr::kWindowDims);
  return scatter.list(Attr::kIndexMap) == Dims{0} &&
         scatter.list(Attr::kCollapsedDims) == Dims{0} &&
         WindowSize(scatter) * scatter.dims()[0] == scatter.shape.element_count() &&
         scatter.list(Attr::kOperandBatchingDims).empty() &&
         (window_dims.empty() ||
          window_dims[0] + std::ssize(window_dims) == updates.shape.rank()) &&
         rows <= 4 * scatter.shape.element_count() / rows;
}

// The updates with the total of each index in its first row, and zeros in its others.
Instruction* Totals(Builder& b, const Instruction& scatter) {
  const Instruction* indices = scatter.operands[1];
  const int64_t rows = indices->shape.element_count();
  const Dims pairs = {rows, rows};
  Instruction* flat = b.Reshape(scatter.operands[1], {rows});
  Instruction* is_same = b.Eq(b.Broadcast(flat, pairs, {0}), b.Broadcast(flat, pairs, {1}));
  Instruction* none = b.Constant(IdentityOf(Opcode::kMinimum, Type::kS32));
  Instruction* firsts =
      b.Reduce(b.Select(is_same, b.Iota(Type::kS32, pairs, 1), b.Broadcast(none, pairs)), none, {1},
               Opcode::kMinimum);
  Dims dims = scatter.dims();
  dims[0] = rows;
  Instruction* totals = b.AddInferred(
      Opcode::kScatter,
      {b.Full(scatter.type(), dims, 0), b.Reshape(firsts, indices->dims()), scatter.operands[2]},
      scatter.attributes, scatter.called);
  return b.Reshape(totals, scatter.operands[2]->dims());
}

bool MayReorder(const Instruction& sum, const Term& term, const Users& users, Precision precision) {
  if (IsInteger(sum.type())) return true;
  if (!IsFloat(sum.type()) || precision == Precision::kHighest) return false;
  const auto loses = [](const Instruction* x) { return NeedsTotals(*x) && !CanTotal(*x); };
  if (std::ranges::any_of(term.scatters, loses)) return false;
  // A scaled sum of whole numbers is no longer exact, which a later comparison could notice.
  const auto is_kept = [](const Instruction* user) {
    return user != nullptr && user->opcode == Opcode::kTuple;
  };
  return std::ranges::none_of(term.steps, [](const auto* x) { return x->operands.size() > 1; }) ||
         std::ranges::all_of(users.Of(&sum), is_kept);
}

Instruction* Rescaled(Builder& b, Instruction* updates, const Term& term) {
  for (size_t step = term.steps.size(); step-- > 0;) {
    const Instruction& x = *term.steps[step];
    if (x.opcode == Opcode::kNegate) updates = b.Neg(updates);
    if (x.operands.size() == 1) continue;
    const Instruction* factor = x.operands[x.operands[0] == Scaled(x) ? 1 : 0];
    updates = b.Binary(x.opcode, updates, b.Broadcast(factor->operands[0], updates->dims()));
  }
  return updates;
}

Instruction* ScatterInto(Builder& b, Instruction* table, const Term& term, bool is_subtracted,
                         Users& users) {
  Instruction* sum = b.Reshape(table, term.scatters[0]->dims());
  for (const Instruction* scatter : term.scatters) {
    Instruction* updates =
        Rescaled(b, NeedsTotals(*scatter) ? Totals(b, *scatter) : scatter->operands[2], term);
    sum = CopyWithOperands(b, *scatter,
                           {sum, scatter->operands[1], is_subtracted ? b.Neg(updates) : updates});
    users.Inherit(sum, scatter);
  }
  return b.Reshape(sum, table->dims());
}

}  // namespace

Status ScatterIntoTables(Module& module, Precision precision) {
  bool changed = false;
  for (const auto& computation : module.computations) {
    if (!Occurs(*computation, {Opcode::kScatter})) continue;
    Users users(*computation);
    const auto rule = [&](Instruction& sum, Builder& b) -> Instruction* {
      const bool is_difference = sum.opcode == Opcode::kSubtract;
      if (!is_difference && sum.opcode != Opcode::kAdd) return nullptr;
      for (int side = 1; side >= (is_difference ? 1 : 0); --side) {
        const std::optional<Term> term = TermOf(sum.operands[side], users);
        if (!term || !MayReorder(sum, *term, users, precision)) continue;
        changed = true;
        // The table may have been a sum into zeros too, so that this is a longer term.
        Instruction* updated = ScatterInto(b, sum.operands[1 - side], *term, is_difference, users);
        users.Inherit(updated, &sum);
        return updated;
      }
      return nullptr;
    };
    RETURN_IF_ERROR(Rewrite(module, *computation, rule));
  }
  if (changed) RemoveDeadCode(module);
  return OkStatus();
}

}  // namespace hlod::passes
