// What a step asks of each part of the GPU, and how long that takes.
#pragma once

#include <vector>

#include "compiler/launch/launch_plan.pb.h"
#include "compiler/timing/rates.h"

namespace hlod::timing {

// The bytes of one array that a step reads or writes.
struct Traffic {
  double needed = 0;  // Each once.
  double once = 0;    // With the rest of their sectors.
  // If it has repeats so far apart that only a cache as large as `once` would spare them: with
  // those.
  double again = 0;
  bool is_updated = false;  // Both read and written.
  bool is_cached = false;   // An earlier step left it in the cache.

  static Traffic Of(double bytes) { return {bytes, bytes}; }
  // Counts from a kernel's indices alone are too high where guards keep loads inside the array.
  void LimitTo(double size);
};

// Counts are for the whole GPU, and cycles are summed over its multiprocessors unless they say not.
struct Work {
  double launches = 1;
  std::vector<Traffic> arrays;  // The step's inputs, then its outputs.
  double memory_efficiency = 1;
  double cache_bytes = 0;     // Between the L2 cache and the multiprocessors.
  double sectors = 0;         // That warps ask for, from either cache.
  double request_cycles = 0;  // Of the L1 cache and shared memory.
  double instructions = 0;    // Of threads, with the idle ones of a warp.
  double tensor_cycles = 0;
  double least_cycles = 0;  // The products and the arithmetic alone, at the peak rate.
  double busy = 1;          // The share of the multiprocessors that have work, over time.
  // One after another, from the step's start to its end.
  double atomic_cycles = 0;
  double round_trips = 0;
  double serial_cycles = 0;
  double registers = 0;  // For each thread of a kernel.
};

using Limit = launch::Estimate::Limit;

struct Time {
  double us = 0;
  double floor_us = 0;  // What its arrays, or its arithmetic, alone would take.
  Limit limit = launch::Estimate::LAUNCHES;
};

Time TimeOf(const Work& work, const Rates& rates);

// What one more launch adds, however little it does.
inline constexpr double kSmallStepUs = kLaunchUs + 2 * kCacheRoundTripUs;

}  // namespace hlod::timing
