// The work of the schedules that sort and select. What depends on the keys is counted for random
// ones.
#include <algorithm>

#include "compiler/timing/launch_counter.h"

namespace hlod::timing {
namespace {

constexpr int64_t kRow = 0;
constexpr int64_t kPlace = 1;
// For each pair and step of a bitonic network, beside its comparator and its accesses.
constexpr double kPairInstructions = 28;
// To rank a key by one digit among those of its warp and its block, and to move it there.
constexpr double kRankInstructions = 70;
constexpr double kRankAccesses = 8;

// Threads lie along a row, and each takes `places` of it.
Sweep AlongPlaces(const LaunchCounter& launch, double places, int64_t vector = 1) {
  Sweep sweep = launch.WholeGraph();
  sweep.each[kPlace] = places;
  sweep.along = kPlace;
  sweep.vector = vector;
  sweep.lanes = std::clamp<int64_t>(launch.extents[kPlace] / vector, 1, kWarpSize);
  sweep.across = {kRow, 1};
  return sweep;
}

Sweep OfKeys(Sweep sweep, const Kernel& kernel) {
  sweep.roots = {kernel.reductions[0].terms[0]};
  sweep.stores.clear();
  return sweep;
}

double NetworkSteps(int64_t length) { return Log2(length) * (Log2(length) + 1) / 2; }

void AddNetwork(LaunchCounter& launch, int64_t places, double steps) {
  const double pairs = steps * std::max(places / 2.0 / launch.kernel.threads, 1.0);
  const double words = launch.TotalWords();
  launch.AddInstructions(pairs * (kPairInstructions + launch.CombinerInstructions()));
  launch.AddSharedAccesses(pairs * 4 * words);
  launch.AddBarriers(2 * steps);
  launch.shared_bytes += launch.kernel.dynamic_shared_bytes > 0 ? 0 : 4 * places * words;
}

void AddRanking(LaunchCounter& launch, double keys, double tiles) {
  constexpr double kBarriersOfATile = 6;
  launch.AddInstructions(keys * kRankInstructions);
  launch.AddSharedAccesses(keys * kRankAccesses, 8);
  launch.AddBarriers(tiles * kBarriersOfATile);
  launch.registers = 64;
}

}  // namespace

void Count(LaunchCounter& launch, const SortSchedule& schedule) {
  const double places = CeilDiv(schedule.tile, launch.kernel.threads);
  launch.Add(AlongPlaces(launch, places), places);
  const int64_t segment = std::min(schedule.tile, PowerOfTwoAtLeast(schedule.length));
  AddNetwork(launch, schedule.tile,
             schedule.merge_only != 0 ? Log2(segment) : NetworkSteps(segment));
}

void Count(LaunchCounter& launch, const ExchangeSchedule&) {
  launch.Add(AlongPlaces(launch, 2));
  launch.AddInstructions(kPairInstructions + launch.CombinerInstructions());
  launch.round_trips += 1;
}

void Count(LaunchCounter& launch, const SelectSchedule& schedule) {
  const double places = 1.0 * schedule.turns * schedule.unroll * schedule.vector;
  launch.Add(OfKeys(AlongPlaces(launch, places, schedule.vector), launch.kernel), schedule.turns);
  launch.AddInstructions(4 * places);
  launch.AddBarriers(2 * schedule.turns);
  // The candidates are sorted whenever their buffer is full, which happens ever more seldom.
  const double sorts = 1 + Log2(PowerOfTwoAtLeast(schedule.turns));
  AddNetwork(launch, schedule.capacity, sorts * NetworkSteps(schedule.capacity));
  for (const Store& store : launch.kernel.stores) {
    launch.work.arrays[launch.kernel.inputs + store.output] =
        Traffic::Of(1.0 * launch.kernel.blocks * schedule.kept *
                    ByteWidth(launch.kernel.graph[store.value].type));
  }
  launch.round_trips += 1;
}

void Count(LaunchCounter& launch, const WarpSortSchedule& schedule) {
  // Comparisons and selections issue at half the rate of arithmetic.
  constexpr double kSlowness = 1.6;
  const double places = schedule.turns * schedule.items;
  Sweep keys = OfKeys(AlongPlaces(launch, places, schedule.vector), launch.kernel);
  keys.lanes = schedule.team;
  launch.Add(keys, schedule.turns);

  const double words = schedule.fits_one_word() ? 1 : 2;
  const double levels = Log2(schedule.items);
  double pairs = schedule.items * (levels * levels - levels + 4) / 4 - 1;
  if (schedule.turns > 1) pairs += schedule.items * (levels + 1) / 2;
  const double steps = Log2(schedule.team);
  double exchanges = schedule.items * NetworkSteps(schedule.team);
  double others = exchanges * 2 * words;
  if (schedule.merges != 0) {
    pairs += steps * schedule.items * levels / 2;
  } else {
    const bool has_one_step = schedule.team == kWarpSize && launch.target.sm >= 80;
    exchanges = schedule.kept * (has_one_step ? 1 : steps);
    others = 2 * words * exchanges +
             schedule.kept * (words * (std::min(schedule.items, schedule.kept) + 2) + 4);
  }
  launch.AddInstructions(kSlowness *
                         (schedule.turns * pairs * (4 * words - 2) + 2 * places + others));
  launch.AddShuffles(exchanges * words);
  launch.registers = 20 + 2 * words * schedule.items;

  // The winners are fetched again, from the cache.
  const double stores = CeilDiv(schedule.kept, schedule.team);
  launch.AddInstructions(stores * 8 * launch.kernel.stores.size());
  launch.round_trips += schedule.merges != 0 ? 0.5 : stores / 2;
  for (const Store& store : launch.kernel.stores) {
    // A warp's loads fall anywhere in its rows, and a thread's stores follow one another.
    const double width = ByteWidth(launch.kernel.graph[store.value].type);
    const double requests = launch.threads / kWarpSize * stores;
    const double row_bytes = width * schedule.length * kWarpSize / schedule.team;
    const double stored = schedule.merges != 0 ? 2 * width : width;
    launch.work.sectors +=
        requests * (0.8 * std::min<double>(row_bytes / kSectorBytes, kWarpSize) + stored);
    launch.work.request_cycles +=
        requests * (std::min<double>(row_bytes / kLineBytes, kWarpSize) + stored / 4);
    launch.work.arrays[launch.kernel.inputs + store.output] = Traffic::Of(
        1.0 * schedule.rows * schedule.kept * ByteWidth(launch.kernel.graph[store.value].type));
  }
}

void Count(LaunchCounter& launch, const RadixSortSchedule& schedule) {
  const Sweep all = AlongPlaces(launch, schedule.items);
  const double turns = 1.0 * schedule.items / kRadixUnroll;
  launch.Add(all, turns * launch.kernel.stores.size());
  // The keys are read again for every two passes, from the cache.
  const std::vector<Traffic> from_memory = launch.work.arrays;
  for (int64_t pass = 0; pass < schedule.passes; pass += 2)
    launch.Add(OfKeys(all, launch.kernel), turns);
  launch.work.arrays = from_memory;
  AddRanking(launch, schedule.passes * schedule.items, schedule.passes);
  launch.AddSharedAccesses(3.0 * schedule.items * launch.kernel.stores.size(), 8);
}

void Count(LaunchCounter& launch, const RadixCountSchedule& schedule) {
  const double keys = schedule.tiles * schedule.items;
  launch.Add(OfKeys(AlongPlaces(launch, keys), launch.kernel), keys / kRadixUnroll);
  launch.AddSharedAccesses(keys, 16);
  launch.AddInstructions(4 * keys);
  launch.AddBarriers(2);
}

void Count(LaunchCounter& launch, const RadixScatterSchedule& schedule) {
  const double keys = schedule.tiles * schedule.items;
  launch.Add(AlongPlaces(launch, keys), 2 * keys / kRadixUnroll);
  AddRanking(launch, keys, schedule.tiles);
  launch.AddSharedAccesses(2 * keys * launch.kernel.stores.size(), 8);
  // Each digit's run of a tile is short, and begins and ends within a sector.
  launch.work.memory_efficiency = 0.7;
}

}  // namespace hlod::timing
