// The work of the schedules that stream through memory: elementwise kernels, reductions and scans.
#include <algorithm>

#include "compiler/kernel/transcribe.h"
#include "compiler/timing/launch_counter.h"

namespace hlod::timing {
namespace {

constexpr int64_t kLine = 0;
constexpr int64_t kTerm = 1;
constexpr double kLoopInstructions = 4;  // In each turn.
constexpr double kLookBackLevels = 2;    // The usual number.

// A thread takes `points` in each of its turns, and keeps `totals` words beside them.
void AddStream(LaunchCounter& launch, const Sweep& sweep, double turns, double points,
               double totals) {
  const ThreadWork thread = launch.Add(sweep, turns);
  launch.work.least_cycles += sweep.threads * thread.arithmetic / launch.rates.f32_lanes;
  // The assembler starts all the loads of a straight line before it uses one.
  launch.registers = std::max(launch.registers, 18 + 1.25 * thread.loaded_words * points + totals);
}

// A kernel goes over its terms again for each reduction that waits for another, unless one turn
// covers them, so that they stay in registers.
void AddPasses(LaunchCounter& launch, const Sweep& whole, int64_t turns, double points,
               double lines) {
  const Kernel& kernel = launch.kernel;
  std::vector<Sweep> passes = {whole};
  if (turns > 1) {
    const std::vector<int> depths = ReductionDepths(kernel);
    passes[0].roots.clear();
    passes[0].stores.clear();
    passes.resize(std::ranges::max(depths) + 1, passes[0]);
    for (const Reduction& reduction : kernel.reductions) {
      std::ranges::copy(reduction.terms,
                        back_inserter(passes[DepthOf(reduction.terms, depths)].roots));
    }
    for (const Store& store : kernel.stores)
      passes[DepthOf(Roots(kernel.graph, store), depths)].stores.push_back(&store);
  }
  for (size_t i = 0; i < passes.size(); ++i) {
    if (i > 0) passes[i].on_chip = kernel.held;
    const std::vector<Traffic> before = launch.work.arrays;
    const bool waits_in_turns = kernel.held.empty() || i > 0;
    AddStream(launch, passes[i], waits_in_turns ? turns : 1, points, launch.TotalWords() * lines);
    // The lines that are under way together may still be in the cache for a later pass.
    const double under_way =
        std::min(launch.ResidentBlocks() * launch.rates.multiprocessors / kernel.blocks, 1.0);
    for (size_t a = 0; a < before.size(); ++a) {
      Traffic& traffic = launch.work.arrays[a];
      if (before[a].once == 0 || traffic.once == before[a].once) continue;
      if (before[a].once * under_way > launch.rates.cache_bytes)
        traffic.again = std::max(traffic.again, before[a].once) + traffic.once - before[a].once;
      traffic.needed = before[a].needed;
      traffic.once = before[a].once;
    }
  }
  if (turns > 1) launch.AddInstructions(kLoopInstructions * turns);
}

// A thread's place in its row is a constant, and most of the graph folds away for each.
void CountShortRows(LaunchCounter& launch, const ElementwiseSchedule& schedule) {
  const Dims extents = {schedule.elements / schedule.vector};
  Kernel rows{.inputs = launch.kernel.inputs, .outputs = launch.kernel.outputs};
  const Index row = rows.graph.indices().NewVariable(extents[0]);
  for (int64_t i = 0; i < schedule.vector; ++i)
    Transcribe(launch.kernel, rows, {{row * schedule.vector + i}}, [](MemoryAccess&) {});
  LaunchCounter by_rows{rows,         extents,        launch.target,
                        launch.rates, launch.threads, std::move(launch.work)};
  AddStream(by_rows, by_rows.WholeGraph(), 1, 1, 0);
  launch.work = std::move(by_rows.work);
  launch.round_trips += by_rows.round_trips;
  launch.cycles += by_rows.cycles;
  launch.registers = by_rows.registers;
}

// A team scans one tile in each of its turns.
void CountScan(LaunchCounter& launch, const ScanSchedule& scan, double turns) {
  const double points = scan.vector * scan.unroll;
  Sweep sweep = launch.WholeGraph();
  sweep.each[kTerm] = turns * points;
  sweep.along = kTerm;
  sweep.vector = scan.vector;
  sweep.lanes = std::min<int64_t>(scan.team, kWarpSize);
  sweep.across = {kLine, 1};
  sweep.next = {kTerm, sweep.lanes * scan.vector};
  const double words = launch.TotalWords();
  AddStream(launch, sweep, turns, points, words * points);

  const int64_t warps = scan.team / sweep.lanes;
  double exchanges = scan.team == 1 ? 0 : scan.unroll * (Log2(sweep.lanes) + 2);
  if (warps > 1) exchanges += Log2(warps) + 4;
  launch.AddInstructions(turns * (2 * points + exchanges) *
                         (launch.CombinerInstructions() + words));
  launch.AddShuffles(turns * exchanges * words);
  launch.AddBarriers(warps > 1 ? turns : 0);
}

// At each level, some of a block's warps post a total and read half of a node's entries.
void CountLookBack(LaunchCounter& launch, double warps, double words) {
  constexpr double kEntryBytes = 8;
  launch.cycles += 2 * kLookBackLevels * kCacheRoundTripUs * launch.rates.cycles_per_us;
  launch.work.cache_bytes += launch.kernel.blocks * warps * kLookBackLevels * words * kEntryBytes *
                             LookBackScanSchedule::kFanOut / 2;
}

}  // namespace

void Count(LaunchCounter& launch, const ElementwiseSchedule& schedule) {
  if (!std::has_single_bit<uint64_t>(schedule.vector)) return CountShortRows(launch, schedule);
  Sweep sweep = launch.WholeGraph();
  sweep.each[0] = schedule.vector * schedule.unroll;
  sweep.vector = schedule.vector;
  sweep.next = {0, kWarpSize * schedule.vector};
  sweep.warps = CeilDiv(launch.kernel.threads, kWarpSize);
  AddStream(launch, sweep, 1, sweep.each[0], 0);
}

void Count(LaunchCounter& launch, const TransposeSchedule& schedule) {
  const Kernel& kernel = launch.kernel;
  const double points = 1.0 * schedule.side * schedule.side / kernel.threads;
  Sweep sweep = launch.WholeGraph();
  sweep.on_chip = kernel.transposed;
  sweep.each[0] = points;
  sweep.vector = schedule.vector;
  sweep.lanes = std::min<int64_t>(schedule.side / schedule.vector, kWarpSize);
  sweep.across = {0, schedule.width};
  AddStream(launch, sweep, 1, points, 0);

  // The tile is loaded the other way, and so in whole lines.
  for (const NodeId id : kernel.transposed) {
    const double bytes = 1.0 * launch.extents[0] * ByteWidth(kernel.graph[id].type);
    launch.work.arrays[kernel.graph[id].immediate] = Traffic::Of(bytes);
    launch.work.cache_bytes += bytes;
    launch.work.sectors += bytes / kSectorBytes;
    launch.AddSharedAccesses(points);
    launch.AddInstructions(6 * points / schedule.vector);
    launch.shared_bytes += 4.0 * schedule.side * schedule.side;
  }
  launch.round_trips += 1;
  launch.AddBarriers(1);
}

void Count(LaunchCounter& launch, const RowSchedule& schedule) {
  const int64_t teams = launch.kernel.threads / schedule.team;
  const int64_t turns = std::max<int64_t>(
      CeilDiv(schedule.terms / schedule.vector, schedule.team * schedule.unroll), 1);
  const double rounds = std::max<int64_t>(schedule.band / teams, 1);
  const double points = schedule.vector * schedule.unroll;
  Sweep sweep = launch.WholeGraph();
  sweep.each = {rounds * schedule.together, turns * points};
  sweep.along = kTerm;
  sweep.vector = schedule.vector;
  sweep.lanes = std::min<int64_t>(schedule.team, kWarpSize);
  sweep.across = {kLine, schedule.together};
  sweep.aligns_rows = true;
  sweep.next = {kTerm, sweep.lanes * schedule.vector};
  const int64_t warps = sweep.warps = schedule.team / sweep.lanes;
  // Results that go together share work as the elements of a vector do.
  if (schedule.together > 1 && schedule.vector == 1) {
    sweep.along = kLine;
    sweep.vector = schedule.together;
    sweep.lanes = 1;
    sweep.across = {kTerm, 1};
  }
  AddPasses(launch, sweep, turns, points * schedule.together,
            schedule.band > 0 ? points : schedule.together);
  launch.round_trips *= rounds;

  const double exchanges =
      Log2(schedule.team / warps) + (warps > 1 ? Log2(PowerOfTwoAtLeast(warps)) + 2 : 0);
  const double lines = rounds * schedule.together;
  launch.AddInstructions(lines * (turns * points + exchanges) * launch.CombinerInstructions());
  launch.AddShuffles(lines * exchanges * launch.TotalWords());
  if (warps > 1) launch.AddBarriers(rounds * std::ranges::max(ReductionDepths(launch.kernel)));
}

void Count(LaunchCounter& launch, const ColumnSchedule& schedule) {
  const int64_t in_turn = schedule.unroll * schedule.run;
  const int64_t turns = std::max<int64_t>(CeilDiv(schedule.terms, schedule.depth * in_turn), 1);
  Sweep sweep = launch.WholeGraph();
  sweep.each = {1.0 * schedule.vector, 1.0 * turns * in_turn};
  sweep.vector = schedule.vector;
  sweep.lanes = std::min<int64_t>(schedule.lanes, kWarpSize);
  sweep.across = {kTerm, schedule.run};
  sweep.next = {kTerm, schedule.run > 1 ? 1 : schedule.depth};
  AddPasses(launch, sweep, turns, schedule.vector * in_turn, schedule.vector);

  const double pooled = schedule.depth > 1 ? 2 : 0;
  launch.AddInstructions(schedule.vector * (sweep.each[kTerm] + pooled) *
                         launch.CombinerInstructions());
  launch.AddSharedAccesses(schedule.vector * pooled * launch.TotalWords());
  // The top threads add up the others' totals one by one.
  launch.cycles += (schedule.depth - 1) * kSharedRoundTripCycles;
  launch.work.instructions +=
      1.0 * launch.kernel.blocks * RoundUp(schedule.lanes, kWarpSize) * (schedule.depth - 1) *
      (kLoopInstructions + schedule.vector * (launch.CombinerInstructions() + launch.TotalWords()));
}

void Count(LaunchCounter& launch, const WindowSchedule& schedule) {
  const double loads = CeilDiv(schedule.held_places(), schedule.depth);
  const double words = launch.TotalWords();
  Sweep finish = launch.WholeGraph();
  finish.roots.clear();
  finish.each[kLine] = schedule.run;
  finish.lanes = schedule.inner == 1 ? kWarpSize : std::min<int64_t>(schedule.lanes, kWarpSize);
  finish.across = {kLine, schedule.inner};
  finish.repeats_late = false;
  Sweep hold = finish;
  hold.roots = launch.kernel.held;
  hold.stores.clear();
  const double rows = schedule.window_rows();
  hold.each = {loads, rows};
  launch.Add(hold, rows * std::ceil(loads * words / WindowSchedule::kLoadsInFlight));
  launch.Add(finish, schedule.run);
  launch.AddSharedAccesses((rows * loads + 2 * schedule.run) * words);
  launch.AddInstructions(5 * rows * loads + kLoopInstructions * schedule.run);
  launch.AddBarriers(2 * rows + 1);

  const double turns = rows * CeilDiv(schedule.width, WindowSchedule::kTermsInTurn);
  launch.AddInstructions(kLoopInstructions * turns);
  launch.registers = 24 + (schedule.run + WindowSchedule::kTermsInTurn) * words;
  if (schedule.weight == kNoNode) {
    launch.AddSharedAccesses((schedule.terms + rows * schedule.run) * words);
    launch.AddInstructions((schedule.terms + 4 * rows * schedule.run) *
                           launch.CombinerInstructions());
    return;
  }
  Sweep weights = hold;
  weights.roots = {static_cast<NodeId>(schedule.weight)};
  weights.each = {1, 1.0 * schedule.terms};
  weights.next = {kTerm, 1};
  launch.Add(weights);
  launch.AddSharedAccesses((schedule.terms + turns * (schedule.run - 1)) * words);
  launch.AddInstructions(schedule.terms * schedule.run * launch.CombinerInstructions());
}

void Count(LaunchCounter& launch, const ScanSchedule& schedule) {
  CountScan(launch, schedule,
            CeilDiv(schedule.terms, schedule.team * schedule.vector * schedule.unroll));
}

void Count(LaunchCounter& launch, const LookBackScanSchedule& schedule) {
  CountScan(
      launch,
      {schedule.rows, schedule.terms, launch.kernel.threads, schedule.vector, schedule.unroll}, 1);
  CountLookBack(launch, 1, schedule.words);
  launch.AddBarriers(2);
}

void Count(LaunchCounter& launch, const ColumnScanSchedule& schedule) {
  const double turns =
      schedule.entries > 0 ? 1 : CeilDiv(schedule.terms, schedule.depth * schedule.unroll);
  const double points = schedule.vector * schedule.unroll;
  Sweep sweep = launch.WholeGraph();
  sweep.each = {1.0 * schedule.vector, turns * schedule.unroll};
  sweep.vector = schedule.vector;
  sweep.lanes = std::min<int64_t>(schedule.lanes, kWarpSize);
  sweep.across = {kTerm, schedule.unroll};
  sweep.next = {kTerm, 1};
  const double words = launch.TotalWords();
  AddStream(launch, sweep, turns, points, 3 * words * schedule.vector);

  const double exchanges = schedule.depth == 1 ? 0 : schedule.vector * (Log2(schedule.depth) + 2);
  const double combinations = launch.CombinerInstructions();
  launch.AddInstructions(turns * (2 * points * combinations + kLoopInstructions +
                                  (exchanges + schedule.vector) * (combinations + words)));
  launch.AddShuffles(turns * exchanges * words);
  if (schedule.depth == 1) return;
  launch.AddSharedAccesses(turns * 4 * schedule.vector * words);
  launch.AddBarriers(2 * turns);
  if (schedule.entries == 0) return;
  CountLookBack(launch, schedule.lanes, schedule.words);
  launch.AddShuffles(kLookBackLevels * exchanges * words);
  launch.AddInstructions(kLookBackLevels * exchanges * (combinations + words));
}

}  // namespace hlod::timing
