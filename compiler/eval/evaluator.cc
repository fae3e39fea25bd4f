// Checks the arguments, and hands them to an interpreter.
#include "compiler/eval/evaluator.h"

#include <utility>

#include "compiler/eval/interpreter.h"

namespace hlod::eval {
namespace {

Status CheckValues(std::span<Instruction* const> expected, const std::vector<Literal>& values) {
  if (values.size() != expected.size()) {
    return InvalidArgument("expected {} arguments, not {}", expected.size(), values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!Compatible(values[i].shape(), expected[i]->shape)) {
      return InvalidArgument("argument {} is {}, but `{}` is {}", i, ToString(values[i].shape()),
                             expected[i]->name(), ToString(expected[i]->shape));
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Literal> Evaluate(const Module& module, std::vector<Literal> arguments,
                           const EvalLimits& limits) {
  RETURN_IF_ERROR(CheckValues(module.entry->parameters, arguments));
  const bool is_only_replica = module.replica_count == 1 && module.num_partitions == 1;
  return Interpreter(limits, is_only_replica).Run(*module.entry, std::move(arguments));
}

StatusOr<Literal> EvaluateInstruction(const Instruction& instruction, std::vector<Literal> operands,
                                      const EvalLimits& limits) {
  RETURN_IF_ERROR(CheckValues(instruction.operands, operands));
  return Interpreter(limits, /*is_only_replica=*/false).Run(instruction, std::move(operands));
}

}  // namespace hlod::eval
