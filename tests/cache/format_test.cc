// What released versions wrote must stay readable. The fixtures are the real output of a store that
// was given the records below. Never regenerate one: a new format gets a folder beside it.
#include <filesystem>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cache/bundle.h"
#include "support/files.h"
#include "tests/cache/store_fixture.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

class FormatTest : public StoreFixture {
 protected:
  const fs::path fixtures_ = HLOD_CACHE_FIXTURES;
  const std::vector<Record> records_ = {
      {IdFor(1), "in a blob file", Bytes(std::string(kLarge, 'x'))},
      {IdFor(2, RecordKind::kKernel), "in a table", Bytes("cubin")},
      {IdFor(3, RecordKind::kEvaluation), "in the log", Bytes("s32[] 3")},
      {IdFor(4, RecordKind::kAlias), "", Bytes("a key")},
      {IdFor(5, RecordKind::kNote), "a name", Bytes(), {"softmax"}},
  };
};

class FolderFormatTest : public FormatTest, public testing::WithParamInterface<const char*> {};

// As builds with RocksDB 7.8 and with 11.8 left it.
INSTANTIATE_TEST_SUITE_P(Writers, FolderFormatTest, testing::Values("folder", "folder_rocksdb_11"));

TEST_P(FolderFormatTest, OpensAFolderOfFormat1) {
  const fs::path copy = scratch_.path() / "copy";
  fs::copy(fixtures_ / "1" / GetParam(), copy, fs::copy_options::recursive);
  store_ = OpenAt(copy);
  for (const Record& record : records_) EXPECT_TRUE(Has(record)) << record.metadata;
  EXPECT_THAT(store_->Recent("softmax", 9), testing::ElementsAre(records_.back().id));
  EXPECT_EQ(store_->counters(), (Counters{{"hits", 7}}));
  EXPECT_THAT(store_->Stats().entries_by_kind, testing::Each(1));

  store_.reset();
  max_bytes_ = 1;
  store_ = OpenAt(copy);
  EXPECT_EQ(store_->Stats().evicted, 5);
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(FormatTest, WritesTablesThatTheOldestRocksDbReads) {
  ASSERT_OK(Put(records_[1]));
  Reopen();
  const std::vector<fs::path> tables = FilesIn(path_, ".sst");
  ASSERT_THAT(tables, testing::Not(testing::IsEmpty()));
  for (const fs::path& table : tables) {
    // A table ends in its format's number, of four bytes, and eight bytes of magic.
    ASSERT_OK_AND_ASSIGN(const std::string bytes, ReadFile(table));
    EXPECT_EQ(bytes.substr(bytes.size() - 12, 4), std::string("\5\0\0\0", 4));
  }
}

TEST_F(FormatTest, ImportsABundleOfFormat1) {
  ASSERT_OK_AND_ASSIGN(const std::string bundle, ReadFile(fixtures_ / "1/bundle"));
  BundleReader reader(*store_);
  ASSERT_OK(reader.Feed(bundle));
  ASSERT_OK(reader.Finish());
  EXPECT_EQ(reader.records(), 2);
  EXPECT_TRUE(Has(records_[1]));
  EXPECT_TRUE(Has(records_[2]));
}

}  // namespace
}  // namespace hlod
