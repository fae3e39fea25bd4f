// An error shows its place, its line and its hint, and cannot steer a terminal.
#include "support/diagnostic.h"

#include <gtest/gtest.h>

namespace hlod {
namespace {

TEST(DiagnosticTest, ShowsPlaceCaretAndHint) {
  const Status error = WithHint(At({2, 6}, InvalidArgument("no operand `{}`", "y")), "define it");
  EXPECT_EQ(Render(error, "m.hlo", "first\r\n\tneg(y)\r\n"),
            "m.hlo:2:6: error: no operand `y`\n  \tneg(y)\n  \t    ^\n  hint: define it");
}

TEST(DiagnosticTest, AContextChangesOnlyTheMessage) {
  const Status error = Within("step 3", WithHint(At({2, 6}, InvalidArgument("bad")), "mend it"));
  EXPECT_EQ(error.code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(Render(error, "m.hlo", ""), "m.hlo:2:6: error: step 3: bad\n  hint: mend it");
  EXPECT_TRUE(Within("step 3", Status()).ok());
}

TEST(DiagnosticTest, KeepsTheInnermostPlace) {
  EXPECT_EQ(LocationOf(At({9, 9}, At({1, 2}, InvalidArgument("bad")))).line, 1);
}

TEST(DiagnosticTest, CutsLongLinesAndHidesControlCharacters) {
  const std::string line = std::string(5000, 'a') + "\x1b" + std::string(5000, 'b');
  const std::string text = Render(At({1, 5001}, InvalidArgument("bad")), "m.hlo", line);
  EXPECT_LT(text.size(), 400);
  EXPECT_NE(text.find("aa?bb"), std::string::npos);
}

TEST(DiagnosticTest, NothingThatItQuotesSteersATerminal) {
  const Status error = WithHint(Unimplemented("no `{}`", "a\nb\x1b[31m"), "try \xC2\x9BK");
  EXPECT_EQ(Render(error, "m\a.hlo", ""), "m?.hlo: error: no `a?b?[31m`\n  hint: try ?K");
  EXPECT_EQ(Render(Unavailable("it said:\n\x1b"), "", ""), "error: it said:\n?");
}

}  // namespace
}  // namespace hlod
