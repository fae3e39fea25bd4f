// Redirects users, and sorts the computation again.
#include "compiler/rewrite/replace.h"

#include <optional>
#include <span>

#include "compiler/hlo/builder.h"

namespace hlod {
namespace {

Instruction* Resolve(Instruction* value, const Replacements& replacements) {
  const auto found = replacements.find(value);
  return found == replacements.end() ? value : found->second;
}

// Operands before users, and the goals in their order. Nullopt if that cannot be.
std::optional<Instructions> PostOrder(const Instructions& goals, size_t count,
                                      const Replacements& replacements) {
  enum State : uint8_t { kUnseen, kOpen, kDone };
  std::vector<State> states(count, kUnseen);
  Instructions order;
  for (Instruction* goal : goals) {
    if (states[goal->id] == kDone && goal != goals.back()) return std::nullopt;
    if (states[goal->id] == kDone) break;
    states[goal->id] = kOpen;
    for (std::vector<std::pair<Instruction*, size_t>> path = {{goal, 0}}; !path.empty();) {
      auto& [user, next] = path.back();
      if (next == user->operands.size()) {
        states[user->id] = kDone;
        order.push_back(user);
        path.pop_back();
        continue;
      }
      Instruction* operand = Resolve(user->operands[next++], replacements);
      if (states[operand->id] == kOpen) return std::nullopt;
      if (states[operand->id] == kDone) continue;
      states[operand->id] = kOpen;
      path.emplace_back(operand, 0);
    }
  }
  return order;
}

}  // namespace

void ReplaceAll(Computation& computation, const Replacements& replacements, size_t first_new,
                const std::vector<bool>& effects) {
  auto& instructions = computation.instructions;
  Instructions goals = computation.parameters;
  for (const auto& instruction : std::span(instructions).first(first_new)) {
    if (HasEffect(*instruction, effects)) goals.push_back(instruction.get());
  }
  goals.push_back(Resolve(computation.root, replacements));
  const std::optional<Instructions> order = PostOrder(goals, instructions.size(), replacements);
  if (!order) return instructions.resize(first_new);

  computation.root = goals.back();
  std::vector<std::unique_ptr<Instruction>> ordered;
  for (Instruction* instruction : *order) {
    for (Instruction*& operand : instruction->operands) operand = Resolve(operand, replacements);
    ordered.push_back(std::move(instructions[instruction->id]));
    instruction->id = static_cast<int32_t>(ordered.size() - 1);
  }
  instructions = std::move(ordered);
}

}  // namespace hlod
