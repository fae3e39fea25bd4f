// Holds each instruction to its shape rule, and the entry to the program's signature.
#include "compiler/hlo/verifier.h"

#include <algorithm>
#include <vector>

#include "compiler/hlo/shape_rules.h"

namespace hlod {
namespace {

constexpr int kMaxRank = 1000;

Status VerifyShape(const Shape& shape) {
  for (const Shape& element : shape.elements) RETURN_IF_ERROR(VerifyShape(element));
  REQUIRE(shape.is_array() || shape.dims.empty(), "a {} has no dimensions", Name(shape.type));
  if (shape.rank() > kMaxRank) {
    return ResourceExhausted("an array has {} dimensions; the limit is {}", shape.rank(), kMaxRank);
  }
  // An empty array is held to the limit too, since a reduction can drop its zero.
  int64_t bytes = std::max(ByteWidth(shape.type), 1);
  for (const int64_t size : shape.dims) {
    REQUIRE(size >= 0 || size == kUnbounded, "{} has a negative size", ToString(shape));
    REQUIRE(
        !__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) && bytes <= kMaxExtent,
        "{} is too large", ToString(shape));
  }
  REQUIRE(shape.layout.empty() || IsPermutation(shape.layout, shape.rank()),
          "the layout {{{}}} does not fit {}", Join(shape.layout), ToString(shape));
  if (shape.dynamic_dims.empty()) return OkStatus();
  return CheckDimensions("the dynamic dimensions", shape.dynamic_dims, shape.rank());
}

// Whether `item` is in `list` at the position that its id gives, and that is before `end`.
template <typename T>
bool IsPlaced(const T* item, const std::vector<std::unique_ptr<T>>& list, size_t end) {
  return item != nullptr && static_cast<size_t>(item->id) < end && list[item->id].get() == item;
}

// Readers cannot get this wrong, so a failure is a fault of a pass.
Status VerifyLinks(const Module& module, const Computation& computation, const Instruction& op) {
  for (const auto* list : {&op.operands, &op.control_predecessors}) {
    for (const Instruction* earlier : *list) {
      if (!IsPlaced(earlier, computation.instructions, op.id)) {
        return Internal("an operand does not come earlier in `{}`", computation.name);
      }
    }
  }
  for (const Computation* callee : op.called) {
    if (!IsPlaced(callee, module.computations, computation.id)) {
      return Internal("a callee does not come before `{}`", computation.name);
    }
  }
  return OkStatus();
}

Status VerifyInstruction(const Computation& computation, const Instruction& op) {
  RETURN_IF_ERROR(VerifyShape(op.shape));
  for (const Shape& shape : op.attributes.shapes(Attr::kOperandLayouts)) {
    RETURN_IF_ERROR(VerifyShape(shape));
  }
  if (op.opcode == Opcode::kParameter) {
    const uint64_t number = op.integer(Attr::kIndex);
    REQUIRE(number < computation.parameters.size() && computation.parameters[number] == &op,
            "`{}` has two parameters numbered {}", computation.name, number);
  }
  ASSIGN_OR_RETURN(const Shape inferred, InferShape(op));
  REQUIRE(Compatible(inferred, op.shape), "`{}` gives {}, but the result is declared as {}",
          Name(op.opcode), ToString(inferred), ToString(op.shape));
  return OkStatus();
}

Status VerifyComputation(const Module& module, const Computation& computation) {
  const auto& instructions = computation.instructions;
  REQUIRE(!instructions.empty(), "`{}` has no instructions", computation.name);
  if (!IsPlaced(computation.root, instructions, instructions.size())) {
    return Internal("the root of `{}` is not one of its instructions", computation.name);
  }
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& op = *instructions[i];
    if (op.id != i) return Internal("`{}` is not numbered in order", computation.name);
    Status status = VerifyLinks(module, computation, op);
    if (status.ok()) status = VerifyInstruction(computation, op);
    if (!status.ok()) return ErrorAt(op, status);
  }
  const auto missing = std::ranges::find(computation.parameters, nullptr);
  if (missing == computation.parameters.end()) return OkStatus();
  const Status error = WithHint(InvalidArgument("`{}` has no parameter {}", computation.name,
                                                missing - computation.parameters.begin()),
                                "parameters are numbered from 0 without gaps");
  return computation.parameters.back() ? ErrorAt(*computation.parameters.back(), error) : error;
}

Status VerifyProgramShape(const Module& module) {
  for (const Shape& shape : module.parameter_shapes) RETURN_IF_ERROR(VerifyShape(shape));
  RETURN_IF_ERROR(VerifyShape(module.result_shape));
  const Status status = CheckSignature(*module.entry, module.parameter_shapes, module.result_shape);
  return At(module.entry->root->provenance.location,
            WithHint(status, "`entry_computation_layout` must agree with the entry computation"));
}

Status VerifyDonations(const Module& module) {
  const Shape parameters = Shape::Tuple(module.parameter_shapes);
  const std::vector<const Shape*> inputs = Leaves(parameters);
  const std::vector<const Shape*> outputs = Leaves(module.result_shape);
  std::vector<bool> donated(inputs.size());
  std::vector<bool> aliased(outputs.size());
  for (const auto [input, output] : module.donations) {
    REQUIRE(input >= 0 && input < std::ssize(inputs), "there is no argument {} to donate", input);
    REQUIRE(!donated[input], "argument {} is donated twice", input);
    donated[input] = true;
    if (output == -1) continue;
    REQUIRE(output >= 0 && output < std::ssize(outputs), "there is no result {} to alias", output);
    REQUIRE(!aliased[output], "result {} aliases two arguments", output);
    aliased[output] = true;
    REQUIRE(inputs[input]->byte_size() == outputs[output]->byte_size(),
            "result {}, {}, cannot take the place of argument {}, {}", output,
            ToString(*outputs[output]), input, ToString(*inputs[input]));
  }
  return OkStatus();
}

}  // namespace

Status Verify(const Module& module) {
  const auto& computations = module.computations;
  REQUIRE(IsPlaced(module.entry, computations, computations.size()),
          "the module has no entry computation");
  REQUIRE(module.replica_count >= 1 && module.num_partitions >= 1,
          "replica_count={} and num_partitions={} must be positive", module.replica_count,
          module.num_partitions);
  for (size_t i = 0; i < computations.size(); ++i) {
    if (computations[i]->id != i) return Internal("the computations are not numbered in order");
    RETURN_IF_ERROR(VerifyComputation(module, *computations[i]));
  }
  RETURN_IF_ERROR(VerifyProgramShape(module));
  return VerifyDonations(module);
}

}  // namespace hlod
