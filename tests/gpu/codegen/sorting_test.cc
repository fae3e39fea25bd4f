// Sorts and top-k on the emulator against the evaluator.
#include <limits>
#include <random>

#include <gmock/gmock.h>

#include "support/format.h"
#include "tests/gpu/codegen/ordering_cases.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::ordering {
namespace {

TEST(TopKTest, SizesOnBothSidesOfEachThreshold) {
  const struct {
    int64_t rows, length, k;
    std::string steps;
  } kCases[] = {
      {3, 1, 1, "sort"},
      {37, 16, 3, "warp_sort"},
      {37, 16, 9, "sort"},
      {5, 17, 9, "radix_sort"},
      {5, 512, 64, "warp_sort"},
      {5, 512, 65, "select"},
      {5, 513, 17, "select"},
      {5, 3001, 1, "select"},
      {5, 4096, 50, "select"},
      {4, 4096, 50, "select warp_sort"},
      {1, 4100, 2, "select warp_sort"},
      {2, 9999, 33, "select warp_sort"},
      {2, 9999, 66, "select select"},
      {1, 4099, 7, "select warp_sort"},  // The last piece would have fewer than k elements.
      {1, 4097, 1024, "select"},
      {1, 4101, 1025, RadixPasses(4)},
      {2, 999, 999, "radix_sort"},
  };
  for (const auto& [rows, length, k, steps] : kCases)
    ExpectAgrees(TopK("f32", rows, length, k), CrampedGpu(), steps);
  ExpectAgrees(TopK("f32", 3, 256, 65), H100(), "sort");
  ExpectAgrees(TopK("f32", 3, 600, 20), H100(), "select");
  ExpectAgrees(TopK("f32", 1, 50257, 40), H100(), "select warp_sort");
}

TEST(TopKTest, EveryKindOfType) {
  bool largest = false;
  for (const char* type : {"pred", "s4", "u2", "s8", "u16", "s32", "s64", "u64", "f16", "bf16",
                           "f64", "f8e5m2", "f8e4m3fnuz", "f8e8m0fnu", "f4e2m1fn", "f6e3m2fn"}) {
    largest = !largest;
    ExpectAgrees(TopK(type, 5, 600, 150, largest), CrampedGpu(), "select");
    ExpectAgrees(TopK(type, 5, 13, 13, !largest), CrampedGpu(), "sort");
  }
}

TEST(TopKTest, ShortRowsStayInAWarp) {
  Target turing = CrampedGpu();
  turing.sm = 75;
  turing.max_threads_per_block = 256;
  const struct {
    int64_t length, k;
  } kCases[] = {{2, 1}, {7, 3}, {64, 6}, {100, 50}, {256, 8}, {500, 40}, {999, 5}, {1030, 13}};
  for (const auto& [length, k] : kCases) {
    for (const char* type : {"f32", "bf16"})
      ExpectAgrees(TopK(type, 5, length, k, k % 2 == 0),
                   length == 256 || length == 500 ? H100() : turing, "warp_sort");
  }
}

TEST(TopKTest, OrderedAndConstantRowsTakeLittleMoreWork) {
  const Module module = ParseOrDie(TopK("s32", 5, 32768, 20));
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = CrampedGpu()}));
  const auto shared_requests = [&](const std::vector<Literal>& arguments) {
    EXPECT_TRUE(Agrees(module, compiled, arguments));
    int64_t requests = 0;
    const auto count = [&](const LaunchReport& r) { requests += r.traffic.shared_requests; };
    EXPECT_THAT(Emulate(compiled, arguments, {.on_launch = count}), IsOk());
    return requests;
  };
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed)
  const int64_t usual = shared_requests(Filled(module, [&](Type, int64_t) { return engine(); }));
  for (const int64_t step : {1, 0, -1}) {
    EXPECT_LT(shared_requests(Filled(module, [&](Type, int64_t i) { return i * step; })), 5 * usual)
        << step;
  }
}

TEST(SortTest, SizesOnBothSidesOfEachThreshold) {
  const std::pair<std::string, std::string> kCases[] = {
      {"9,2", "sort"},
      {"7,16", "sort"},
      {"3,17", "radix_sort"},
      {"2,513", "radix_sort"},
      {"2,1024", "radix_sort"},
      {"1,1025", RadixPasses(4)},
      {"7,1100", RadixPasses(4)},
      {"2,5003", RadixPasses(4)},
  };
  for (const auto& [dims, steps] : kCases) {
    ExpectAgrees(Sort{dims}.Text(), CrampedGpu(), steps);
    ExpectAgrees(Argsort(dims), CrampedGpu(), steps);
  }
  ExpectAgrees(Argsort("1,32768"), H100(), "radix_sort");
  ExpectAgrees(Argsort("1,32769"), H100(), RadixPasses(4));
}

TEST(SortTest, ManyShortRowsAreMergedInWarps) {
  for (const char* dims : {"400,2", "90,9", "25,32", "9,100", "4,256"}) {
    ExpectAgrees(Argsort(dims), CrampedGpu(), "warp_sort");
    ExpectAgrees(Sort{dims, "s16", kAscending, "c64"}.Text(), CrampedGpu(), "warp_sort");
  }
  ExpectAgrees(Sort{.dims = "3,20,15"}.Text(), CrampedGpu(), "warp_sort");
}

TEST(SortTest, KeysAndPayloadsOfEveryWidth) {
  const struct {
    std::string_view key, comparator, payload;
    int passes;
  } kCases[] = {
      {"pred", kAscending, "c128", 1}, {"s4", kAscending, "pred", 1},
      {"u8", kAscending, "f16", 1},    {"s16", kAscending, "s64", 2},
      {"bf16", kTotalOrder, "u4", 2},  {"u32", kAscending, "c64", 4},
      {"s64", kAscending, "u8", 8},    {"f64", kTotalOrder, "f32", 8},
  };
  for (const auto& [key, comparator, payload, passes] : kCases) {
    ExpectAgrees(Sort{"3,11", key, comparator, payload}.Text(), CrampedGpu(), "sort");
    ExpectAgrees(Sort{"2,301", key, comparator, payload}.Text(), CrampedGpu(), "radix_sort");
    ExpectAgrees(Sort{"2,1301", key, comparator, payload}.Text(), CrampedGpu(),
                 RadixPasses(passes));
  }
}

TEST(SortTest, AlongOuterDimensions) {
  ExpectAgrees(Sort{.dims = "2,9,3"}.Text(), CrampedGpu(), "sort");
  ExpectAgrees(Sort{.dims = "2,70,3"}.Text(), CrampedGpu(), "radix_sort");
  ExpectAgrees(Sort{.dims = "1030,2", .dimension = 0}.Text(), CrampedGpu(), RadixPasses(4));
}

TEST(SortTest, FindsKeysByTheComparatorsStructure) {
  const std::pair<std::string_view, std::string_view> kCases[] = {
      {"ROOT r = pred[] compare(a, b), direction=GT", "radix_sort"},
      {"ROOT r = pred[] compare(b, a), direction=LT", "radix_sort"},
      {"ROOT r = pred[] compare(d, c), direction=GT", "radix_sort"},
      {"p = s32[] xor(a, c)  q = s32[] xor(b, d)  ROOT r = pred[] compare(p, q), direction=LT",
       "radix_sort"},
      {R"(first = pred[] compare(a, b), direction=LT
          tie = pred[] compare(a, b), direction=EQ
          second = pred[] compare(c, d), direction=GT
          both = pred[] and(tie, second)
          ROOT r = pred[] or(first, both))",
       "radix_sort"},
      // Each side depends on both elements.
      {R"(p = s32[] maximum(a, b)  ROOT r = pred[] compare(a, p), direction=LT)", "sort"},
      {R"(p = pred[] compare(a, b), direction=GE  ROOT r = pred[] not(p))", "sort"},
  };
  for (const auto& [comparator, steps] : kCases)
    ExpectAgrees(Sort{"2,200", "s32", comparator}.Text(), CrampedGpu(), steps);
}

TEST(SortTest, KeysOfSeveralWords) {
  constexpr std::string_view kBoth = R"(
    first = pred[] compare(a, b), direction=LT  tie = pred[] compare(a, b), direction=EQ
    second = pred[] compare(c, d), direction=GT  ROOT r = or(first, pred[] and(tie, second)))";
  Sort sort{"1,8200", "s64", kBoth, "s8"};
  ExpectAgrees(sort.Text(), CrampedGpu(), RadixPasses(9));
  sort.users = R"(t = get-tuple-element(s), index=1
                  ROOT end = slice(t), slice={[0:1], [8100:8200]})";
  ExpectAgrees(sort.Text(), CrampedGpu(), RadixPasses(9) + " elementwise");
  ExpectAgrees(Sort{"2,200", "s64", kBoth, "s8"}.Text(), CrampedGpu(), "sort");
}

TEST(SortTest, SidesThatDifferHaveNoKey) {
  const Sort sort{"2,200", "s32", "ROOT r = pred[] compare(a, d), direction=LT"};
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(ParseOrDie(sort.Text())));
  EXPECT_EQ(Steps(compiled), "sort");
}

TEST(SortTest, LongRowsWithoutAKeyAreMerged) {
  const Sort sort{"2,301", "s32", "p = pred[] compare(a, b), direction=GE  ROOT r = pred[] not(p)"};
  ExpectAgrees(sort.Text(), CrampedGpu(), "sort sort_exchange sort");
}

TEST(SortTest, PlainComparisonTiesTheZeros) {
  const auto without_nans = [](const Module& module) {
    std::mt19937_64 engine(3);  // NOLINT(bugprone-random-generator-seed)
    constexpr double kValues[] = {0.0, -0.0, 1.5, -2, -std::numeric_limits<double>::infinity()};
    return Filled(module, [&](Type type, int64_t number) -> uint64_t {
      return IsFloat(type) ? EncodeFloat(type, kValues[engine() % std::size(kValues)]) : number;
    });
  };
  for (const auto& [type, passes] : {std::pair("f32", 4), {"bf16", 2}, {"f16", 2}}) {
    ExpectAgrees(Sort{"1,1100", type, kAscending}.Text(), CrampedGpu(), RadixPasses(passes),
                 without_nans);
  }
}

TEST(SortTest, SelectsWhenOnlyAnEndIsRead) {
  const std::pair<std::string_view, std::string_view> kCases[] = {
      {"ROOT r = s32[5,9] slice(i), slice={[0:5], [0:9]}", "select elementwise"},
      {"ROOT r = s32[5,4] slice(i), slice={[0:5], [890:898:2]}", "select elementwise"},
      {"v = s32[5,900] reverse(i), dimensions={1}  ROOT r = s32[5,9] slice(v), slice={[0:5], "
       "[0:9]}",
       "select elementwise"},
      {"ROOT r = s32[5,300] slice(i), slice={[0:5], [600:900]}", "radix_sort elementwise"},
      {R"(k = f32[5,900] get-tuple-element(s), index=0
          p = s32[5,9] slice(i), slice={[0:5], [0:9]}
          ROOT r = (s32[5,9], f32[5,900]) tuple(p, k))",
       "radix_sort elementwise"},
  };
  for (const auto& [users, steps] : kCases) {
    const std::string text = fmt::format("i = s32[5,900] get-tuple-element(s), index=1  {}", users);
    ExpectAgrees(Sort{.dims = "5,900", .users = text}.Text(), CrampedGpu(), steps);
  }
}

}  // namespace
}  // namespace hlod::ordering
