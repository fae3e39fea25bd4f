// What the account of each schedule has to work with.
#pragma once

#include <cstdint>

#include "compiler/timing/sweep.h"
#include "config/target.h"

namespace hlod::timing {

struct LaunchCounter {
  Sweep WholeGraph() const { return timing::WholeGraph(kernel, threads, extents); }
  // Counts a sweep, and the `turns` in which each thread waits for its loads.
  ThreadWork Add(const Sweep& sweep, double turns = 1);
  // For each thread: instructions of the schedule's own, and exchanges that it waits for.
  void AddInstructions(double count);
  void AddShuffles(double count);
  void AddSharedAccesses(double count, double bytes = 4);
  void AddBarriers(double count) { cycles += count * kBarrierCycles; }
  // What combining two sets of all the reductions' totals takes, and their 32-bit words.
  double CombinerInstructions() const;
  double TotalWords() const;
  // How many blocks a multiprocessor holds.
  double ResidentBlocks() const;

  const Kernel& kernel;
  const Dims& extents;
  const Target& target;
  const Rates rates;
  const double threads;  // Of all blocks, in whole warps.
  Work work;

  // Of one block, from its start to its end.
  double round_trips = 0;
  double cycles = 0;
  double registers = 32;  // For each thread.
  double shared_bytes = 0;
};

void Count(LaunchCounter& launch, const ElementwiseSchedule& schedule);
void Count(LaunchCounter& launch, const TransposeSchedule& schedule);
void Count(LaunchCounter& launch, const RowSchedule& schedule);
void Count(LaunchCounter& launch, const ColumnSchedule& schedule);
void Count(LaunchCounter& launch, const WindowSchedule& schedule);
void Count(LaunchCounter& launch, const BinsSchedule& schedule);
void Count(LaunchCounter& launch, const LockedScatterSchedule& schedule);
void Count(LaunchCounter& launch, const ScanSchedule& schedule);
void Count(LaunchCounter& launch, const LookBackScanSchedule& schedule);
void Count(LaunchCounter& launch, const ColumnScanSchedule& schedule);
void Count(LaunchCounter& launch, const SortSchedule& schedule);
void Count(LaunchCounter& launch, const ExchangeSchedule& schedule);
void Count(LaunchCounter& launch, const SelectSchedule& schedule);
void Count(LaunchCounter& launch, const WarpSortSchedule& schedule);
void Count(LaunchCounter& launch, const RadixSortSchedule& schedule);
void Count(LaunchCounter& launch, const RadixCountSchedule& schedule);
void Count(LaunchCounter& launch, const RadixScatterSchedule& schedule);
void Count(LaunchCounter& launch, const ProductSchedule& schedule);
void Count(LaunchCounter& launch, const TensorProductSchedule& schedule);
void Count(LaunchCounter& launch, const SkinnyProductSchedule& schedule);
void Count(LaunchCounter& launch, const AttentionSchedule& schedule);
void Count(LaunchCounter& launch, const AttentionTermsSchedule& schedule);
void Count(LaunchCounter& launch, const ResidentSchedule& schedule);
// A part is counted with its loop, and never launched.
inline void Count(LaunchCounter&, const PartSchedule&) {}

// For a power of two.
inline double Log2(int64_t n) { return std::bit_width<uint64_t>(n) - 1; }

}  // namespace hlod::timing
