// Long programs become kernels of a bounded size that share their code, or are refused by name.
#include <set>

#include <gmock/gmock.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::HasSubstr;

constexpr std::string_view kMaximum =
    "max { ROOT r = maximum(s32[] parameter(0), s32[] parameter(1)) }\n";

// `step` has {0} for its own number and {1} for the next.
std::string Steps(std::string_view step, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(step), i, i + 1) + "\n";
  return text;
}

size_t DistinctCode(const Compiled& compiled) {
  std::set<std::string> names;
  for (const launch::Kernel& kernel : compiled.plan.kernels()) names.insert(kernel.name());
  return names.size();
}

TEST(GrowthTest, AChainOfLongFunctionsIsCutIntoEqualKernels) {
  const Module module = ParseOrDie("ENTRY main { x0 = f32[32] parameter(0)\n" +
                                   Steps("x{1} = sine(x{0})", 300) + "}");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_GE(compiled.plan.launches(), 6);
  EXPECT_LE(DistinctCode(compiled), 2);
  EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), 1e-4));
}

Module LoopOfRounds(int rounds) {
  constexpr std::string_view kRound =
      "m{0} = reduce(x{0}, zero), dimensions={{1}}, to_apply=max\n"
      "b{0} = s32[4,64] broadcast(m{0}), dimensions={{0}}\n"
      "x{1} = subtract(s32[4,64] multiply(x{0}, y), b{0})";
  return ParseOrDie(fmt::format(R"({}
    more {{ i = get-tuple-element((s32[], s32[4,64], s32[4,64]) parameter(0)), index=0
      ROOT p = compare(i, s32[] constant(2)), direction=LT }}
    body {{ state = (s32[], s32[4,64], s32[4,64]) parameter(0)  zero = s32[] constant(0)
      i = get-tuple-element(state), index=0  next = add(i, s32[] constant(1))
      x0 = get-tuple-element(state), index=1  y = get-tuple-element(state), index=2
      {}
      ROOT r = tuple(next, x{}, y) }}
    ENTRY main {{ start = tuple(s32[] constant(0), s32[4,64] parameter(0), s32[4,64] parameter(1))
      end = while(start), condition=more, body=body
      ROOT x = get-tuple-element(end), index=1 }})",
                                kMaximum, Steps(kRound, rounds), rounds));
}

TEST(GrowthTest, ALoopsCodeGrowsAsItsRoundsDo) {
  std::vector<size_t> sizes;
  for (const int rounds : {12, 120}) {
    const Module module = LoopOfRounds(rounds);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
    ASSERT_THAT(StepKinds(compiled.plan), testing::ElementsAre("resident_loop"));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
    sizes.push_back(compiled.ptx[0].size());
  }
  EXPECT_LT(sizes[1], 12 * sizes[0]);
}

TEST(GrowthTest, ALoopThatIsTooLongStaysLaunches) {
  const Module module = LoopOfRounds(600);
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_GT(compiled.plan.launches(), 10);
  EXPECT_LE(DistinctCode(compiled), 4);
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(GrowthTest, UpdatesAtConstantPlacesShareTheirCode) {
  constexpr std::string_view kUpdate =
      "r{0} = s32[1,128] dynamic-slice(x{0}, u32[] constant({0}), u32[] constant(4000000000)), "
      "dynamic_slice_sizes={{1,128}}\n"
      "x{1} = dynamic-update-slice(x{0}, not(r{0}), s8[] constant({1}), s8[] constant(-3))";
  const Module module =
      ParseOrDie("ENTRY main { x0 = s32[28,128] parameter(0)\n" + Steps(kUpdate, 30) + "}");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_GE(compiled.plan.launches(), 30);
  EXPECT_LE(DistinctCode(compiled), 5);
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(GrowthTest, TooLargeALaunchIsRefusedByName) {
  const Module module = ParseOrDie("ENTRY main { vast = negate(f32[8796093022208] parameter(0)) }");
  EXPECT_THAT(
      Compile(module, {.assemble = false}),
      StatusIs(StatusCode::kResourceExhausted, HasSubstr("in `vast`: a kernel would need")));
}

}  // namespace
}  // namespace hlod
