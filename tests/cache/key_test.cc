// Keys keep their stored form, and say which of their parts moved.
#include "cache/key.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cache/source_hash.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

TEST(KeyTest, PartsCannotRunIntoEachOther) {
  const Key keys[] = {
      Key(),
      Key().Add("", ""),
      Key().Add("a", "bc"),
      Key().Add("ab", "c"),
      Key().Add("a", "b").Add("c", ""),
      Key().Add("c", "").Add("a", "b"),
  };
  std::set<Digest> digests;
  for (const Key& key : keys) {
    digests.insert(key.digest());
    EXPECT_THAT(Key::Parse(key.Serialize()), IsOkAndHolds(key));
  }
  EXPECT_EQ(digests.size(), std::size(keys));
}

TEST(KeyTest, IsSerializedAsItAlwaysWas) {
  using namespace std::string_view_literals;
  EXPECT_EQ(Key().Add("target", "sm_90").Serialize(),
            "\0\0\0\0\0\0\0\6target\0\0\0\0\0\0\0\5sm_90"sv);
}

TEST(KeyTest, RefusesAPartThatIsCutShort) {
  const std::string bytes = Key().Add("target", "sm_90").Serialize();
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_THAT(Key::Parse(bytes.substr(0, size)),
                StatusIs(StatusCode::kDataLoss, "a stored key is cut short"));
  }
}

TEST(KeyTest, SaysWhichPartsMoved) {
  const Key before = Key().Add("module", "ab12").Add("target", "sm_80").Add("profile", "on");
  const Key after = Key().Add("module", "ab12").Add("target", "sm_90").Add("replicas", "2");
  EXPECT_THAT(Changes(before, after),
              testing::ElementsAre(KeyChange{"target", "sm_80", "sm_90"},
                                   KeyChange{"replicas", "", "2"}, KeyChange{"profile", "on", ""}));
  EXPECT_THAT(Changes(after, after), testing::IsEmpty());
}

TEST(SourceHashTest, IsADigest) { EXPECT_TRUE(Digest::FromHex(CompilerSourceHash())); }

}  // namespace
}  // namespace hlod
