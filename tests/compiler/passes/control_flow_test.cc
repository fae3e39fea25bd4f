// Trip counts, and the passes on loops and branches.
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "compiler/rewrite/trip_count.h"
#include "tests/compiler/passes/lowering.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

Module CountingLoop(std::string_view type, int64_t start, std::string_view test, int64_t limit,
                    int64_t step) {
  return ParseOrDie(fmt::format(R"(
      test {{ s = ({0}[]) parameter(0)  i = get-tuple-element(s), index=0  n = {0}[] constant({3})
              ROOT go = {2} }}
      body {{ s = ({0}[]) parameter(0)  i = get-tuple-element(s), index=0  d = {0}[] constant({4})
              j = subtract(i, d)  ROOT t = tuple(j) }}
      ENTRY e {{ i = {0}[] constant({1})  t = tuple(i)  ROOT w = while(t), condition=test, body=body }})",
                                type, start, test, limit, step));
}

bool Holds(std::string_view direction, int a, int b) {
  const bool is_ordered = direction[0] == 'L' ? a < b : direction[0] == 'G' && a > b;
  return direction == "NE" ? a != b : is_ordered || (a == b && direction[1] != 'T');
}

template <typename Counter>
void CheckAgainstCounting(std::string_view type) {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 1500; ++i) {
    const std::string_view direction = std::array{"LT", "LE", "GT", "GE", "NE", "EQ"}[i % 6];
    const bool is_swapped = i / 6 % 2 == 1;
    const auto start = static_cast<Counter>(random());
    const auto limit = static_cast<Counter>(random());
    const auto step = static_cast<Counter>(i % 5 == 0 ? random() % 3 : random());
    int64_t trips = 0;
    for (Counter n = start;
         trips <= 256 && (is_swapped ? Holds(direction, limit, n) : Holds(direction, n, limit));
         n -= step) {
      ++trips;
    }
    const std::string test =
        fmt::format("compare({}), direction={}", is_swapped ? "n, i" : "i, n", direction);
    ASSERT_EQ(TripCount(*CountingLoop(type, start, test, limit, step).entry->root),
              trips > 256 ? std::nullopt : std::optional(trips))
        << int{start} << " " << test << " " << int{limit} << " " << int{step};
  }
}

TEST(TripCountTest, AgreesWithCounting) {
  CheckAgainstCounting<int8_t>("s8");
  CheckAgainstCounting<uint8_t>("u8");
}

TEST(TripCountTest, WideCountersDoNotOverflow) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const auto count = [](int64_t start, int64_t limit, int64_t step) {
    return TripCount(
        *CountingLoop("s64", start, "compare(i, n), direction=LT", limit, -step).entry->root);
  };
  EXPECT_EQ(count(0, kMax, 1), kMax);
  EXPECT_EQ(count(-kMax, kMax, 2), kMax);
  EXPECT_EQ(count(-kMax, kMax, 1), std::nullopt);
}

// The state is ((counter, limit), total, weights, unused, token).
std::string LoopOverWeights(int limit, std::string_view term) {
  return fmt::format(R"(
      test {{
        s = ((s32[], s32[]), s32[4], s32[4,4], s32[], token[]) parameter(0)
        range = get-tuple-element(s), index=0
        i = get-tuple-element(range), index=0  n = get-tuple-element(range), index=1
        ROOT go = compare(i, n), direction=LT
      }}
      body {{
        s = ((s32[], s32[]), s32[4], s32[4,4], s32[], token[]) parameter(0)
        range = get-tuple-element(s), index=0
        i = get-tuple-element(range), index=0  n = get-tuple-element(range), index=1
        total = get-tuple-element(s), index=1  w = get-tuple-element(s), index=2
        unused = get-tuple-element(s), index=3  order = get-tuple-element(s), index=4
        zero = s32[] constant(0)  one = s32[] constant(1)  j = add(i, one)
        {}
        next = add(total, term)  more = add(unused, i)  rest = tuple(j, n)
        ROOT t = tuple(rest, next, w, more, order)
      }}
      ENTRY e {{
        x = s32[4] parameter(0)  w = s32[4,4] parameter(1)
        zero = s32[] constant(0)  n = s32[] constant({})  range = tuple(zero, n)
        order = token[] after-all()  t = tuple(range, x, w, zero, order)
        loop = while(t), condition=test, body=body
        ROOT total = get-tuple-element(loop), index=1
      }})",
                     term, limit);
}

TEST(LoopsTest, StateIsFlatPrunedAndFreeOfInvariantWork) {
  const struct {
    int limit;
    std::string_view term, want;
  } kCases[] = {
      {5, "term = reduce(w, zero), dimensions={1}, to_apply=add",
       "while(tuple(0, p0, reduce(p1, 0))).1"},
      {5, "row = slice(w), slice={[0:1], [0:4]}  term = s32[4] reshape(row)",
       "while(tuple(0, p0, p1)).1"},
      {5, "row = dynamic-slice(w, i, zero), dynamic_slice_sizes={1,4}  term = s32[4] reshape(row)",
       "while(tuple(0, p0, p1)).1"},
      {5, "term = s32[4] broadcast(n), dimensions={}", "while(tuple(0, p0)).1"},
      {1, "term = s32[4] broadcast(n), dimensions={}", "add(p0, broadcast(1))"},
      {0, "term = s32[4] broadcast(n), dimensions={}", "p0"},
  };
  for (const auto& [limit, term, want] : kCases) {
    EXPECT_EQ(LowerAndCompare(LoopOverWeights(limit, term)), want) << term;
  }
}

TEST(LoopsTest, ALimitInTheStateStillGivesATripCount) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(LoopOverWeights(7, "term = negate(total)")));
  EXPECT_EQ(TripCount(*FindAll(lowered.module, Opcode::kWhile)[0]), 7);
}

TEST(LoopsTest, LoopsThatShareABodyKeepTheirOwnConstants) {
  LowerAndCompare(R"(
      test { s = (s32[], s32[]) parameter(0)  i = get-tuple-element(s), index=0
             n = s32[] constant(50)  ROOT go = compare(i, n), direction=LT }
      body { s = (s32[], s32[]) parameter(0)  i = get-tuple-element(s), index=0
             d = get-tuple-element(s), index=1  j = add(i, d)  ROOT t = tuple(j, d) }
      climb { i = s32[] parameter(0)  d = s32[] parameter(1)  t = tuple(i, d)
              ROOT w = while(t), condition=test, body=body }
      ENTRY e { x = s32[] parameter(0)  three = s32[] constant(3)  seven = s32[] constant(7)
                a = call(x, three), to_apply=climb  b = call(x, seven), to_apply=climb
                ROOT t = tuple(a, b) })");
}

// A loop of `depth` levels, each of which mixes four values at random, with a branch on one of
// them.
std::string RandomLoops(int depth, std::mt19937& random) {
  constexpr std::string_view kState = "(s32[], s32[], s32[], s32[], s32[])";
  const auto any = [&](std::string_view names) { return names[random() % names.size()]; };
  const std::string unpack = fmt::format(
      "s = {} parameter(0)  i = get-tuple-element(s), index=0  a = get-tuple-element(s), index=1"
      "  b = get-tuple-element(s), index=2  c = get-tuple-element(s), index=3"
      "  d = get-tuple-element(s), index=4  zero = s32[] constant(0)  k = s32[] constant(1)",
      kState);
  std::string hlo;
  const auto run_level = [&](int level) {
    if (level < 0) return std::string("  x = negate(a)  y = abs(b)");
    return fmt::format(
        "  in = tuple(zero, {0}, {1}, {2}, {3})"
        "  w = while(in), condition=test{5}, body=body{5}"
        "  x = get-tuple-element(w), index={4}  y = get-tuple-element(w), index=1",
        any("abcdk"), any("abcdk"), any("abcdk"), any("abcdi"), any("234"), level);
  };
  for (int level = 0; level < depth; ++level) {
    hlo += fmt::format(
        "test{} {{ {}  n = s32[] constant({})  ROOT go = compare(i, n), direction=LT }}", level,
        unpack, any("01333"));
    hlo += fmt::format("branch{} {{ {} {}  ROOT r = tuple({}, {}) }}", level, unpack,
                       run_level(level - 1), any("xyac"), any("xybk"));
    hlo += fmt::format("body{} {{ {} {}  j = add(i, k)  u = multiply({}, {})", level, unpack,
                       run_level(level - 1), any("abcd"), any("abcdx"));
    hlo += fmt::format(
        "  t = tuple(i, {0}, b, c, u)  v = conditional({1}, t, s), branch_computations="
        "{{branch{2}, branch{2}}}  z = get-tuple-element(v), index={3}",
        any("akx"), any("ikab"), level, any("01"));
    hlo +=
        fmt::format("  p = add(u, {})  q = subtract({}, z)  ROOT r = tuple(j, {}, {}, {}, {}) }}",
                    any("abyi"), any("cdu"), any("aapq"), any("bbbpc"), any("ccq"), any("ddux"));
  }
  return hlo +
         fmt::format("ENTRY e {{ {} {}  ROOT r = tuple(x, y) }}", unpack, run_level(depth - 1));
}

TEST(LoopsTest, RandomNestsKeepTheirValues) {
  std::mt19937 random(6);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 90 && !HasFailure(); ++i) LowerAndCompare(RandomLoops(1 + i % 3, random));
}

TEST(LoopsTest, EffectsKeepTheirLoopAndOrder) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(R"(
      test { s = (s32[], s32[], token[]) parameter(0)  i = get-tuple-element(s), index=0
             n = s32[] constant(3)  ROOT go = compare(i, n), direction=LT }
      body { s = (s32[], s32[], token[]) parameter(0)  i = get-tuple-element(s), index=0
             x = get-tuple-element(s), index=1  order = get-tuple-element(s), index=2
             first = outfeed(x, order)  again = outfeed(x, first)  last = outfeed(i, again)
             one = s32[] constant(1)  j = add(i, one)  ROOT t = tuple(j, x, last) }
      ENTRY e { x = s32[] parameter(0)  zero = s32[] constant(0)  order = token[] after-all()
                t = tuple(zero, x, order)  w = while(t), condition=test, body=body
                ROOT r = negate(x) })"));
  std::string sent;
  for (const Instruction* feed : FindAll(lowered.module, Opcode::kOutfeed)) {
    sent += Sketch(*feed->operands[0]);
  }
  EXPECT_EQ(sent, "tuple(p0.1)tuple(p0.1)tuple(p0.0)");
}

TEST(ConditionalsTest, KeepOnlyWhatIsUsed) {
  const struct {
    std::string_view selector, want;
  } kCases[] = {
      {"parameter(2)", "conditional(p2, tuple(p0), tuple(p1)).0"},
      {"constant(0)", "negate(p0)"},
      {"constant(-1)", "abs(p1)"},
  };
  for (const auto& [selector, want] : kCases) {
    EXPECT_EQ(LowerAndCompare(fmt::format(R"(
        left {{ s = (s32[3], s32[3]) parameter(0)  x = get-tuple-element(s), index=0
                n = negate(x)  ROOT t = tuple(s, n) }}
        right {{ s = (s32[3], s32[3]) parameter(0)  y = get-tuple-element(s), index=1
                 a = abs(y)  ROOT t = tuple(s, a) }}
        ENTRY e {{ x = s32[3] parameter(0)  y = s32[3] parameter(1)  which = s32[] {}
                   t = tuple(x, y)  c = conditional(which, t, t), branch_computations={{left, right}}
                   ROOT r = get-tuple-element(c), index=1 }})",
                                          selector)),
              want);
  }
}

TEST(CallsTest, FusionsAndAsyncPairsAreOpened) {
  EXPECT_EQ(LowerAndCompare(R"(
      flip { a = s32[3] parameter(0)  ROOT n = negate(a) }
      outer { a = s32[3] parameter(0)  b = abs(a)  ROOT f = s32[3] fusion(b), kind=kLoop, calls=flip }
      ENTRY e {
        x = s32[3] parameter(0)
        start = ((s32[3]), s32[3], u32[]) async-start(x), calls=outer
        done = s32[3] async-done(start)
        copying = (s32[3], s32[3], u32[]) copy-start(done)  copied = s32[3] copy-done(copying)
        ROOT r = opt-barrier(copied)
      })"),
            "opt-barrier(tuple(negate(abs(p0)))).0");
}

TEST(CallsTest, ExponentialGrowthIsRefused) {
  std::string hlo = "f0 { a = s32[] parameter(0)  ROOT n = abs(a) }\n";
  for (int i = 1; i <= 40; ++i) {
    hlo += fmt::format(
        "{0}f{1} {{ a = s32[] parameter(0)  b = call(a), to_apply=f{2}"
        "  ROOT c = call(b), to_apply=f{2} }}\n",
        i == 40 ? "ENTRY " : "", i, i - 1);
  }
  EXPECT_THAT(
      Lower(hlo),
      StatusIs(
          StatusCode::kResourceExhausted,
          "in `c`: inlining its calls would add more than 4194304 instructions to the module"));
}

}  // namespace
}  // namespace hlod::passes
