// Shapes from a plan's leaves, and the bytes that their slots take.
#include "compiler/launch/signature.h"

#include <algorithm>
#include <string>

#include "support/format.h"

namespace hlod {
namespace {

std::string PackedProperty(Type type) { return fmt::format("E({})", BitWidth(type)); }

}  // namespace

bool IsPacked(const Shape& array) {
  return array.type != Type::kPred && BitWidth(array.type) <= 4 &&
         array.layout_properties.find(PackedProperty(array.type)) != std::string::npos;
}

uint64_t BufferBytes(const Shape& array) {
  return IsPacked(array) ? CeilDiv(array.element_count(), 8 / BitWidth(array.type))
                         : array.byte_size();
}

launch::Array DescribeArray(const Shape& array) {
  launch::Array described;
  const Dims layout = array.minor_to_major();
  described.set_type(static_cast<uint32_t>(array.type));
  described.mutable_dims()->Add(array.dims.begin(), array.dims.end());
  described.mutable_minor_to_major()->Add(layout.begin(), layout.end());
  described.set_packed(IsPacked(array));
  return described;
}

Shape ShapeOf(const launch::Array& array) {
  Shape shape =
      Shape::Array(static_cast<Type>(array.type()), Dims(array.dims().begin(), array.dims().end()));
  if (!array.minor_to_major().empty()) {
    shape.SetLayout(Dims(array.minor_to_major().begin(), array.minor_to_major().end()));
  }
  if (array.packed()) shape.layout_properties = PackedProperty(shape.type);
  return shape;
}

Shape ShapeOf(const launch::Leaf& leaf) {
  Shape shape = ShapeOf(leaf.array());
  shape.dynamic_dims.assign(leaf.dynamic_dims().begin(), leaf.dynamic_dims().end());
  return shape;
}

std::vector<uint64_t> SlotBytes(const PlanLeaves& leaves) {
  std::vector<uint64_t> bytes;
  const auto set = [&](size_t slot, uint64_t size) {
    bytes.resize(std::max(bytes.size(), slot + 1));
    bytes[slot] = std::max(bytes[slot], size);
  };
  for (const launch::Leaf& leaf : leaves) {
    set(leaf.slot(), leaf.has_donor_slot() ? 0 : BufferBytes(ShapeOf(leaf)));
    if (!leaf.dynamic_dims().empty()) {
      set(leaf.slot() + 1, sizeof(int32_t) * leaf.array().dims_size());
    }
  }
  return bytes;
}

}  // namespace hlod
