// Deals the dearest pieces first, each to the lightest batch.
#include "daemon/scheduler/batches.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace hlod {

// In rounds of one batch a worker, within which each piece goes to the lightest batch.
std::vector<std::vector<size_t>> DealBatches(std::span<const int64_t> costs,
                                             const BatchLimits& limits) {
  std::vector<size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-costs[i], i); });

  std::vector<std::vector<size_t>> batches;
  int64_t left = std::accumulate(costs.begin(), costs.end(), int64_t{0});
  for (auto next = order.begin(); next != order.end();) {
    const int64_t share = left / limits.workers;
    const int64_t full =
        share <= limits.last ? INT64_MAX : std::min(limits.most, share - limits.last / 2);
    const size_t first = batches.size();
    std::vector<int64_t> loads(limits.workers);
    for (; next != order.end(); ++next) {
      const auto lightest = std::ranges::min_element(loads);
      if (*lightest > 0 && *lightest >= full) break;
      const size_t batch = first + (lightest - loads.begin());
      if (batch == batches.size()) batches.emplace_back();
      batches[batch].push_back(*next);
      *lightest += costs[*next];
      left -= costs[*next];
    }
  }
  return batches;
}

}  // namespace hlod
