// Ranks the ways to divide a loop by an estimate of their cycles.
#include "compiler/plan/loops/loop_bands.h"

#include <algorithm>

#include "compiler/kernel/costs.h"
#include "compiler/timing/resident_work.h"
#include "compiler/timing/work.h"

namespace hlod::plan {
namespace {

// Beyond this many instructions a kernel assembles too slowly.
constexpr int64_t kMaxCode = 4 * kLongKernel;
// A long one has to repay the wait, by being this many times as fast as launches.
constexpr double kGainOfLongKernel = 1.5;
// The instructions that pool a reduction's totals, for each of them.
constexpr int64_t kPoolingCode = 32;
// What a thread can take on alone: points of one piece of work, and bytes of one array and of all.
constexpr int64_t kMaxSerialPoints = 64;
// What every thread of a block does for itself.
constexpr int64_t kMaxRepeatedPoints = 16;
constexpr int64_t kMaxPrivateArray = 256;
constexpr int64_t kMaxPrivateBytes = 896;

// Work takes this much longer with its state in global memory: in a kernel that was tiled for it,
// and in a phase.
constexpr double kLaunched = 1.5;
constexpr double kOffChip = 2;

int64_t PointsPerRow(const RowWork& work) {
  return work.lines_per_row() * work.extents[RowWork::kTerm];
}

// Memory that a band keeps to itself needs no traffic, but a stack of outputs gains nothing by it.
bool WantsChip(const LoopArray& array, bool is_common) {
  return array.is_written && !array.has_atomics &&
         (array.is_read || array.is_written_whole || is_common);
}

class BandPlanner {
 public:
  BandPlanner(const LoopExcerpt& loop, const LoopRows& rows, const Target& target)
      : loop_(loop), rows_(rows), target_(target), rates_(timing::RatesOf(target)) {
    for (const RowWork& work : rows.work) {
      costs_.push_back(CostOf(work));
      Dims of_a_row = work.extents;
      of_a_row[RowWork::kRow] = 1;
      serial_costs_.push_back(PointsPerRow(work) > kMaxSerialPoints
                                  ? 0
                                  : timing::SerialInstructions(work.kernel, of_a_row,
                                                               RowWork::kInner,
                                                               std::ssize(loop.arrays), rates_));
    }
  }

  // The result lacks the rows themselves, apart from their count.
  std::optional<LoopBands> ByThreads() const {
    int64_t code = 0;
    for (size_t i = 0; i < costs_.size(); ++i) {
      if (PointsPerRow(rows_.work[i]) > kMaxSerialPoints) return std::nullopt;
      code += serial_costs_[i] + PointsPerRow(rows_.work[i]);
    }
    LoopBands bands{.rows = {rows_.count}, .by_threads = true, .code = code};
    const int64_t spread = PowerOfTwoAtMost(rows_.count / target_.multiprocessors);
    bands.threads = std::min({std::clamp<int64_t>(spread, kWarpSize, 4 * kWarpSize), rows_.count,
                              int64_t{target_.max_threads_per_block}});
    SizeArrays(bands);
    int64_t bytes = 0;
    for (const int64_t array : ChipCandidates(bands)) {
      Placement& placement = bands.arrays[array];
      if (placement.bytes > kMaxPrivateArray) break;
      placement.space = Placement::kPrivate;
      bytes += placement.bytes;
    }
    if (code > kMaxCode || bytes > kMaxPrivateBytes || !IsSound(bands)) return std::nullopt;
    return bands;
  }

  std::optional<LoopBands> ByBlocks(int64_t serial_points) const {
    int64_t code = 0;
    int64_t per_row = 1;
    int64_t common = 1;
    for (size_t i = 0; i < costs_.size(); ++i) {
      const RowWork& work = rows_.work[i];
      int64_t& widest = work.is_common() ? common : per_row;
      widest = std::max(widest, work.lines_per_row() * CeilDiv(work.extents[RowWork::kTerm], 2));
      const bool may_be_serial = PointsPerRow(work) <= serial_points;
      code += (may_be_serial ? PointsPerRow(work) : 1) * (costs_[i].per_line + costs_[i].per_term);
      if (!may_be_serial) code += kPoolingCode * std::ssize(work.kernel.reductions);
    }
    LoopBands bands{.rows = {rows_.count},
                    .band = RowsInBand(per_row),
                    .serial_points = serial_points,
                    .code = code};
    SizeArrays(bands);
    KeepTinyArraysPrivate(bands);
    for (const int64_t array : ChipCandidates(bands)) {
      Placement& placement = bands.arrays[array];
      const int64_t end = bands.shared_bytes + RoundUp(placement.bytes, 16);
      if (placement.space == Placement::kPrivate) continue;
      if (end > target_.shared_bytes_per_block - kMaxPoolBytes) break;
      placement.space = Placement::kShared;
      placement.start = std::exchange(bands.shared_bytes, end);
    }
    bands.threads = ThreadsFor(bands, std::max(common, per_row * bands.band));
    if (code > kMaxCode || !IsSound(bands)) return std::nullopt;
    return bands;
  }

  // For one iteration.
  double Cycles(const LoopBands& bands) const {
    double factor = 1;
    for (size_t array = 0; array < loop_.arrays.size(); ++array) {
      if (WantsChip(loop_.arrays[array], false) && bands.arrays[array].space == Placement::kGlobal)
        factor = kOffChip;
    }
    const double blocks_each = CeilDiv(bands.blocks(), target_.multiprocessors);
    double cycles = 0;
    for (size_t i = 0; i < costs_.size(); ++i) {
      const int64_t lines = bands.LinesOf(rows_.work[i]);
      const int64_t points = lines * rows_.work[i].extents[RowWork::kTerm];
      const bool is_serial = bands.IsSerial(rows_.work[i]);
      const double point_cost = is_serial ? serial_costs_[i] / PointsPerRow(rows_.work[i])
                                          : 1.0 * lines * LineCost(i) / points;
      const auto [latency, throughput] = timing::CyclesOf({.points = 1.0 * points,
                                                           .instructions = point_cost,
                                                           .threads = bands.threads,
                                                           .blocks_each = blocks_each,
                                                           .is_serial = is_serial},
                                                          rates_);
      // A launch would wait for the same instructions.
      cycles += loop_.work[i].repeats *
                std::max(factor * throughput,
                         std::min(latency, timing::kSmallStepUs * rates_.cycles_per_us));
    }
    return cycles;
  }

  double CyclesOfLaunches() const {
    double cycles = 0;
    for (size_t i = 0; i < costs_.size(); ++i) {
      const double instructions = kLaunched * loop_.work[i].lines * LineCost(i);
      cycles += loop_.work[i].repeats * rates_.cycles_per_us *
                (timing::kSmallStepUs + rates_.InstructionsUs(instructions));
    }
    return cycles;
  }

 private:
  int64_t LineCost(size_t work) const {
    return costs_[work].per_line + costs_[work].per_term * loop_.work[work].terms;
  }

  // Enough to fill a warp, or a few warps if there are rows to spare. No band is ragged.
  int64_t RowsInBand(int64_t threads_per_row) const {
    int64_t band = 1;
    for (int64_t rows = 2; rows * threads_per_row <= 4 * kWarpSize; ++rows) {
      const bool are_many = rows_.count / rows >= 4 * target_.multiprocessors;
      if (rows_.count % rows == 0 && (are_many || rows * threads_per_row <= kWarpSize)) band = rows;
    }
    return band;
  }

  // Blocks that share a multiprocessor share its registers too.
  int64_t ThreadsFor(const LoopBands& bands, int64_t wanted) const {
    const int64_t together =
        std::min(CeilDiv(bands.count(), target_.multiprocessors),
                 target_.shared_bytes_per_block / std::max<int64_t>(bands.shared_bytes, 1));
    const int64_t most = target_.max_threads_per_block / std::min<int64_t>(together, 4);
    return std::max<int64_t>(std::min(PowerOfTwoAtLeast(wanted), PowerOfTwoAtMost(most)),
                             kWarpSize);
  }

  void SizeArrays(LoopBands& bands) const {
    for (size_t array = 0; array < loop_.arrays.size(); ++array) {
      const int64_t bytes = loop_.arrays[array].bytes;
      bands.arrays.push_back({.bytes = rows_.strides[array] == 0 ? bytes : bytes / bands.count()});
    }
  }

  // Smallest first.
  Dims ChipCandidates(const LoopBands& bands) const {
    Dims arrays = Iota(std::ssize(loop_.arrays));
    std::erase_if(arrays, [&](int64_t array) {
      return !WantsChip(loop_.arrays[array], rows_.strides[array] == 0 && bands.count() > 1);
    });
    std::ranges::sort(arrays, {}, [&](int64_t a) { return std::pair(bands.arrays[a].bytes, a); });
    return arrays;
  }

  // What every thread of a block computes for itself, such as the counter, needs no barrier.
  void KeepTinyArraysPrivate(LoopBands& bands) const {
    for (const int64_t array : ChipCandidates(bands)) {
      if (bands.arrays[array].bytes <= bands.serial_points * loop_.arrays[array].width())
        bands.arrays[array].space = Placement::kPrivate;
    }
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (const RowWork& work : rows_.work) {
        if (bands.IsSerial(work)) continue;
        for (const Store& store : work.kernel.stores) {
          Placement::Space& space = bands.arrays[store.output].space;
          has_changed |= std::exchange(space, Placement::kGlobal) == Placement::kPrivate;
        }
      }
    }
  }

  // Bands would race for a common array in global memory, and would find one another's conditions.
  bool IsSound(const LoopBands& bands) const {
    for (size_t i = 0; i < loop_.arrays.size() && bands.count() > 1; ++i) {
      const LoopArray& array = loop_.arrays[i];
      // An atomic update of a narrow element swaps the whole word, part of which may be another's.
      if (array.has_atomics && array.width() < 4) return false;
      if (array.is_written && bands.arrays[i].space == Placement::kGlobal &&
          (rows_.strides[i] == 0 || array.steers)) {
        return false;
      }
    }
    return true;
  }

  const LoopExcerpt& loop_;
  const LoopRows& rows_;
  const Target& target_;
  const timing::Rates rates_;
  std::vector<WorkCost> costs_;
  std::vector<double> serial_costs_;  // Of a row.
};

}  // namespace

bool LoopBands::IsSerial(const RowWork& work) const {
  const auto is_private = [&](const Store& store) {
    return arrays[store.output].space == Placement::kPrivate;
  };
  return by_threads || (LinesOf(work) * work.extents[RowWork::kTerm] <= serial_points &&
                        std::ranges::all_of(work.kernel.stores, is_private));
}

WorkCost CostOf(const RowWork& work) {
  constexpr int64_t kAccess = 4;
  const int64_t per_term = PointCost(work.kernel, kAccess, OnlyVariable(RowWork::kTerm));
  return {1 + PointCost(work.kernel, kAccess) - per_term,
          per_term + std::ssize(work.kernel.reductions)};
}

std::optional<LoopBands> ChooseBands(const LoopExcerpt& loop, const Target& target) {
  std::vector<LoopRows> divisions = FindRows(loop);
  const double as_launches = BandPlanner(loop, divisions.back(), target).CyclesOfLaunches();
  double least = as_launches;
  std::optional<LoopBands> best;
  LoopRows* best_rows = nullptr;
  for (LoopRows& rows : divisions) {
    const BandPlanner planner(loop, rows, target);
    for (const std::optional<LoopBands>& bands :
         {planner.ByThreads(), planner.ByBlocks(1), planner.ByBlocks(kMaxRepeatedPoints)}) {
      if (!bands) continue;
      const double cycles = planner.Cycles(*bands);
      const bool is_long = bands->code > kLongKernel;
      if (cycles >= least || (is_long && kGainOfLongKernel * cycles > as_launches)) continue;
      least = cycles;
      best = bands;
      best_rows = &rows;
    }
  }
  if (best) best->rows = std::move(*best_rows);
  return best;
}

}  // namespace hlod::plan
