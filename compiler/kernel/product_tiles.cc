// Lists the tiles with which warpgroups can run a product.
#include "compiler/kernel/product_tiles.h"

#include <algorithm>

namespace hlod {
namespace {

using enum ProductExtents::Variable;

// A line of a tile is as long as the widest swizzle.
constexpr int64_t kDepth = 64;
// With fewer, the ring never gets going.
constexpr int64_t kLeastSteps = 3;

struct GroupTile {
  int64_t consumers;
  int64_t columns;
  int64_t stages;
  int64_t resident_blocks;
};
// One stage is being multiplied, one may still be, and the others are being filled.
constexpr GroupTile kGroupTiles[] = {
    {2, 256, 4, 1}, {2, 128, 3, 2}, {2, 64, 4, 2}, {1, 128, 4, 2}, {1, 64, 4, 3}};

// A group may begin anywhere, but a box only at a multiple of 16 bytes along its lines. And what
// follows a group of terms is not zero.
bool CanCopyInBulk(const TensorProductSchedule& schedule, int64_t operand) {
  if (schedule.ragged == kM) return operand == 1 || schedule.lhs_runs_along_k != 0;
  return schedule.ragged == 0;
}

}  // namespace

std::vector<StreamedMatrix> StreamedOperands(const Kernel& kernel,
                                             const TensorProductSchedule& schedule) {
  const auto operand = [&](int number, int64_t tile, int64_t runs_along_k,
                           StreamedMatrix::Side free) {
    const NodeId term = kernel.reductions[0].terms[number];
    const TileLayout layout(kernel.graph[term].type, tile, schedule.depth, runs_along_k == 0);
    return StreamedMatrix{term, layout.Swizzled(), free, {kK, schedule.k}};
  };
  return {operand(0, schedule.tile_m, schedule.lhs_runs_along_k, {kM, schedule.m}),
          operand(1, schedule.tile_n, schedule.rhs_runs_along_k, {kN, schedule.n})};
}

std::vector<Kernel> WarpgroupProducts(const Kernel& portable, const Target& target) {
  auto schedule = std::get<TensorProductSchedule>(portable.schedule);
  const std::vector<NodeId>& terms = portable.reductions[0].terms;
  const Type type = portable.graph[terms[0]].type;
  if (!Warpgroups::CanMultiply(type, target) || portable.graph[terms[1]].type != type ||
      schedule.k < kLeastSteps * kDepth || !FitsS32({0, schedule.k})) {
    return {};
  }
  std::vector<Kernel> forms;
  for (const GroupTile& tile : kGroupTiles) {
    schedule.tile_m = tile.consumers * Warpgroups::kRows;
    schedule.tile_n = tile.columns;
    schedule.depth = kDepth;
    if (schedule.tile_m >= 2 * schedule.m || schedule.tile_n >= 2 * schedule.n) continue;
    const std::vector<StreamedMatrix> operands = StreamedOperands(portable, schedule);
    Warpgroups groups{.consumers = tile.consumers,
                      .stages = tile.stages,
                      .resident_blocks = tile.resident_blocks,
                      .bulk_sources = BulkSources(portable.graph, operands)};
    std::erase_if(groups.bulk_sources, [&](const BulkSource& source) {
      return !CanCopyInBulk(schedule, source.matrix);
    });
    groups.has_producer =
        tile.resident_blocks == 1 && groups.bulk_sources.size() == operands.size();
    const int64_t bytes =
        std::max(groups.RingBytes(operands), schedule.tile_m * SumPitch(schedule) * 4);
    if (!groups.HasRoomFor(bytes, target)) continue;

    Kernel& form = forms.emplace_back(portable);
    form.schedule = schedule;
    form.blocks = schedule.blocks();
    form.threads = groups.threads();
    form.dynamic_shared_bytes = bytes;
    form.warpgroups = std::move(groups);
  }
  return forms;
}

}  // namespace hlod
