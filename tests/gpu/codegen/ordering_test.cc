// What sorts, top-k and scans all promise: any shape, little traffic and no spills.
#include <algorithm>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "support/format.h"
#include "tests/gpu/codegen/ordering_cases.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::ordering {
namespace {

TEST(OrderSchedulesTest, RandomShapes) {
  std::mt19937_64 engine(11);  // NOLINT(bugprone-random-generator-seed)
  const auto up_to = [&](int64_t limit) {
    return 1 + static_cast<int64_t>(engine() % std::max<int64_t>(limit >> engine() % 6, 1));
  };
  std::set<std::string> schedules;
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t rows = up_to(9);
    const int64_t length = up_to(3000) * (trial % 2 == 0 ? 4 : 1);
    for (const std::string& hlo : {TopK("bf16", rows, length, up_to(length)),
                                   Sort{fmt::format("{},{}", rows, length)}.Text(),
                                   Recurrence(rows, length, trial % 3 == 0)}) {
      const Module module = ParseOrDie(hlo);
      ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                           Compile(module, {.target = CrampedGpu(), .assemble = false}));
      EXPECT_TRUE(Agrees(module, compiled, HardArguments(module))) << hlo;
      for (const std::string& kind : StepKinds(compiled.plan)) schedules.insert(kind);
    }
  }
  EXPECT_THAT(schedules, testing::IsSupersetOf(
                             {"select", "radix_sort", "radix_scatter", "scan", "scan_look_back"}));
}

// The operands are just large enough for every pass over them to count.
TEST(OrderSchedulesTest, TrafficIsCoalescedAndWhatThePlanSays) {
  const struct {
    std::string hlo;
    std::string steps;
    double sector_bytes_per_byte = 1.1;
  } kCases[] = {
      {TopK("f32", 8, 32768, 10), "select"},
      {Sort{"8,32768"}.Text(), "radix_sort"},
      // A scatter writes runs that start anywhere, and runs of single bytes are short.
      {Sort{"1,1048576", "u8", kAscending, "u8"}.Text(), RadixPasses(1), 1.5},
      {Cumsum(Type::kF32, {1 << 18}, 0), std::string(kLookBack)},
  };
  for (const auto& [hlo, steps, sector_bytes_per_byte] : kCases) {
    Target target = H100();
    target.multiprocessors = 2;
    const Module module = ParseOrDie(hlo);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module, {.target = target, .assemble = false}));
    ASSERT_EQ(Steps(compiled), steps);
    int64_t bytes = 0;
    int64_t sectors = 0;
    const auto count = [&](const LaunchReport& report) {
      bytes += report.traffic.global_bytes_read + report.traffic.global_bytes_written;
      sectors += report.traffic.global_sectors;
    };
    ASSERT_THAT(
        Emulate(compiled, NormalArguments(module), {.resident_blocks = 1, .on_launch = count}),
        IsOk());
    EXPECT_NEAR(compiled.plan.bytes_moved(), bytes, 0.01 * bytes) << steps;
    EXPECT_LT(32 * sectors, sector_bytes_per_byte * bytes) << steps;
  }
}

TEST(FullSizeTest, AssemblesWithoutSpills) {
  const std::string kModules[] = {
      TopK("f32", 256, 128256, 50),
      TopK("f64", 1, 1 << 20, 1000),
      Argsort("256,32768"),
      Sort{"1000,5000", "s64", kAscending}.Text(),
      Cumsum(Type::kF32, {1024, 65536}, 1),
      Cumsum(Type::kBF16, {1 << 26}, 0),
      Cumsum(Type::kF32, {65536, 1024}, 0),
      TopK("f32", 65536, 500, 32),
  };
  for (const char* name : {"sm_75", "sm_90", "sm_120"}) {
    for (const std::string& hlo : kModules) {
      ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                           Compile(ParseOrDie(hlo), {.target = *ParseTarget(name)}));
      for (const KernelResources& kernel : compiled.resources)
        EXPECT_EQ(kernel.stack_bytes, 0) << name << " " << kernel.name;
    }
  }
}

TEST(FullSizeTest, TakesOneLaunchAndNoScratchMemory) {
  const struct {
    std::string hlo;
    std::string_view steps;
    int64_t bytes_moved;
  } kCases[] = {
      {TopK("f32", 256, 128256, 50), "select", 256 * (128256 * 4 + 50 * 8)},
      {Argsort("256,32768"), "radix_sort", 256 * 32768 * 12},
      {Cumsum(Type::kF32, {1024, 65536}, 1), "scan", int64_t{1024} * 65536 * 8},
  };
  for (const auto& [hlo, steps, bytes_moved] : kCases) {
    const Module module = ParseOrDie(hlo);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
    EXPECT_EQ(Steps(compiled), steps);
    EXPECT_EQ(compiled.plan.bytes_moved(), bytes_moved);
    EXPECT_EQ(compiled.plan.temp_bytes(), 0);
  }
}

}  // namespace
}  // namespace hlod::ordering
