// Rebuilds a computation's list as a rule replaces its instructions.
#include "compiler/rewrite/rewrite.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace hlod {
namespace {

// Keeps replaced instructions until their users have been redirected. Each one's id, which it no
// longer needs, is made negative and leads to its replacement, so a look-up hashes nothing.
class Replacements {
 public:
  void Record(std::unique_ptr<Instruction> replaced, Instruction* replacement) {
    replaced->id = ~static_cast<int32_t>(entries_.size());
    entries_.emplace_back(std::move(replaced), replacement);
  }

  Instruction* Latest(Instruction* instruction) const {
    while (instruction->id < 0) instruction = entries_[~instruction->id].second;
    return instruction;
  }

 private:
  std::vector<std::pair<std::unique_ptr<Instruction>, Instruction*>> entries_;
};

bool IsAmong(Opcode opcode, std::initializer_list<Opcode> opcodes) {
  return std::ranges::find(opcodes, opcode) != opcodes.end();
}

}  // namespace

Status Rewrite(Module& module, Computation& computation, Rule rule, Revisit revisit) {
  std::vector<std::unique_ptr<Instruction>>& done = computation.instructions;
  std::vector<std::unique_ptr<Instruction>> pending;  // The next one is last.
  const auto make_pending = [&](size_t from) {
    for (; done.size() > from; done.pop_back()) pending.push_back(std::move(done.back()));
  };
  make_pending(0);

  Builder builder(module, computation);
  Replacements replacements;
  while (!pending.empty()) {
    std::unique_ptr<Instruction> instruction = std::move(pending.back());
    pending.pop_back();
    for (Instruction*& operand : instruction->operands) operand = replacements.Latest(operand);
    instruction->control_predecessors.clear();  // The order of the list already honours them.

    const size_t first_built = done.size();
    builder.MadeFrom(*instruction);
    const StatusOr<Instruction*> replacement = rule(*instruction, builder);
    if (!replacement.ok()) return ErrorAt(*instruction, replacement.status());
    if (*replacement == nullptr || *replacement == instruction.get()) {
      instruction->id = static_cast<int32_t>(done.size());
      done.push_back(std::move(instruction));
    } else {
      replacements.Record(std::move(instruction), *replacement);
      if (revisit == Revisit::kYes) make_pending(first_built);
    }
  }
  computation.root = replacements.Latest(computation.root);
  return OkStatus();
}

Status Rewrite(Module& module, std::initializer_list<Opcode> opcodes, Rule rule, Revisit revisit) {
  const auto filtered = [&](Instruction& instruction, Builder& b) -> StatusOr<Instruction*> {
    if (!IsAmong(instruction.opcode, opcodes)) return nullptr;
    return rule(instruction, b);
  };
  const size_t count = module.computations.size();
  for (size_t i = 0; i < count; ++i) {
    Computation& computation = *module.computations[i];
    if (!Occurs(computation, opcodes)) continue;
    RETURN_IF_ERROR(Rewrite(module, computation, filtered, revisit));
  }
  if (module.computations.size() != count) SortComputations(module);
  return OkStatus();
}

bool Occurs(const Computation& computation, std::initializer_list<Opcode> opcodes) {
  return std::ranges::any_of(computation.instructions, [&](const auto& instruction) {
    return IsAmong(instruction->opcode, opcodes);
  });
}

bool Occurs(const Module& module, std::initializer_list<Opcode> opcodes) {
  return std::ranges::any_of(
      module.computations, [&](const auto& computation) { return Occurs(*computation, opcodes); });
}

Instruction* CopyWithOperands(Builder& b, const Instruction& model, Instructions operands) {
  return b.computation().Add({.opcode = model.opcode,
                              .shape = model.shape,
                              .operands = std::move(operands),
                              .called = model.called,
                              .attributes = model.attributes,
                              .literal = model.literal,
                              .provenance = model.provenance,
                              .origin = model.origin});
}

Instruction* Inline(Builder& b, const Computation& callee, const Instructions& arguments) {
  Instructions copies;  // By the id of the original.
  copies.reserve(callee.instructions.size());
  for (const auto& original : callee.instructions) {
    if (original->opcode == Opcode::kParameter) {
      copies.push_back(arguments[original->integer(Attr::kIndex)]);
      continue;
    }
    Instructions operands = original->operands;
    for (Instruction*& operand : operands) operand = copies[operand->id];
    copies.push_back(CopyWithOperands(b, *original, std::move(operands)));
  }
  return copies[callee.root->id];
}

}  // namespace hlod
