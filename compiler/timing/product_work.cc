// The work of generated matrix products and of attention.
#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/timing/launch_counter.h"

namespace hlod::timing {
namespace {

enum Variable : uint8_t { kBatch, kM, kN, kK };
constexpr int64_t kVectorBytes = 16;

struct Tiles {
  std::array<int64_t, 2> sides;  // Along m and n.
  int64_t depth;                 // Of one turn.
  std::array<bool, 2> runs_along_k;
  int64_t vector;  // Neighbours of an operand that a thread loads.
};

Type TermType(const Kernel& kernel) { return kernel.graph[kernel.reductions[0].terms[0]].type; }

// Counts the loads of both operands' tiles and the stores of the result's. Returns the turns.
double AddTiles(LaunchCounter& launch, const Tiles& tiles) {
  const Kernel& kernel = launch.kernel;
  const Dims& extents = launch.extents;
  const double turns = CeilDiv(extents[kK], tiles.depth);
  for (const int side : {0, 1}) {
    const int64_t free = kM + side;
    Sweep sweep = launch.WholeGraph();
    sweep.roots = {kernel.reductions[0].terms[side]};
    sweep.stores.clear();
    sweep.along = tiles.runs_along_k[side] ? kK : free;
    sweep.vector = tiles.vector;
    const int64_t run = tiles.runs_along_k[side] ? tiles.depth : tiles.sides[side];
    sweep.lanes = std::clamp<int64_t>(run / tiles.vector, 1, kWarpSize);
    sweep.across = {tiles.runs_along_k[side] ? free : kK, 1};
    sweep.each[sweep.along] = tiles.vector;
    sweep.each[kK] *= turns * tiles.depth * tiles.sides[side] / tiles.vector / kernel.threads;
    sweep.repeats_late = false;
    const double earlier_trips = launch.round_trips;
    const std::vector<Traffic> before = launch.work.arrays;
    launch.Add(sweep, turns);
    // The operands are loaded side by side.
    launch.round_trips = std::max(launch.round_trips - earlier_trips, earlier_trips);

    // Blocks go along n first, so each wave of them reads the right operand anew.
    const double per_matrix = 1.0 * kernel.blocks / extents[kBatch];
    const double waves = std::min<double>(
        std::ceil(per_matrix / (launch.ResidentBlocks() * launch.rates.multiprocessors)),
        CeilDiv(extents[kM], tiles.sides[0]));
    for (size_t a = 0; a < before.size() && side == 1; ++a) {
      Traffic& traffic = launch.work.arrays[a];
      traffic.again += (traffic.once - before[a].once) * waves;
    }
  }

  Sweep results = launch.WholeGraph();
  results.roots.clear();
  results.along = kN;
  results.vector = std::min<int64_t>(4, PowerOfTwoAtMost(tiles.sides[1]));
  results.lanes = 4;
  results.across = {kM, 1};
  results.each[kN] = 1.0 * tiles.sides[0] * tiles.sides[1] / kernel.threads;
  launch.Add(results);
  return turns;
}

// The products that `mma.sync` makes, of which the program needs some.
void AddTensorProducts(LaunchCounter& launch, Type type, double made, double needed) {
  const double peak = launch.rates.ProductsPerCycle(type, true);
  launch.work.tensor_cycles += made / (peak * launch.rates.mma_share * kProductEfficiency);
  launch.work.least_cycles += needed / peak;
  constexpr double kProductsOfAnInstruction = 16 * 8 * 32;  // For operands of a byte.
  launch.AddInstructions(made * ByteWidth(type) / kProductsOfAnInstruction * kWarpSize /
                         launch.threads);
}

double NeededProducts(const Dims& extents) {
  return 1.0 * extents[kBatch] * extents[kM] * extents[kN] * extents[kK];
}

// A block of attention copies so many positions of the matrix to shared memory.
void AddMatrix(LaunchCounter& launch, const AttentionMatrix& matrix,
               AttentionSchedule::Variable position, double positions) {
  constexpr auto kFeature = AttentionSchedule::kFeature;
  const Graph& graph = launch.kernel.graph;
  const bool is_transposed = TileLayout::Of(graph, matrix, 1, position).is_transposed;
  Sweep sweep{.roots = {matrix.element},
              .threads = launch.threads,
              .each = std::vector<double>(launch.extents.size(), 1),
              .along = is_transposed ? position : kFeature,
              .vector = kVectorBytes / ByteWidth(graph[matrix.element].type),
              .lanes = 8,
              .across = {is_transposed ? kFeature : position, 1},
              .repeats_late = false};
  sweep.each[sweep.along] = positions * matrix.features / launch.kernel.threads;
  launch.Add(sweep, 0);
}

// Attention's products and sums, for so many scores. All its other instructions have been counted.
void AddScoreProducts(LaunchCounter& launch, double made, double needed) {
  const auto add = [&](const AttentionMatrix& matrix, Type type) {
    const double features = RoundUp(matrix.features, kFeatureStep);
    AddTensorProducts(launch, type, made * features, needed * features);
  };
  for (const AttentionParts::Product& product : launch.kernel.attention->products)
    add(product.by_column, launch.kernel.graph[product.by_column.element].type);
  for (const AttentionParts::Sum& sum : launch.kernel.attention->sums) add(sum.by_column, sum.type);
  // A warp multiplies and then computes, and there are too few warps to hide one behind the other.
  launch.work.tensor_cycles +=
      (1 - kUnhiddenShare) / 2 * launch.work.instructions / launch.rates.InstructionsPerCycle();
}

}  // namespace

void Count(LaunchCounter& launch, const ProductSchedule& schedule) {
  constexpr int64_t kDepth = ProductSchedule::kDepth;
  const int64_t patch = schedule.patch;
  const int64_t side = ProductSchedule::kSideThreads * patch;
  const Type type = TermType(launch.kernel);
  launch.registers = 32 + patch * patch * ByteWidth(type) / 2;
  const double turns = AddTiles(
      launch,
      {{side, side}, kDepth, {schedule.lhs_runs_along_k != 0, schedule.rhs_runs_along_k != 0}, 1});
  const double rate = launch.rates.ProductsPerCycle(type, false);
  launch.AddInstructions(turns * kDepth * patch * patch * launch.rates.f32_lanes / rate);
  // A warp's threads read the same few words.
  launch.AddSharedAccesses(
      turns * 2 * (patch + kDepth * CeilDiv(patch * ByteWidth(type), kVectorBytes)),
      std::max<double>(patch * ByteWidth(type) / 2, 4));
  launch.AddBarriers(2 * turns);
  launch.work.least_cycles += NeededProducts(launch.extents) / rate;
}

void Count(LaunchCounter& launch, const TensorProductSchedule& schedule) {
  constexpr int64_t kDepthBytes = 64;
  constexpr double kWarpColumns = 32;
  const Type type = TermType(launch.kernel);
  const double threads = launch.kernel.threads;
  const double area = schedule.tile_m * schedule.tile_n;
  const double tile_bytes = (schedule.tile_m + schedule.tile_n) * kDepthBytes;
  launch.registers = 56 + area / threads;
  launch.shared_bytes = 2.5 * tile_bytes;
  const Tiles tiles = {{schedule.tile_m, schedule.tile_n},
                       kDepthBytes / ByteWidth(type),
                       {schedule.lhs_runs_along_k != 0, schedule.rhs_runs_along_k != 0},
                       kVectorBytes / ByteWidth(type)};
  const double turns = AddTiles(launch, tiles);
  const double warp_rows = area / (threads / kWarpSize) / kWarpColumns;
  const double read_bytes = (warp_rows + kWarpColumns) * kDepthBytes / kWarpSize;
  launch.AddSharedAccesses(turns * (tile_bytes / threads + read_bytes) / kVectorBytes,
                           kVectorBytes);
  launch.AddBarriers(turns);
  AddTensorProducts(launch, type, launch.kernel.blocks * area * turns * tiles.depth,
                    NeededProducts(launch.extents));
}

void Count(LaunchCounter& launch, const SkinnyProductSchedule& schedule) {
  const Type type = TermType(launch.kernel);
  const int64_t narrow = RoundUp(schedule.narrow, 8);
  Tiles tiles = {{narrow, narrow},
                 launch.kernel.threads / kWarpSize * SkinnyProductSchedule::kWarpDepth,
                 {true, true},
                 std::min(kVectorBytes / ByteWidth(type), schedule.tile / 8)};
  tiles.sides[schedule.wide_operand] = schedule.tile;
  tiles.runs_along_k[schedule.wide_operand] = schedule.wide_runs_along_k != 0;
  launch.registers = 64 + schedule.tile * narrow / kWarpSize;
  const double turns = AddTiles(launch, tiles);
  launch.AddSharedAccesses(2.0 * schedule.tile * narrow / kWarpSize);
  launch.AddBarriers(1);
  AddTensorProducts(launch, type,
                    1.0 * launch.kernel.blocks * schedule.tile * narrow * turns * tiles.depth,
                    NeededProducts(launch.extents));
}

void Count(LaunchCounter& launch, const AttentionSchedule& schedule) {
  using enum AttentionSchedule::Variable;
  // The running maximum and total, the exponential, and rounding the weights.
  constexpr double kSoftmaxInstructions = 7;
  // A block's own rows, its results and a masked tile take as long as this many more tiles.
  constexpr double kIdleTiles = 3;
  const Kernel& kernel = launch.kernel;
  const AttentionParts& parts = *kernel.attention;
  const double tiles = parts.kept_share * schedule.column_tiles() / schedule.splits;
  const double tile_scores = schedule.tile_rows() * schedule.tile_columns;
  launch.registers = kRegisters / kernel.threads / schedule.resident_blocks;

  for (const AttentionParts::Product& product : parts.products)
    AddMatrix(launch, product.by_row, kRow, schedule.tile_rows());
  for (const AttentionMatrix& matrix : parts.Streamed())
    AddMatrix(launch, matrix, kColumn, tiles * schedule.tile_columns);
  for (const Store& store : kernel.stores) {
    const Range range = kernel.graph.indices().RangeOf(store.index);
    launch.work.arrays[kernel.inputs + store.output] =
        Traffic::Of((range.high + 1.0) * ByteWidth(kernel.graph[store.value].type));
  }

  // A thread has two neighbouring columns in each of its rows.
  Sweep formula{.roots = parts.Formula(),
                .threads = launch.threads,
                .each = std::vector<double>(launch.extents.size(), 1),
                .along = kColumn,
                .vector = 2,
                .lanes = 4,
                .across = {kRow, 1}};
  formula.each[kRow] = schedule.warp_rows / 8;
  formula.each[kColumn] = tiles * schedule.tile_columns / formula.lanes;
  launch.Add(formula, 0);
  launch.AddInstructions(kSoftmaxInstructions * tiles * tile_scores / kernel.threads);
  launch.AddBarriers(tiles);

  AddScoreProducts(launch, kernel.blocks * (tiles + kIdleTiles) * tile_scores,
                   parts.kept_share * schedule.batch * schedule.rows * schedule.columns);
}

void Count(LaunchCounter& launch, const AttentionTermsSchedule& schedule) {
  using enum AttentionSchedule::Variable;
  const Kernel& kernel = launch.kernel;
  const AttentionParts& parts = *kernel.attention;
  const double repeats = schedule.repeats;
  launch.registers = 80 + schedule.tile_columns / 2.0 * (parts.products.size() + 2);
  for (const AttentionParts::Product& product : parts.products) {
    AddMatrix(launch, product.by_row, kRow, repeats * schedule.tile_rows());
    AddMatrix(launch, product.by_column, kColumn, repeats * schedule.tile_columns);
  }
  Sweep terms{.roots = {parts.term},
              .stores = {&kernel.stores[0]},
              .threads = launch.threads,
              .each = std::vector<double>(launch.extents.size(), 1),
              .along = kColumn,
              .vector = 2,
              .lanes = 4,
              .across = {kRow, 1}};
  terms.each[kRow] = AttentionTermsSchedule::kWarpRows / 8;
  terms.each[kColumn] = schedule.tile_columns / terms.lanes;
  terms.each[kSplit] = repeats;
  launch.Add(terms, repeats);
  launch.AddInstructions(repeats * terms.each[kRow] * terms.each[kColumn]);
  launch.AddBarriers(2 * repeats);
  AddScoreProducts(launch, repeats * kernel.blocks * schedule.tile_rows() * schedule.tile_columns,
                   repeats * schedule.batch * schedule.rows * schedule.columns);
}

}  // namespace hlod::timing
