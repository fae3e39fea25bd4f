// Holds the printed plan of each program in golden/ to the one beside it.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <gtest/gtest.h>

#include "compiler/hlo/canonical.h"
#include "compiler/plan/plan.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::plan {
namespace {

std::string TextOf(const std::filesystem::path& path) {
  return (std::stringstream() << std::ifstream(path).rdbuf()).str();
}

TEST(GoldenTest, EachProgramHasItsPlan) {
  int programs = 0;
  for (std::filesystem::path path : std::filesystem::directory_iterator(GOLDEN)) {
    if (path.extension() != ".hlo") continue;
    SCOPED_TRACE(path.filename());
    ++programs;
    std::string printed;
    // The stages between these two show the same steps before they have their memory.
    const auto keep = [&](std::string_view stage, const std::string& text) {
      if (stage == "fusion" || stage == "memory") printed += text;
    };
    EXPECT_OK(MakePlan(Canonicalize(ParseOrDie(TextOf(path))), {}, *ParseTarget("sm_90"),
                       {.after_stage = keep}));
    path.replace_extension(".plan");
    if (std::getenv("HLOD_REFRESH_GOLDENS") != nullptr) std::ofstream(path) << printed;
    EXPECT_EQ(printed, TextOf(path)) << "if the change is meant, run ./dev goldens";
  }
  EXPECT_GE(programs, 30);
}

}  // namespace
}  // namespace hlod::plan
