// Turns each count into a time, and overlaps those.
#include "compiler/timing/work.h"

#include <algorithm>

namespace hlod::timing {
namespace {

struct Bound {
  double us;
  Limit limit;
};

Bound Longest(std::initializer_list<Bound> bounds) {
  return std::ranges::max(bounds, {}, &Bound::us);
}

double BytesFromMemory(const Traffic& traffic, const Rates& rates) {
  if (traffic.is_cached || traffic.once == 0) return 0;
  const double missed = std::max(1 - rates.cache_bytes / traffic.once, 0.0);
  const double bytes = traffic.once + std::max(traffic.again - traffic.once, 0.0) * missed;
  return traffic.is_updated ? 2 * bytes : bytes;
}

}  // namespace

void Traffic::LimitTo(double size) {
  needed = std::min(needed, size);
  once = std::min(once, size);
}

Time TimeOf(const Work& work, const Rates& rates) {
  using launch::Estimate;
  double memory_bytes = 0;
  double all_bytes = 0;
  double least_memory_us = 0;
  for (const Traffic& traffic : work.arrays) {
    memory_bytes += BytesFromMemory(traffic, rates);
    all_bytes += traffic.once;
    least_memory_us +=
        traffic.needed / (traffic.is_cached ? rates.cache_bytes_per_us : rates.memory_bytes_per_us);
  }
  const double cache_bytes = std::max({work.cache_bytes, all_bytes, 1.0});
  const double cycles_per_us = work.busy * rates.multiprocessors * rates.cycles_per_us;
  const double fetched_per_us =
      std::min(rates.cache_bytes_per_us, kLoneBytesPerCycle * cycles_per_us);

  const Bound moving =
      Longest({{rates.MemoryUs(memory_bytes) / work.memory_efficiency, Estimate::MEMORY},
               {cache_bytes / fetched_per_us, Estimate::CACHE},
               {work.atomic_cycles / rates.cycles_per_us, Estimate::ATOMICS}});
  const Bound computing =
      Longest({{rates.InstructionsUs(work.instructions) / work.busy, Estimate::INSTRUCTIONS},
               {work.request_cycles / cycles_per_us, Estimate::CACHE},
               {work.tensor_cycles / cycles_per_us, Estimate::TENSOR_CORES}});
  Bound body = Longest({moving, computing});
  body.us += kUnhiddenShare * std::min(moving.us, computing.us);

  // A warp waits for the slowest of its loads, so a few misses are as bad as many.
  const double missed = std::min(2 * memory_bytes / cache_bytes, 1.0);
  const double round_trip_us =
      kCacheRoundTripUs + missed * (kMemoryRoundTripUs - kCacheRoundTripUs);
  const double ramp_us = std::min(body.us, work.launches * kRampUs);
  body.us += ramp_us;
  body = Longest({body,
                  {work.round_trips * round_trip_us + work.serial_cycles / rates.cycles_per_us,
                   Estimate::LATENCY}});

  const double launch_us = work.launches * kLaunchUs;
  const double us = launch_us + body.us;
  const double arithmetic_us = work.least_cycles / (rates.multiprocessors * rates.cycles_per_us);
  return {.us = us,
          .floor_us = std::min(us, std::max({kLaunchUs, least_memory_us, arithmetic_us})),
          .limit = Longest({body, {launch_us, Estimate::LAUNCHES}}).limit};
}

}  // namespace hlod::timing
