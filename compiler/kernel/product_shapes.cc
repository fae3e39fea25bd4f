// The conditions under which a dot is skinny or fills tensor cores, and the sizes of its tiles.
#include "compiler/kernel/product_shapes.h"

#include <algorithm>

namespace hlod {
namespace {

bool FillsGpu(int64_t blocks, const Target& target) {
  return 8 * blocks >= 7 * target.multiprocessors;
}

// The rows that share an rhs. Most groups have at most a third more than their mean.
int64_t RowsTogether(const ProductExtents& extents) {
  if (extents.ragged != ProductExtents::kM) return extents.m;
  return std::min(extents.m, CeilDiv(4 * extents.m, 3 * extents.groups));
}

}  // namespace

ProductExtents ExtentsOf(const Instruction& product) {
  const Dims& lhs = product.operands[0]->dims();
  if (IsPairReduction(product)) return {lhs[0], lhs[1], lhs[2], lhs[3]};
  ProductExtents extents = {lhs[0], lhs[1], product.dims().back(), lhs[2]};
  if (product.opcode == Opcode::kRaggedDot) {
    extents.groups = product.operands[2]->dims()[1];
    extents.ragged =
        product.list(Attr::kRhsGroupDims).empty() ? ProductExtents::kK : ProductExtents::kM;
  }
  return extents;
}

bool FitsTensorCores(const Instruction& dot, const Target& target) {
  const Type type = dot.operands[0]->type();
  const bool is_tf32 = dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm) == DotAlgorithm::kTF32;
  return target.sm >= 80 && BitWidth(dot.type()) <= 32 &&
         (type == Type::kF16 || type == Type::kBF16 || (type == Type::kF32 && is_tf32) ||
          type == Type::kS8 || type == Type::kU8);
}

std::optional<Skinny> AsSkinny(const Instruction& dot, const Target& target) {
  using Schedule = SkinnyProductSchedule;
  constexpr int64_t kWarps = 8;
  constexpr int64_t kSmallTile = 32;
  const Type type = dot.operands[0]->type();
  if (dot.opcode != Opcode::kDot || !IsFloat(type)) return std::nullopt;
  const int64_t k = dot.operands[0]->dims()[2];
  const auto [narrow, wide] = std::minmax(dot.dims()[1], dot.dims()[2]);
  // A reduction multiplies by a vector of f32 as quickly, and without rounding to TF32.
  const int64_t least_narrow = type == Type::kF32 ? 2 : 1;
  if (!FitsTensorCores(dot, target) || narrow < least_narrow || narrow > Schedule::kMaxNarrow ||
      wide < Schedule::kMaxNarrow || k < std::max(2 * Schedule::kWarpDepth, 8 * narrow) ||
      dot.dims()[0] * wide * k < target.resident_threads()) {
    return std::nullopt;
  }
  Skinny skinny{.wide_operand = dot.dims()[2] == wide ? 1 : 0,
                .wide = wide,
                .narrow = narrow,
                .tile = Schedule::kTileBytes / ByteWidth(type)};
  const auto blocks = [&](int64_t tile) { return dot.dims()[0] * CeilDiv(wide, tile); };
  // Two thirds of the multiprocessors can take all that the memory delivers.
  const auto fills_gpu = [&](int64_t tile) {
    return 3 * blocks(tile) >= 2 * target.multiprocessors;
  };
  // Narrower tiles spare cutting k, and so adding up the pieces.
  if (!fills_gpu(skinny.tile) && fills_gpu(kSmallTile)) skinny.tile = kSmallTile;
  skinny.fills_gpu = fills_gpu(skinny.tile);
  // A block that is alone needs twice the warps to keep enough loads in flight, if their sums fit
  // shared memory.
  const bool doubles = skinny.fills_gpu && blocks(skinny.tile) < 3 * target.multiprocessors / 2 &&
                       (skinny.tile == kSmallTile || 2 * narrow <= Schedule::kMaxNarrow);
  skinny.warps =
      std::min({doubles ? 2 * kWarps : kWarps, int64_t{target.max_threads_per_block / kWarpSize},
                CeilDiv(k, Schedule::kWarpDepth)});
  return skinny;
}

ProductKernel KernelFor(const Instruction& dot, const Target& target) {
  if (AsSkinny(dot, target)) return ProductKernel::kSkinny;
  const ProductExtents extents = ExtentsOf(dot);
  // A smaller product would leave most of a tensor-core tile empty.
  const bool fills_tile = std::max(extents.m, extents.n) > 16 && extents.k >= 8;
  return fills_tile && FitsTensorCores(dot, target) ? ProductKernel::kTensor
                                                    : ProductKernel::kPlain;
}

// The largest tiles that are more than half full and give the multiprocessors a block each.
TensorProductSchedule TensorTiling(const ProductExtents& extents, int64_t width,
                                   const Target& target) {
  using Schedule = TensorProductSchedule;
  constexpr int64_t kSmall = Schedule::kSmallTile;
  const auto tile_for = [](int64_t extent) {
    if (extent <= Schedule::kNarrowTile) return Schedule::kNarrowTile;
    return extent <= kSmall ? kSmall : Schedule::kLargeTile;
  };
  Schedule schedule = {extents};
  schedule.width = width;
  schedule.tile_m = tile_for(RowsTogether(extents));
  schedule.tile_n = tile_for(extents.n);
  // A short loop cannot hide its own loads, so smaller blocks must hide each other's.
  if (!FillsGpu(schedule.blocks(), target) || extents.k <= kSmall)
    schedule.tile_n = std::min(schedule.tile_n, kSmall);
  if (!FillsGpu(schedule.blocks(), target)) schedule.tile_m = std::min(schedule.tile_m, kSmall);
  // A turn with little to multiply needs more loads in flight.
  const bool is_light = width == 1 || std::min(schedule.tile_m, schedule.tile_n) <= kSmall;
  schedule.depth = (is_light && extents.k >= 256 ? 128 : 64) / width;
  if (std::min(schedule.tile_m, schedule.tile_n) < Schedule::kLargeTile || extents.k < 512)
    return schedule;

  // On a long sum, square tiles ask more of the L2 cache than it delivers.
  Schedule wide = schedule;
  wide.tile_n = Schedule::kWideTile;
  wide.depth = 128 / width;
  const auto waves = [&](const Schedule& s) { return CeilDiv(s.blocks(), target.multiprocessors); };
  const bool is_full = 7 * waves(wide) <= 4 * waves(schedule);
  const bool fits = 2 * (wide.tile_m + wide.tile_n) * (128 + 32) <= target.shared_bytes_per_block;
  return is_full && fits ? wide : schedule;
}

ProductSchedule PlainTiling(const ProductExtents& extents, int64_t width, const Target& target) {
  constexpr int64_t kSideThreads = 16;
  constexpr int64_t kPatch = 4;
  constexpr int64_t kDepth = 16;
  constexpr int64_t kThreadsForSmallMatrices = 128;
  constexpr int64_t kSharedBytes = 40 << 10;
  ProductSchedule schedule = {extents};
  schedule.patch = kPatch;
  schedule.depth = std::min(kDepth, extents.k);
  schedule.tile_m = RoundUp(extents.m, kPatch);
  schedule.tile_n = RoundUp(extents.n, kPatch);
  // With room for the padding of either tile.
  const auto bytes_each = [&] {
    return (schedule.depth * (schedule.tile_m + schedule.tile_n + 16) + 128) * width;
  };

  // Small matrices get just the threads that they need, and share blocks.
  if (extents.ragged == 0 && std::max(extents.m, extents.n) <= kSideThreads * kPatch) {
    schedule.matrices = std::min(CeilDiv(kThreadsForSmallMatrices, schedule.threads()),
                                 kSharedBytes / bytes_each());
    if (schedule.matrices > 0 && FillsGpu(schedule.blocks(), target)) return schedule;
    schedule.matrices = 1;
  }

  // The largest patch that is more than half full and gives the multiprocessors a block each.
  for (;; schedule.patch /= 2) {
    schedule.tile_m = schedule.tile_n = kSideThreads * schedule.patch;
    const bool is_full = 2 * std::min(RowsTogether(extents), extents.n) > schedule.tile_m;
    if (schedule.patch == 1 || (is_full && FillsGpu(schedule.blocks(), target))) break;
  }
  while (schedule.depth > 1 && bytes_each() > kSharedBytes) schedule.depth /= 2;
  return schedule;
}

}  // namespace hlod
