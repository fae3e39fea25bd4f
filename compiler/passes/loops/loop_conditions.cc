// Moves the condition of a loop without a trip count to the end of its body, where it fuses with
// the work that it depends on. The state carries the answer.
//
// A vmapped loop goes on while any row's condition holds, and selects the old state for the other
// rows. It carries a flag for each row instead, and is marked kRowsStopAlone: a row that has
// stopped stays as it is, so independent rows need not wait for one another.
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "compiler/passes/loops/loops.h"
#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

Instruction* SkipRepeats(Instruction* value) {
  while (value->opcode == Opcode::kBroadcast || value->opcode == Opcode::kReshape)
    value = value->operands[0];
  return value;
}

// Whether values of two computations are the same function of the state.
bool AreEqual(const Instruction* a, const Instruction* b) {
  using Pair = std::pair<const Instruction*, const Instruction*>;
  absl::flat_hash_set<Pair> seen;
  for (std::vector<Pair> pending = {{a, b}}; !pending.empty();) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (!seen.emplace(x, y).second) continue;
    if (!IsSameOperation(*x, *y) || x->operands.size() != y->operands.size()) return false;
    for (size_t i = 0; i < x->operands.size(); ++i)
      pending.emplace_back(x->operands[i], y->operands[i]);
  }
  return true;
}

// The flags, if the condition is whether any of them is true.
Instruction* FlagsOf(const Computation& condition) {
  const Instruction& any = *SkipRepeats(condition.root);
  if (any.opcode != Opcode::kReduce || KnownReducer(*any.called[0]) != Opcode::kOr) return nullptr;
  const Literal* init = SplatOf(*any.operands[1]);
  return init != nullptr && init->IntegerAt(0) == 0 ? SkipRepeats(any.operands[0]) : nullptr;
}

// The body's own copy of the flags, if it changes the state only where they are true.
Instruction* GuardOf(const Computation& body, const Instruction& flags) {
  Instruction* guard = nullptr;
  for (int64_t i = 0; i < std::ssize(body.root->operands); ++i) {
    if (PassesThrough(body, i)) continue;
    const Instruction& next = *body.root->operands[i];
    if (next.opcode != Opcode::kSelect || StateIndex(*next.operands[2]) != i) return nullptr;
    if (guard != nullptr && guard != SkipRepeats(next.operands[0])) return nullptr;
    guard = SkipRepeats(next.operands[0]);
  }
  return guard != nullptr && AreEqual(guard, &flags) ? guard : nullptr;
}

// Copying a nested loop would leave two owners of its body, and copying an effect would move it.
bool CanCopy(const Computation& condition, const std::vector<bool>& effects) {
  return !effects[condition.id] && !Occurs(condition, {Opcode::kWhile, Opcode::kConditional});
}

Status Carry(Instruction& loop, Builder& b) {
  Computation& condition = *loop.called[0];
  Computation& body = *loop.called[1];
  Instruction* flags = FlagsOf(condition);
  const Instruction* guard = flags == nullptr ? nullptr : GuardOf(body, *flags);
  if (guard != nullptr) condition.root = flags;
  if (guard == nullptr && StateIndex(*condition.root)) return OkStatus();

  Builder in_body(b.module(), body);
  in_body.MadeFrom(*condition.root);
  Instruction* first = Inline(b, condition, loop.operands);
  Instruction* next = Inline(in_body, condition, {body.root});
  const int64_t index = std::ssize(loop.shape.elements);
  for (Instruction* state : {&loop, condition.parameters[0], body.parameters[0]})
    state->shape.elements.push_back(first->shape);
  loop.operands[0] = b.Tuple(Joined(loop.operands[0]->operands, {first}));
  body.root = in_body.Tuple(Joined(body.root->operands, {next}));

  Builder in_condition(b.module(), condition);
  in_condition.MadeFrom(*condition.root);
  condition.root = in_condition.GetTupleElement(condition.parameters[0], index);
  if (guard == nullptr) return OkStatus();
  loop.attributes.Set(Attr::kRowsStopAlone, true);
  condition.root = in_condition.Reduce(condition.root, in_condition.Scalar(Type::kPred, 0),
                                       Iota(first->shape.rank()), Opcode::kOr);
  return Rewrite(b.module(), body, [&](Instruction& x, Builder& inner) {
    return &x == guard ? inner.GetTupleElement(body.parameters[0], index) : nullptr;
  });
}

}  // namespace

Status CarryConditions(Module& module) {
  const std::vector<bool> effects = ComputationsWithEffects(module);
  return Rewrite(module, {Opcode::kWhile},
                 [&](Instruction& loop, Builder& b) -> StatusOr<Instruction*> {
                   loop.attributes.Set(Attr::kRowsStopAlone, false);
                   if (!TripCount(loop) && CanCopy(*loop.called[0], effects))
                     RETURN_IF_ERROR(Carry(loop, b));
                   return nullptr;
                 });
}

std::optional<int64_t> RunningRows(const Instruction& loop) {
  if (!loop.flag(Attr::kRowsStopAlone)) return std::nullopt;
  for (const auto& instruction : loop.called[0]->instructions) {
    if (const std::optional<int64_t> index = StateIndex(*instruction)) return index;
  }
  return std::nullopt;
}

}  // namespace hlod::passes
