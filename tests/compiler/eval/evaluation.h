// Tables of small modules and the values that they must give.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::eval {

// `callees` may be called from `body`, which is the entry's.
inline Module ModuleOf(std::string_view body, std::string_view callees = "") {
  return ParseOrDie(fmt::format("{}\nENTRY main {{\n{}\n}}", callees, body));
}

struct ValueCase {
  std::string_view why;
  std::string_view body;
  std::string_view want;  // Bit for bit.
};

inline void ExpectValues(std::initializer_list<ValueCase> cases, std::string_view callees = "") {
  for (const auto& [why, body, want] : cases) {
    EXPECT_THAT(Evaluate(ModuleOf(body, callees)), IsOkAndHolds(LiteralOrDie(want))) << why;
  }
}

}  // namespace hlod::eval
