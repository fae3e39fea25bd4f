// The schedules of a loop that runs as one kernel. See schedule.h and docs/internals/planner.md.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/kernel/schedule_names.h"

namespace hlod {

// No variables: the kernel's `phases` run its `parts` on its `arrays`. The rows of the loop's state
// are divided into bands, none of which touches what another writes. A block runs the whole loop
// for one band, or with `by_threads` each thread does.
struct ResidentSchedule {
  static constexpr ScheduleNames kNames = {"resident_loop", "", "bands by_threads"};
  int64_t bands;
  int64_t by_threads;
};

// One part of such a kernel, for one band. Its inputs and its outputs are
// both numbered as the kernel's arrays are.
struct PartSchedule {
  static constexpr ScheduleNames kNames = {
      "part", "line term", "lines terms band is_serial team across_lines unroll vector pool"};
  int64_t lines;
  int64_t terms;      // 1 if nothing is reduced.
  int64_t band;       // The kGiven node that has the band's number.
  int64_t is_serial;  // Every thread does all of the work, in a straight line.
  int64_t team;       // How many threads share a line's terms: a power of two.
  // Whether neighbouring threads take neighbouring lines, rather than terms of one line.
  int64_t across_lines;
  int64_t unroll;  // A thread takes this many terms at a time, or lines if nothing is reduced.
  int64_t vector;  // How many of those terms are neighbours.
  int64_t pool;    // The array through which warps pass their totals.
};

struct Phase {
  enum Kind : uint8_t {
    kPart,     // Runs part `number`.
    kBarrier,  // For the block.
    kRepeat,   // Runs the one nested sequence `number` times.
    kWhile,   // Runs the first sequence, and then both in turn while any of array `number` is true.
    kBranch,  // Runs the sequence that array `number` selects, as launch::Branch does.
  };

  Kind kind = kPart;
  int64_t number = 0;
  std::vector<std::vector<Phase>> nested;
};

// Where a band finds an array. On chip, it has only its own rows.
struct Placement {
  enum Space : uint8_t {
    kGlobal,   // `start` counts the kernel's inputs and then its outputs.
    kShared,   // `start` is an offset in the block's dynamic shared memory.
    kPrivate,  // Each thread has a copy, in registers unless it is indexed at run time.
  };

  Space space = kGlobal;
  int64_t start = 0;
  int64_t bytes = 0;
};

}  // namespace hlod
