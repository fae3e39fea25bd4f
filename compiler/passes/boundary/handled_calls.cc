// Custom calls that are left to a handler of the program's caller. Each comes to take and give a
// flat tuple of physical arrays, with its launch::Call as its backend_config:
//   before:  (token[], f32[2,3]{0,1}) custom-call(t, x), backend_config={index = 0 : ui64}
//   after:   (f32[3,2]) custom-call(tuple(x)), custom_call_has_side_effect=true
// One that took or gave a token becomes an effect, which keeps its place among the others.
#include <string>
#include <utility>
#include <vector>

#include "compiler/launch/calls.h"
#include "compiler/launch/signature.h"
#include "compiler/passes/boundary/boundary.h"
#include "compiler/passes/libraries/library_rules.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using Values = google::protobuf::RepeatedPtrField<launch::Array>;

void Describe(const Shape& shape, Values& values) {
  if (!shape.is_tuple()) *values.Add() = DescribeArray(shape);
  for (const Shape& element : shape.elements) Describe(element, values);
}

// Where each array stands among the arrays and tokens.
Dims ArrayPositions(const Values& values) {
  Dims positions;
  for (int i = 0; i < values.size(); ++i) {
    if (!IsToken(values[i])) positions.push_back(i);
  }
  return positions;
}

// With the layouts in which the handler wants them.
Shape OperandShapes(const Instruction& call) {
  Shape shapes = Shape::Tuple(call.attributes.shapes(Attr::kOperandLayouts));
  if (!shapes.elements.empty()) return shapes;
  for (const Instruction* operand : call.operands) shapes.elements.push_back(operand->shape);
  for (Shape* leaf : MutableLeaves(shapes)) *leaf = Shape::Array(leaf->type, leaf->dims);
  return shapes;
}

StatusOr<launch::Call> DescribeCall(const Instruction& call, const Shape& operands) {
  launch::Call described;
  described.set_target(call.attributes.bytes(Attr::kCustomCallTarget));
  described.set_config(call.attributes.bytes(Attr::kBackendConfig));
  described.set_api_version(call.integer(Attr::kApiVersion));
  Describe(operands, *described.mutable_operands());
  Describe(call.shape, *described.mutable_results());

  const Dims operand_positions = ArrayPositions(described.operands());
  const Dims result_positions = ArrayPositions(described.results());
  const Dims& aliases = call.list(Attr::kAliases);
  for (size_t i = 0; i < aliases.size(); i += 2) {
    const int operand = static_cast<int>(operand_positions[aliases[i + 1]]);
    const int result = static_cast<int>(result_positions[aliases[i]]);
    if (AliasedResult(described, operand) || BufferBytes(ShapeOf(described.operands(operand))) !=
                                                 BufferBytes(ShapeOf(described.results(result)))) {
      return InvalidArgument("result {} of `{}` cannot have the memory of operand {}", result,
                             described.target(), operand);
    }
    launch::Call::Alias& alias = *described.add_aliases();
    alias.set_operand(operand);
    alias.set_result(result);
  }
  return described;
}

StatusOr<Instruction*> Lower(const Instruction& call, Builder& b) {
  if (!call.called.empty()) {
    return Unimplemented("the custom call `{}` has computations, which a handler cannot be given",
                         call.attributes.bytes(Attr::kCustomCallTarget));
  }
  const Shape operands = OperandShapes(call);
  ASSIGN_OR_RETURN(const launch::Call described, DescribeCall(call, operands));

  Instructions arrays;
  for (Instruction* operand : call.operands) arrays = Joined(arrays, TakeApart(b, operand));
  const std::vector<const Shape*> taken = Leaves(operands);
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = ToBuffer(b, arrays[i], *taken[i]);

  const std::vector<const Shape*> given = Leaves(call.shape);
  Shape physical;
  for (const Shape* leaf : given) physical.elements.push_back(BufferShape(*leaf));
  const bool has_tokens =
      described.operands_size() + described.results_size() != std::ssize(taken) + std::ssize(given);
  Instructions results = b.Untuple(
      b.Add(Opcode::kCustomCall, std::move(physical), {b.Tuple(std::move(arrays))},
            Attributes()
                .SetBytes(Attr::kCustomCallTarget, described.target())
                .SetBytes(Attr::kBackendConfig, described.SerializeAsString())
                .SetList(Attr::kAliases, call.list(Attr::kAliases))
                .Set(Attr::kHasSideEffect, has_tokens || call.flag(Attr::kHasSideEffect))));
  for (size_t i = 0; i < results.size(); ++i) results[i] = FromBuffer(b, results[i], *given[i]);
  return Assemble(b, call.shape, results);
}

}  // namespace

bool IsHandled(const Instruction& call, const ModuleConfig& config) {
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  return config.handlers.contains(target) && !IsSolverTarget(target);
}

Status LowerHandledCalls(Module& module, const ModuleConfig& config) {
  return Rewrite(module, {Opcode::kCustomCall},
                 [&](Instruction& call, Builder& b) -> StatusOr<Instruction*> {
                   return IsHandled(call, config) ? Lower(call, b) : nullptr;
                 });
}

}  // namespace hlod::passes
