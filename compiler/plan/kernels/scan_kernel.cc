// Builds and tiles the kernels of a prefix.
#include <algorithm>
#include <numeric>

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

// The 32-bit words of a total.
int64_t Words(const Kernel& kernel) {
  int64_t words = 0;
  for (const NodeId term : kernel.reductions[0].terms)
    words += CeilDiv(BitWidth(kernel.graph[term].type), 32);
  return words;
}

int64_t MaxUnroll(const Kernel& kernel, int64_t vector) {
  std::vector<NodeId> roots = Roots(kernel);
  std::ranges::copy(kernel.reductions[0].function.results, back_inserter(roots));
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
  ScanSchedule scan{rows, terms, std::min(vectors, BlockThreads(target)), vector};
  const int64_t at_once = std::min(vectors, PowerOfTwoAtMost(wanted));
  scan.unroll = std::clamp<int64_t>(at_once / scan.team, 1, MaxUnroll(kernel, vector));
  if (at_once > scan.team * scan.unroll)
    scan.team = std::max<int64_t>(scan.team, target.max_threads_per_block / 2);
  return scan;
}

DraftSequence LookBackKernels(const Scope& scope, KernelBuilder& builder, const ScanSchedule& scan,
                              int64_t tiles) {
  Kernel& kernel = builder.kernel();
  int64_t entries = 0;
  for (int64_t span = 1; span < tiles; span *= LookBackScanSchedule::kFanOut)
    entries += CeilDiv(tiles, span);
  const int64_t words = Words(kernel);
  const int64_t tree_bytes = scan.rows * entries * words * ByteWidth(Type::kU64);
  const BufferId trees = scope.draft.Temp(tree_bytes);
  builder.Output(trees);
  kernel.schedule =
      LookBackScanSchedule{scan.rows, scan.terms, scan.vector, scan.unroll, entries, words};
  kernel.threads = scan.team;
  kernel.blocks = scan.rows * tiles;
  DraftStep step = std::move(builder).Finish();
  step.bytes_moved += 2 * tree_bytes;
  return {ZeroKernel(scope, trees), std::move(step)};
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

  std::vector<NodeId> terms;
  terms.reserve(prefix.operands.size());
  for (const Instruction* operand : prefix.operands)
    terms.push_back(builder.FlatElement(*operand, index));
  const Reduction& running =
      builder.AddReduction({FunctionOf(builder.graph(), *prefix.called[0]), terms}, terms,
                           OnlyVariable(0) | OnlyVariable(1));
  const auto provide = [&](BufferId buffer, NodeId value) {
    builder.Forward(buffer, value);
    if (is_needed(buffer)) builder.AddStore(buffer, index, value);
  };
  for (size_t i = 0; i < terms.size(); ++i) provide(scope.BuffersOf(prefix)[i], running.results[i]);
  for (const Instruction* member : members.subspan(1))
    provide(scope.buffers[member->id][0], builder.Computed(*member, index));

  Kernel& kernel = builder.kernel();
  const int64_t rows = axis.lines();
  const bool is_columns =
      (axis.inner >= kWarpSize || rows >= scope.target.resident_threads() / 8) &&
      ContiguousBytes(kernel, axis.elements(), 0) > ContiguousBytes(kernel, axis.elements(), 1);
  const ScanSchedule scan =
      is_columns ? ScanSchedule{rows, axis.along, 1, std::min<int64_t>(4, axis.along), 1}
                 : AlongRows(kernel, rows, axis.along, scope.target);
  const int64_t tiles = CeilDiv(scan.terms, scan.team * scan.vector * scan.unroll);
  if (!is_columns && rows < scope.target.multiprocessors && tiles > kFewTiles)
    return LookBackKernels(scope, builder, scan, tiles);
  SetSchedule(kernel, scan, scope.target);
  return {std::move(builder).Finish()};
}

}  // namespace hlod::plan
