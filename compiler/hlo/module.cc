// Adds to and copies modules, finds their effects, and places errors at instructions.
#include "compiler/hlo/module.h"

#include <algorithm>

#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {
namespace {

// The line that made the instruction. A proto has no places, and one in generated text says little.
std::string SourceOf(const Provenance& provenance) {
  const std::string file = Printable(provenance.source_file);
  return file.empty() ? "" : fmt::format(" from {}:{}", file, provenance.source_line);
}

}  // namespace

Instruction* Computation::Add(Instruction instruction) {
  instruction.id = static_cast<int32_t>(instructions.size());
  Instruction* added =
      instructions.emplace_back(std::make_unique<Instruction>(std::move(instruction))).get();
  if (added->opcode == Opcode::kParameter) {
    const size_t number = added->integer(Attr::kIndex);
    if (parameters.size() <= number) parameters.resize(number + 1);
    parameters[number] = added;
  }
  return added;
}

Computation* Module::AddComputation(std::string name) {
  Computation* added = computations.emplace_back(std::make_unique<Computation>()).get();
  added->name = std::move(name);
  added->id = static_cast<int32_t>(computations.size()) - 1;
  return added;
}

Module WithoutComputations(const Module& module) {
  return {.name = module.name,
          .parameter_shapes = module.parameter_shapes,
          .result_shape = module.result_shape,
          .donations = module.donations,
          .replica_count = module.replica_count,
          .num_partitions = module.num_partitions,
          .has_program_shape = module.has_program_shape};
}

Module Clone(const Module& module) {
  Module clone = WithoutComputations(module);
  for (const auto& computation : module.computations) clone.AddComputation(computation->name);
  for (const auto& computation : module.computations) {
    Computation& target = *clone.computations[computation->id];
    const auto redirect = [&](std::vector<Instruction*>& list) {
      for (Instruction*& item : list) item = target.instructions[item->id].get();
    };
    for (const auto& instruction : computation->instructions) {
      Instruction* copy = target.Add(*instruction);
      redirect(copy->operands);
      redirect(copy->control_predecessors);
      for (Computation*& callee : copy->called) callee = clone.computations[callee->id].get();
    }
    if (computation->root) target.root = target.instructions[computation->root->id].get();
  }
  if (module.entry) clone.entry = clone.computations[module.entry->id].get();
  return clone;
}

std::vector<bool> ComputationsWithEffects(const Module& module) {
  std::vector<bool> effects(module.computations.size());
  for (const auto& computation : module.computations) {
    effects[computation->id] = std::ranges::any_of(
        computation->instructions,
        [&](const auto& instruction) { return HasEffect(*instruction, effects); });
  }
  return effects;
}

bool HasEffect(const Instruction& instruction, const std::vector<bool>& effects) {
  if (Has(instruction.opcode, kSideEffect)) return true;
  if (instruction.opcode == Opcode::kCustomCall && instruction.flag(Attr::kHasSideEffect)) {
    return true;
  }
  return std::ranges::any_of(instruction.called,
                             [&](const Computation* callee) { return effects[callee->id]; });
}

Status ErrorAt(const Instruction& instruction, const Status& error) {
  constexpr std::string_view kPrefix = "in `";
  // An error from a callee already names the instruction that is at fault.
  if (error.ok() || Message(error).starts_with(kPrefix)) return error;
  const Provenance& from = instruction.provenance;
  if (from.name.empty()) return At(from.location, error);
  return At(from.location,
            Within(fmt::format("{}{}`{}", kPrefix, from.name, SourceOf(from)), error));
}

}  // namespace hlod
