// Carries a position back through each kind of view.
#include "compiler/kernel/views.h"

#include <algorithm>

namespace hlod {
namespace {

// Handles each run of dimensions that the reshape regroups by itself, which keeps the rest simple.
Position ReshapedPosition(const Dims& from, const Dims& to, const Position& position,
                          IndexPool& indices) {
  Position result;
  result.reserve(to.size());
  for (size_t f = 0, t = 0; f < from.size() && t < to.size();) {
    size_t f_end = f + 1;
    size_t t_end = t + 1;
    for (int64_t have = from[f], want = to[t]; have != want;) {
      have < want ? have *= from[f_end++] : want *= to[t_end++];
    }
    const Index flat = indices.Flatten(std::span(position).subspan(f, f_end - f),
                                       std::span(from).subspan(f, f_end - f));
    std::ranges::move(indices.Unflatten(flat, std::span(to).subspan(t, t_end - t)),
                      back_inserter(result));
    f = f_end;
    t = t_end;
  }
  result.resize(to.size());
  return result;
}

}  // namespace

bool IsView(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kViews[] = {kBroadcast, kReshape, kReverse, kSlice, kTranspose, kWindows};
  return std::ranges::find(kViews, instruction.opcode) != std::end(kViews);
}

Position ViewedPosition(const Instruction& view, const Position& position, IndexPool& indices) {
  const Dims& dims = view.operands[0]->dims();
  if (view.opcode == Opcode::kReshape)
    return ReshapedPosition(view.dims(), dims, position, indices);
  const Dims& listed = view.list(Attr::kDimensions);
  Position viewed(dims.size());
  for (size_t d = 0; d < dims.size(); ++d) {
    switch (view.opcode) {
      case Opcode::kBroadcast:
        if (dims[d] > 1) viewed[d] = position[listed[d]];
        break;
      case Opcode::kReverse:
        viewed[d] = Contains(listed, d) ? dims[d] - 1 - position[d] : position[d];
        break;
      case Opcode::kSlice:
        viewed[d] =
            position[d] * view.list(Attr::kSliceStrides)[d] + view.list(Attr::kSliceStarts)[d];
        break;
      case Opcode::kTranspose:
        viewed[listed[d]] = position[d];
        break;
      default:
        viewed[d] = position[d] * view.list(Attr::kWindowStride)[d] +
                    position[dims.size() + d] * view.list(Attr::kWindowDilation)[d];
    }
  }
  return viewed;
}

const Instruction& SkipReshapes(const Instruction& value) {
  const Instruction* base = &value;
  while (base->opcode == Opcode::kReshape) base = base->operands[0];
  return *base;
}

Axis Axis::Of(const Dims& dims, const Dims& dimensions) {
  Axis axis;
  for (size_t d = 0; d < dims.size(); ++d) {
    (Contains(dimensions, d) ? axis.along : axis.along > 1 ? axis.inner : axis.outer) *= dims[d];
  }
  return axis;
}

Index Axis::Element(const Index& line, const Index& place, IndexPool& indices) const {
  const Position split = indices.Unflatten(line, Dims{outer, inner});
  return (split[0] * along + place) * inner + split[1];
}

}  // namespace hlod
