// Scans on the emulator against the evaluator.
#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>

#include "support/format.h"
#include "tests/gpu/codegen/ordering_cases.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::ordering {
namespace {

TEST(ScanTest, SizesOnBothSidesOfEachThreshold) {
  const struct {
    Type type;
    Dims dims;
    size_t dimension;
    std::string_view steps;
  } kCases[] = {
      {Type::kS32, {70, 5}, 1, "scan"},
      {Type::kS32, {6, 2101}, 1, "scan"},
      {Type::kS32, {5, 2101}, 1, kLookBack},
      {Type::kS32, {1, 4096}, 1, "scan"},
      {Type::kS32, {1, 4100}, 1, kLookBack},
      {Type::kU8, {2, 4104}, 1, kLookBack},
      {Type::kS64, {2101, 3}, 0, kLookBack},
      {Type::kS32, {40, 9, 3}, 1, "scan_columns"},
      {Type::kS32, {11, 200}, 0, "scan_columns"},
      {Type::kS32, {30, 197}, 1, "scan"},
      {Type::kU8, {3, 77, 24}, 1, "scan_columns"},
      {Type::kS64, {300, 9}, 0, "scan_columns"},
  };
  for (const auto& [type, dims, dimension, steps] : kCases) {
    for (const bool reverse : {false, true})
      ExpectAgrees(Cumsum(type, dims, dimension, reverse), CrampedGpu(), steps);
  }
}

TEST(ScanTest, KeepsTheOrderOfTheRow) {
  for (const bool reverse : {false, true}) {
    ExpectAgrees(Recurrence(6, 333, reverse), CrampedGpu(), "scan");
    ExpectAgrees(Recurrence(2, 1201, reverse), CrampedGpu(), kLookBack);
  }
}

TEST(ScanTest, RoundsNarrowSumsInTheSameKernel) {
  const auto small = [](const Module& module) { return SmallArguments(module); };
  ExpectAgrees(Cumsum(Type::kF16, {7, 1000}, 1), CrampedGpu(), "scan", small);
  ExpectAgrees(Cumsum(Type::kF16, {1, 4100}, 1, true), CrampedGpu(), kLookBack, small);
  ExpectAgrees(Cumsum(Type::kF16, {11, 200}, 0), CrampedGpu(), "scan_columns", small);
}

// The largest fall of a running sum, and the sums themselves if `returns_sums`.
std::string LargestFall(const Dims& dims, size_t dimension, bool reverse, bool returns_sums) {
  return fmt::format(R"(HloModule m
    add {{ ROOT r = add(s32[] parameter(0), s32[] parameter(1)) }}
    max {{ ROOT r = maximum(s64[] parameter(0), s64[] parameter(1)) }}
    ENTRY e {{
      x = {0} parameter(0)
      sums = reduce-window(x, s32[] constant(0)), {2}, to_apply=add
      wide = {1} convert(sums)
      lowest = s64[] constant(-9223372036854775808)
      peaks = reduce-window(wide, lowest), {2}, to_apply=max
      fall = reduce(subtract(peaks, wide), lowest), dimensions={{{3}}}, to_apply=max
      ROOT all = tuple(negate(fall){4})
    }})",
                     ToString(Shape::Array(Type::kS32, dims)),
                     ToString(Shape::Array(Type::kS64, dims)), Window(dims, dimension, reverse),
                     dimension, returns_sums ? ", sums" : "");
}

TEST(ScanTest, ScansAndReductionsAlongTheSameLinesShareAKernel) {
  for (const bool reverse : {false, true}) {
    ExpectAgrees(LargestFall({7, 333}, 1, reverse, reverse), CrampedGpu(), "scan");
    ExpectAgrees(LargestFall({2, 1021}, 1, reverse, !reverse), CrampedGpu(), kLookBack);
    ExpectAgrees(LargestFall({2, 61, 24}, 1, reverse, reverse), CrampedGpu(), "scan_columns");
    ExpectAgrees(LargestFall({700, 8}, 0, reverse, true), CrampedGpu(),
                 "elementwise scan_columns columns columns");
  }
}

TEST(ScanTest, WhatNeedsALinesTotalWaitsForIt) {
  ExpectAgrees(fmt::format(R"(HloModule m
    add {{ ROOT r = add(s32[] parameter(0), s32[] parameter(1)) }}
    ENTRY e {{
      zero = s32[] constant(0)
      sums = reduce-window(s32[7,90] parameter(0), zero), {}, to_apply=add
      back = reduce-window(sums, zero), {}, to_apply=add
      total = reduce(back, zero), dimensions={{1}}, to_apply=add
      totals = s32[7,90] broadcast(total), dimensions={{0}}
      ROOT y = subtract(back, totals)
    }})",
                           Window({7, 90}, 1, false), Window({7, 90}, 1, true)),
               CrampedGpu(), "scan scan rows");
}

// Long enough for three levels of totals. The evaluator would take quadratic time.
TEST(ScanTest, LooksBackOverThousandsOfTiles) {
  constexpr int64_t kLength = 1060 * 512 + 1;
  const Module module = ParseOrDie(Cumsum(Type::kU32, {kLength}, 0));
  ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                       Compile(module, {.target = TinyGpu(), .assemble = false}));
  ASSERT_EQ(Steps(compiled), kLookBack);
  ASSERT_GT(compiled.plan.kernels(1).blocks(), 32 * 32);
  const std::vector<Literal> arguments = HardArguments(module);
  std::vector<uint32_t> want(kLength);
  std::partial_sum(arguments[0].data<uint32_t>().begin(), arguments[0].data<uint32_t>().end(),
                   want.begin());
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> got, Emulate(compiled, arguments));
  EXPECT_TRUE(std::ranges::equal(got[0].data<uint32_t>(), want));
}

TEST(ScanTest, BlocksShareFewLongColumns) {
  constexpr int64_t kColumns = 20;
  constexpr int64_t kLength = 35 * 256 + 3;
  Target target = CrampedGpu();
  target.max_threads_per_block = 128;
  const Module module = ParseOrDie(Cumsum(Type::kU32, {kLength, kColumns}, 0));
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = target}));
  ASSERT_EQ(Steps(compiled), "elementwise scan_columns");
  const std::vector<Literal> arguments = HardArguments(module);
  std::vector want(arguments[0].data<uint32_t>().begin(), arguments[0].data<uint32_t>().end());
  for (size_t i = kColumns; i < want.size(); ++i) want[i] += want[i - kColumns];
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> got, Emulate(compiled, arguments));
  EXPECT_TRUE(std::ranges::equal(got[0].data<uint32_t>(), want));
}

TEST(ScanTest, RoundsAlikeHoweverBlocksInterleave) {
  const Module module = ParseOrDie(Cumsum(Type::kF32, {20001}, 0));
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
  ASSERT_EQ(Steps(compiled), kLookBack);
  const std::vector<Literal> arguments = NormalArguments(module);
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> one_by_one,
                       Emulate(compiled, arguments, {.resident_blocks = 1}));
  EXPECT_THAT(Emulate(compiled, arguments, {.seed = 5, .resident_blocks = 50}),
              IsOkAndHolds(one_by_one));
}

}  // namespace
}  // namespace hlod::ordering
