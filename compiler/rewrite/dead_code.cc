// Marks from the roots and the effects, and sweeps.
#include "compiler/rewrite/dead_code.h"

#include <ranges>
#include <vector>

#include "compiler/hlo/builder.h"

namespace hlod {
namespace {

void RemoveDeadInstructions(Computation& computation, const std::vector<bool>& effects) {
  std::vector<bool> live(computation.instructions.size());
  live[computation.root->id] = true;
  for (const Instruction* parameter : computation.parameters) live[parameter->id] = true;
  for (const auto& instruction : computation.instructions | std::views::reverse) {
    if (!live[instruction->id] && !HasEffect(*instruction, effects)) continue;
    live[instruction->id] = true;
    for (const Instruction* operand : instruction->operands) live[operand->id] = true;
  }
  std::erase_if(computation.instructions,
                [&](const auto& instruction) { return !live[instruction->id]; });
  int32_t id = 0;
  for (const auto& instruction : computation.instructions) {
    instruction->id = id++;
    instruction->control_predecessors.clear();  // Some may be gone, and the order honours the rest.
  }
}

}  // namespace

void RemoveDeadCode(Module& module) {
  const std::vector<bool> effects = ComputationsWithEffects(module);
  for (const auto& computation : module.computations) RemoveDeadInstructions(*computation, effects);
  SortComputations(module);
}

}  // namespace hlod
