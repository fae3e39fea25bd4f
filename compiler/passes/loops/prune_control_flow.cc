// Removes the elements of a loop's state, and the operands and results of a conditional, that
// nothing needs, with the work that only they needed.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/loop_state.h"

namespace hlod::passes {
namespace {

// What one round frees in a nested loop, the next can remove from the loop around it.
constexpr int kMaxRounds = 4;

using Mask = std::vector<bool>;  // For each element of a tuple, whether it is needed.

template <typename T>
void KeepOnly(const Mask& needed, std::vector<T>& items) {
  std::vector<T> kept;
  for (size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

void Shrink(Instruction& tuple, const Mask& needed) {
  KeepOnly(needed, tuple.operands);
  KeepOnly(needed, tuple.shape.elements);
}

// A tuple-valued instruction with its users, all of which are get-tuple-element.
struct Unpacked {
  Instruction* tuple = nullptr;
  std::vector<Instruction*> elements;

  Mask Used() const {
    Mask used(tuple->shape.elements.size());
    for (const Instruction* element : elements) used[element->integer(Attr::kIndex)] = true;
    return used;
  }

  // The users of elements that go are dead, so their index no longer matters.
  void Shrink(const Mask& needed) const {
    Dims new_index;
    int64_t kept = 0;
    for (const bool is_needed : needed) new_index.push_back(is_needed ? kept++ : 0);
    for (Instruction* element : elements) {
      element->attributes.Set(Attr::kIndex, new_index[element->integer(Attr::kIndex)]);
    }
    KeepOnly(needed, tuple->shape.elements);
  }
};

// By instruction id.
std::vector<Unpacked> FindUnpacking(const Computation& computation) {
  std::vector<Unpacked> unpacked(computation.instructions.size());
  for (const auto& instruction : computation.instructions) {
    unpacked[instruction->id].tuple = instruction.get();
    if (instruction->opcode == Opcode::kGetTupleElement) {
      unpacked[instruction->operands[0]->id].elements.push_back(instruction.get());
    }
  }
  return unpacked;
}

Unpacked ParameterOf(const Computation& callee) {
  return FindUnpacking(callee)[callee.parameters[0]->id];
}

// Marks in `needed` the elements of a callee's parameter that `pending` or an effect depends on. In
// a loop's body, a needed element also needs its next value.
void MarkNeeded(const Computation& callee, std::vector<const Instruction*> pending, bool is_body,
                const std::vector<bool>& effects, Mask& needed) {
  for (const auto& instruction : callee.instructions) {
    if (HasEffect(*instruction, effects)) pending.push_back(instruction.get());
  }
  std::vector<bool> seen(callee.instructions.size());
  while (!pending.empty()) {
    const Instruction& instruction = *pending.back();
    pending.pop_back();
    if (seen[instruction.id]) continue;
    seen[instruction.id] = true;
    pending.insert(pending.end(), instruction.operands.begin(), instruction.operands.end());
    if (const std::optional<int64_t> index = StateIndex(instruction)) {
      needed[*index] = true;
      if (is_body) pending.push_back(callee.root->operands[*index]);
    }
  }
}

bool HasUnneeded(const Mask& needed) { return std::ranges::find(needed, false) != needed.end(); }

bool PruneLoop(const Unpacked& result, const std::vector<bool>& effects) {
  Instruction& loop = *result.tuple;
  const Computation& condition = *loop.called[0];
  const Computation& body = *loop.called[1];
  Mask needed = result.Used();
  MarkNeeded(condition, {condition.root}, /*is_body=*/false, effects, needed);
  std::vector<const Instruction*> next(body.root->operands.begin(), body.root->operands.end());
  KeepOnly(needed, next);
  MarkNeeded(body, std::move(next), /*is_body=*/true, effects, needed);
  if (!HasUnneeded(needed)) return false;

  result.Shrink(needed);
  Shrink(*loop.operands[0], needed);
  Shrink(*body.root, needed);
  for (const Computation* callee : loop.called) ParameterOf(*callee).Shrink(needed);
  return true;
}

bool PruneConditional(const Unpacked& result, const std::vector<bool>& effects) {
  Instruction& conditional = *result.tuple;
  const Mask results = result.Used();
  bool changed = HasUnneeded(results);
  result.Shrink(results);
  for (size_t i = 0; i < conditional.called.size(); ++i) {
    const Computation& branch = *conditional.called[i];
    Instruction& operand = *conditional.operands[i + 1];
    Shrink(*branch.root, results);
    Mask needed(operand.operands.size());
    MarkNeeded(branch, {branch.root}, /*is_body=*/false, effects, needed);
    changed |= HasUnneeded(needed);
    Shrink(operand, needed);
    ParameterOf(branch).Shrink(needed);
  }
  return changed;
}

bool PruneOnce(Module& module) {
  const std::vector<bool> effects = ComputationsWithEffects(module);
  bool changed = false;
  for (const auto& computation : module.computations) {
    for (const Unpacked& result : FindUnpacking(*computation)) {
      const Opcode opcode = result.tuple->opcode;
      if (opcode == Opcode::kWhile) changed |= PruneLoop(result, effects);
      if (opcode == Opcode::kConditional) changed |= PruneConditional(result, effects);
    }
  }
  return changed;
}

}  // namespace

Status PruneControlFlow(Module& module) {
  for (int round = 0; round < kMaxRounds && PruneOnce(module); ++round) RemoveDeadCode(module);
  return OkStatus();
}

}  // namespace hlod::passes
