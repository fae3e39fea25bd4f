// The masks and sizes that the rules for dynamic dimensions share.
#include "compiler/rewrite/dynamic_rules.h"

#include <algorithm>

namespace hlod {

Padded Padded::Static(Instruction* data) {
  return {data, Instructions(CountDimensions(data->shape))};
}

bool Padded::is_dynamic() const {
  return std::ranges::any_of(sizes, [](const Instruction* size) { return size != nullptr; });
}

Instruction* Padded::SizeOrBound(Builder& b, int64_t dimension) const {
  return sizes[dimension] ? sizes[dimension] : b.Index(data->dims()[dimension]);
}

int64_t CountDimensions(const Shape& shape) {
  int64_t count = shape.rank();
  for (const Shape& element : shape.elements) count += CountDimensions(element);
  return count;
}

Instruction* DynamicOp::Emit() const {
  Shape shape = op.shape;
  for (Shape* leaf : MutableLeaves(shape)) leaf->dynamic_dims.clear();
  Instructions data;
  for (const Padded& operand : operands) data.push_back(operand.data);
  Instruction* copy = b.Add(op.opcode, std::move(shape), std::move(data), op.attributes, called);
  copy->literal = op.literal;
  return copy;
}

Padded DynamicOp::EmitWithSizes(const Instructions& sizes) const {
  Padded result = {Emit()};
  for (size_t leaves = Leaves(op.shape).size(); leaves > 0; --leaves) {
    result.sizes.insert(result.sizes.end(), sizes.begin(), sizes.end());
  }
  return result;
}

Instructions DynamicOp::CommonSizes(size_t first, size_t count) const {
  Instructions common;
  for (const Padded& operand : std::span(operands).subspan(first, count)) {
    common.resize(std::max(common.size(), operand.sizes.size()));
    for (size_t d = 0; d < operand.sizes.size(); ++d) {
      if (!common[d]) common[d] = operand.sizes[d];
    }
  }
  return common;
}

Status DynamicOp::Unsupported(std::string_view what) const {
  return WithHint(Unimplemented("`{}` does not support {}", Name(op.opcode), what),
                  "pass the operand through the custom call `PadToStatic` first");
}

Instruction* InBounds(Builder& b, const Dims& dims, const Instructions& sizes) {
  Instruction* inside = nullptr;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (!sizes[d]) continue;
    Instruction* position = b.Iota(Type::kS32, dims, d);
    Instruction* below = b.Lt(position, b.Broadcast(sizes[d], dims));
    inside = inside ? b.And(inside, below) : below;
  }
  return inside;
}

Instruction* FillTails(Builder& b, Instruction* x, const Instructions& sizes, const Dims& along,
                       Instruction* fill) {
  Instructions chosen(sizes.size());
  for (const int64_t d : along) chosen[d] = sizes[d];
  Instruction* inside = InBounds(b, x->dims(), chosen);
  return inside ? b.Select(inside, x, b.Broadcast(fill, x->dims())) : x;
}

Instruction* ClampIndex(Builder& b, Instruction* index, Instruction* limit) {
  if (index->type() == Type::kU64) index = b.Min(index, b.IntegerLike(index, INT64_MAX));
  Instruction* below = b.Min(b.Convert(index, Type::kS64), limit);
  return b.Max(below, b.Like(below, 0));
}

}  // namespace hlod
