// Copies arrays between a step's buffers and literals.
#include "gpu/emulator/libraries/library_arrays.h"

#include <cstring>
#include <limits>
#include <utility>

#include "compiler/eval/evaluator.h"

namespace hlod::emulator {
namespace {

HostSpan Prefix(HostSpan buffer, const Shape& shape) {
  buffer.bytes = shape.byte_size();
  return buffer;
}

}  // namespace

StatusOr<Literal> LoadArray(const HostSpan& buffer, const Shape& shape) {
  const HostSpan array = Prefix(buffer, shape);
  if (const uint64_t undefined = array.FirstUndefined(); undefined < array.bytes) {
    return Internal("byte {} of its operand {} was never written", undefined, ToString(shape));
  }
  return FromBytesInLayout(shape.type, shape.dims, shape.minor_to_major(),
                           {reinterpret_cast<const char*>(array.data), array.bytes});
}

void StoreArray(const HostSpan& buffer, const Shape& shape, const Literal& array) {
  const std::string bytes = BytesInLayout(array, shape.minor_to_major());
  std::memcpy(buffer.data, bytes.data(), bytes.size());
  Prefix(buffer, shape).Mark(ByteState::kDefined);
}

StatusOr<std::vector<Literal>> EvaluateOperation(Opcode opcode, Attributes attributes,
                                                 std::vector<Literal> operands, Shape result) {
  for (Shape* leaf : MutableLeaves(result)) leaf->layout.clear();
  Instruction operation = {
      .opcode = opcode, .shape = std::move(result), .attributes = std::move(attributes)};
  std::vector<Instruction> sources(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    sources[i].shape = operands[i].shape();
    operation.operands.push_back(&sources[i]);
  }
  ASSIGN_OR_RETURN(
      Literal value,
      eval::EvaluateInstruction(operation, std::move(operands),
                                eval::EvalLimits::OfWork(std::numeric_limits<int64_t>::max())));
  if (value.shape().is_tuple()) return std::move(value).TakeElements();
  return std::vector<Literal>{std::move(value)};
}

}  // namespace hlod::emulator
