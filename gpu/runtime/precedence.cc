// Tracks who last wrote and who has since read each range of memory.
#include "gpu/runtime/precedence.h"

#include <algorithm>

namespace hlod {
namespace {

bool Overlap(std::span<const DeviceSpan> first, std::span<const DeviceSpan> second) {
  return std::ranges::any_of(first, [&](const DeviceSpan& a) {
    return std::ranges::any_of(second, [&](const DeviceSpan& b) {
      return std::max(a.address, b.address) < std::min(a.address + a.bytes, b.address + b.bytes);
    });
  });
}

}  // namespace

std::vector<int> Precedence::Add(std::span<const DeviceSpan> reads,
                                 std::span<const DeviceSpan> writes) {
  Step step{{reads.begin(), reads.end()}, {writes.begin(), writes.end()}};
  std::vector<int> awaited;
  const auto consider = [&](int number) {
    const auto follows_it = [&](int later) {
      return std::ranges::count(steps_[later].concurrent, number) == 0;
    };
    if (std::ranges::any_of(awaited, follows_it)) return;
    const Step& earlier = steps_[number];
    if (step.concurrent.size() == kMaxConcurrent || Overlap(earlier.writes, reads) ||
        Overlap(earlier.writes, writes) || Overlap(earlier.reads, writes)) {
      awaited.push_back(number);
    } else {
      step.concurrent.push_back(number);
    }
  };
  for (int number = std::ssize(steps_) - 1; number >= 0 && awaited.empty(); --number)
    consider(number);
  // All that is older has finished before that step starts, but for those beside it.
  if (!awaited.empty()) std::ranges::for_each(steps_[awaited[0]].concurrent, consider);
  steps_.push_back(std::move(step));
  return awaited;
}

}  // namespace hlod
