// Run-time sizes through reshapes, which keep the real elements in order and so may have to move
// them past the tails.
#include <algorithm>

#include "compiler/rewrite/dynamic_rules.h"

namespace hlod {
namespace {

// Dimensions of the operand and of the result that hold the same elements.
struct Group {
  Dims from;
  Dims to;
};

// Both have the same number of elements, which is not 0.
std::vector<Group> MatchDimensions(const Dims& from, const Dims& to) {
  std::vector<Group> groups;
  size_t i = 0;
  size_t j = 0;
  while (i < from.size() && j < to.size()) {
    Group group = {{static_cast<int64_t>(i)}, {static_cast<int64_t>(j)}};
    for (int64_t a = from[i++], b = to[j++]; a != b;) {
      if (a < b) {
        group.from.push_back(i);
        a *= from[i++];
      } else {
        group.to.push_back(j);
        b *= to[j++];
      }
    }
    groups.push_back(std::move(group));
  }
  if (groups.empty()) groups.emplace_back();
  for (; i < from.size(); ++i) groups.back().from.push_back(i);
  for (; j < to.size(); ++j) groups.back().to.push_back(j);
  return groups;
}

// Whether the real elements of `group` come before all of its padding.
bool IsPacked(const Dims& group, const Dims& dims, const Instructions& sizes) {
  bool is_major = true;
  for (const int64_t dim : group) {
    if (sizes[dim] && !is_major) return false;
    is_major = is_major && dims[dim] == 1;
  }
  return true;
}

// The dimension of the result that takes a group's run-time size.
StatusOr<int64_t> DynamicDimensionOf(const DynamicOp& d, const Group& group) {
  Dims declared;
  std::ranges::set_intersection(group.to, d.op.shape.dynamic_dims, std::back_inserter(declared));
  if (declared.size() > 1) {
    return WithHint(Unimplemented("the run-time size cannot be shared out among dimensions {{{}}}",
                                  Join(declared)),
                    "use `dynamic-reshape`");
  }
  if (!declared.empty()) return declared[0];
  const auto major = std::ranges::find_if(group.to, [&](int64_t i) { return d.op.dims()[i] > 1; });
  return major == group.to.end() ? group.to[0] : *major;
}

// Finds each element of the result by its place in the order of the real elements.
Instruction* Repack(Builder& b, const Padded& x, const Dims& dims, const Instructions& sizes) {
  const Type type = Product(dims) <= INT32_MAX ? Type::kS32 : Type::kS64;
  const auto everywhere = [&](Instruction* size, int64_t bound) {
    return b.Broadcast(size ? b.Convert(size, type) : b.Integer(type, bound), dims);
  };
  Instruction* place = everywhere(nullptr, 0);
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    Instruction* outer = b.Mul(place, everywhere(sizes[dim], dims[dim]));
    place = b.Add(outer, b.Iota(type, dims, dim));
  }
  Instruction* offset = everywhere(nullptr, 0);
  const Dims strides = RowMajorStrides(x.data->dims());
  for (int64_t dim = std::ssize(strides) - 1; dim >= 0; --dim) {
    Instruction* size = everywhere(x.sizes[dim], x.data->dims()[dim]);
    Instruction* coordinate = b.Rem(place, size);
    offset = b.Add(offset, b.Mul(coordinate, everywhere(nullptr, strides[dim])));
    place = b.Div(place, size);
  }
  return b.Add(Opcode::kGather, Shape::Array(x.data->type(), dims),
               {b.Reshape(x.data, {Product(dims)}), offset},
               Attributes()
                   .SetList(Attr::kCollapsedDims, {0})
                   .SetList(Attr::kIndexMap, {0})
                   .SetList(Attr::kSliceSizes, {1})
                   .Set(Attr::kIndexVectorDim, std::ssize(dims)));
}

}  // namespace

StatusOr<Padded> ResizeReshape(DynamicOp& d) {
  Builder& b = d.b;
  const Padded& x = d.operands[0];
  const Dims& dims = d.op.dims();
  if (dims.empty() || Product(dims) == 0) return Padded::Static(d.Emit());
  Instructions sizes(dims.size());
  bool moves = false;
  for (const Group& group : MatchDimensions(x.data->dims(), dims)) {
    if (std::ranges::none_of(group.from, [&](int64_t i) { return x.sizes[i]; })) continue;
    ASSIGN_OR_RETURN(const int64_t dim, DynamicDimensionOf(d, group));
    Instruction* count = b.Integer(Type::kS64, 1);
    for (const int64_t i : group.from) {
      count = b.Mul(count, b.Convert(x.SizeOrBound(b, i), Type::kS64));
    }
    const int64_t others = Product(Pick(dims, group.to)) / dims[dim];
    sizes[dim] = b.Convert(b.Div(count, b.Integer(Type::kS64, others)), Type::kS32);
    moves |= !IsPacked(group.from, x.data->dims(), x.sizes) || !IsPacked(group.to, dims, sizes);
  }
  return Padded{moves ? Repack(b, x, dims, sizes) : d.Emit(), sizes};
}

StatusOr<Padded> ResizeDynamicReshape(DynamicOp& d) {
  Builder& b = d.b;
  const Padded& x = d.operands[0];
  const Dims& dims = d.op.dims();
  Instructions sizes(dims.size());
  for (const int64_t dim : d.op.shape.dynamic_dims) {
    Instruction* zero = b.Index(0);
    sizes[dim] = b.Clamp(zero, d.operands[dim + 1].data, b.Index(dims[dim]));
  }
  const bool is_packed = IsPacked(Iota(x.data->shape.rank()), x.data->dims(), x.sizes) &&
                         IsPacked(Iota(std::ssize(dims)), dims, sizes);
  if (is_packed || Product(dims) == 0) return Padded{b.Reshape(x.data, dims), sizes};
  return Padded{Repack(b, x, dims, sizes), sizes};
}

}  // namespace hlod
