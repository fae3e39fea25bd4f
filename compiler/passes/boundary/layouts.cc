// Layouts bear on a value only where its bytes are seen: in `bitcast`, in feeds and at the entry.
// There they become transposes, and after that they are dropped.
#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/launch/signature.h"
#include "compiler/passes/boundary/boundary.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

Dims MajorToMinor(const Shape& shape) {
  Dims order = shape.minor_to_major();
  std::ranges::reverse(order);
  return order;
}

// The row-major array with the elements of `shape` in the order of its layout.
Shape PhysicalShape(const Shape& shape) {
  return Shape::Array(shape.type, Pick(shape.dims, MajorToMinor(shape)));
}

Instruction* ToPhysical(Builder& b, Instruction* logical, const Shape& shape) {
  return b.Transpose(logical, MajorToMinor(shape));
}

Instruction* FromPhysical(Builder& b, Instruction* physical, const Shape& shape) {
  return b.Transpose(physical, InversePermutation(MajorToMinor(shape)));
}

// The type of the numbers that make up an element in memory.
Type StoredType(Type type) { return type == Type::kPred ? Type::kU8 : RealPart(type); }

// The same bytes as an array of `shape`, which is row-major.
StatusOr<Instruction*> Reinterpret(Builder& b, Instruction* x, const Shape& shape) {
  if (x->type() == shape.type && x->shape.element_count() == shape.element_count()) {
    return b.Reshape(x, shape.dims);
  }
  const Type from = StoredType(x->type());
  const Type to = StoredType(shape.type);
  x = b.Convert(Interleave(b, x), from);
  const int64_t count = x->shape.element_count();
  if (count * BitWidth(from) != Interleaved(shape).element_count() * BitWidth(to)) {
    return Unimplemented("the bitcast depends on padding or packing");
  }
  const int64_t parts = BitWidth(to) / BitWidth(from);
  x = b.BitcastConvert(b.Reshape(x, parts > 1 ? Dims{count / parts, parts} : Dims{count}), to);
  return b.Convert(Deinterleave(b, b.Reshape(x, Interleaved(shape).dims), shape), shape.type);
}

StatusOr<Instruction*> ExpandBitcast(Instruction& bitcast, Builder& b) {
  Instruction* value = bitcast.operands[0];
  if (bitcast.shape.is_array()) {
    ASSIGN_OR_RETURN(
        value, Reinterpret(b, ToPhysical(b, value, value->shape), PhysicalShape(bitcast.shape)));
    value = FromPhysical(b, value, bitcast.shape);
  }
  // The copy keeps the layout for users that look at it.
  return b.Add(Opcode::kCopy, bitcast.shape, {value});
}

// Copies a feed's attributes, with the arrays of `data` for its layouts.
Attributes FeedAttributes(const Instruction& feed, const Shape& data) {
  Shape flat;
  for (const Shape* leaf : Leaves(data)) flat.elements.push_back(*leaf);
  return Attributes(feed.attributes).SetShapes(Attr::kOperandLayouts, {std::move(flat)});
}

Instruction* LowerInfeed(const Instruction& infeed, Builder& b) {
  const Shape& data = infeed.shape.elements[0];
  const std::vector<const Shape*> leaves = Leaves(data);
  Shape physical;
  for (const Shape* leaf : leaves) physical.elements.push_back(BufferShape(*leaf));
  Instruction* lowered = b.Add(Opcode::kInfeed, Shape::Tuple({physical, Shape::Token()}),
                               {NewToken(b)}, FeedAttributes(infeed, data));
  Instructions arrays = b.Untuple(b.GetTupleElement(lowered, 0));
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = FromBuffer(b, arrays[i], *leaves[i]);
  return Assemble(b, infeed.shape, arrays);
}

Instruction* LowerOutfeed(const Instruction& outfeed, Builder& b) {
  const std::vector<Shape>& declared = outfeed.attributes.shapes(Attr::kOperandLayouts);
  const Shape& data = declared.empty() ? outfeed.operands[0]->shape : declared[0];
  const std::vector<const Shape*> leaves = Leaves(data);
  Instructions arrays = TakeApart(b, outfeed.operands[0]);
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = ToBuffer(b, arrays[i], *leaves[i]);
  return b.Add(Opcode::kOutfeed, Shape::Token(), {b.Tuple(arrays), NewToken(b)},
               FeedAttributes(outfeed, data));
}

void DropLayout(Shape& shape) {
  shape.layout.clear();
  shape.layout_properties.clear();
  for (Shape& element : shape.elements) DropLayout(element);
}

}  // namespace

Shape BufferShape(const Shape& shape) {
  if (!IsPacked(shape)) return PhysicalShape(shape);
  return Shape::Array(Type::kU8, {static_cast<int64_t>(BufferBytes(shape))});
}

Instruction* ToBuffer(Builder& b, Instruction* logical, const Shape& shape) {
  Instruction* physical = ToPhysical(b, logical, shape);
  if (!IsPacked(shape)) return physical;
  const Dims bytes = {BufferShape(shape).dims[0], 8 / BitWidth(shape.type)};
  const int64_t count = shape.element_count();
  Instruction* whole = b.PadInDim(b.Reshape(physical, {count}), b.Scalar(shape.type, 0), 0, 0,
                                  Product(bytes) - count);
  return b.BitcastConvert(b.Reshape(whole, bytes), Type::kU8);
}

Instruction* FromBuffer(Builder& b, Instruction* buffer, const Shape& shape) {
  if (!IsPacked(shape)) return FromPhysical(b, buffer, shape);
  Instruction* whole = b.BitcastConvert(buffer, shape.type);
  whole = b.Reshape(whole, {whole->shape.element_count()});
  Instruction* elements = b.SliceInDim(whole, 0, 0, shape.element_count());
  return FromPhysical(b, b.Reshape(elements, PhysicalShape(shape).dims), shape);
}

Status ExpandBitcasts(Module& module) { return Rewrite(module, {Opcode::kBitcast}, ExpandBitcast); }

Status LowerFeeds(Module& module) {
  return Rewrite(module, {Opcode::kInfeed, Opcode::kOutfeed}, [](Instruction& feed, Builder& b) {
    return feed.opcode == Opcode::kInfeed ? LowerInfeed(feed, b) : LowerOutfeed(feed, b);
  });
}

Status DropLayouts(Module& module) {
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) DropLayout(instruction->shape);
  }
  return OkStatus();
}

}  // namespace hlod::passes
