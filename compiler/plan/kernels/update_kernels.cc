// Builds the kernels that update memory in place: scatters, and the generator's counter.
#include <algorithm>
#include <numeric>

#include "compiler/kernel/scatters.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/tiling.h"
#include "compiler/rewrite/reducer.h"

namespace hlod::plan {
namespace {

// Adds the stores for one element of the updates. Unless they are atomic, nothing else may touch
// the same elements meanwhile.
void AddScatterStores(KernelBuilder& builder, const Scope& scope, const Instruction& scatter,
                      const Index& number) {
  const bool is_atomic = CollisionsOf(scatter) == Collisions::kAtomic;
  const Position position = builder.indices().Unflatten(number, scatter.operands.back()->dims());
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

// Without vectors, a thread takes this many updates, so that their loads are in flight together.
constexpr int64_t kUpdatesInFlight = 4;

DraftStep BinsKernel(const Scope& scope, const Instruction& scatter, const Bins& bins,
                     Opcode reducer) {
  const Target& target = scope.target;
  KernelBuilder builder(scope, {bins.groups, bins.updates});
  AddScatterStores(builder, scope, scatter,
                   builder.variable(0) * bins.updates + builder.variable(1));
  Kernel& kernel = builder.kernel();
  const NodeId neutral = ConstantNode(kernel.graph, NeutralOf(reducer, scatter.type()));
  BinsSchedule schedule{.groups = bins.groups,
                        .updates = bins.updates,
                        .totals = bins.totals,
                        .window = std::min<int64_t>(WindowSize(scatter), kWarpSize),
                        .neutral = kernel.graph[neutral].immediate};
  // The threads of a window are in different banks only if they take neighbouring elements.
  const int64_t whole_vector = VectorLength(kernel, bins.groups * bins.updates, target);
  schedule.vector = schedule.window > 1 ? 1 : std::gcd(whole_vector, bins.updates);
  schedule.unroll = CeilDiv(std::min(whole_vector, kUpdatesInFlight), schedule.vector);

  kernel.threads = target.max_threads_per_block;
  const int64_t side_by_side = target.threads_per_multiprocessor / kernel.threads;
  const int64_t bytes = bins.totals * ByteWidth(scatter.type());
  const int64_t fitting = target.shared_bytes_per_block / bytes;
  const int64_t resident = target.multiprocessors * std::clamp<int64_t>(fitting, 1, side_by_side);
  // A block fills and pools no more slots than it has updates.
  const int64_t shares =
      std::clamp<int64_t>(bins.updates / std::max(bins.totals, kUpdatesInFlight * kernel.threads),
                          1, std::max<int64_t>(resident / bins.groups, 1));
  schedule.copies = PowerOfTwoAtMost(
      std::max<int64_t>(std::min({kWarpSize / schedule.window, fitting / side_by_side,
                                  bins.updates / shares / bins.totals}),
                        1));
  kernel.schedule = schedule;
  kernel.blocks = bins.groups * shares;
  kernel.dynamic_shared_bytes = schedule.copies * bytes;
  return std::move(builder).Finish();
}

DraftSequence LockedScatterKernels(const Scope& scope, const Instruction& scatter) {
  const int64_t elements = scatter.operands.back()->shape.element_count();
  KernelBuilder builder(scope, {elements});
  AddScatterStores(builder, scope, scatter, builder.variable(0));
  // So many that threads seldom wait for the lock of another element.
  const int64_t count =
      PowerOfTwoAtLeast(std::min({RoundUp(scatter.operands[0]->shape.element_count(), 2),
                                  4 * elements, 2 * scope.target.resident_threads()}));
  const BufferId locks = scope.draft.Temp(count * ByteWidth(Type::kU32));
  builder.Output(locks);
  Kernel& kernel = builder.kernel();
  kernel.schedule = LockedScatterSchedule{elements, count};
  kernel.threads = std::min(BlockThreads(scope.target), elements);
  kernel.blocks = CeilDiv(elements, kernel.threads);
  return {ZeroKernel(scope, locks), std::move(builder).Finish()};
}

// The updates come in runs of this many, which are aligned neighbours in the array too.
int64_t AlignedRun(const Instruction& scatter) {
  const Dims& array = scatter.operands[0]->dims();
  const Dims& updates = scatter.operands.back()->dims();
  const int64_t last = std::ssize(array) - 1;
  const bool is_row = Contains(scatter.list(Attr::kWindowDims), std::ssize(updates) - 1) &&
                      !Contains(scatter.list(Attr::kCollapsedDims), last) &&
                      !Contains(scatter.list(Attr::kOperandBatchingDims), last) &&
                      !Contains(scatter.list(Attr::kIndexMap), last);
  return is_row ? std::gcd(array.back(), updates.back()) : 1;
}

// Rows of updates go in vectors where the instruction takes those. Otherwise a warp's are still
// neighbours, which meet in few sectors.
void TileAtomics(Kernel& kernel, const Instruction& scatter, const Target& target) {
  const int64_t elements = scatter.operands.back()->shape.element_count();
  const Atomic atomic = AtomicOf(kernel.graph, kernel.stores[0].combiner, target.sm);
  const int64_t run = AlignedRun(scatter);
  const int64_t each = run == 1 || atomic.form == Atomic::kSwap
                           ? 1
                           : std::min(VectorLength(kernel, elements, target),
                                      std::max(atomic.vector, kUpdatesInFlight));
  const int64_t vector = std::gcd(std::min(each, atomic.vector), run);
  const int64_t unroll = std::max<int64_t>(std::min(each, kUpdatesInFlight) / vector, 1);
  const int64_t rest = unroll == 1 ? 0 : elements % (vector * unroll * BlockThreads(target));
  const int64_t threads = (elements - rest) / (vector * unroll) + rest;
  kernel.schedule = ElementwiseSchedule{elements, vector, unroll};
  kernel.threads = std::min(BlockThreads(target), threads);
  kernel.blocks = CeilDiv(threads, kernel.threads);
}

}  // namespace

DraftSequence ScatterKernels(const Scope& scope, const Instruction& scatter) {
  const Collisions collisions = CollisionsOf(scatter);
  if (collisions == Collisions::kLocked) return LockedScatterKernels(scope, scatter);
  const std::optional<Bins> bins = BinsOf(scatter, scope.target);
  const std::optional<Opcode> reducer = KnownReducer(*scatter.called[0]);
  if (bins && reducer && ByteWidth(scatter.type()) >= 4)
    return {BinsKernel(scope, scatter, *bins, *reducer)};

  const int64_t elements = scatter.operands.back()->shape.element_count();
  KernelBuilder builder(scope, {elements});
  AddScatterStores(builder, scope, scatter, builder.variable(0));
  if (collisions == Collisions::kAtomic) {
    TileAtomics(builder.kernel(), scatter, scope.target);
  } else {
    TileElementwise(builder.kernel(), elements, scope.target);
  }
  return {std::move(builder).Finish()};
}

DraftStep ZeroKernel(const Scope& scope, BufferId buffer) {
  const int64_t words = scope.draft.bytes(buffer) / ByteWidth(Type::kU64);
  KernelBuilder builder(scope, {words});
  builder.AddStore(buffer, builder.variable(0), builder.graph().Zero(Type::kU64));
  TileElementwise(builder.kernel(), words, scope.target);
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
