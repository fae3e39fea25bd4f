// Plans that the model of time chooses over the usual ones.
#include <gmock/gmock.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::ElementsAre;

Module ModuleOf(std::string_view text) {
  return ParseOrDie(
      fmt::format("add {{ ROOT r = add(f32[] parameter(0), f32[] parameter(1)) }} {}", text));
}

Compiled CompiledFor(const Module& module, const Target& target) {
  return Compile(module, {.target = target, .assemble = false}).value();
}

TEST(CliffsTest, AThreadTakesAWholeRowOfAStack) {
  const Module module = ModuleOf(R"(ENTRY main {
    x = f32[1048576,1] parameter(0)
    y = concatenate(sine(x), cosine(x), tan(x), exponential(x), tanh(x)), dimensions={1} })");
  const Compiled compiled = CompiledFor(module, H100());
  ASSERT_THAT(StepKinds(compiled.plan), ElementsAre("elementwise"));
  EXPECT_EQ(compiled.plan.kernels(0).blocks() * compiled.plan.kernels(0).threads(), 1048576);
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module), 1e-6));
}

TEST(CliffsTest, OnlyACostlyLineIsCutIntoPieces) {
  const auto sum_of = [](std::string_view terms) {
    return ModuleOf(fmt::format(R"(ENTRY main {{
      x = f32[8192] parameter(0)
      y = reduce({}, f32[] constant(0)), dimensions={{0}}, to_apply=add }})",
                                terms));
  };
  EXPECT_THAT(StepKinds(CompiledFor(sum_of("x"), H100()).plan), ElementsAre("rows"));
  const Module costly = sum_of("cosine(sine(x))");
  const Compiled compiled = CompiledFor(costly, H100());
  EXPECT_THAT(StepKinds(compiled.plan), ElementsAre("rows", "rows"));
  EXPECT_TRUE(Agrees(costly, compiled, NormalArguments(costly), 1e-5));
}

TEST(CliffsTest, ALongProductWithAVectorFollowsItsMatrix) {
  for (const std::string_view product :
       {"dot(f32[32768,32] parameter(0), f32[32768] parameter(1)), lhs_contracting_dims={0}, "
        "rhs_contracting_dims={0}",
        "dot(f32[32768] parameter(0), f32[32,32768] parameter(1)), lhs_contracting_dims={0}, "
        "rhs_contracting_dims={1}"}) {
    const Module module = ModuleOf(fmt::format("ENTRY main {{ y = f32[32] {} }}", product));
    const Compiled compiled = CompiledFor(module, H100());
    EXPECT_THAT(compiled.ptx[0], testing::HasSubstr("ld.global.v4")) << product;
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << product;
  }
}

TEST(CliffsTest, TheStateOfAnInnerLoopIsCopiedInOneLaunch) {
  // The sort keeps both loops from being one kernel, and the outer body needs its state afterwards.
  const auto body = [](std::string_view name, std::string_view work, std::string_view results) {
    return fmt::format(R"({} {{
      s = (s32[], f32[9], f32[9], f32[9]) parameter(0)  i = get-tuple-element(s), index=0
      a = get-tuple-element(s), index=1  b = get-tuple-element(s), index=2
      c = get-tuple-element(s), index=3  {}
      ROOT t = tuple(add(i, s32[] constant(1)), {}) }})",
                       name, work, results);
  };
  const Module module = ModuleOf(
      R"(less { ROOT r = compare(f32[] parameter(0), f32[] parameter(1)), direction=LT }
         more { s = (s32[], f32[9], f32[9], f32[9]) parameter(0)  i = get-tuple-element(s), index=0
                ROOT r = compare(i, s32[] constant(4)), direction=LT })" +
      body("inner", "o = sort(a), dimensions={0}, to_apply=less", "o, add(b, o), subtract(c, o)") +
      body("outer", R"(w = while(tuple(s32[] constant(0), a, b, c)), condition=more, body=inner
                       x = get-tuple-element(w), index=1  y = get-tuple-element(w), index=2
                       z = get-tuple-element(w), index=3)",
           "add(a, z), add(b, x), add(c, y)") +
      R"(ENTRY main {
           start = tuple(s32[] constant(0), f32[9] parameter(0), f32[9] parameter(1), f32[9] parameter(2))
           ROOT w = while(start), condition=more, body=outer })");
  const Compiled compiled = CompiledFor(module, H100());
  EXPECT_TRUE(std::ranges::any_of(compiled.plan.kernels(), [](const launch::Kernel& kernel) {
    return kernel.blocks_y() == 3 && kernel.operations_size() == 1;
  }));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

}  // namespace
}  // namespace hlod
