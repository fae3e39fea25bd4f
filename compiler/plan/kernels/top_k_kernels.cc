// Describes top-k as a sort by key.
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/sort_by_key.h"

namespace hlod::plan {

DraftSequence TopKKernels(const Scope& scope, const Instruction& top_k) {
  const Instruction& array = *top_k.operands[0];
  const Axis axis = Axis::Of(array.dims(), {array.shape.rank() - 1});
  const auto value = [&](KernelBuilder& builder, const Index& row, const Index& place) {
    return builder.FlatElement(array, row * axis.along + place);
  };
  const auto position = [](KernelBuilder& builder, const Index&, const Index& place) {
    return builder.graph().IndexValue(place);
  };
  const auto key = [&](Graph& graph, std::span<const NodeId> parts) {
    const SortKey ascending = KeyOf(graph, parts[0]);
    return std::vector{top_k.flag(Attr::kLargest) ? Reversed(graph, ascending) : ascending};
  };
  const BufferIds& results = scope.BuffersOf(top_k);
  const int64_t k = top_k.integer(Attr::kK);
  return KeyedSortKernels(
      scope, {.axis = axis,
              .parts = {{array.type(), value, results[0]}, {Type::kS32, position, results[1]}},
              .key = key,
              .kept = k,
              .result_length = k});
}

}  // namespace hlod::plan
