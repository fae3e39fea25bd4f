// What the model of time counts for a kernel, against the emulator and the assembler.
#include <gmock/gmock.h>

#include "compiler/hlo/canonical.h"
#include "compiler/plan/plan.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

constexpr std::string_view kPrograms[] = {
    "y = add(x, x)",
    "y = bf16[1024,1024] convert(tanh(multiply(x, x)))",
    "y = subtract(exponential(x), log(x))",
    "y = transpose(x), dimensions={1,0}",
    "y = slice(x), slice={[0:1024], [0:1024:2]}",
    "y = pad(x, zero), padding=1_1x1_1",
    "y = reduce(x, zero), dimensions={1}, to_apply=add",
    "y = reduce(x, zero), dimensions={0}, to_apply=add",
    R"(sum = reduce(x, zero), dimensions={1}, to_apply=add
       sums = f32[1024,1024] broadcast(sum), dimensions={0}
       y = divide(x, sums))",
    R"(a = slice(x), slice={[0:1024], [0:512]}  b = slice(x), slice={[0:1024], [512:1024]}
       y = concatenate(negate(b), a), dimensions={1})",
    "y = reduce-window(x, zero), window={size=3x3}, to_apply=add",
    "y = reduce-window(x, zero), window={size=1x1024 pad=0_0x1023_0}, to_apply=add",
    "y = reduce(f32[262144,4] reshape(x), zero), dimensions={1}, to_apply=add",
    R"(r = f32[8192,128] reshape(x)
       y = sort(r), dimensions={1}, to_apply=less)",
};

TEST(CountsTest, SectorsInstructionsAndRegistersAreNearTheRealOnes) {
  const std::vector<Literal> arguments =
      NormalArguments(ParseOrDie("x = f32[1024,1024] parameter(0)"));
  for (const std::string_view program : kPrograms) {
    SCOPED_TRACE(program);
    const Module module = ParseOrDie(fmt::format(R"(
      add {{ ROOT r = add(f32[] parameter(0), f32[] parameter(1)) }}
      less {{ ROOT r = compare(f32[] parameter(0), f32[] parameter(1)), direction=LT }}
      ENTRY main {{ x = f32[1024,1024] parameter(0)  zero = f32[] constant(0)  {} }})",
                                                 program));
    const CompileOptions options = {.config = {.libraries = false}};
    ASSERT_OK_AND_ASSIGN(const plan::Plan plan,
                         plan::MakePlan(Canonicalize(module), options.config, options.target));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
    std::vector<LaunchReport> reports;
    // One block from the middle, since those at the edges may do less, or otherwise.
    ASSERT_THAT(Emulate(compiled, arguments,
                        {.sample_blocks = [](int64_t blocks) { return Dims{blocks / 2}; },
                         .on_launch = [&](const LaunchReport& r) { reports.push_back(r); }}),
                IsOk());

    const LaunchReport& first = reports.at(0);
    const timing::Work& work = plan.kernel_work.at(0);
    const double sectors = 1.0 * first.blocks * first.traffic.global_sectors;
    const double instructions = 1.0 * first.blocks * kWarpSize * first.traffic.instructions;
    const double registers = compiled.resources.at(0).registers;
    EXPECT_NEAR(work.sectors / sectors, 1, 0.25);
    // The assembler folds about a third of PTX's instructions into others.
    EXPECT_GT(work.instructions / instructions, 0.5);
    EXPECT_LT(work.instructions / instructions, 1.5);
    // No kernel needs fewer than 32 to fill a multiprocessor.
    EXPECT_NEAR(std::log2(work.registers / std::max(registers, 32.0)), 0, 0.7);
  }
}

}  // namespace
}  // namespace hlod
