// Flattens tuples, and recognises splats and elementwise operations.
#include "compiler/rewrite/values.h"

#include <utility>

namespace hlod {
namespace {

void AppendArrays(Builder& b, Instruction* value, Instructions& arrays) {
  if (value->shape.is_array()) arrays.push_back(value);
  for (size_t i = 0; i < value->shape.elements.size(); ++i) {
    AppendArrays(b, b.GetTupleElement(value, i), arrays);
  }
}

Instruction* AssembleFrom(Builder& b, const Shape& shape, Instructions::const_iterator& next) {
  if (shape.is_array()) return *next++;
  if (!shape.is_tuple()) return NewToken(b);
  Instructions elements;
  for (const Shape& element : shape.elements) elements.push_back(AssembleFrom(b, element, next));
  return b.Tuple(std::move(elements));
}

}  // namespace

const Literal* SplatOf(const Instruction& value) {
  const Instruction& source = value.opcode == Opcode::kBroadcast ? *value.operands[0] : value;
  const bool is_scalar_constant =
      source.opcode == Opcode::kConstant && source.shape.is_array() && source.dims().empty();
  return is_scalar_constant ? source.literal.get() : nullptr;
}

bool IsElementwise(const Instruction& instruction) {
  return Has(instruction.opcode, kElementwise) ||
         (instruction.opcode == Opcode::kBitcastConvert &&
          instruction.dims() == instruction.operands[0]->dims());
}

bool IsEmptyArray(const Shape& shape) { return Contains(shape.dims, 0); }

Dims NonUnitDims(const Dims& dims) {
  Dims kept;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    if (dims[d] != 1) kept.push_back(d);
  }
  return kept;
}

Instructions TakeApart(Builder& b, Instruction* value) {
  Instructions arrays;
  AppendArrays(b, value, arrays);
  return arrays;
}

Instruction* Assemble(Builder& b, const Shape& shape, const Instructions& arrays) {
  auto next = arrays.begin();
  return AssembleFrom(b, shape, next);
}

Instruction* Widen(Builder& b, Instruction* value, Type type) {
  const Literal* scalar = SplatOf(*value);
  if (!scalar || value->type() == type) return b.Convert(value, type);
  return b.Full(type, value->dims(), scalar->DoubleAt(0));
}

Instruction* NewToken(Builder& b) { return b.Add(Opcode::kAfterAll, Shape::Token(), {}); }

Instruction* Zeros(Builder& b, const Shape& shape) {
  Instructions arrays;
  for (const Shape* leaf : Leaves(shape)) {
    arrays.push_back(IsEmptyArray(*leaf)
                         ? b.Constant(Literal::Zeros(Shape::Array(leaf->type, leaf->dims)))
                         : b.Full(leaf->type, leaf->dims, 0));
  }
  return Assemble(b, shape, arrays);
}

Instructions Each(const Instructions& values,
                  absl::FunctionRef<Instruction*(Instruction*)> function) {
  Instructions results;
  results.reserve(values.size());
  for (Instruction* value : values) results.push_back(function(value));
  return results;
}

Instructions OperandRange(const Instruction& instruction, size_t first, size_t count) {
  const auto begin = instruction.operands.begin() + first;
  return {begin, begin + count};
}

Instructions Joined(Instructions first, const Instructions& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace hlod
