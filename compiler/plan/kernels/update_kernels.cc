// Builds the kernels that update memory in place: scatters, and the generator's counter.
#include <algorithm>

#include "compiler/kernel/fusible.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/tiling.h"

namespace hlod::plan {
namespace {

// Adds the stores for one element of the updates. Unless they are atomic, nothing else may touch
// the same elements meanwhile.
void AddScatterStores(KernelBuilder& builder, const Scope& scope, const Instruction& scatter,
                      const Position& position, bool is_atomic) {
  const BufferIds& results = scope.BuffersOf(scatter);
  const auto [target, is_inside] = builder.IndexedPosition(scatter, position);
  const Index index = builder.indices().Flatten(target, scatter.operands[0]->dims());
  std::vector<NodeId> values;
  for (size_t i = 0; i < results.size() && !is_atomic; ++i) {
    values.push_back(builder.Load(results[i], scatter.operands[i]->type(), index, is_inside));
  }
  for (const Instruction* updates : std::span(scatter.operands).last(results.size())) {
    values.push_back(builder.Element(*updates, position));
  }
  if (!is_atomic) values = Apply(builder.graph(), *scatter.called[0], values);
  for (size_t i = 0; i < results.size(); ++i) {
    Store& store = builder.AddStore(results[i], index, values[i]);
    store.guard = is_inside;
    if (is_atomic) store.combiner = FunctionOf(builder.graph(), *scatter.called[0]);
  }
}

DraftStep SerialScatterKernel(const Scope& scope, const Instruction& scatter) {
  const Dims& dims = scatter.operands.back()->dims();
  const Dims& window_dims = scatter.list(Attr::kWindowDims);
  const Dims update_dims = OtherDims(dims.size(), window_dims);
  const SerialScatterSchedule schedule{Product(Pick(dims, update_dims)),
                                       Product(Pick(dims, window_dims))};
  KernelBuilder builder(scope, {schedule.updates, schedule.window});
  Position position(dims.size());
  const auto spread = [&](int variable, const Dims& over) {
    const Position part = builder.indices().Unflatten(builder.variable(variable), Pick(dims, over));
    for (size_t i = 0; i < over.size(); ++i) position[over[i]] = part[i];
  };
  spread(0, update_dims);
  spread(1, window_dims);
  AddScatterStores(builder, scope, scatter, position, false);
  builder.kernel().schedule = schedule;
  builder.kernel().threads = std::min<int64_t>(schedule.window, scope.target.max_threads_per_block);
  return std::move(builder).Finish();
}

}  // namespace

DraftStep ScatterKernel(const Scope& scope, const Instruction& scatter) {
  const Shape& updates = scatter.operands.back()->shape;
  const int64_t elements = updates.element_count();
  const int64_t window = Product(Pick(updates.dims, scatter.list(Attr::kWindowDims)));
  const bool may_collide = elements > window && !scatter.flag(Attr::kUniqueIndices);
  if (may_collide && (UpdatedOperands(scatter).size() > 1 || ByteWidth(updates.type) > 8)) {
    return SerialScatterKernel(scope, scatter);
  }
  KernelBuilder builder(scope, {elements});
  AddScatterStores(builder, scope, scatter,
                   builder.indices().Unflatten(builder.variable(0), updates.dims), may_collide);
  TileElementwise(builder.kernel(), elements, scope.target);
  return std::move(builder).Finish();
}

DraftStep RngStateKernel(const Scope& scope, const Instruction& instruction) {
  KernelBuilder builder(scope, {1});
  Graph& graph = builder.graph();
  const BufferId state = scope.draft.RngState(2 * sizeof(uint64_t));
  const NodeId low = builder.Load(state, Type::kU64, 0);
  const NodeId high = builder.Load(state, Type::kU64, 1);
  const NodeId sum = graph.Binary(Opcode::kAdd, low,
                                  graph.Constant(Type::kU64, instruction.integer(Attr::kDelta)));
  const NodeId carry = graph.Convert(graph.Compare(Direction::kLt, sum, low), Type::kU64);
  builder.AddStore(scope.BufferOf(instruction), 0, low);
  builder.AddStore(scope.BufferOf(instruction), 1, high);
  builder.AddStore(state, 0, sum);
  builder.AddStore(state, 1, graph.Binary(Opcode::kAdd, high, carry));
  TileElementwise(builder.kernel(), 1, scope.target);
  return std::move(builder).Finish();
}

}  // namespace hlod::plan
