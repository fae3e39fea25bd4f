// Holds the printed plan of each program in golden/ to the one beside it.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <gtest/gtest.h>

#include "compiler/formats/text/printer.h"
#include "compiler/hlo/canonical.h"
#include "compiler/plan/plan.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::plan {
namespace {

std::string TextOf(const std::filesystem::path& path) {
  return (std::stringstream() << std::ifstream(path).rdbuf()).str();
}

// The printer shows only what an operation takes, so one that it passes over has been borrowed.
void ExpectEveryAttributeShown(std::string_view pass, const Module& module) {
  const Module copy = Clone(module);
  for (const auto& computation : copy.computations) {
    for (const auto& x : computation->instructions) {
      const Attributes all = x->attributes;
      const std::string text = formats::PrintInstruction(*x);
      for (const auto& [attr, value] : all.entries()) {
        if (std::holds_alternative<int64_t>(value)) x->attributes.Set(attr, 0);
        if (std::holds_alternative<std::string>(value)) x->attributes.SetBytes(attr, "");
        if (x->attributes == all) continue;
        EXPECT_NE(formats::PrintInstruction(*x), text) << "after " << pass;
        x->attributes = all;
      }
    }
  }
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
                       {.after_pass = ExpectEveryAttributeShown, .after_stage = keep}));
    path.replace_extension(".plan");
    if (std::getenv("HLOD_REFRESH_GOLDENS") != nullptr) std::ofstream(path) << printed;
    EXPECT_EQ(printed, TextOf(path)) << "if the change is meant, run ./dev goldens";
  }
  EXPECT_GE(programs, 30);
}

}  // namespace
}  // namespace hlod::plan
