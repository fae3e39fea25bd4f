// Makes every while and conditional take and give flat tuples of arrays, so that each array can be
// followed on its own. Operands and roots become `tuple` instructions, and parameters and results
// are used only by get-tuple-element. Tokens are left out: the order of the list orders effects.
#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

Shape Flat(const Shape& shape) {
  Shape flat;
  for (const Shape* leaf : Leaves(shape)) flat.elements.push_back(*leaf);
  return flat;
}

Status FlattenParameter(Module& module, Computation& callee) {
  return Rewrite(module, callee, [](Instruction& parameter, Builder& b) -> Instruction* {
    if (parameter.opcode != Opcode::kParameter) return nullptr;
    return Assemble(b, parameter.shape, b.Untuple(b.Parameter(0, Flat(parameter.shape))));
  });
}

void FlattenRoot(Module& module, Computation& callee) {
  Builder b(module, callee);
  b.MadeFrom(*callee.root);
  callee.root = b.Tuple(TakeApart(b, callee.root));
}

StatusOr<Instruction*> Flatten(Instruction& control, Builder& b) {
  const bool is_loop = control.opcode == Opcode::kWhile;
  for (Computation* callee : control.called) {
    RETURN_IF_ERROR(FlattenParameter(b.module(), *callee));
    if (!is_loop || callee != control.called[0]) FlattenRoot(b.module(), *callee);
  }
  Instructions operands = control.operands;
  for (size_t i = is_loop ? 0 : 1; i < operands.size(); ++i) {
    operands[i] = b.Tuple(TakeApart(b, operands[i]));
  }
  Instruction* flat = b.Add(control.opcode, Flat(control.shape), operands, {}, control.called);
  return Assemble(b, control.shape, b.Untuple(flat));
}

}  // namespace

Status FlattenControlFlow(Module& module) {
  return Rewrite(module, {Opcode::kWhile, Opcode::kConditional}, Flatten);
}

}  // namespace hlod::passes
