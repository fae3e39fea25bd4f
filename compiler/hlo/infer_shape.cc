// Applies an operation's shape rule, after the checks that all of them need.
#include <algorithm>

#include "compiler/hlo/shape_rules.h"
#include "compiler/hlo/verifier.h"

namespace hlod {
namespace {

bool IsUnbounded(const Shape& shape) {
  return Contains(shape.dims, kUnbounded) || std::ranges::any_of(shape.elements, IsUnbounded);
}

// Sizes cannot be checked against `?`. RemoveDynamicDimensions refuses such a module.
bool TouchesUnbounded(const Instruction& op) {
  if (IsUnbounded(op.shape)) return true;
  return op.opcode != Opcode::kGetTupleElement &&
         std::ranges::any_of(op.operands,
                             [](const Instruction* x) { return IsUnbounded(x->shape); });
}

}  // namespace

StatusOr<Shape> InferShape(const Instruction& instruction) {
  const OpInfo& op = Info(instruction.opcode);
  const int64_t operands = std::ssize(instruction.operands);
  const int64_t callees = std::ssize(instruction.called);
  REQUIRE(op.arity == kVariadic || operands == op.arity, "`{}` takes {} operand{}, not {}", op.name,
          op.arity, op.arity == 1 ? "" : "s", operands);
  REQUIRE(op.callees == kVariadic || callees == op.callees, "`{}` calls {} computation{}, not {}",
          op.name, op.callees, op.callees == 1 ? "" : "s", callees);
  if (!Has(op.opcode, kTakesAnything)) {
    REQUIRE(operands > 0 || op.arity == 0, "`{}` has no operands", op.name);
    for (const Instruction* operand : instruction.operands) {
      REQUIRE(operand->shape.is_array(), "`{}` takes arrays, but `{}` is {}", op.name,
              operand->name(), ToString(operand->shape));
    }
  }
  if (TouchesUnbounded(instruction)) return instruction.shape;
  return op.infer != nullptr ? op.infer(instruction) : InferElementwise(instruction);
}

}  // namespace hlod
