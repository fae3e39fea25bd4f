// Hands each operation to its library's rule, and builds the calls.
#include "compiler/passes/libraries/library_calls.h"

#include <utility>

#include "compiler/launch/library_call.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/libraries/library_rules.h"
#include "compiler/rewrite/callees.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {

Instructions CallLibrary(Builder& b, const launch::LibraryCall& call,
                         const LibraryOperands& operands) {
  Instructions arrays = operands.inputs;
  std::vector<Shape> shapes = operands.fresh;
  Attributes attributes = CallAttributes(call);
  if (operands.updated != nullptr) {
    attributes.SetList(Attr::kAliases, {operands.updated_position, std::ssize(arrays)});
    arrays.push_back(operands.updated);
    shapes.insert(shapes.begin() + operands.updated_position, operands.updated->shape);
  }
  Shape stored;
  for (const Shape& shape : shapes) stored.elements.push_back(Interleaved(shape));
  Instructions results = b.Untuple(
      b.Add(Opcode::kLibraryCall, std::move(stored),
            Each(arrays, [&](Instruction* x) { return Interleave(b, x); }), std::move(attributes)));
  for (size_t i = 0; i < results.size(); ++i) results[i] = Deinterleave(b, results[i], shapes[i]);
  return results;
}

Status UseLibraries(Module& module, const ModuleConfig& config, const Target& target) {
  const std::vector<bool> is_repeated =
      CalleesOf(module, [](const Instruction& caller) { return caller.opcode == Opcode::kWhile; });
  const auto rule = [&](Instruction& instruction, Builder& b) -> StatusOr<Instruction*> {
    const SolverSite site = {target, is_repeated[b.computation().id]};
    if (instruction.opcode == Opcode::kCustomCall) return SolverCallByLibrary(b, instruction, site);
    if (!config.libraries) return nullptr;
    if (instruction.opcode == Opcode::kFft) return FftByLibrary(b, instruction, target.sm);
    if (instruction.opcode == Opcode::kCholesky) return CholeskyByLibrary(b, instruction, site);
    return TriangularSolveByLibrary(b, instruction, site);
  };
  return Rewrite(module,
                 {Opcode::kFft, Opcode::kCholesky, Opcode::kTriangularSolve, Opcode::kCustomCall},
                 rule);
}

}  // namespace hlod::passes
