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
  if (x.opcode != Opcode::kScatter || KnownReducer(*x.called[0]) != Opcode::kAdd) return false;
  const Literal* start = SplatOf(*x.operands[0]);
  return start != nullptr && IsIdentityOf(Opcode::kAdd, *start) &&
         x.operands[2]->shape.element_count() <= x.shape.element_count();
}

// A scatter, and the steps from it to a multiple, the last first. Nothing else needs any of them.
struct Term {
  const Instruction* scatter;
  std::vector<const Instruction*> steps;
};

std::optional<Term> TermOf(const Instruction* x, const Users& users) {
  std::vector<const Instruction*> steps;
  for (; x != nullptr && users.Count(x) == 1; x = Scaled(*x)) {
    if (IsSparseSum(*x)) return Term{x, steps};
    steps.push_back(x);
  }
  return std::nullopt;
}

bool MayReorder(const Instruction& sum, const Term& term, const Users& users, Precision precision) {
  if (IsInteger(sum.type())) return true;
  if (!IsFloat(sum.type()) || precision == Precision::kHighest) return false;
  // Each update is rounded to the table's magnitude, where a narrow one would be lost.
  if (BitWidth(sum.type()) < 32 && CollisionsOf(*term.scatter) != Collisions::kNone) return false;
  // A scaled sum of whole numbers is no longer exact, which a later comparison could notice.
  const auto is_kept = [](const Instruction* user) {
    return user != nullptr && user->opcode == Opcode::kTuple;
  };
  return std::ranges::none_of(term.steps, [](const auto* x) { return x->operands.size() > 1; }) ||
         std::ranges::all_of(users.Of(&sum), is_kept);
}

Instruction* ScatterInto(Builder& b, Instruction* table, const Term& term, bool is_subtracted) {
  const Instruction& scatter = *term.scatter;
  Instruction* updates = scatter.operands[2];
  for (auto step = term.steps.rbegin(); step != term.steps.rend(); ++step) {
    const Instruction& x = **step;
    if (x.opcode == Opcode::kNegate) updates = b.Neg(updates);
    if (x.operands.size() == 1) continue;
    const Instruction* factor = x.operands[x.operands[0] == Scaled(x) ? 1 : 0];
    updates = b.Binary(x.opcode, updates, b.Broadcast(factor->operands[0], updates->dims()));
  }
  if (is_subtracted) updates = b.Neg(updates);
  return b.Reshape(
      CopyWithOperands(b, scatter,
                       {b.Reshape(table, scatter.dims()), scatter.operands[1], updates}),
      table->dims());
}

}  // namespace

Status ScatterIntoTables(Module& module, Precision precision) {
  bool changed = false;
  for (const auto& computation : module.computations) {
    if (!Occurs(*computation, {Opcode::kScatter})) continue;
    const Users users(*computation);
    const auto rule = [&](Instruction& sum, Builder& b) -> Instruction* {
      const bool is_difference = sum.opcode == Opcode::kSubtract;
      if (!is_difference && sum.opcode != Opcode::kAdd) return nullptr;
      for (int side = 1; side >= (is_difference ? 1 : 0); --side) {
        const std::optional<Term> term = TermOf(sum.operands[side], users);
        if (!term || !MayReorder(sum, *term, users, precision)) continue;
        changed = true;
        return ScatterInto(b, sum.operands[1 - side], *term, is_difference);
      }
      return nullptr;
    };
    RETURN_IF_ERROR(Rewrite(module, *computation, rule));
  }
  if (changed) RemoveDeadCode(module);
  return OkStatus();
}

}  // namespace hlod::passes
