// The work of the scatters that are more than an atomic store for each update.
#include <algorithm>

#include "compiler/kernel/scatters.h"
#include "compiler/timing/launch_counter.h"

namespace hlod::timing {

void Count(LaunchCounter& launch, const BinsSchedule& schedule) {
  const Kernel& kernel = launch.kernel;
  const Store& store = kernel.stores[0];
  const Type type = kernel.graph[store.value].type;
  const int64_t shares = kernel.blocks / schedule.groups;
  const int64_t in_turn = schedule.vector * schedule.unroll;
  const double turns = CeilDiv(schedule.updates, shares * kernel.threads * in_turn);
  Sweep sweep = launch.WholeGraph();
  sweep.stores.clear();
  sweep.roots = Roots(kernel.graph, store);
  sweep.each[1] = turns * in_turn;
  sweep.along = 1;
  sweep.vector = schedule.vector;
  sweep.next = {1, kernel.threads * schedule.vector};
  launch.Add(sweep, turns);

  // Shared memory has instructions only for 32-bit integers, and the rest is a load and a swap.
  // Lanes that share a copy meet in some three to a bank.
  const bool is_native =
      IsInteger(type) && BitWidth(type) == 32 &&
      AtomicOf(kernel.graph, store.combiner, launch.rates.sm).form != Atomic::kSwap;
  const double meetings = 2 * schedule.copies * schedule.window > kWarpSize ? 1 : 3;
  launch.AddSharedAccesses(sweep.each[1] * meetings * (is_native ? 2 : 4), ByteWidth(type));
  launch.AddInstructions(sweep.each[1] * (is_native ? 2 : 8));

  // A few threads may be left to pool all the copies.
  const double bins_each = CeilDiv(schedule.totals, kernel.threads);
  const double slots_each = CeilDiv(schedule.totals * schedule.copies, kernel.threads);
  launch.AddSharedAccesses(2 * slots_each, ByteWidth(type));
  launch.AddInstructions(10 * (slots_each + bins_each));
  launch.cycles += bins_each * schedule.copies * kSharedRoundTripCycles;
  launch.AddBarriers(2);

  const int64_t bytes = schedule.totals * ByteWidth(type);
  Traffic& totals = launch.work.arrays[kernel.inputs];
  totals = Traffic::Of(1.0 * schedule.groups * bytes);
  totals.is_updated = true;
  launch.work.atomic_cycles += 1.0 * kernel.blocks * CeilDiv(bytes, kSectorBytes) /
                               std::min<double>(schedule.groups * CeilDiv(bytes, kLineBytes),
                                                kAtomicsPerCycle * launch.rates.multiprocessors);
}

// The updates are taken to be spread evenly. Those of one lock follow each other, and each takes
// it, reads, writes and gives it back.
void Count(LaunchCounter& launch, const LockedScatterSchedule& schedule) {
  constexpr double kRoundTrips = 4;
  launch.Add(launch.WholeGraph());
  launch.round_trips += 2;
  const double at_once = std::min<double>(schedule.elements, launch.target.resident_threads());
  launch.round_trips += kRoundTrips * std::max(at_once / schedule.locks - 1, 0.0);
  launch.work.atomic_cycles +=
      kRoundTrips * schedule.elements / (kAtomicsPerCycle * launch.rates.multiprocessors);
  launch.work.arrays[launch.kernel.inputs + launch.kernel.stores.size()] =
      Traffic::Of(4.0 * schedule.locks);
}

}  // namespace hlod::timing
