// Removes what steers another compiler's schedule and means nothing for values. An asynchronous
// operation happens whole where it starts; copy, domain and add-dependency become their operand.
#include <utility>

#include "compiler/passes/boundary/boundary.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// A start's value is (operands, result, context...). Keeping that tuple lets the pair span a loop.
Instruction* StartNow(const Instruction& start, Opcode synchronous, Builder& b) {
  const std::vector<Shape>& parts = start.shape.elements;
  Instruction* operands = b.Tuple(start.operands);
  // A collective holds a lone operand as it is.
  if (!Compatible(operands->shape, parts[0])) operands = start.operands[0];
  Instructions elements = {
      operands, b.Add(synchronous, parts[1], start.operands, start.attributes, start.called)};
  for (size_t i = 2; i < parts.size(); ++i) elements.push_back(Zeros(b, parts[i]));
  return b.Tuple(std::move(elements));
}

Instruction* RemoveSchedulingOp(Instruction& instruction, Builder& b) {
  switch (instruction.opcode) {
    case Opcode::kAllGatherStart:
      return StartNow(instruction, Opcode::kAllGather, b);
    case Opcode::kAsyncStart:
      return StartNow(instruction, Opcode::kCall, b);
    case Opcode::kCollectivePermuteStart:
      return StartNow(instruction, Opcode::kCollectivePermute, b);
    case Opcode::kCopyStart: {
      Instruction* value = instruction.operands[0];
      return b.Tuple({value, value, Zeros(b, instruction.shape.elements[2])});
    }
    case Opcode::kAllReduceStart:
      instruction.opcode = Opcode::kAllReduce;
      return nullptr;
    case Opcode::kAllGatherDone:
    case Opcode::kAsyncDone:
    case Opcode::kCollectivePermuteDone:
    case Opcode::kCopyDone:
      return b.GetTupleElement(instruction.operands[0], 1);
    default:
      return instruction.operands[0];
  }
}

}  // namespace

Status RemoveSchedulingOps(Module& module) {
  return Rewrite(
      module,
      {Opcode::kAddDependency, Opcode::kAllGatherDone, Opcode::kAllGatherStart,
       Opcode::kAllReduceDone, Opcode::kAllReduceStart, Opcode::kAsyncDone, Opcode::kAsyncStart,
       Opcode::kAsyncUpdate, Opcode::kCollectivePermuteDone, Opcode::kCollectivePermuteStart,
       Opcode::kCopy, Opcode::kCopyDone, Opcode::kCopyStart, Opcode::kDomain},
      RemoveSchedulingOp);
}

}  // namespace hlod::passes
