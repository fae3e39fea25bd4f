// Builds and tiles the kernel of a prefix, and of what follows it along the same lines.
#include <algorithm>
#include <numeric>

#include "compiler/plan/kernels/domain.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/tiling.h"

namespace hlod::plan {
namespace {

// Bounds on what a thread scans at one time, for the sake of registers and of compile time.
constexpr int64_t kMaxHeldWords = 16;
constexpr int64_t kMaxUnroll = 8;
constexpr int64_t kMaxUnrolledNodes = 400;
// A multiprocessor keeps memory busy if each thread that it can hold asks for this many at once.
constexpr int64_t kWordsInFlight = 8;
// Blocks share a row only if it has more tiles than this, since that takes a second launch.
constexpr int64_t kFewTiles = 4;
// Fewer neighbouring lines than this do not fill a sector.
constexpr int64_t kLeastColumns = 8;
// For the totals of a block's threads. Their padding can make it half as much again.
constexpr int64_t kSharedBytes = 24 << 10;

// The 32-bit words of the totals.
int64_t Words(const Kernel& kernel) {
  int64_t words = 0;
  for (const Reduction& scan : kernel.reductions) {
    for (const NodeId term : scan.terms) words += CeilDiv(BitWidth(kernel.graph[term].type), 32);
  }
  return words;
}

int64_t MaxUnroll(const Kernel& kernel, int64_t vector) {
  std::vector<NodeId> roots = Roots(kernel);
  for (const Reduction& scan : kernel.reductions)
    std::ranges::copy(scan.function.results, back_inserter(roots));
  const int64_t nodes = std::ssize(kernel.graph.Reachable(roots));
  const int64_t terms = std::min(kMaxHeldWords / Words(kernel), kMaxUnrolledNodes / nodes);
  return PowerOfTwoAtMost(std::min(terms / vector, kMaxUnroll));
}

void SetSchedule(Kernel& kernel, const ScanSchedule& scan, const Target& target) {
  kernel.schedule = scan;
  kernel.threads = std::clamp<int64_t>(PowerOfTwoAtLeast(scan.rows * scan.team), kWarpSize,
                                       std::max(BlockThreads(target), scan.team));
  kernel.blocks = CeilDiv(scan.rows * scan.team, kernel.threads);
}

// The fewer the rows, the more each has to have in flight.
ScanSchedule AlongRows(const Kernel& kernel, int64_t rows, int64_t terms, const Target& target) {
  const int64_t vector = std::gcd(VectorLength(kernel, rows * terms, target), terms);
  const int64_t vectors = PowerOfTwoAtLeast(terms / vector);
  const int64_t wanted = target.resident_threads() * kWordsInFlight / Words(kernel) / vector / rows;
  // A warp that holds its row needs no barrier.
  const int64_t in_warp = CeilDiv(terms / vector, kWarpSize);
  if (in_warp > 1 && in_warp <= MaxUnroll(kernel, vector) &&
      rows * kWarpSize >= target.resident_threads())
    return {rows, terms, kWarpSize, vector, in_warp};
  ScanSchedule scan{rows, terms, std::min(vectors, BlockThreads(target)), vector};
  const int64_t at_once = std::min(vectors, PowerOfTwoAtMost(wanted));
  scan.unroll = std::clamp<int64_t>(at_once / scan.team, 1, MaxUnroll(kernel, vector));
  if (at_once > scan.team * scan.unroll)
    scan.team = std::max<int64_t>(scan.team, target.max_threads_per_block / 2);
  return scan;
}

// Gives the kernel a tree of totals for each of `trees` lines of tiles, and says where they are.
template <typename Schedule>
BufferId AddTrees(const Scope& scope, KernelBuilder& builder, Schedule& scan, int64_t trees,
                  int64_t tiles) {
  for (int64_t span = 1; span < tiles; span *= LookBackScanSchedule::kFanOut)
    scan.entries += CeilDiv(tiles, span);
  const BufferId buffer =
      scope.draft.Temp(trees * scan.entries * scan.words * ByteWidth(Type::kU64));
  builder.Output(buffer);
  builder.kernel().blocks *= tiles;
  return buffer;
}

// Both return the trees, if blocks share a row.
BufferId TileAlongRows(const Scope& scope, KernelBuilder& builder, const Axis& axis) {
  Kernel& kernel = builder.kernel();
  const ScanSchedule scan = AlongRows(kernel, axis.lines(), axis.along, scope.target);
  const int64_t tiles = CeilDiv(scan.terms, scan.team * scan.vector * scan.unroll);
  if (scan.rows >= scope.target.multiprocessors || tiles <= kFewTiles) {
    SetSchedule(kernel, scan, scope.target);
    return kNoBuffer;
  }
  LookBackScanSchedule shared{scan.rows, scan.terms, scan.vector, scan.unroll, 0, Words(kernel)};
  kernel.threads = scan.team;
  kernel.blocks = scan.rows;
  const BufferId trees = AddTrees(scope, builder, shared, scan.rows, tiles);
  kernel.schedule = shared;
  return trees;
}

BufferId TileAcrossRows(const Scope& scope, KernelBuilder& builder, const Axis& axis) {
  constexpr int64_t kMaxTotalWords = 8;
  Kernel& kernel = builder.kernel();
  const Target& target = scope.target;
  ColumnScanSchedule scan{.rows = axis.lines(), .terms = axis.along};
  scan.vector = std::min(std::gcd(VectorLength(kernel, axis.elements(), target), axis.inner),
                         PowerOfTwoAtMost(kMaxTotalWords / Words(kernel)));
  // A thread's terms need no shuffles, so it can take twice as many as along a row.
  scan.unroll = std::min({2 * MaxUnroll(kernel, scan.vector), kMaxUnroll, scan.terms});

  // Threads share a row until the GPU has enough of them, and a strip is at least 32 rows wide.
  const int64_t vectors = scan.rows / scan.vector;
  const int64_t wanted =
      std::min(CeilDiv(target.resident_threads() / 4, vectors), CeilDiv(scan.terms, scan.unroll));
  const int64_t bytes = 4 * Words(kernel) * scan.vector;
  const int64_t most_threads =
      std::min<int64_t>(target.max_threads_per_block, PowerOfTwoAtMost(kSharedBytes / bytes));
  scan.depth =
      most_threads < kWarpSize ? 1 : std::min<int64_t>(PowerOfTwoAtLeast(wanted), kWarpSize);
  scan.lanes = std::max(BlockThreads(target) / scan.depth, kWarpSize / scan.vector);
  scan.lanes = std::clamp<int64_t>(
      PowerOfTwoAtLeast(vectors), kWarpSize / scan.depth,
      scan.depth == 1 ? scan.lanes : std::min(scan.lanes, most_threads / scan.depth));
  kernel.threads = scan.lanes * scan.depth;
  kernel.blocks = CeilDiv(vectors, scan.lanes);

  const int64_t tiles = CeilDiv(scan.terms, scan.depth * scan.unroll);
  BufferId trees = kNoBuffer;
  if (scan.depth == kWarpSize && kernel.blocks < target.multiprocessors && tiles > kFewTiles) {
    scan.words = Words(kernel) * scan.vector;
    trees = AddTrees(scope, builder, scan, kernel.blocks * scan.lanes, tiles);
  }
  kernel.schedule = scan;
  return trees;
}

// A reduction is a scan of which only the last result counts.
std::vector<NodeId> AddScan(KernelBuilder& builder, const Instruction& member, const Index& index) {
  const size_t count = member.called[0]->parameters.size() / 2;
  std::vector<NodeId> terms;
  std::vector<NodeId> inits;
  for (const Instruction* operand : member.operands) {
    const bool is_term = terms.size() < count;
    (is_term ? terms : inits).push_back(builder.FlatElement(*operand, is_term ? index : 0));
  }
  const Reduction& running =
      builder.AddReduction({FunctionOf(builder.graph(), *member.called[0]), terms}, terms,
                           OnlyVariable(0) | OnlyVariable(1));
  if (inits.empty()) return running.results;
  std::ranges::copy(running.results, back_inserter(inits));
  return Apply(builder.graph(), *member.called[0], inits);
}

}  // namespace

DraftSequence ScanKernels(const Scope& scope, std::span<const Instruction* const> members,
                          absl::FunctionRef<bool(BufferId)> is_needed) {
  const Instruction& prefix = *members[0];
  const Axis axis = AxisOf(prefix);
  KernelBuilder builder(scope, {axis.lines(), axis.along});
  const Index place =
      prefix.flag(Attr::kIsReverse) ? axis.along - 1 - builder.variable(1) : builder.variable(1);
  const Index index = axis.Element(builder.variable(0), place, builder.indices());

  for (const Instruction* member : members) {
    const bool is_per_line = Leaves(member->shape)[0]->element_count() != axis.elements();
    const Index own = is_per_line ? builder.variable(0) : index;
    const std::vector<NodeId> values = member->opcode == Opcode::kPrefix || IsReduce(*member)
                                           ? AddScan(builder, *member, index)
                                           : std::vector{builder.Computed(*member, own)};
    for (size_t i = 0; i < values.size(); ++i) {
      const BufferId buffer = scope.buffers[member->id][i];
      builder.Forward(buffer, values[i]);
      if (!is_needed(buffer)) continue;
      Store& store = builder.AddStore(buffer, own, values[i]);
      if (is_per_line)
        store.guard = builder.graph().IsNonNegative(builder.variable(1) - (axis.along - 1));
    }
  }

  const Kernel& kernel = builder.kernel();
  const bool is_across =
      (axis.inner >= kLeastColumns || axis.lines() >= scope.target.resident_threads() / 8) &&
      ContiguousBytes(kernel, axis.elements(), 0) > ContiguousBytes(kernel, axis.elements(), 1);
  const BufferId trees =
      is_across ? TileAcrossRows(scope, builder, axis) : TileAlongRows(scope, builder, axis);
  const Shareable pairs = ShareablePairs(kernel, index);
  DraftStep step = std::move(builder).Finish(pairs);
  if (trees == kNoBuffer) return {std::move(step)};
  step.bytes_moved += 2 * scope.draft.bytes(trees);
  return {ZeroKernel(scope, trees), std::move(step)};
}

}  // namespace hlod::plan
