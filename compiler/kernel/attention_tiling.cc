// Tries attention's tiles, best first, against a budget of registers and shared memory.
#include "compiler/kernel/attention_tiling.h"

#include <algorithm>

namespace hlod {
namespace {

using enum AttentionSchedule::Variable;

constexpr int64_t kMaxWarps = 4;
constexpr int64_t kMaxSharedFeatures = 192;  // Of several sums in one kernel.
constexpr int64_t kWidestTile = 64;
// Of a thread's 255 registers, those that sums, products and loaded extras may take.
constexpr int64_t kTileRegisters = 144;
// With no more than these, a third block fits a multiprocessor.
constexpr int64_t kFewTileRegisters = 120;
// What the blocks that run together may stream, and still find it in the cache.
constexpr int64_t kCachedStreamBytes = 16 << 20;

struct WarpTile {
  int64_t rows;
  int64_t columns;
};
// Best first. With 32 rows, a warp uses twice what it reads from shared memory.
constexpr WarpTile kWarpTiles[] = {{32, 64}, {32, 32}, {16, 64}, {16, 32}, {16, 16}};
// For blocks of twice the warps, whose threads have 128 registers. With fewer tiles of rows than
// this, they would compute too much that a causal mask drops.
constexpr WarpTile kTallTile = {32, 32};
constexpr int64_t kTallTileRegisters = 64;
constexpr int64_t kMinTallTiles = 4;

struct GroupTile {
  int64_t consumers;
  int64_t columns;
  int64_t resident_blocks;
  bool has_producer;
};
// Best first. One group computes weights while another multiplies only if they do not keep in step:
// because they are in different blocks, or because a producer feeds them. Several blocks also hide
// each other's starts and ends.
constexpr GroupTile kGroupTiles[] = {{2, 64, 2, false}, {2, 64, 1, true},  {1, 64, 3, false},
                                     {1, 64, 2, false}, {2, 64, 1, false}, {1, 32, 2, false}};
constexpr int64_t kMostStages = 4;
// For addresses, statistics, and weights on their way.
constexpr int64_t kOtherRegisters = 60;

int64_t Features(const Instruction* matrix) { return RoundUp(matrix->dims()[2], kFeatureStep); }

int64_t SumFeatures(const AttentionOperands& operands) {
  int64_t features = 0;
  for (const Instruction* matrix : operands.weighed) features += Features(matrix);
  return features;
}

int64_t Registers(const WarpTile& tile, const AttentionOperands& operands, const Graph& graph,
                  const AttentionParts& parts) {
  const int64_t rows = tile.rows / 8;
  const int64_t columns = tile.columns / 4;
  int64_t registers = rows * (SumFeatures(operands) / 4 + columns * std::ssize(parts.products));
  for (const NodeId id : graph.Reachable(parts.Formula())) {
    const VariableSet variables = graph[id].variables;
    if (graph[id].kind != Node::kLoad || (variables & OnlyVariable(kColumn)) == 0) continue;
    registers += ((variables & OnlyVariable(kRow)) != 0 ? rows : 1) * columns;
  }
  return registers;
}

// Whether the tiles of rows are more than half full, and give every multiprocessor a block.
bool FillsGpu(const AttentionSchedule& schedule, const Target& target) {
  return 2 * schedule.rows > schedule.tile_rows() &&
         schedule.batch * schedule.row_tiles() * schedule.splits >= target.multiprocessors;
}

int64_t BatchGroup(const AttentionSchedule& schedule, const Graph& graph,
                   const AttentionParts& parts) {
  int64_t bytes = 0;
  for (const AttentionMatrix& matrix : parts.Streamed())
    bytes += schedule.columns * matrix.features * ByteWidth(graph[matrix.element].type);
  int64_t group = std::clamp<int64_t>(kCachedStreamBytes / bytes, 1, schedule.batch);
  while (schedule.batch % group != 0) --group;
  return group;
}

// With as many stages as there is room and use for.
std::optional<WarpgroupAttention> WithStages(const AttentionSchedule& schedule, Warpgroups groups,
                                             const Graph& graph, const AttentionParts& parts,
                                             const Target& target) {
  std::vector<StreamedMatrix> streamed;
  for (const AttentionMatrix& matrix : parts.Streamed()) {
    streamed.push_back({matrix.element,
                        LayoutOf(graph, matrix, schedule.tile_columns).Swizzled(),
                        {kColumn, schedule.columns},
                        {kFeature, matrix.features}});
  }
  groups.bulk_sources = BulkSources(graph, streamed);
  if (groups.has_producer && groups.bulk_sources.size() < streamed.size()) return std::nullopt;
  int64_t own_bytes = 0;
  for (const AttentionParts::Product& product : parts.products)
    own_bytes += LayoutOf(graph, product.by_row, schedule.tile_rows()).Swizzled().bytes();
  const int64_t steps = CeilDiv(schedule.column_tiles(), schedule.splits);
  for (groups.stages = std::clamp(steps, kStreamStages, kMostStages);
       groups.stages >= kStreamStages; --groups.stages) {
    const int64_t bytes = own_bytes + groups.RingBytes(streamed);
    if (groups.HasRoomFor(bytes, target)) return WarpgroupAttention{schedule, groups, bytes};
  }
  return std::nullopt;
}

}  // namespace

bool Fits(const AttentionOperands& operands, const Target& target) {
  const auto tile_bytes = [](const Instruction* matrix) {
    return TileLayout(matrix->type(), 16, matrix->dims()[2], BitWidth(matrix->type()) == 16)
        .bytes();
  };
  int64_t bytes = 0;
  for (const Instruction* matrix : operands.by_row) {
    if (Features(matrix) > kMaxAttentionFeatures) return false;
    bytes += (1 + kStreamStages) * tile_bytes(matrix);
  }
  for (const Instruction* matrix : operands.weighed) bytes += kStreamStages * tile_bytes(matrix);
  const int64_t most = operands.weighed.size() == 1 ? kMaxAttentionFeatures : kMaxSharedFeatures;
  return SumFeatures(operands) <= most && bytes <= target.shared_bytes_per_block;
}

int64_t SplitCount(const AttentionOperands& operands, const Target& target) {
  const int64_t warps = operands.batch() * CeilDiv(operands.rows(), 16);
  const int64_t wanted = kMaxWarps * target.multiprocessors / warps;
  // A split has two tiles or more, so that it loads one while it works on another.
  const int64_t tiles = CeilDiv(operands.columns(), kWidestTile);
  const int64_t most = std::min(wanted, tiles / 2);
  return most < 2 ? 1 : CeilDiv(tiles, CeilDiv(tiles, most));
}

int64_t GradientSplitCount(const AttentionOperands& operands, const Target& target) {
  // With fewer, writing and adding a split's sums would cost much of what it gains.
  constexpr int64_t kLeastTiles = 16;
  // Two blocks share a multiprocessor. Twice as many even out what a mask leaves of each.
  const int64_t resident = 2 * target.multiprocessors;
  const int64_t blocks = operands.batch() * CeilDiv(operands.rows(), kMaxWarps * 16);
  if (blocks >= resident) return 1;
  const int64_t most = CeilDiv(operands.columns(), kWidestTile) / kLeastTiles;
  return std::max<int64_t>(1, std::min(2 * resident / blocks, most));
}

int64_t RepeatCount(const AttentionOperands& operands, int64_t most, const Target& target) {
  constexpr int64_t kBlocksEach = 4;  // For each multiprocessor.
  const int64_t tiles = operands.batch() * CeilDiv(operands.rows(), kMaxWarps * 16) *
                        CeilDiv(operands.columns(), kWidestTile);
  int64_t repeats = std::clamp<int64_t>(tiles / (kBlocksEach * target.multiprocessors), 1, most);
  while (most % repeats != 0) --repeats;
  return repeats;
}

int64_t SharedBytes(const AttentionSchedule& schedule, const Graph& graph,
                    const AttentionParts& parts) {
  int64_t bytes = 0;
  for (const AttentionParts::Product& product : parts.products) {
    bytes += LayoutOf(graph, product.by_row, schedule.tile_rows()).bytes();
  }
  for (const AttentionMatrix& matrix : parts.Streamed()) {
    bytes += kStreamStages * LayoutOf(graph, matrix, schedule.tile_columns).bytes();
  }
  return bytes;
}

AttentionSchedule TileAttention(const AttentionOperands& operands, const Graph& graph,
                                const AttentionParts& parts, const Target& target) {
  AttentionSchedule schedule{.batch = operands.batch(),
                             .rows = operands.rows(),
                             .columns = operands.columns(),
                             .splits = operands.splits,
                             .resident_blocks = 1};
  schedule.batch_group = BatchGroup(schedule, graph, parts);
  // With no sums in their registers, twice the warps can share what a block streams.
  AttentionSchedule tall = schedule;
  tall.warps = 2 * kMaxWarps;
  tall.warp_rows = kTallTile.rows;
  tall.tile_columns = kTallTile.columns;
  tall.resident_blocks = 2;
  if (parts.sums.empty() && FillsGpu(tall, target) &&
      tall.rows >= kMinTallTiles * tall.tile_rows() &&
      Registers(kTallTile, operands, graph, parts) <= kTallTileRegisters &&
      tall.resident_blocks * SharedBytes(tall, graph, parts) <= target.shared_bytes_per_block) {
    return tall;
  }
  for (const WarpTile& tile : kWarpTiles) {
    schedule.warp_rows = tile.rows;
    schedule.tile_columns = tile.columns;
    // A second warp shares the loading, even if it has no rows.
    schedule.warps = schedule.rows > 2 * tile.rows ? kMaxWarps : 2;
    const bool fills_gpu = schedule.warps == kMaxWarps && FillsGpu(schedule, target);
    const int64_t registers = Registers(tile, operands, graph, parts);
    const int64_t blocks = target.shared_bytes_per_block / SharedBytes(schedule, graph, parts);
    // Several blocks on a multiprocessor hide each other's barriers.
    if ((tile.rows == 16 || fills_gpu) && tile.columns < 2 * schedule.columns &&
        registers <= kTileRegisters && blocks >= 2) {
      if (registers <= kFewTileRegisters && blocks >= 3) schedule.resident_blocks = 3;
      return schedule;
    }
  }
  while (schedule.warps > 1 &&
         SharedBytes(schedule, graph, parts) > target.shared_bytes_per_block) {
    schedule.warps /= 2;
  }
  return schedule;
}

int64_t SharedBytes(const AttentionTermsSchedule& schedule, const Graph& graph,
                    const AttentionParts& parts) {
  int64_t bytes = 0;
  for (const AttentionParts::Product& product : parts.products) {
    bytes += LayoutOf(graph, product.by_row, schedule.tile_rows()).bytes() +
             LayoutOf(graph, product.by_column, schedule.tile_columns).bytes();
  }
  return bytes;
}

AttentionTermsSchedule TileTerms(const AttentionOperands& operands, const Graph& graph,
                                 const AttentionParts& parts, const Target& target) {
  AttentionTermsSchedule schedule{.batch = operands.batch() / operands.repeats(),
                                  .rows = operands.rows(),
                                  .columns = operands.columns(),
                                  .repeats = operands.repeats(),
                                  .warps = operands.rows() > 32 ? kMaxWarps : 2,
                                  .tile_columns = kWidestTile};
  // Twice the warps share the columns, if the block has later repeats to load while it works.
  AttentionTermsSchedule tall = schedule;
  tall.warps = 2 * kMaxWarps;
  if (tall.repeats > 1 && tall.rows >= 2 * tall.tile_rows() &&
      2 * SharedBytes(tall, graph, parts) <= target.shared_bytes_per_block) {
    schedule = tall;
  }
  const auto is_too_wide = [&] {
    const WarpTile tile = {AttentionTermsSchedule::kWarpRows, schedule.tile_columns};
    const int64_t totals = tile.rows * tile.columns / kWarpSize;
    return tile.columns >= 2 * schedule.columns ||
           Registers(tile, operands, graph, parts) + totals > kTileRegisters ||
           2 * SharedBytes(schedule, graph, parts) > target.shared_bytes_per_block;
  };
  while (schedule.tile_columns > 16 && is_too_wide()) schedule.tile_columns /= 2;
  while (schedule.warps > 1 &&
         SharedBytes(schedule, graph, parts) > target.shared_bytes_per_block) {
    schedule.warps /= 2;
  }
  return schedule;
}

// Fewer rows would leave most of a product empty, as in decoding.
bool SuitsWarpgroups(const AttentionOperands& operands, const Target& target) {
  const auto can_multiply = [&](const Instruction* matrix) {
    return Warpgroups::CanMultiply(matrix->type(), target);
  };
  return std::min(operands.rows(), operands.columns()) >= Warpgroups::kRows &&
         std::ranges::all_of(operands.by_row, can_multiply) &&
         std::ranges::all_of(operands.weighed, can_multiply);
}

std::optional<WarpgroupAttention> TileForWarpgroups(const AttentionOperands& operands,
                                                    const Graph& graph, const AttentionParts& parts,
                                                    const Target& target) {
  AttentionSchedule schedule{.batch = operands.batch(),
                             .rows = operands.rows(),
                             .columns = operands.columns(),
                             .warp_rows = 16,
                             .splits = operands.splits};
  schedule.batch_group = BatchGroup(schedule, graph, parts);
  for (const GroupTile& tile : kGroupTiles) {
    schedule.warps = tile.consumers * Warpgroups::kThreads / kWarpSize;
    schedule.tile_columns = tile.columns;
    schedule.resident_blocks = tile.resident_blocks;
    const Warpgroups groups{.consumers = tile.consumers,
                            .resident_blocks = tile.resident_blocks,
                            .has_producer = tile.has_producer};
    const int64_t registers = Registers({schedule.warp_rows, tile.columns}, operands, graph, parts);
    if ((tile.consumers > 1 && !FillsGpu(schedule, target)) || tile.columns > schedule.columns ||
        registers + kOtherRegisters > groups.registers()) {
      continue;
    }
    if (auto tiling = WithStages(schedule, groups, graph, parts, target)) return tiling;
  }
  return std::nullopt;
}

}  // namespace hlod
