// Collectives, for a replica that has only itself to talk to.
#include <algorithm>
#include <utility>

#include "compiler/eval/elements/strided.h"
#include "compiler/eval/interpreter.h"
#include "compiler/eval/ops.h"
#include "support/diagnostic.h"

namespace hlod::eval {
namespace {

Status DependsOnAnotherReplica() {
  return WithHint(InvalidArgument("the result is not a constant: it depends on another replica"),
                  "compile the module with --replicas and run it with hlo-run");
}

bool NamesAnotherReplica(const Operation& op) {
  const auto is_other = [](int64_t id) { return id != 0; };
  // An all-to-all has an operand for each member.
  return (op.instruction.opcode == Opcode::kAllToAll && op.operands.size() > 1) ||
         std::ranges::any_of(op.list(Attr::kReplicaIds), is_other) ||
         std::ranges::any_of(op.list(Attr::kSourceTargetPairs), is_other);
}

// What the replica sent, in the form that `shape` has.
Literal Echo(const Operation& op, const Shape& shape) {
  const bool is_list = shape.is_tuple() && !Compatible(op.operands[0].shape(), shape);
  return is_list ? Literal::Tuple(op.operands) : op.operands[0];
}

// A replica that nobody sends to receives zeros.
Literal Permute(const Operation& op, const Shape& shape) {
  return op.list(Attr::kSourceTargetPairs).empty() ? Literal::Zeros(shape) : Echo(op, shape);
}

// The operands are input, output, input offsets, send sizes, output offsets and receive sizes.
Literal RaggedAllToAll(Operation& op) {
  const Literal& input = op.operands[0];
  Literal output = std::move(op.operands[1]);
  const int64_t row = output.element_count() / output.dims()[0];
  for (int64_t i = 0; i < op.operands[2].element_count(); ++i) {
    const int64_t from = std::clamp<int64_t>(op.operands[2].IntegerAt(i), 0, input.dims()[0]);
    const int64_t to = std::clamp<int64_t>(op.operands[4].IntegerAt(i), 0, output.dims()[0]);
    const int64_t rows = std::clamp<int64_t>(
        op.operands[3].IntegerAt(i), 0, std::min(input.dims()[0] - from, output.dims()[0] - to));
    CopyBox(Dims{rows * row}, input, {from * row, {1}}, output, {to * row, {1}});
  }
  return output;
}

Literal RunAlone(Operation& op) {
  const Shape& shape = op.instruction.shape;
  if (op.flag(Attr::kHasDynamicRoot)) op.operands.pop_back();
  switch (op.instruction.opcode) {
    case Opcode::kPartitionId:
    case Opcode::kReplicaId:
      return Literal::Zeros(shape);
    case Opcode::kAllGatherStart:
      return op.InFlight({Echo(op, shape.elements[0]), Echo(op, shape.elements[1])});
    case Opcode::kCollectivePermute:
      return Permute(op, shape);
    case Opcode::kCollectivePermuteStart:
      return op.InFlight({Echo(op, shape.elements[0]), Permute(op, shape.elements[1])});
    case Opcode::kRaggedAllToAll:
      return RaggedAllToAll(op);
    default:
      return Echo(op, shape);
  }
}

}  // namespace

StatusOr<Literal> EvalCollective(Operation& op) {
  if (!op.interpreter.is_only_replica() || NamesAnotherReplica(op))
    return DependsOnAnotherReplica();
  Literal result = RunAlone(op);
  // Without replica groups, only the shape tells that an all-gather expects others.
  if (!Compatible(result.shape(), op.instruction.shape)) return DependsOnAnotherReplica();
  return result;
}

}  // namespace hlod::eval
