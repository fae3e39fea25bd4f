// Large state that is neither copied nor held twice, and loops with no launch for their counter.
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kCallees = R"(
  add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT r = add(a, b) }
  add_two { a = s32[] parameter(0)  b = s32[] parameter(1)
            ROOT r = tuple(add(a, s32[] parameter(2)), add(b, s32[] parameter(3))) }
  less { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT r = compare(a, b), direction=LT })";

Module Donating(std::string_view callees, std::string_view entry) {
  return ParseOrDie(fmt::format(
      "HloModule m, input_output_alias={{ {{0}}: (0, {{}}) }}\n{}\n{}\nENTRY main {{ {} }}",
      kCallees, callees, entry));
}

// Compiles for a GPU on which the arrays here are large, and holds several runs to the evaluator.
launch::Plan CheckedPlan(const Module& module) {
  Target target = TinyGpu();
  target.shared_bytes_per_block = 8 << 10;
  const StatusOr<Compiled> compiled = Compile(module, {.target = target, .assemble = false});
  EXPECT_OK(compiled);
  if (!compiled.ok()) return {};
  for (const uint64_t seed : {1, 2, 3})
    EXPECT_TRUE(Agrees(module, *compiled, SmallArguments(module, seed)));
  return compiled->plan;
}

std::string StepsOf(const launch::Plan& plan) { return absl::StrJoin(StepKinds(plan), " "); }

TEST(InPlaceTest, IdleThreadsDoNotReadALoneLineThatIsOverwritten) {
  for (const std::string_view work : {
           "reduce-window(x, zero), window={{size={0} pad={1}_0}}, to_apply=add",
           "sort(x), dimensions={{0}}, to_apply=less",
           "subtract(x, sums)",
           "negate(x)",
       }) {
    for (const int length : {1, 2, 3, 8, 17, 40}) {
      const Module module =
          Donating("", fmt::format(R"(
        x = s32[{0}] parameter(0)  zero = s32[] constant(0)
        sum = reduce(x, zero), dimensions={{0}}, to_apply=add
        sums = s32[{0}] broadcast(sum), dimensions={{}}
        y = {1}  ROOT t = tuple(y))",
                                   length, fmt::format(fmt::runtime(work), length, length - 1)));
      for (const Target& target : {H100(), TinyGpu()}) {
        ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                             Compile(module, {.target = target, .assemble = false}));
        EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << work << length;
      }
    }
  }
}

// The stacks below are s32[4,64,40].
constexpr int64_t kLayerBytes = int64_t{64} * 40 * 4;

// A scan, from the last layer down, that makes `next` of each `layer` and sorts sums of it.
Module ScanOverLayers(std::string_view update) {
  constexpr std::string_view kState = "(s32[], s32[4,64,40], s32[4,64,40], s32[40], s32[3])";
  return Donating(fmt::format(R"(
    more {{ s = {0} parameter(0)  i = get-tuple-element(s), index=0
            ROOT go = compare(i, s32[] constant(4)), direction=LT }}
    step {{
      s = {0} parameter(0)  i = get-tuple-element(s), index=0  ins = get-tuple-element(s), index=1
      outs = get-tuple-element(s), index=2  x = get-tuple-element(s), index=3
      at = get-tuple-element(s), index=4  zero = s32[] constant(0)
      n = subtract(s32[] constant(3), i)
      taken = dynamic-slice(ins, n, zero, zero), dynamic_slice_sizes={{1,64,40}}
      layer = s32[64,40] reshape(taken)  row = s32[1,40] reshape(x)
      first = slice(at), slice={{[0:1]}}  place = s32[] reshape(first)
      {1}
      sums = reduce(next, zero), dimensions={{0}}, to_apply=add
      y = sort(sums), dimensions={{0}}, to_apply=less
      stacked = dynamic-update-slice(outs, s32[1,64,40] reshape(next), n, zero, zero)
      ROOT t = tuple(add(i, s32[] constant(1)), ins, stacked, y, at)
    }})",
                              kState, update),
                  fmt::format(R"(
    cache = s32[4,64,40] parameter(0)  x = s32[40] parameter(1)  at = s32[3] parameter(2)
    zero = s32[] constant(0)  zeros = s32[4,64,40] broadcast(zero), dimensions={{}}
    w = {} while(tuple(zero, cache, zeros, x, at)), condition=more, body=step
    stack = get-tuple-element(w), index=2  y = get-tuple-element(w), index=3
    ROOT t = tuple(stack, y))",
                              kState));
}

TEST(InPlaceTest, AScannedStackIsUpdatedWhereItLies) {
  for (const std::string_view update : {
           "next = dynamic-update-slice(layer, row, place, zero)",
           R"(once = dynamic-update-slice(layer, row, s32[] constant(99), place)
              next = dynamic-update-slice(once, negate(row), place, zero))",
           R"(rows = s32[3,40] broadcast(x), dimensions={1}
              next = scatter(layer, at, rows), update_window_dims={1}, inserted_window_dims={0},
                  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add)",
       }) {
    SCOPED_TRACE(update);
    const launch::Plan plan = CheckedPlan(ScanOverLayers(update));
    EXPECT_LT(plan.temp_bytes(), kLayerBytes);
    EXPECT_LT(plan.bytes_moved(), 2 * kLayerBytes);
  }
}

TEST(InPlaceTest, ADonatedStackTakesItsNewLayers) {
  for (const std::string_view update :
       {"rows = s32[64,40] broadcast(x), dimensions={1}  next = add(layer, rows)",
        "next = reverse(layer), dimensions={0}"}) {
    EXPECT_LT(CheckedPlan(ScanOverLayers(update)).temp_bytes(), 2 * kLayerBytes) << update;
  }
}

TEST(InPlaceTest, LayersThatAreJoinedAgainStayInTheirStack) {
  std::string entry = R"(
    cache = s32[4,64,40] parameter(0)  x0 = s32[40] parameter(1)  at = s32[] parameter(2)
    zero = s32[] constant(0))";
  for (int n = 0; n < 4; ++n) {
    entry += fmt::format(R"(
      old{0} = slice(cache), slice={{[{0}:{1}],[0:64],[0:40]}}
      new{0} = dynamic-update-slice(old{0}, s32[1,1,40] reshape(x{0}), zero, at, zero)
      x{1} = reduce(new{0}, zero), dimensions={{0,1}}, to_apply=add)",
                         n, n + 1);
  }
  const auto joined = [&](std::string_view parts) {
    return Donating("", fmt::format("{}\n all = concatenate({}), dimensions={{0}}\n"
                                    "ROOT t = tuple(all, x4)",
                                    entry, parts));
  };
  EXPECT_LT(CheckedPlan(joined("new0, new1, new2, new3")).temp_bytes(), kLayerBytes);
  CheckedPlan(joined("new0, old1, new2, new3"));
  EXPECT_GE(CheckedPlan(joined("new1, new0, new2, new3")).temp_bytes(), kLayerBytes);
}

TEST(InPlaceTest, KeysAndValuesInOneStackAreReadFromOneVersion) {
  const launch::Plan plan = CheckedPlan(Donating("", R"(
    both = s32[2,128,40] parameter(0)  row = s32[1,1,40] parameter(1)  at = s32[] parameter(2)
    zero = s32[] constant(0)
    k = slice(both), slice={[0:1],[0:128],[0:40]}  v = slice(both), slice={[1:2],[0:128],[0:40]}
    keys = dynamic-update-slice(k, row, zero, at, zero)
    values = dynamic-update-slice(v, negate(row), zero, at, zero)
    y = reduce(multiply(keys, values), zero), dimensions={0,2}, to_apply=add
    all = concatenate(keys, values), dimensions={0}  ROOT t = tuple(all, y))"));
  EXPECT_LT(plan.temp_bytes(), kLayerBytes);
}

// As JAX writes `stack.at[i].set(...)`. With a fifth trip, the last update has to be dropped.
TEST(InPlaceTest, ACounterThatStaysInBoundsIsNotTested) {
  constexpr std::string_view kState = "(s32[], s32[4,64,40], s32[40])";
  for (const int trips : {4, 5}) {
    const launch::Plan plan = CheckedPlan(Donating(fmt::format(R"(
      set {{ a = s32[] parameter(0)  ROOT b = s32[] parameter(1) }}
      more {{ s = {0} parameter(0)  i = get-tuple-element(s), index=0
              ROOT go = compare(i, s32[] constant({1})), direction=LT }}
      step {{
        s = {0} parameter(0)  i = get-tuple-element(s), index=0
        stack = get-tuple-element(s), index=1  x = get-tuple-element(s), index=2
        zero = s32[] constant(0)  back = subtract(i, s32[] constant(4))
        wraps = compare(back, zero), direction=LT
        n = select(wraps, add(back, s32[] constant(4)), i)
        layer = dynamic-slice(stack, n, zero, zero), dynamic_slice_sizes={{1,64,40}}
        next = dynamic-update-slice(layer, s32[1,1,40] reshape(x), zero, i, zero)
        sums = reduce(next, zero), dimensions={{0,1}}, to_apply=add
        y = sort(sums), dimensions={{0}}, to_apply=less
        put = scatter(stack, s32[1] reshape(n), s32[64,40] reshape(next)), to_apply=set,
            update_window_dims={{0,1}}, inserted_window_dims={{0}},
            scatter_dims_to_operand_dims={{0}}, index_vector_dim=0
        ROOT t = tuple(add(i, s32[] constant(1)), put, y)
      }})",
                                                               kState, trips),
                                                   fmt::format(R"(
      stack = s32[4,64,40] parameter(0)  x = s32[40] parameter(1)
      w = {} while(tuple(s32[] constant(0), stack, x)), condition=more, body=step
      a = get-tuple-element(w), index=1  b = get-tuple-element(w), index=2  ROOT t = tuple(a, b))",
                                                               kState)));
    EXPECT_EQ(plan.temp_bytes() < kLayerBytes, trips == 4);
  }
}

TEST(InPlaceTest, WhatIsReadOfTheOldValueIsKeptAndNotTheArray) {
  constexpr std::string_view kUpdate = R"(
    x = s32[256,40] parameter(0)  u = s32[1,40] parameter(1)  i = s32[] parameter(2)
    zero = s32[] constant(0)  y = dynamic-update-slice(x, u, i, zero))";
  for (const std::string_view reads : {
           R"(old = dynamic-slice(x, i, zero), dynamic_slice_sizes={1,40}
              new = slice(y), slice={[1:2],[0:40]}  z = subtract(new, old))",
           R"(old = reduce(x, zero), dimensions={0}, to_apply=add
              new = reduce(y, zero), dimensions={0}, to_apply=add  z = subtract(new, old))",
       }) {
    const launch::Plan plan =
        CheckedPlan(Donating("", fmt::format("{}\n{}\n ROOT t = tuple(y, z)", kUpdate, reads)));
    EXPECT_THAT(StepsOf(plan), Not(HasSubstr("copy"))) << reads;
  }
}

TEST(InPlaceTest, AnUpdateReadsItsOwnWindowAsItGoes) {
  const auto steps = [](std::string_view row) {
    return StepsOf(CheckedPlan(Donating("", fmt::format(R"(
      x = s32[9,400] parameter(0)  u = s32[2,400] parameter(1)  i = s32[] parameter(2)
      zero = s32[] constant(0)  old = dynamic-slice(x, i, zero), dynamic_slice_sizes={{2,400}}
      {}  y = dynamic-update-slice(x, add(row, u), i, zero)  ROOT t = tuple(y))",
                                                        row))));
  };
  EXPECT_EQ(steps("row = negate(old)"), "elementwise");
  EXPECT_EQ(steps("back = reverse(old), dimensions={1}  row = add(old, back)"),
            "elementwise elementwise");
}

// `body` makes `y` of `x`, and `layer` to put at the counter. A sort keeps the loop launches.
std::string StepsOfCountedLoop(int trips, std::string_view body) {
  constexpr std::string_view kState = "(s32[], s32[5,90], s32[1,90])";
  const std::string steps = StepsOf(CheckedPlan(Donating(fmt::format(R"(
    more {{ s = {0} parameter(0)  i = get-tuple-element(s), index=0
            ROOT go = compare(i, s32[] constant({1})), direction=LT }}
    step {{
      s = {0} parameter(0)  i = get-tuple-element(s), index=0  stack = get-tuple-element(s), index=1
      x = get-tuple-element(s), index=2  zero = s32[] constant(0)
      all = s32[1,90] broadcast(i), dimensions={{}}
      {2}
      ROOT t = tuple(add(i, s32[] constant(1)), next, y)
    }})",
                                                                     kState, trips, body),
                                                         fmt::format(R"(
    stack = s32[5,90] parameter(0)  x = s32[1,90] parameter(1)
    w = {} while(tuple(s32[] constant(0), stack, x)), condition=more, body=step
    a = get-tuple-element(w), index=1  b = get-tuple-element(w), index=2  ROOT t = tuple(a, b))",
                                                                     kState))));
  const size_t open = steps.find('(') + 1;
  return steps.substr(open, steps.find(')') - open);
}

TEST(InPlaceTest, NoLaunchOnlyCounts) {
  // The last kernel does not read the counter.
  EXPECT_EQ(StepsOfCountedLoop(5, R"(
    next = dynamic-update-slice(stack, x, i, zero)  row = slice(next), slice={[1:2],[0:90]}
    y = sort(row), dimensions={1}, to_apply=less)"),
            "elementwise radix_sort");
  // Both do.
  EXPECT_EQ(StepsOfCountedLoop(5, R"(
    sorted = sort(multiply(x, all)), dimensions={1}, to_apply=less
    y = add(sorted, all)  next = dynamic-update-slice(stack, y, i, zero))"),
            "radix_sort elementwise");
  // The last kernel takes its last output for its locks.
  EXPECT_THAT(StepsOfCountedLoop(5, R"(
    next = dynamic-update-slice(stack, x, i, zero)  row = slice(next), slice={[1:2],[0:90]}
    at = s32[90] reshape(row)
    both = scatter(x, row, at, at, at), update_window_dims={}, inserted_window_dims={0,1},
        scatter_dims_to_operand_dims={1}, index_vector_dim=1, to_apply=add_two
    y = get-tuple-element(both), index=0)"),
              testing::EndsWith("locked_scatter"));
}

TEST(InPlaceTest, TheGradientOfARectifierKeepsOnlyItsResult) {
  const Module module = ParseOrDie(R"(
    less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = compare(a, b), direction=LT }
    ENTRY main {
      a = f32[64,64] parameter(0)  b = f32[64,64] parameter(1)
      zero = f32[] constant(0)  zeros = f32[64,64] broadcast(zero), dimensions={}
      x = add(a, b)  y = maximum(x, zeros)  slope = sort(y), dimensions={0}, to_apply=less
      is_open = compare(x, zeros), direction=GT  back = select(is_open, slope, zeros)
      ROOT t = tuple(y, back)
    })");
  EXPECT_EQ(CheckedPlan(module).temp_bytes(), 0);
}

}  // namespace
}  // namespace hlod
