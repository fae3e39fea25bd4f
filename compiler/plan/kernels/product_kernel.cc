// Builds and tiles the kernel of a dot.
#include "compiler/kernel/product_shapes.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

enum Variable : uint8_t { kBatch, kM, kN, kK };

// Whether most of what an operand loads is contiguous along k rather than along m or n.
int64_t RunsAlongK(const Kernel& kernel, int operand) {
  const Graph& graph = kernel.graph;
  int64_t votes = 0;
  for (const NodeId id : graph.Reachable({&kernel.reductions[0].terms[operand], 1})) {
    const Node& load = graph[id];
    if (load.kind != Node::kLoad) continue;
    const int64_t along_k = std::abs(Stride(graph, load.index, kK));
    const int64_t across = std::abs(Stride(graph, load.index, operand == 0 ? kM : kN));
    // A vector of scales says little beside the matrix that it scales.
    const int64_t weight = along_k != 0 && across != 0 ? 4 : 1;
    votes += (along_k == 1 ? weight : 0) - (across == 1 ? weight : 0);
  }
  return votes > 0 ? 1 : 0;
}

// The largest patch that still gives every multiprocessor a block.
void TilePlain(Kernel& kernel, const Dims& extents, const Target& target) {
  constexpr int64_t kSide = ProductSchedule::kSideThreads;
  ProductSchedule schedule{.batch = extents[kBatch],
                           .m = extents[kM],
                           .n = extents[kN],
                           .k = extents[kK],
                           .patch = 4,
                           .lhs_runs_along_k = RunsAlongK(kernel, 0),
                           .rhs_runs_along_k = RunsAlongK(kernel, 1)};
  const auto blocks = [&] { return schedule.batch * schedule.tiles().count(); };
  while (schedule.patch > 1 && (blocks() < target.multiprocessors ||
                                std::min(schedule.m, schedule.n) <= kSide * schedule.patch / 2)) {
    schedule.patch /= 2;
  }
  kernel.schedule = schedule;
  kernel.threads = kSide * kSide;
  kernel.blocks = blocks();
}

// The largest tiles that are more than half full and give every multiprocessor a block.
void TileForTensorCores(Kernel& kernel, const Dims& extents, const Target& target) {
  constexpr int64_t kSmall = TensorProductSchedule::kSmallTile;
  constexpr int64_t kLarge = TensorProductSchedule::kLargeTile;
  TensorProductSchedule schedule{.batch = extents[kBatch],
                                 .m = extents[kM],
                                 .n = extents[kN],
                                 .k = extents[kK],
                                 .tile_m = extents[kM] > kSmall ? kLarge : kSmall,
                                 .tile_n = extents[kN] > kSmall ? kLarge : kSmall,
                                 .lhs_runs_along_k = RunsAlongK(kernel, 0),
                                 .rhs_runs_along_k = RunsAlongK(kernel, 1)};
  const auto blocks = [&] { return schedule.batch * schedule.tiles().count(); };
  // A short loop cannot hide its own loads, so smaller blocks must hide each other's.
  if (blocks() < target.multiprocessors || schedule.k <= kSmall) schedule.tile_n = kSmall;
  if (blocks() < target.multiprocessors) schedule.tile_m = kSmall;
  kernel.schedule = schedule;
  kernel.threads = TensorProductSchedule::kThreads;
  kernel.blocks = blocks();
}

void TileSkinny(Kernel& kernel, const Dims& extents, const Skinny& skinny, Dims part_ends) {
  SkinnyProductSchedule schedule{.batch = extents[kBatch],
                                 .wide = skinny.wide,
                                 .narrow = skinny.narrow,
                                 .k = extents[kK],
                                 .wide_operand = skinny.wide_operand,
                                 .wide_runs_along_k = RunsAlongK(kernel, skinny.wide_operand),
                                 .tile = skinny.tile};
  if (part_ends.empty()) part_ends = {skinny.wide};
  for (size_t i = 0; i < part_ends.size(); ++i) {
    schedule.part_tiles[i] = CeilDiv(part_ends[i] - (i == 0 ? 0 : part_ends[i - 1]), skinny.tile);
  }
  kernel.schedule = schedule;
  kernel.threads = skinny.warps * kWarpSize;
  kernel.blocks = schedule.batch * schedule.tiles().count();
}

}  // namespace

DraftStep DotKernel(const Scope& scope, std::span<const Instruction* const> members,
                    absl::FunctionRef<bool(BufferId)> is_needed) {
  const Instruction& dot = *members[0];
  const Dims extents = Concat(dot.dims(), Dims{dot.operands[0]->dims()[2]});
  const auto kernel = dot.attributes.as<ProductKernel>(Attr::kProductKernel);
  const Type sum_type =
      IsInteger(dot.type()) && BitWidth(dot.type()) < 32 ? Type::kS32 : ComputeType(dot.type());
  const Type term_type = kernel == ProductKernel::kPlain ? sum_type : dot.operands[0]->type();

  KernelBuilder builder(scope, extents);
  Graph& graph = builder.graph();
  const auto at = [&](Variable row, Variable column) {
    return Position{builder.variable(kBatch), builder.variable(row), builder.variable(column)};
  };
  const std::vector<NodeId> terms = {
      graph.Convert(builder.Element(*dot.operands[0], at(kM, kK)), term_type),
      graph.Convert(builder.Element(*dot.operands[1], at(kK, kN)), term_type)};
  const NodeId sum = builder
                         .AddReduction({.terms = terms}, std::array{graph.Zero(sum_type)},
                                       OnlyVariable(kBatch) | OnlyVariable(kM) | OnlyVariable(kN))
                         .results[0];
  const Index place = builder.indices().Flatten(at(kM, kN), dot.dims());
  for (const Instruction* member : members) {
    const BufferId buffer = scope.buffers[member->id][0];
    const NodeId value =
        member == &dot ? graph.Convert(sum, dot.type()) : builder.Computed(*member, place);
    builder.Forward(buffer, value);
    if (is_needed(buffer)) builder.AddStore(buffer, place, value);
  }

  if (kernel == ProductKernel::kSkinny) {
    TileSkinny(builder.kernel(), extents, *AsSkinny(dot, scope.target), dot.list(Attr::kPartEnds));
  } else if (kernel == ProductKernel::kTensor) {
    TileForTensorCores(builder.kernel(), extents, scope.target);
  } else {
    TilePlain(builder.kernel(), extents, scope.target);
  }
  const Shareable pairs = ShareablePairs(builder.kernel(), place);
  return std::move(builder).Finish(pairs);
}

}  // namespace hlod::plan
