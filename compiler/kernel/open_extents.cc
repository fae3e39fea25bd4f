// Says for each schedule what its code does with the extents. One that is not named here has none.
#include "compiler/kernel/open_extents.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace hlod {
namespace {

using enum OpenExtent::Kind;

// For a kernel whose blocks find their places by dividing by numbers of the launch.
constexpr int64_t kAnyBlocks = std::numeric_limits<int32_t>::max();
// Idle warps cost nothing, and spare a kernel for each small size.
constexpr int64_t kUsualThreads = 256;

class Opener {
 public:
  Opener(Kernel& kernel, bool with_strides) : kernel_(kernel), with_strides_(with_strides) {}

  OpenExtents operator()(const auto&) const { return {}; }

  OpenExtents operator()(ElementwiseSchedule& s) const {
    if (kernel_.blocks == 1 && s.vector * s.unroll == 1 && s.elements > 1)
      kernel_.threads = std::max(kernel_.threads, kUsualThreads);
    const int64_t each = s.vector * s.unroll;
    const int64_t whole = s.unroll == 1 ? each : each * kernel_.threads;
    if (s.elements % whole != 0) return {};
    // A guard around a whole thread costs next to nothing, and spares a second kernel.
    return {{{0, kBlocks, each * kernel_.threads, &s.elements, whole, true}}, s.vector};
  }

  OpenExtents operator()(TransposeSchedule& s) const {
    using enum TransposeSchedule::Variable;
    kernel_.blocks = kAnyBlocks;
    OpenExtents open{.all = {{kElement, kUnseen}, Field(kSlab, kUnseen, s.slabs)}};
    if (!with_strides_) return open;
    for (const auto& [variable, field] : {std::pair(kY, &s.height), {kX, &s.width}}) {
      open.all.push_back({.variable = variable,
                          .kind = kDigit,
                          .step = s.side,
                          .field = field,
                          .alignment = s.vector,
                          .is_guarded = s.vector == 1,
                          .extent = *field});
    }
    open.vector = s.vector;
    return open;
  }

  OpenExtents operator()(RowSchedule& s) const {
    using enum RowSchedule::Variable;
    const int64_t teams = kernel_.threads / s.team;
    OpenExtents open;
    if (s.band == 0) {
      open.all = {{kResult, kBlocks, teams * s.together, &s.results, s.together}};
    } else if (with_strides_ && s.band > teams && s.results > s.band) {
      open.all = {{kResult, kWholeBlocks, teams, &s.results}, Field(kInBand, kTurns, s.band)};
      open.all[0].stretch = s.band / teams;
      open.all[1].step = teams;
    } else {
      open.all = {{kResult, kWholeBlocks, s.band, &s.results}};
    }
    // Where rows start out of step, their length says where the vectors are.
    if (s.terms % s.vector != 0) return open;
    // A lone row waits for its loads, and a guard adds nothing to that.
    if (kernel_.held.empty()) {
      open.all.push_back(
          {kTerm, kTurns, s.team * s.unroll * s.vector, &s.terms, s.vector, s.results == 1});
    }
    open.vector = s.vector;
    return open;
  }

  OpenExtents operator()(ColumnSchedule& s) const {
    using enum ColumnSchedule::Variable;
    OpenExtent results = {kResult, kBlocks, s.lanes * s.vector, &s.results, s.vector};
    // Memory hides a test and a choice for each term, and they spare a second kernel.
    OpenExtent terms = {
        kTerm,        kTurns, s.depth * s.unroll * s.run, &s.terms, std::gcd(s.run, s.terms),
        with_strides_};
    OpenExtents open = {{results, terms}, std::max(s.vector, s.run)};
    // Terms that are visited twice stay in registers if they take one turn.
    if (!with_strides_ || s.lanes * s.depth != kUsualThreads || std::min(s.lanes, s.depth) == 1 ||
        (s.terms <= terms.step && RevisitsTerms(kernel_))) {
      return open;
    }
    results.step /= results.stretch = s.lanes;
    terms.step /= terms.stretch = s.depth;
    results.is_guarded = true;
    open.all = {results, terms, Field(kLane, kDigit, s.lanes, kUsualThreads),
                Field(kLevel, kTurns, s.depth, kUsualThreads)};
    return open;
  }

  OpenExtents operator()(ScanSchedule& s) const {
    return {{{0, kWholeBlocks, kernel_.threads / s.team, &s.rows}}};
  }

  OpenExtents operator()(ProductSchedule& s) const {
    return OfProduct(s, s.tiles(), s.tile_m, s.matrices);
  }
  OpenExtents operator()(TensorProductSchedule& s) const {
    return OfProduct(s, s.tiles(), s.tile_m, 1);
  }

  // The narrow side is a batch of tokens, of which tensor cores take eight at a time.
  OpenExtents operator()(SkinnyProductSchedule& s) const {
    const int64_t narrow = s.narrow_variable();
    return {
        .all = {{narrow, kTurns, RoundUp(s.narrow, SkinnyProductSchedule::kNarrowStep), &s.narrow}},
        .vector = kWidestVector,
        .fixed = ~(OnlyVariable(ProductExtents::kBatch) | OnlyVariable(narrow)),
        .turning = 0};
  }

  OpenExtents operator()(AttentionSchedule& s) const {
    using enum AttentionSchedule::Variable;
    OpenExtents open = OfScores(s);
    if (s.splits > 1 && open.all.back().variable == kColumn) {
      open.all.back().is_guarded = s.column_tiles() % s.splits != 0;
      open.all.push_back({kSplit, kDigit, 1, &s.splits});
    }
    open.all.push_back(Field(kMember, kDigit, s.batch_group));
    return open;
  }
  OpenExtents operator()(AttentionTermsSchedule& s) const { return OfScores(s); }

  OpenExtents operator()(WarpSortSchedule& s) const {
    return {{{0, kWholeBlocks, kernel_.threads / s.team, &s.rows}}};
  }
  OpenExtents operator()(SelectSchedule&) const { return {{{0}}}; }
  OpenExtents operator()(RadixSortSchedule&) const { return {{{0}}}; }

 private:
  static constexpr int64_t kWidestVector = 8;

  static OpenExtent Field(int64_t variable, OpenExtent::Kind kind, int64_t& field,
                          int64_t most = OpenExtent().most) {
    return {.variable = variable, .kind = kind, .field = &field, .most = most, .extent = field};
  }

  static OpenExtents OfProduct(ProductExtents& s, ProductTiles tiles, int64_t tile_m,
                               int64_t matrices) {
    if (s.ragged != 0) return {};
    if (s.batch > 1) return {{{ProductExtents::kBatch, kWholeBlocks, matrices, &s.batch}}};
    if (s.RowsComeFirst(tiles)) return {};
    return {{{ProductExtents::kM, kWholeBlocks, tile_m, &s.m}}};
  }

  template <typename Attention>
  OpenExtents OfScores(Attention& s) const {
    using enum AttentionSchedule::Variable;
    // The search for tiles to skip numbers the vectors of a matrix in 32 bits.
    constexpr int64_t kLongest = 1 << 24;
    kernel_.blocks = kAnyBlocks;
    // A stride from the launch would add some 5% to the loop that copies a matrix's tiles.
    OpenExtents open{.all = {{kBatch, kUnseen, 1, &s.batch}},
                     .vector = kWidestVector,
                     .along_vectors = OnlyVariable(kColumn) | OnlyVariable(kFeature),
                     .fixed = OnlyVariable(kColumn),
                     .fixed_beside = OnlyVariable(kFeature),
                     .turning = OnlyVariable(kColumn),
                     .reuse = s.tile_rows()};
    for (const AttentionParts::Product& product : kernel_.attention->products) {
      if (product.by_row.is_transposed) *open.along_vectors |= OnlyVariable(kRow);
    }
    // How a product with a vector is rounded depends on which of the two lengths is greater.
    const auto is_vector = [](const AttentionMatrix& matrix) { return matrix.features == 1; };
    if (std::ranges::any_of(kernel_.attention->Streamed(), is_vector)) return open;
    const auto add = [&](int64_t variable, int64_t tile_variable, int64_t tile, int64_t& length) {
      if (length <= AttentionSchedule::kShort) return;
      open.all.push_back(
          {.variable = tile_variable, .kind = kUnseen, .extent = CeilDiv(length, tile)});
      open.all.push_back({.variable = variable,
                          .kind = kDigit,
                          .step = tile,
                          .field = &length,
                          .alignment = std::gcd(length, kWidestVector),
                          .most = kLongest});
    };
    add(kRow, kRowTile, s.tile_rows(), s.rows);
    add(kColumn, kColumnTile, s.tile_columns, s.columns);
    return open;
  }

  Kernel& kernel_;
  const bool with_strides_;
};

}  // namespace

OpenExtents OpenExtentsOf(Kernel& kernel, const Dims& extents, bool with_strides) {
  OpenExtents open = std::visit(Opener(kernel, with_strides), kernel.schedule);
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
