// The conditions under which a dot is skinny, or fills tensor cores.
#include "compiler/kernel/product_shapes.h"

#include <algorithm>

#include "compiler/kernel/product_schedule.h"

namespace hlod {

bool FitsTensorCores(const Instruction& dot, const Target& target) {
  const Type type = dot.operands[0]->type();
  const bool is_tf32 = dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm) == DotAlgorithm::kTF32;
  return target.sm >= 80 && BitWidth(dot.type()) <= 32 &&
         (type == Type::kF16 || type == Type::kBF16 || (type == Type::kF32 && is_tf32));
}

std::optional<Skinny> AsSkinny(const Instruction& dot, const Target& target) {
  using Schedule = SkinnyProductSchedule;
  constexpr int64_t kWarps = 8;
  constexpr int64_t kSmallTile = 32;
  const Type type = dot.operands[0]->type();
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
  // A smaller product would leave most of a tensor-core tile empty.
  const bool fills_tile =
      std::max(dot.dims()[1], dot.dims()[2]) > 16 && dot.operands[0]->dims()[2] >= 8;
  return fills_tile && FitsTensorCores(dot, target) ? ProductKernel::kTensor
                                                    : ProductKernel::kPlain;
}

}  // namespace hlod
