// Says for each schedule what its code does with the extents. One that is not named here has none.
#include "compiler/kernel/open_extents.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "compiler/kernel/attention_tiling.h"

namespace hlod {
namespace {

using enum OpenExtent::Kind;

OpenExtents Of(const auto&, Kernel&) { return {}; }

OpenExtents Of(ElementwiseSchedule& s, Kernel& kernel) {
  // Idle warps cost nothing, and spare a kernel for each small size.
  constexpr int64_t kUsualThreads = 256;
  if (kernel.blocks == 1 && s.vector * s.unroll == 1 && s.elements > 1)
    kernel.threads = std::max(kernel.threads, kUsualThreads);
  const int64_t each = s.vector * s.unroll;
  const int64_t whole = s.unroll == 1 ? each : each * kernel.threads;
  if (s.elements % whole != 0) return {};
  // A guard around a whole thread costs next to nothing, and spares a second kernel.
  return {{{0, kBlocks, each * kernel.threads, &s.elements, 1, whole, true}}, s.vector};
}

OpenExtents Of(TransposeSchedule& s, Kernel&) {
  if (s.slabs == 1) return {};
  return {{{0, kWholeBlocks, s.height * s.width, &s.slabs, s.height * s.width}}};
}

OpenExtents Of(RowSchedule& s, Kernel& kernel) {
  OpenExtents open;
  if (s.band > 0) {
    open.all.push_back({0, kWholeBlocks, s.band, &s.results});
  } else {
    open.all.push_back(
        {0, kBlocks, kernel.threads / s.team * s.together, &s.results, 1, s.together});
  }
  // Where rows start out of step, their length says where the vectors are.
  if (s.terms % s.vector != 0) return open;
  if (kernel.held.empty())
    open.all.push_back({1, kTurns, s.team * s.unroll * s.vector, &s.terms, 1, s.vector});
  open.vector = s.vector;
  return open;
}

OpenExtents Of(ColumnSchedule& s, Kernel&) {
  return {{{0, kBlocks, s.lanes * s.vector, &s.results, 1, s.vector},
           {1, kTurns, s.depth * s.unroll * s.run, &s.terms, 1, std::gcd(s.run, s.terms)}},
          std::max(s.vector, s.run)};
}

OpenExtents Of(ScanSchedule& s, Kernel& kernel) {
  return {{{0, kWholeBlocks, kernel.threads / s.team, &s.rows}}};
}

OpenExtents OfProduct(ProductExtents& s, ProductTiles tiles, int64_t tile_m, int64_t matrices) {
  if (s.ragged != 0) return {};
  if (s.batch > 1) return {{{ProductExtents::kBatch, kWholeBlocks, matrices, &s.batch}}};
  if (s.RowsComeFirst(tiles)) return {};
  return {{{ProductExtents::kM, kWholeBlocks, tile_m, &s.m}}};
}
OpenExtents Of(ProductSchedule& s, Kernel&) {
  return OfProduct(s, s.tiles(), s.tile_m, s.matrices);
}
OpenExtents Of(TensorProductSchedule& s, Kernel&) { return OfProduct(s, s.tiles(), s.tile_m, 1); }

// Attention's blocks find their places from the numbers of tiles.
template <typename Attention>
OpenExtents OfScores(Attention& s, Kernel& kernel) {
  using enum AttentionSchedule::Variable;
  constexpr int64_t kVector = 8;
  kernel.blocks = std::numeric_limits<int32_t>::max();
  OpenExtents open{.all = {{kBatch, kUnseen, 1, &s.batch}},
                   .vector = kVector,
                   .along_vectors = OnlyVariable(kColumn) | OnlyVariable(kFeature),
                   .turning = OnlyVariable(kColumn),
                   .reuse = std::min(s.rows, s.tile_rows())};
  // How a product with a vector is rounded depends on which of the two lengths is greater.
  const auto is_vector = [](const AttentionMatrix& matrix) { return matrix.features == 1; };
  if (std::ranges::any_of(kernel.attention->Streamed(), is_vector)) return open;
  const auto add = [&](int64_t variable, int64_t tile_variable, int64_t tile, int64_t& length) {
    if (length <= AttentionSchedule::kShort) return;
    open.all.push_back({.variable = tile_variable, .kind = kUnseen, .extent = CeilDiv(length, tile)});
    open.all.push_back({.variable = variable,
                        .kind = kTurns,
                        .step = tile,
                        .field = &length,
                        .alignment = std::gcd(length, kVector),
                        .weight = kMaxAttentionFeatures / kVector});
  };
  add(kRow, kRowTile, s.tile_rows(), s.rows);
  add(kColumn, kColumnTile, s.tile_columns, s.columns);
  return open;
}

OpenExtents Of(AttentionSchedule& s, Kernel& kernel) {
  using enum AttentionSchedule::Variable;
  OpenExtents open = OfScores(s, kernel);
  if (s.splits > 1 && open.all.back().variable == kColumn) {
    open.all.back().is_guarded = true;  // Some splits may have a tile less than others.
    open.all.push_back({kSplit, kTurns, 1, &s.splits});
  }
  open.all.push_back({.variable = kMember, .kind = kTurns, .field = &s.batch_group, .extent = s.batch_group});
  return open;
}

OpenExtents Of(AttentionTermsSchedule& s, Kernel& kernel) {
  return OfScores(s, kernel);
}

OpenExtents Of(WarpSortSchedule& s, Kernel& kernel) {
  return {{{0, kWholeBlocks, kernel.threads / s.team, &s.rows}}};
}

OpenExtents Of(SelectSchedule&, Kernel&) { return {{{0}}}; }
OpenExtents Of(RadixSortSchedule&, Kernel&) { return {{{0}}}; }

}  // namespace

OpenExtents OpenExtentsOf(Kernel& kernel, const Dims& extents) {
  OpenExtents open =
      std::visit([&](auto& schedule) { return Of(schedule, kernel); }, kernel.schedule);
  for (OpenExtent& one : open.all) {
    if (one.extent == 0) one.extent = extents[one.variable];
  }
  std::erase_if(open.all, [&](const OpenExtent& one) {
    // A variable with one value has been folded away.
    return one.extent <= 1 ||
           one.extent % (one.kind == kWholeBlocks ? one.step : one.alignment) != 0;
  });
  return open;
}

}  // namespace hlod
