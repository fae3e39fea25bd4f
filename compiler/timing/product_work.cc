// The work of generated matrix products and of attention.
#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/product_operands.h"
#include "compiler/timing/launch_counter.h"

namespace hlod::timing {
namespace {

using enum ProductExtents::Variable;
constexpr int64_t kVectorBytes = 16;

struct Tiles {
  std::array<int64_t, 2> sides;  // Along m and n.
  int64_t depth;                 // Of one turn.
  std::array<bool, 2> runs_along_k;
  std::array<int64_t, 2> vectors;  // Neighbours of each operand that a thread loads.
  int64_t matrices = 1;            // Of a block.
  int64_t results_across = 4;      // The lanes that store side by side.
};

Type TermType(const Kernel& kernel) { return kernel.graph[kernel.reductions[0].terms[0]].type; }

// The share of the libraries' rate that `wgmma` is taken to reach, without their clusters and their
// blocks that stay for many tiles. A guess.
constexpr double kWarpgroupShare = 0.9;

bool IsCopiedInBulk(const Kernel& kernel, int64_t matrix) {
  return kernel.warpgroups &&
         std::ranges::count(kernel.warpgroups->bulk_sources, matrix, &BulkSource::matrix) != 0;
}

// The loads of a streamed matrix. The copy engine needs no instructions, and runs stages ahead.
ThreadWork AddStreamed(LaunchCounter& launch, int64_t matrix, const Sweep& sweep, double turns) {
  if (!IsCopiedInBulk(launch.kernel, matrix)) return launch.Add(sweep, turns);
  const std::tuple before = {launch.work.instructions, launch.work.request_cycles, launch.cycles};
  const ThreadWork thread = launch.Add(sweep, turns / (launch.kernel.warpgroups->stages - 1));
  std::tie(launch.work.instructions, launch.work.request_cycles, launch.cycles) = before;
  return thread;
}

// What `wgmma` reads of shared memory for so many products, in instructions of this width.
void AddOperandReads(LaunchCounter& launch, double products, double columns, bool left_is_shared) {
  const double elements = products / Warpgroups::kRows + (left_is_shared ? products / columns : 0);
  launch.work.request_cycles += 2 * elements / kLineBytes;
}

// The mean over all blocks. Groups are taken to be of like size, and to end half way into a tile.
double TurnsOf(const ProductExtents& product, const Tiles& tiles) {
  if (product.ragged == kK) return 1.0 * product.k / product.groups / tiles.depth + 0.5;
  const double turns = CeilDiv(product.k, tiles.depth);
  if (product.ragged == 0) return turns;
  const double full = 1.0 * product.m / tiles.sides[0];
  const double working =
      std::max<double>(full + product.groups / 2.0, std::min(product.groups, product.m));
  return turns * std::min(working / product.Tiles(tiles.sides[0], tiles.sides[1]).along_m, 1.0);
}

int LoadDepthAlongK(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<int> depths(graph.nodes().size());
  for (const NodeId id : graph.Reachable(roots)) {
    graph.ForEachOperand(id, [&](NodeId x) { depths[id] = std::max(depths[id], depths[x]); });
    if (graph[id].kind == Node::kLoad && (graph[id].variables & OnlyVariable(kK)) != 0)
      ++depths[id];
  }
  return std::ranges::max(depths);
}

// Counts the loads of both operands' tiles and the stores of the result's. Returns the turns.
double AddTiles(LaunchCounter& launch, const ProductExtents& product, const Tiles& tiles) {
  const Kernel& kernel = launch.kernel;
  const double turns = TurnsOf(product, tiles);
  const ProductTiles counts = product.Tiles(tiles.sides[0], tiles.sides[1]);
  const int read_again = product.RowsComeFirst(counts) ? 0 : 1;
  for (const int side : {0, 1}) {
    const int64_t free = kM + side;
    const int64_t vector = tiles.vectors[side];
    Sweep sweep = launch.WholeGraph();
    sweep.roots = TiledOperands(kernel)[side];
    sweep.stores.clear();
    sweep.along = tiles.runs_along_k[side] ? kK : free;
    sweep.vector = vector;
    const int64_t run = tiles.runs_along_k[side] ? tiles.depth : tiles.sides[side];
    sweep.lanes = std::clamp<int64_t>(run / vector, 1, kWarpSize);
    sweep.across = {tiles.runs_along_k[side] ? free : kK, 1};
    sweep.each[sweep.along] = vector;
    sweep.each[kK] *=
        turns * tiles.matrices * tiles.depth * tiles.sides[side] / vector / kernel.threads;
    sweep.repeats_late = false;
    const double earlier_trips = launch.round_trips;
    const std::vector<Traffic> before = launch.work.arrays;
    // Only loads that move along k are waited for in every turn, the two operands' side by side.
    const int depth = AddStreamed(launch, side, sweep, turns).load_depth;
    const double repeated = 1.0 * LoadDepthAlongK(kernel.graph, sweep.roots) / std::max(depth, 1);
    launch.round_trips =
        std::max((launch.round_trips - earlier_trips - depth) * repeated + depth, earlier_trips);

    // Each wave of blocks reads the smaller operand anew, unless it has groups of its own.
    if (side != read_again || product.ragged == kM) continue;
    const double waves = std::min<double>(
        std::ceil(counts.count() / (launch.ResidentBlocks() * launch.rates.multiprocessors)),
        side == 0 ? counts.along_n : counts.along_m);
    for (size_t a = 0; a < before.size(); ++a) {
      Traffic& traffic = launch.work.arrays[a];
      traffic.again += (traffic.once - before[a].once) * waves;
    }
  }

  if (product.ragged != 0) {
    const double searches = CeilDiv(product.groups + 1, kWarpSize);
    launch.round_trips += 1;
    launch.AddShuffles(10 * searches);
    launch.AddInstructions(40 * searches);
  }

  Sweep results = launch.WholeGraph();
  results.roots.clear();
  results.along = kN;
  results.vector = std::min<int64_t>(4, PowerOfTwoAtMost(tiles.sides[1]));
  results.lanes = tiles.results_across;
  results.across = {kM, 1};
  results.each[kN] = 1.0 * tiles.matrices * tiles.sides[0] * tiles.sides[1] / kernel.threads;
  launch.Add(results);
  return turns;
}

// The products that the tensor cores make, of which the program needs some.
void AddTensorProducts(LaunchCounter& launch, Type type, double made, double needed) {
  const double peak = launch.rates.ProductsPerCycle(type, true);
  const bool is_wgmma = launch.kernel.warpgroups && Warpgroups::CanMultiply(type, launch.target);
  const double share = is_wgmma ? kWarpgroupShare : launch.rates.mma_share;
  launch.work.tensor_cycles += made / (peak * share * kProductEfficiency);
  launch.work.least_cycles += needed / peak;
  if (is_wgmma) return;
  constexpr double kProductsOfAnInstruction = 16 * 8 * 32;  // For operands of a byte.
  launch.AddInstructions(made * ByteWidth(type) / kProductsOfAnInstruction * kWarpSize /
                         launch.threads);
}

double NeededProducts(const Dims& extents) {
  return 1.0 * extents[kBatch] * extents[kM] * extents[kN] * extents[kK];
}

// A block of attention copies so many positions of the matrix to shared memory.
Sweep MatrixSweep(const LaunchCounter& launch, const AttentionMatrix& matrix,
                  AttentionSchedule::Variable position, double positions) {
  constexpr auto kFeature = AttentionSchedule::kFeature;
  const Graph& graph = launch.kernel.graph;
  Sweep sweep{.roots = {matrix.element},
              .threads = launch.threads,
              .each = std::vector<double>(launch.extents.size(), 1),
              .along = matrix.is_transposed ? position : kFeature,
              .vector = kVectorBytes / ByteWidth(graph[matrix.element].type),
              .lanes = 8,
              .across = {matrix.is_transposed ? kFeature : position, 1},
              .repeats_late = false};
  sweep.each[sweep.along] = positions * matrix.features / launch.kernel.threads;
  return sweep;
}

void AddMatrix(LaunchCounter& launch, const AttentionMatrix& matrix,
               AttentionSchedule::Variable position, double positions) {
  launch.Add(MatrixSweep(launch, matrix, position, positions), 0);
}

void CountForWarpgroups(LaunchCounter& launch, const TensorProductSchedule& schedule) {
  const Kernel& kernel = launch.kernel;
  const Warpgroups& groups = *kernel.warpgroups;
  const int64_t vector = kVectorBytes / schedule.width;
  const double area = schedule.tile_m * schedule.tile_n;
  launch.registers = groups.registers();
  const Tiles tiles = {
      .sides = {schedule.tile_m, schedule.tile_n},
      .depth = schedule.depth,
      .runs_along_k = {schedule.lhs_runs_along_k != 0, schedule.rhs_runs_along_k != 0},
      .vectors = {vector, vector},
      .results_across = std::min<int64_t>(schedule.tile_n / 4, kWarpSize)};
  const double turns = AddTiles(launch, schedule, tiles);
  for (const int side : {0, 1}) {
    const double chunks = turns * tiles.sides[side] * tiles.depth / vector;
    if (IsCopiedInBulk(kernel, side)) {
      launch.work.request_cycles += kernel.blocks * chunks * kVectorBytes / kLineBytes;
    } else {
      launch.AddSharedAccesses(chunks / kernel.threads, kVectorBytes);
    }
  }
  // The sums go through shared memory in pairs, and come back in fours.
  launch.AddSharedAccesses(area / 2 / kernel.threads, 8);
  launch.AddSharedAccesses(area / 4 / kernel.threads, 16);
  constexpr double kTurnInstructions = 40;
  launch.AddInstructions(turns * kTurnInstructions);
  launch.AddBarriers(turns);

  // A block's first loads and its epilogue take as long as this many turns, unless another hides
  // them.
  const double idle_turns = groups.resident_blocks > 1 ? 1 : 3;
  const double made = kernel.blocks * area * turns * tiles.depth;
  AddOperandReads(launch, made, schedule.tile_n, /*left_is_shared=*/true);
  AddTensorProducts(launch, TermType(kernel),
                    made + kernel.blocks * area * idle_turns * tiles.depth,
                    NeededProducts(launch.extents));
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

// What one pair of elements takes, in a reduction over pairs.
double PairInstructions(const LaunchCounter& launch) {
  const Graph& graph = launch.kernel.graph;
  const VariableSet pair = OnlyVariable(kM) | OnlyVariable(kN) | OnlyVariable(kK);
  double instructions = launch.CombinerInstructions();
  for (const NodeId id : graph.Reachable(launch.kernel.reductions[0].terms)) {
    const bool computes = graph[id].kind == Node::kOp || graph[id].kind == Node::kFma;
    if (computes && (graph[id].variables & pair) == pair)
      instructions += NodeCost(graph, graph[id]);
  }
  return instructions;
}

}  // namespace

void Count(LaunchCounter& launch, const ProductSchedule& schedule) {
  const Kernel& kernel = launch.kernel;
  const int64_t patch = schedule.patch;
  const Type type = TermType(kernel);
  const bool is_dot = kernel.reductions[0].function.results.empty();
  Tiles tiles = {{schedule.tile_m, schedule.tile_n},
                 schedule.depth,
                 {schedule.lhs_runs_along_k != 0, schedule.rhs_runs_along_k != 0},
                 {},
                 schedule.matrices,
                 schedule.tile_n / patch};
  launch.registers = 32 + 2 * patch * patch * launch.TotalWords();
  const double turns = TurnsOf(schedule, tiles);
  for (const int side : {0, 1}) {
    const int64_t elements = schedule.matrices * schedule.depth * tiles.sides[side];
    const std::vector<NodeId> values = TiledOperands(kernel)[side];
    tiles.vectors[side] = TileVector(kernel.graph, values, schedule, side);
    for (const NodeId id : values) {
      const int64_t width = ByteWidth(kernel.graph[id].type);
      const int64_t run = tiles.runs_along_k[side]
                              ? 1
                              : std::min(tiles.vectors[side], CeilDiv(kVectorBytes, width));
      launch.shared_bytes += 1.1 * elements * width;
      launch.AddSharedAccesses(turns * elements / kernel.threads / run, run * width);
      // A warp's threads read the same few words.
      launch.AddSharedAccesses(turns * schedule.depth * CeilDiv(patch * width, kVectorBytes),
                               std::max(patch * width / 2.0, 4.0));
    }
  }
  AddTiles(launch, schedule, tiles);
  const double rate = launch.rates.ProductsPerCycle(type, false);
  launch.AddInstructions(turns * schedule.depth * patch * patch *
                         (is_dot ? 1 : PairInstructions(launch)) * launch.rates.f32_lanes / rate);
  launch.AddBarriers(2 * turns);
  launch.work.least_cycles += NeededProducts(launch.extents) / rate;
}

void Count(LaunchCounter& launch, const TensorProductSchedule& schedule) {
  if (launch.kernel.warpgroups) return CountForWarpgroups(launch, schedule);
  const Type type = TermType(launch.kernel);
  const double threads = launch.kernel.threads;
  const double area = schedule.tile_m * schedule.tile_n;
  const double depth_bytes = schedule.depth * schedule.width;
  const double tile_bytes = (schedule.tile_m + schedule.tile_n) * depth_bytes;
  launch.registers = 52 + (area + tile_bytes / 4) / threads;
  Tiles tiles = {{schedule.tile_m, schedule.tile_n},
                 schedule.depth,
                 {schedule.lhs_runs_along_k != 0, schedule.rhs_runs_along_k != 0}};
  const double turns = TurnsOf(schedule, tiles);
  for (const int side : {0, 1}) {
    const bool transposes = schedule.LinesOf(side).run_along_k != tiles.runs_along_k[side];
    tiles.vectors[side] = transposes ? 4 : kVectorBytes / schedule.width;
    // Bytes are taken apart and put together again.
    if (transposes) launch.AddInstructions(2 * turns * tiles.sides[side] * depth_bytes / threads);
  }
  AddTiles(launch, schedule, tiles);
  const double read_bytes =
      (schedule.warp_rows() + schedule.warp_columns()) * depth_bytes / kWarpSize;
  launch.AddSharedAccesses(turns * (tile_bytes / threads + read_bytes) / kVectorBytes,
                           kVectorBytes);
  launch.AddBarriers(turns);
  AddTensorProducts(launch, type, launch.kernel.blocks * area * turns * tiles.depth,
                    NeededProducts(launch.extents));
}

void Count(LaunchCounter& launch, const SkinnyProductSchedule& schedule) {
  const Type type = TermType(launch.kernel);
  const int64_t narrow = RoundUp(schedule.narrow, 8);
  const int64_t vector = std::min(kVectorBytes / ByteWidth(type), schedule.tile / 8);
  Tiles tiles = {{narrow, narrow},
                 launch.kernel.threads / kWarpSize * SkinnyProductSchedule::kWarpDepth,
                 {true, true},
                 {vector, vector}};
  tiles.sides[schedule.wide_operand] = schedule.tile;
  tiles.runs_along_k[schedule.wide_operand] = schedule.wide_runs_along_k != 0;
  launch.registers = 64 + CeilDiv(schedule.tile * narrow, kWarpSize);
  const Dims& extents = launch.extents;
  const double turns =
      AddTiles(launch, {extents[kBatch], extents[kM], extents[kN], extents[kK]}, tiles);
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
  launch.registers = FloorDiv(kRegisters, kernel.threads * schedule.resident_blocks);

  for (const AttentionParts::Product& product : parts.products)
    AddMatrix(launch, product.by_row, kRow, schedule.tile_rows());
  const std::vector<AttentionMatrix> streamed = parts.Streamed();
  for (size_t i = 0; i < streamed.size(); ++i)
    AddStreamed(launch, i, MatrixSweep(launch, streamed[i], kColumn, tiles * schedule.tile_columns),
                0);
  for (const Store& store : kernel.stores) {
    const Range range = kernel.graph.indices().RangeOf(store.index);
    launch.work.arrays[kernel.inputs + store.output] =
        Traffic::Of((range.high + 1.0) * ByteWidth(kernel.graph[store.value].type));
  }

  // A thread has two neighbouring columns in each of its rows.
  Sweep formula{.roots = parts.Formula(),
                .threads = 1.0 * kernel.blocks * schedule.warps * kWarpSize,
                .each = std::vector<double>(launch.extents.size(), 1),
                .along = kColumn,
                .vector = 2,
                .lanes = 4,
                .across = {kRow, 1}};
  formula.each[kRow] = schedule.warp_rows / 8.0;
  formula.each[kColumn] = tiles * schedule.tile_columns / formula.lanes;
  launch.Add(formula, 0);
  launch.AddInstructions(kSoftmaxInstructions * tiles * tile_scores / kernel.threads);
  launch.AddBarriers(tiles);
  if (kernel.warpgroups) {
    const double scores = kernel.blocks * tiles * tile_scores;
    for (const AttentionParts::Product& product : parts.products)
      AddOperandReads(launch, scores * product.by_row.features, schedule.tile_columns, true);
    for (const AttentionParts::Sum& sum : parts.sums) {
      // With `mma.sync`, each of a group's warps reads the whole tile.
      const double readers = sum.type == Type::kF32 ? Warpgroups::kThreads / kWarpSize : 1;
      AddOperandReads(launch, readers * scores * sum.by_column.features, sum.by_column.features,
                      false);
    }
  }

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
  terms.each[kRow] = AttentionTermsSchedule::kWarpRows / 8.0;
  terms.each[kColumn] = 1.0 * schedule.tile_columns / terms.lanes;
  terms.each[kSplit] = repeats;
  launch.Add(terms, repeats);
  launch.AddInstructions(repeats * terms.each[kRow] * terms.each[kColumn]);
  launch.AddBarriers(2 * repeats);
  AddScoreProducts(launch, repeats * kernel.blocks * schedule.tile_rows() * schedule.tile_columns,
                   repeats * schedule.batch * schedule.rows * schedule.columns);
}

}  // namespace hlod::timing
