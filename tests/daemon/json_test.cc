// JSON is read as the library reads it.
#include "daemon/protocol/json.h"

#include <string>

#include <gtest/gtest.h>

namespace hlod {
namespace {

TEST(JsonTest, LongStringsAreReadAsTheLibraryReadsThem) {
  const std::string filler(200, 'x');
  const std::string_view documents[] = {
      R"("@")",
      R"({"a":["b",{"c":"@"}],"d":"@y"})",
      R"({"a":"\n\r\t\"\/@\\"})",
      R"({"a":"\b\u00e9@"})",
      "{\"a\":\"\xC3\xA9@\"}",
      "{\"a\":\"\xC3@\"}",
      "{\"a\":\"\n@\"}",
      R"({"a":"@\q"})",
      R"({"@":"b"})",
      R"({"a":"\u0001","b":"@"})",
      R"({"b":"@","a":"\u0001"})",
      R"({"a":"@","a":"b"})",
      R"({"a":"@"} x)",
      R"({"a":"@\")",
      R"({"a":"@\)",
  };
  for (const std::string_view document : documents) {
    std::string text;
    for (const char c : document) text += c == '@' ? filler : std::string(1, c);
    const Json want = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    const StatusOr<Json> got = ParseJson(text);
    ASSERT_EQ(got.ok(), !want.is_discarded()) << document;
    EXPECT_TRUE(!got.ok() || *got == want) << document;
  }
}

}  // namespace
}  // namespace hlod
