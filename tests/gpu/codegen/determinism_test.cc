// Another spelling of a module gives the same key and the same bytes.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include <gmock/gmock.h>

#include "compiler/formats/text/printer.h"
#include "compiler/hlo/canonical.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/random/random_module.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"
#include "tests/util/temporary_folder.h"

namespace hlod {
namespace {

// The same program under other names, with its independent instructions in another order.
Module Respelled(const Module& original, uint64_t seed) {
  std::mt19937_64 engine(seed);
  Module module = Clone(original);
  int names = 0;
  for (const auto& computation : module.computations) {
    computation->name = fmt::format("c{}", names++);
    std::vector<uint64_t> ranks;
    for (const auto& instruction : computation->instructions) {
      uint64_t rank = 0;
      for (const Instruction* operand : instruction->operands)
        rank = std::max(rank, ranks[operand->id]);
      ranks.push_back(rank + 1 + engine() % 100);
      instruction->provenance.name = fmt::format("v{}", names++);
    }
    std::ranges::sort(computation->instructions, {},
                      [&](const auto& i) { return std::pair(ranks[i->id], i->id); });
    int32_t id = 0;
    for (const auto& instruction : computation->instructions) instruction->id = id++;
  }
  return ParseOrDie(formats::PrintModule(module));
}

TEST(DeterminismTest, AnotherSpellingGivesTheSameKeyAndTheSameBytes) {
  const CompileOptions options{.target = TinyGpu(), .config = {.profile = true}, .assemble = false};
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Module module = MakeRandomCase(seed).module;
    const Module other = Respelled(module, seed);
    EXPECT_EQ(Fingerprint(Canonicalize(module)), Fingerprint(Canonicalize(other))) << seed;
    ASSERT_OK_AND_ASSIGN(const Compiled first, Compile(module, options));
    ASSERT_OK_AND_ASSIGN(const Compiled second, Compile(other, options));
    EXPECT_TRUE(first.artifact == second.artifact) << seed;
  }
}

// The daemon emits and assembles on several workers and in batches, and packs from their messages.
TEST(DeterminismTest, TheDaemonGivesTheBytesOfOneProcess) {
  const TemporaryFolder folder;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Module module = MakeRandomCase(seed).module;
    std::ofstream(folder.path() / "m.hlo") << formats::PrintModule(module);
    const std::string command =
        fmt::format("cd '{}' && '{}' --no-daemon compile m.hlo --target sm_90 -o m.hlox >/dev/null",
                    folder.path().string(), HLOC);
    ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
    const auto written = std::stringstream() << std::ifstream(folder.path() / "m.hlox").rdbuf();
    EXPECT_TRUE(written.str() == compiled.artifact) << seed;
  }
}

}  // namespace
}  // namespace hlod
