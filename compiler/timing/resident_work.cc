// Adds up the phases of a resident loop.
#include "compiler/timing/resident_work.h"

#include <algorithm>
#include <cmath>

#include "compiler/timing/launch_counter.h"

namespace hlod::timing {
namespace {

// From one phase's stores to the next one's loads.
constexpr double kExchangeCycles = kBarrierCycles + kSharedRoundTripCycles;

// Counts one run of a part, in a launch of its own that has the loop's blocks.
LaunchCounter CountPart(const LaunchCounter& loop, const Kernel& part, const Dims& extents) {
  const PartSchedule& schedule = std::get<PartSchedule>(part.schedule);
  LaunchCounter launch{part, extents, loop.target, loop.rates, loop.threads};
  launch.work.arrays.resize(loop.work.arrays.size());
  const int64_t teams = schedule.is_serial != 0 ? 1 : part.threads / schedule.team;
  const bool along_terms = schedule.team > 1 && schedule.across_lines == 0;
  Sweep sweep = launch.WholeGraph();
  sweep.each = {1.0 * CeilDiv(schedule.lines, teams), 1.0 * CeilDiv(schedule.terms, schedule.team)};
  sweep.along = along_terms ? 1 : 0;
  sweep.vector = along_terms ? schedule.vector : 1;
  sweep.lanes = std::min<int64_t>(along_terms ? schedule.team : teams, kWarpSize);
  sweep.across = {1 - sweep.along, schedule.is_serial != 0 ? 0 : 1};
  if (std::get<ResidentSchedule>(loop.kernel.schedule).by_threads != 0) sweep.across = {2, 1};
  if (schedule.is_serial != 0) sweep.vector = schedule.lines;
  sweep.is_phase = true;
  sweep.has_constant_indices = schedule.is_serial != 0;
  const ThreadWork thread =
      AddSweep(part, extents, sweep, loop.rates, launch.work, loop.kernel.arrays);

  const double exchanges = sweep.each[0] * Log2(schedule.team);
  const double points = sweep.each[0] * sweep.each[1];
  launch.AddInstructions(exchanges * launch.CombinerInstructions());
  launch.AddShuffles(exchanges * launch.TotalWords());
  launch.work.instructions += launch.threads * points * launch.CombinerInstructions();
  const double doers =
      schedule.is_serial != 0
          ? extents.back()
          : loop.kernel.blocks * std::min(part.threads, schedule.lines * schedule.team);
  launch.work.least_cycles = doers * thread.arithmetic / loop.rates.f32_lanes;
  const PhaseWork phase = {
      .points = points,
      .instructions = thread.instructions / points + launch.CombinerInstructions(),
      .is_serial = true};
  launch.cycles += CyclesOf(phase, loop.rates).latency;
  // What is prefetched is in the L1 cache by then.
  const double turns = std::ceil(points / std::max<int64_t>(schedule.unroll, 1));
  const double missed = part.prefetches.empty() ? thread.missed_share : 0;
  launch.cycles += thread.load_depth * turns *
                   (kSharedRoundTripCycles + missed * kCacheRoundTripUs * loop.rates.cycles_per_us);
  return launch;
}

// The condition of a loop depends on data, so its body counts once, as does every branch.
void AddPhases(LaunchCounter& loop, const std::vector<Phase>& phases, double runs) {
  for (const Phase& phase : phases) {
    if (phase.kind == Phase::kBarrier) {
      loop.cycles += runs * kExchangeCycles;
    } else if (phase.kind == Phase::kPart) {
      const Kernel& part = loop.kernel.parts[phase.number];
      const PartSchedule& schedule = std::get<PartSchedule>(part.schedule);
      const Dims extents = {schedule.lines, schedule.terms,
                            std::get<ResidentSchedule>(loop.kernel.schedule).bands};
      const LaunchCounter once = CountPart(loop, part, extents);
      loop.cycles += runs * once.cycles;
      Work& work = loop.work;
      work.instructions += runs * once.work.instructions;
      work.least_cycles += runs * once.work.least_cycles;
      work.request_cycles += runs * once.work.request_cycles;
      work.cache_bytes += runs * once.work.cache_bytes;
      work.atomic_cycles += runs * once.work.atomic_cycles;
      for (size_t i = 0; i < work.arrays.size(); ++i) {
        const double bytes = work.arrays[i].once + runs * once.work.arrays[i].once;
        work.arrays[i] = {bytes, bytes, bytes};
      }
    }
    for (const std::vector<Phase>& nested : phase.nested)
      AddPhases(loop, nested, phase.kind == Phase::kRepeat ? runs * phase.number : runs);
  }
}

}  // namespace

double SerialInstructions(const Kernel& kernel, const Dims& extents, int64_t line, int64_t arrays,
                          const Rates& rates) {
  Sweep sweep = WholeGraph(kernel, 1, extents);
  sweep.each.assign(extents.begin(), extents.end());
  sweep.along = line;
  sweep.vector = extents[line];
  sweep.lanes = 1;
  sweep.has_constant_indices = true;
  const std::vector<Placement> places(arrays, {Placement::kPrivate});
  Work unused;
  double instructions = AddSweep(kernel, extents, sweep, rates, unused, places).instructions;
  for (const Reduction& reduction : kernel.reductions)
    instructions += Product(extents) * InstructionsOf(kernel.graph, reduction.function, rates);
  return instructions;
}

PhaseCycles CyclesOf(const PhaseWork& phase, const Rates& rates) {
  const double threads = RoundUp(phase.threads, kWarpSize);
  const double issued =
      phase.is_serial ? phase.points * threads : std::ceil(phase.points / kWarpSize) * kWarpSize;
  // The points of one thread do not wait for one another.
  const double turns = std::ceil(issued / threads);
  return {
      .latency = std::max(turns, kDependentCycles) * phase.instructions +
                 (phase.is_serial ? 0 : kExchangeCycles),
      .throughput = phase.blocks_each * issued * phase.instructions / rates.InstructionsPerCycle()};
}

void Count(LaunchCounter& launch, const ResidentSchedule&) {
  for (const Placement& array : launch.kernel.arrays) {
    if (array.space == Placement::kPrivate) launch.registers += array.bytes / 4.0;
  }
  launch.round_trips = 1;
  AddPhases(launch, launch.kernel.phases, 1);
}

}  // namespace hlod::timing
