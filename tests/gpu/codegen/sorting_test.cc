// Sorts, top-k and scans on the emulator against the evaluator.
#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "support/format.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

// Rows of up to 16 places take the network, and those of up to 1,024 fit a block.
Target CrampedGpu() {
  Target target = TinyGpu();
  target.multiprocessors = 6;
  target.shared_bytes_per_block = 9 << 10;
  return target;
}

std::string Steps(const Compiled& compiled) {
  std::string steps;
  for (const std::string& kind : StepKinds(compiled.plan))
    steps += (steps.empty() ? "" : " ") + kind;
  return steps;
}

std::string RadixPasses(int count) {
  std::string steps = "radix_count radix_scatter";
  for (int pass = 1; pass < count; ++pass) steps += " radix_count radix_scatter";
  return steps;
}

// Sets the bits of every real number in the arguments.
std::vector<Literal> Filled(const Module& module,
                            absl::FunctionRef<uint64_t(Type, int64_t number)> bits_of) {
  std::vector<Literal> arguments = SmallArguments(module);
  for (Literal& array : arguments) {
    const Type type = RealPart(array.type());
    const std::span<char> bytes = array.mutable_bytes();
    for (size_t at = 0; at < bytes.size(); at += ByteWidth(type)) {
      const uint64_t bits =
          bits_of(type, at / ByteWidth(type)) & ~uint64_t{0} >> (64 - BitWidth(type));
      std::memcpy(&bytes[at], &bits, ByteWidth(type));
    }
  }
  return arguments;
}

// Half are any bits. The rest are the extremes of every order, zeros and NaNs among them, and tie.
std::vector<Literal> HardArguments(const Module& module) {
  std::mt19937_64 engine(7);  // NOLINT(bugprone-random-generator-seed)
  return Filled(module, [&](Type type, int64_t) {
    const uint64_t sign = uint64_t{1} << (BitWidth(type) - 1);
    const uint64_t extremes[] = {0, 1, sign, sign - 1, ~uint64_t{0}};
    return engine() % 2 == 0 ? engine() : extremes[engine() % std::size(extremes)];
  });
}

void ExpectAgrees(
    const std::string& hlo, const Target& target, std::string_view steps,
    absl::FunctionRef<std::vector<Literal>(const Module&)> arguments = HardArguments) {
  SCOPED_TRACE(hlo);
  const Module module = ParseOrDie(hlo);
  ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                       Compile(module, {.target = target, .assemble = false}));
  EXPECT_EQ(Steps(compiled), steps);
  EXPECT_TRUE(Agrees(module, compiled, arguments(module)));
}

std::string TopK(std::string_view type, int64_t rows, int64_t length, int64_t k,
                 bool largest = true) {
  return fmt::format(R"(HloModule m
    ENTRY e {{
      x = {0}[{1},{2}] parameter(0)
      ROOT t = ({0}[{1},{3}], s32[{1},{3}]) topk(x), k={3}, largest={4}
    }})",
                     type, rows, length, k, largest);
}

constexpr std::string_view kAscending = "ROOT r = pred[] compare(a, b), direction=LT";
constexpr std::string_view kTotalOrder =
    "ROOT r = pred[] compare(a, b), direction=LT, type=TOTALORDER";
// As JAX sorts floats.
constexpr std::string_view kCanonical = R"(
    zero = f32[] constant(0)
    nan = f32[] constant(nan)
    a0 = pred[] compare(a, zero), direction=EQ
    b0 = pred[] compare(b, zero), direction=EQ
    an = pred[] compare(a, a), direction=NE
    bn = pred[] compare(b, b), direction=NE
    a1 = f32[] select(a0, zero, a)
    b1 = f32[] select(b0, zero, b)
    a2 = f32[] select(an, nan, a1)
    b2 = f32[] select(bn, nan, b1)
    ROOT r = pred[] compare(a2, b2), direction=LT, type=TOTALORDER)";

// A stable sort of keys, which the comparator calls a and b, with payloads c and d.
struct Sort {
  std::string Text() const {
    return fmt::format(R"(HloModule m
      less {{
        a = {0}[] parameter(0)
        b = {0}[] parameter(1)
        c = {1}[] parameter(2)
        d = {1}[] parameter(3)
        {2}
      }}
      ENTRY e {{
        x = {0}[{3}] parameter(0)
        y = {1}[{3}] {4}
        {5}s = ({0}[{3}], {1}[{3}]) sort(x, y), dimensions={{{6}}}, is_stable=true, to_apply=less
        {7}
      }})",
                       key, payload, comparator, dims, payload_source, users.empty() ? "ROOT " : "",
                       dimension, users);
  }

  std::string dims;
  std::string_view key = "f32";
  std::string_view comparator = kCanonical;
  std::string_view payload = "s32";
  std::string_view payload_source = "parameter(1)";
  int dimension = 1;
  std::string users;
};

std::string Argsort(const std::string& dims) {
  return Sort{.dims = dims,
              .payload_source = "iota(), iota_dimension=1",
              .users = fmt::format("ROOT i = s32[{}] get-tuple-element(s), index=1", dims)}
      .Text();
}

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

// The window of a running reduction along one dimension.
std::string Window(const Dims& dims, size_t dimension, bool reverse) {
  std::string sizes;
  std::string pads;
  for (size_t d = 0; d < dims.size(); ++d) {
    const int64_t pad = d == dimension ? dims[d] - 1 : 0;
    sizes += fmt::format("{}{}", d == 0 ? "" : "x", pad + 1);
    pads += fmt::format("{}{}_{}", d == 0 ? "" : "x", reverse ? 0 : pad, reverse ? pad : 0);
  }
  return fmt::format("window={{size={} pad={}}}", sizes, pads);
}

std::string Cumsum(Type type, const Dims& dims, size_t dimension, bool reverse = false) {
  return fmt::format(R"(HloModule m
    add {{
      a = {0}[] parameter(0)
      b = {0}[] parameter(1)
      ROOT r = {0}[] add(a, b)
    }}
    ENTRY e {{
      x = {1} parameter(0)
      zero = {0}[] constant(0)
      ROOT r = {1} reduce-window(x, zero), {2}, to_apply=add
    }})",
                     Name(type), ToString(Shape::Array(type, dims)),
                     Window(dims, dimension, reverse));
}

// Composes the maps x -> a * x + b, which do not commute. Every a is odd, so no term is forgotten.
std::string Recurrence(int64_t rows, int64_t length, bool reverse) {
  return fmt::format(R"(HloModule m
    compose {{
      a = u64[{0}] parameter(0)
      b = u64[{0}] parameter(1)
      earlier_a = u64[{0}] parameter(2)
      earlier_b = u64[{0}] parameter(3)
      factor = u64[{0}] multiply(a, earlier_a)
      scaled = u64[{0}] multiply(a, earlier_b)
      sum = u64[{0}] add(scaled, b)
      ROOT r = tuple(factor, sum, factor, sum)
    }}
    ENTRY e {{
      x = u64[{0},{1}] parameter(0)
      b = u64[{0},{1}] parameter(1)
      start = u64[{0}] parameter(2)
      one = u64[] constant(1)
      ones = u64[{0},{1}] broadcast(one), dimensions={{}}
      a = u64[{0},{1}] or(x, ones)
      s = (u64[{0},{1}], u64[{0},{1}], u64[{0}], u64[{0}]) scan(a, b, start, start),
        dimensions={{1}}, num_carries=2, is_associative=true, is_reverse={2}, to_apply=compose
      ROOT r = u64[{0},{1}] get-tuple-element(s), index=1
    }})",
                     rows, length, reverse);
}

constexpr std::string_view kLookBack = "elementwise scan_look_back";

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
}  // namespace hlod
