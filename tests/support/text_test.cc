// Byte-order marks are honoured, and control characters are hidden.
#include "support/text.h"

#include <gtest/gtest.h>

#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using namespace std::string_view_literals;

TEST(TextTest, OnlyTheLastSeparatorStartsNoPiece) {
  EXPECT_THAT(Split("a,,b,", ','), testing::ElementsAre("a", "", "b"));
  EXPECT_THAT(Split(",a", ','), testing::ElementsAre("", "a"));
  EXPECT_THAT(Split("", ','), testing::IsEmpty());
}

TEST(TextTest, ANumberIsTheWholeTextAndFits) {
  EXPECT_EQ(ParseNumber<int>("-12"), -12);
  EXPECT_EQ(ParseNumber<uint16_t>("65535"), 65535);
  for (const std::string_view text : {"", "65536", "-1", "+1", " 1", "1 ", "1x"}) {
    EXPECT_EQ(ParseNumber<uint16_t>(text), std::nullopt) << text;
  }
}

TEST(TextTest, AByteOrderMarkNamesTheEncoding) {
  for (const std::string_view bytes :
       {"a\xE4\xB8\x96"sv, "\xEF\xBB\xBF\x61\xE4\xB8\x96"sv, "\xFF\xFE\x61\0\x16\x4E"sv,
        "\xFE\xFF\0\x61\x4E\x16"sv, "\xFF\xFE\0\0\x61\0\0\0\x16\x4E\0\0"sv}) {
    EXPECT_THAT(DecodeText(bytes), IsOkAndHolds("a\u4e16"));
  }
  EXPECT_THAT(DecodeText("\xFF\xFE"), IsOkAndHolds(""));
  EXPECT_THAT(DecodeText("\xFF\xFE\x61\0\0\xDC"sv),
              StatusIs(StatusCode::kInvalidArgument,
                       "the UTF-16LE text is damaged or cut short at byte 4"));
}

TEST(TextTest, OnlyControlCharactersAreHidden) {
  EXPECT_EQ(Printable("\x1b[0m \x7F \xC2\x9B \x9B \xE2\x1b\n\t", "\t"), "?[0m ? ? ? \xE2??\t");
  EXPECT_EQ(Printable("\u00a0\u00db\u4e16\U0001F600"), "\u00a0\u00db\u4e16\U0001F600");
}

}  // namespace
}  // namespace hlod
