// Random modules on the emulator against the evaluator. HLOD_RANDOM_MODULES=FIRST:COUNT chooses
// other seeds; `./dev stress` runs 20,000.
#include <cstdio>
#include <cstdlib>
#include <map>

#include <gmock/gmock.h>

#include "compiler/formats/text/printer.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/random/random_module.h"

namespace hlod {
namespace {

CompileOptions OptionsFor(uint64_t seed) {
  constexpr std::string_view kTargets[] = {"sm_90", "sm_80", "sm_120", "sm_75", "sm_90"};
  const Target real = *ParseTarget(kTargets[seed % std::size(kTargets)]);
  CompileOptions options{.target = seed % 3 == 0 ? real : TinyGpu(), .assemble = seed % 16 == 0};
  options.target.sm = real.sm;
  options.target.shared_bytes_per_block = real.shared_bytes_per_block;
  options.config.libraries = seed % 7 < 3;
  options.config.precision = seed % 11 < 5 ? Precision::kHighest : Precision::kDefault;
  return options;
}

testing::AssertionResult Passes(const RandomCase& test, uint64_t seed,
                                std::map<std::string, int>& schedules) {
  const StatusOr<Compiled> compiled = Compile(test.module, OptionsFor(seed));
  if (!compiled.ok()) return testing::AssertionFailure() << compiled.status();
  for (const launch::Kernel& kernel : compiled->plan.kernels()) ++schedules[kernel.schedule()];
  return Agrees(test.module, *compiled, test.arguments);
}

TEST(RandomModulesTest, EmulatorAgreesWithEvaluator) {
  uint64_t first = 0;
  uint64_t count = 300;
  if (const char* range = std::getenv("HLOD_RANDOM_MODULES")) {
    char* colon = nullptr;
    first = std::strtoull(range, &colon, 10);
    ASSERT_EQ(*colon, ':') << "HLOD_RANDOM_MODULES is FIRST:COUNT";
    count = std::strtoull(colon + 1, nullptr, 10);
  }
  std::map<std::string, int> schedules;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    RandomCase test = MakeRandomCase(seed);
    if (Passes(test, seed, schedules)) continue;
    test =
        Shrink(std::move(test), [&](const RandomCase& c) { return !Passes(c, seed, schedules); });
    ADD_FAILURE() << "seed " << seed << ": " << Passes(test, seed, schedules).message() << "\n"
                  << formats::PrintModule(test.module).substr(0, 6000);
  }
  for (const auto& [schedule, kernels] : schedules)
    std::printf("%s: %d kernels\n", schedule.c_str(), kernels);
  if (count < 300) return;
  for (const char* schedule : {"attention", "columns", "elementwise", "product", "resident_loop",
                               "rows", "scan", "sort", "transpose"}) {
    EXPECT_THAT(schedules, testing::Contains(testing::Key(schedule)));
  }
}

}  // namespace
}  // namespace hlod
