// Steps wait for one another where they share written memory.
#include "gpu/runtime/precedence.h"

#include <bitset>
#include <random>

#include <gmock/gmock.h>

namespace hlod {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Spans = std::vector<DeviceSpan>;

TEST(PrecedenceTest, ReadersRunTogetherBetweenWriters) {
  const DeviceSpan a{0, 16};
  const DeviceSpan b{16, 16};
  const DeviceSpan c{32, 16};
  Precedence precedence;
  EXPECT_THAT(precedence.Add({}, Spans{a}), IsEmpty());
  EXPECT_THAT(precedence.Add(Spans{a}, Spans{b}), ElementsAre(0));
  EXPECT_THAT(precedence.Add(Spans{a}, Spans{c}), ElementsAre(0));
  EXPECT_THAT(precedence.Add({}, Spans{a.Slice(15, 1)}), ElementsAre(2, 1));
  EXPECT_THAT(precedence.Add({}, Spans{b.Slice(4, 0)}), IsEmpty());
}

TEST(PrecedenceTest, OrdersEveryPairThatShareAWrittenByte) {
  constexpr int kSteps = 300;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const uint64_t cells : {4, 40, 4000}) {
    Precedence precedence;
    std::vector<std::pair<uint64_t, uint64_t>> touched;
    std::vector<std::bitset<kSteps>> ancestors(kSteps);
    for (int step = 0; step < kSteps; ++step) {
      const auto [read, written] = touched.emplace_back(random() % cells, random() % cells);
      for (const int awaited : precedence.Add(Spans{{read, 1}}, Spans{{written, 1}})) {
        EXPECT_FALSE(ancestors[step][awaited]) << "a needless edge";
        ancestors[step] |= ancestors[awaited];
        ancestors[step].set(awaited);
      }
      EXPECT_LE(step - ancestors[step].count(), Precedence::kMaxConcurrent);
      for (int earlier = 0; earlier < step; ++earlier) {
        const auto [its_read, its_written] = touched[earlier];
        const bool conflict = its_written == read || its_written == written || its_read == written;
        EXPECT_TRUE(!conflict || ancestors[step][earlier]) << step << " after " << earlier;
      }
    }
  }
}

}  // namespace
}  // namespace hlod
