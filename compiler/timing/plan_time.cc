// Goes through the steps in order, and keeps track of the buffers that are in the cache.
#include "compiler/timing/plan_time.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "compiler/timing/library_work.h"

namespace hlod::timing {
namespace {

using launch::Estimate;

// Of steps that run one after another.
struct Total {
  void Add(const Total& more, double runs) {
    for (size_t i = 0; i < by_limit.size(); ++i) by_limit[i] += runs * more.by_limit[i];
    us += runs * more.us;
    floor_us += runs * more.floor_us;
    least_cycles += runs * more.least_cycles;
  }
  void WriteTo(Estimate& estimate) const {
    constexpr double kMost = std::numeric_limits<float>::max();
    estimate.set_us(std::min(kMost, us));
    estimate.set_floor_us(std::min(kMost, floor_us));
    estimate.set_limit(static_cast<Limit>(std::ranges::max_element(by_limit) - by_limit.begin()));
  }
  static Total Of(const Time& time, double least_cycles = 0) {
    Total total{time.us, time.floor_us, least_cycles};
    total.by_limit[time.limit] = time.us;
    return total;
  }

  double us = 0;
  double floor_us = 0;
  double least_cycles = 0;
  std::array<double, Estimate::Limit_ARRAYSIZE> by_limit{};
};

class PlanTimer {
 public:
  PlanTimer(launch::Plan& plan, std::span<const Work> kernels, const Target& target)
      : plan_(plan),
        kernels_(kernels),
        target_(target),
        rates_(RatesOf(target)),
        buffers_(plan.buffers_size()) {}

  // The floor leaves out all that the plan has chosen: its launches and its scratch memory.
  void Run() {
    Total total = TimeSteps(*plan_.mutable_steps(), 1);
    double bytes = 0;
    for (int i = 0; i < plan_.buffers_size(); ++i) {
      if (plan_.buffers(i).space() == launch::Buffer::TEMP) continue;
      // Each trip of a loop needs anew what the cache cannot hold.
      const double size = plan_.buffers(i).bytes();
      const double most = size + std::max(size - rates_.cache_bytes, 0.0) * (buffers_[i].runs - 1);
      for (const double needed : buffers_[i].needed) bytes += std::min(needed, most);
    }
    const double arithmetic_us =
        total.least_cycles / (rates_.multiprocessors * rates_.cycles_per_us);
    total.floor_us =
        std::min(total.us, std::max({kLaunchUs, rates_.MemoryUs(bytes), arithmetic_us}));
    total.WriteTo(*plan_.mutable_estimate());
  }

 private:
  struct BufferUse {
    double touched_at = -HUGE_VAL;   // In bytes that have entered the cache.
    std::array<double, 2> needed{};  // Read and written, in the whole run.
    double runs = 1;                 // Of the step that uses it most often.
  };

  static int BufferOf(const launch::Step& step, int array) {
    return array < step.inputs_size() ? step.inputs(array)
                                      : step.outputs(array - step.inputs_size());
  }

  // The step's work, with the cache as it is now. Leaves the cache as the step does.
  Work Visit(const launch::Step& step) {
    const int arrays = step.inputs_size() + step.outputs_size();
    Work work;
    if (step.has_kernel()) {
      work = kernels_[step.kernel()];
    } else if (step.has_library()) {
      work = WorkOf(step.library(), target_);
    } else {
      // A copy, or what only moves its buffers as far as can be known here.
      work.round_trips = 1;
      work.arrays.assign(arrays, Traffic::Of(HUGE_VAL));
    }
    work.arrays.resize(arrays);
    for (int i = 0; i < arrays; ++i) {
      const double size = plan_.buffers(BufferOf(step, i)).bytes();
      Traffic& traffic = work.arrays[i];
      traffic.LimitTo(size);
      // A small part of a buffer, such as a layer of a stack, is another part each time.
      traffic.is_cached =
          2 * traffic.once >= size &&
          entered_ - buffers_[BufferOf(step, i)].touched_at + traffic.once <= rates_.cache_bytes;
    }
    for (const Traffic& traffic : work.arrays) entered_ += traffic.is_cached ? 0 : traffic.once / 2;
    for (int i = 0; i < arrays; ++i) buffers_[BufferOf(step, i)].touched_at = entered_;
    for (const Traffic& traffic : work.arrays) entered_ += traffic.is_cached ? 0 : traffic.once / 2;
    return work;
  }

  // Leaves the cache as an earlier trip would. Inner loops do that for themselves.
  void Warm(const launch::Sequence& sequence) {
    for (const launch::Step& step : sequence.steps()) {
      if (!step.has_loop() && !step.has_branch()) Visit(step);
    }
  }

  Total TimeSteps(launch::Sequence& sequence, double runs) {
    Total total;
    for (launch::Step& step : *sequence.mutable_steps()) {
      const Total own = step.has_loop()     ? TimeLoop(*step.mutable_loop(), runs)
                        : step.has_branch() ? TimeBranch(*step.mutable_branch(), runs)
                                            : TimeLaunch(step, runs);
      own.WriteTo(*step.mutable_estimate());
      total.Add(own, 1);
    }
    return total;
  }

  Total TimeLaunch(const launch::Step& step, double runs) {
    const Work work = Visit(step);
    for (int i = 0; i < std::ssize(work.arrays); ++i) {
      BufferUse& use = buffers_[BufferOf(step, i)];
      use.needed[i < step.inputs_size() ? 0 : 1] += runs * work.arrays[i].needed;
      use.runs = std::max(use.runs, runs);
    }
    Total total = Total::Of(TimeOf(work, rates_), work.least_cycles);
    if (!step.has_kernel() && !step.has_library() && !step.has_copy()) total.Add(kHostTurn, 1);
    return total;
  }

  Total TimeLoop(launch::Loop& loop, double runs) {
    const double trips = loop.has_trip_count() ? loop.trip_count() : 1;
    const double all_trips = std::min(runs * trips, kMostRuns);
    Warm(loop.body());
    Total total;
    total.Add(TimeSteps(*loop.mutable_condition(), all_trips), trips);
    total.Add(TimeSteps(*loop.mutable_body(), all_trips), trips);
    if (!loop.has_trip_count()) total.Add(kHostTurn, 2);
    return total;
  }

  Total TimeBranch(launch::Branch& branch, double runs) {
    Total slowest;
    for (launch::Sequence& taken : *branch.mutable_branches()) {
      const Total total = TimeSteps(taken, runs);
      if (total.us > slowest.us) slowest = total;
    }
    slowest.Add(kHostTurn, 1);
    return slowest;
  }

  static constexpr double kMostRuns = 1e30;
  static inline const Total kHostTurn = Total::Of({kHostTurnUs, 0, Estimate::LAUNCHES});

  launch::Plan& plan_;
  const std::span<const Work> kernels_;
  const Target& target_;
  const Rates rates_;
  std::vector<BufferUse> buffers_;
  double entered_ = 0;
};

}  // namespace

void AddEstimates(launch::Plan& plan, std::span<const Work> kernels, const Target& target) {
  PlanTimer(plan, kernels, target).Run();
}

}  // namespace hlod::timing
