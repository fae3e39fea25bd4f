// Work is dealt into few batches that end together.
#include "daemon/scheduler/batches.h"

#include <string_view>

#include <gtest/gtest.h>

namespace hlod {
namespace {

TEST(BatchesTest, DealsFewBatchesThatEndTogether) {
  const struct {
    std::string_view why;
    int workers;
    std::vector<int64_t> costs;
    std::vector<std::vector<size_t>> want;
  } cases[] = {
      {"nothing to do", 2, {}, {}},
      {"no empty batches", 4, {1, 2}, {{1}, {0}}},
      {"little work is one round", 2, {1, 5, 2, 4, 3}, {{1, 2, 0}, {3, 4}}},
      {"a dear piece goes alone", 2, {1, 90, 1, 1}, {{1}, {0, 2, 3}}},
      {"the cheapest are held back", 2, {9, 9, 2, 2, 2, 2}, {{0}, {1}, {2, 4}, {3, 5}}},
      {"a batch ends at the limit", 1, {12, 12, 12, 12, 12, 2}, {{0, 1}, {2, 3}, {4}, {5}}},
  };
  for (const auto& [why, workers, costs, want] : cases) {
    EXPECT_EQ(DealBatches(costs, {.workers = workers, .most = 20, .last = 10}), want) << why;
  }
}

}  // namespace
}  // namespace hlod
