// The local store across restarts, eviction and damage.
#include <atomic>
#include <chrono>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cache/schema.h"
#include "tests/cache/store_fixture.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class StoreTest : public StoreFixture {
 protected:
  void TearDown() override { EXPECT_THAT(warnings_, IsEmpty()); }

  void Limit(int64_t max_bytes) {
    max_bytes_ = max_bytes;
    Reopen();
  }

  // Closing waits for the compaction under way, and opening starts any that is still due.
  int64_t SettledBytes() {
    Reopen();
    Reopen();
    return BytesIn(path_);
  }
};

TEST_F(StoreTest, KeepsBodiesOfEverySizeAcrossARestart) {
  std::vector<Record> records;
  for (const size_t size : {size_t{0}, size_t{1}, kSmall, kLarge, kPieceBytes, kPieceBytes + 1}) {
    records.push_back(RecordFor(records.size(), size));
  }
  ASSERT_OK(store_->Put(records));
  for (const Record& record : records) EXPECT_TRUE(Has(record));
  Reopen();
  for (const Record& record : records) EXPECT_TRUE(Has(record));
  EXPECT_EQ(store_->Stats().entries(RecordKind::kArtifact), 6);
}

TEST_F(StoreTest, AnswersABatchInOrderAndTellsKindsApart) {
  ASSERT_OK(Put(RecordFor(1, 10, RecordKind::kKernel)));
  ASSERT_OK(Put(RecordFor(2, 10)));
  const RecordId ids[] = {IdFor(2), IdFor(1), IdFor(1, RecordKind::kKernel)};
  const auto found = store_->Lookup(ids, Fetch::kMetadata);
  ASSERT_THAT(found, SizeIs(3));
  EXPECT_EQ(found[0].value().metadata, "about 2");
  EXPECT_EQ(found[0].value().body.size(), 0);
  EXPECT_FALSE(found[1]);
  EXPECT_EQ(found[2].value().metadata, "about 1");
}

TEST_F(StoreTest, ReplacesAndRemovesWithoutLosingCount) {
  ASSERT_OK(Put(RecordFor(1)));
  const int64_t bytes = store_->Stats().bytes;
  const Record twice[] = {RecordFor(1, 50), RecordFor(1, kSmall + 7)};
  ASSERT_OK(store_->Put(twice));
  EXPECT_TRUE(Has(twice[1]));
  EXPECT_EQ(store_->Stats().bytes, bytes + 7);
  ASSERT_OK(store_->Remove(IdFor(1)));
  EXPECT_FALSE(Has(twice[1]));
  EXPECT_EQ(store_->Stats().bytes, 0);
  EXPECT_EQ(store_->Stats().entries(RecordKind::kArtifact), 0);
}

TEST_F(StoreTest, BodiesOutliveTheStore) {
  const Record records[] = {RecordFor(1), RecordFor(2, kLarge)};
  ASSERT_OK(store_->Put(records));
  Reopen();
  const RecordId ids[] = {IdFor(1), IdFor(2)};
  const auto found = store_->Lookup(ids, Fetch::kWhole);
  ASSERT_OK(store_->Clear());
  store_.reset();
  EXPECT_TRUE(found[0].value().body.view() == records[0].body.view());
  EXPECT_TRUE(found[1].value().body.view() == records[1].body.view());
}

TEST_F(StoreTest, ListsATopicNewestFirst) {
  const auto note = [](int number) { return IdFor(number, RecordKind::kNote); };
  for (const int number : {1, 2, 3, 1}) {
    Record record = RecordFor(number, 10, RecordKind::kNote);
    record.topics = {"all", number % 2 == 1 ? "odd" : "even"};
    ASSERT_OK(Put(record));
  }
  Reopen();
  EXPECT_THAT(store_->Recent("all", 9), ElementsAre(note(1), note(3), note(2)));
  EXPECT_THAT(store_->Recent("odd", 1), ElementsAre(note(1)));
  ASSERT_OK(store_->Remove(note(2)));
  EXPECT_THAT(store_->Recent("even", 9), IsEmpty());
}

TEST_F(StoreTest, EvictsTheLeastRecentlyUsedEvenAcrossARestart) {
  Limit(2800 << 10);  // Room for five.
  for (int i = 0; i < 5; ++i) ASSERT_OK(Put(RecordFor(i, kLarge)));
  ASSERT_EQ(store_->Stats().evicted, 0);
  store_->Get(IdFor(0), Fetch::kWhole);
  store_->Get(IdFor(1), Fetch::kMetadata);
  store_->Get(IdFor(2), Fetch::kCopy);
  Reopen();
  ASSERT_OK(Put(RecordFor(5, kLarge)));
  ASSERT_OK(Put(RecordFor(6, kLarge)));
  std::vector<int> kept;
  for (int i = 0; i < 7; ++i) {
    if (Has(RecordFor(i, kLarge))) kept.push_back(i);
  }
  EXPECT_THAT(kept, ElementsAre(0, 3, 4, 5, 6));
  EXPECT_EQ(store_->Stats().evicted, 2);
}

TEST_F(StoreTest, TheFolderStaysWithinTheLimit) {
  Limit(2 << 20);
  for (const size_t size : {kSmall, kLarge, 20 * kSmall}) {
    for (int i = 0; i * size < 3 * max_bytes_; ++i) ASSERT_OK(Put(RecordFor(i, size)));
    EXPECT_THAT(SettledBytes(), testing::AllOf(testing::Le(max_bytes_), testing::Gt(1 << 20)));
  }
}

TEST_F(StoreTest, AFloodOfInsertsNeverTakesTheFolderOverTheLimit) {
  for (const int64_t limit : {2 << 20, 8 << 20}) {
    Limit(limit);
    std::atomic<int64_t> peak = 0;
    // Compactions and the log's copy of a record come and go between the inserts.
    const std::jthread watcher([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        // One count that is interrupted adds up files that never lay there together.
        const int64_t bytes = std::min(store_->Stats().disk_bytes, store_->Stats().disk_bytes);
        peak = std::max<int64_t>(peak, bytes);
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    });
    int number = 0;
    for (const size_t size : {kSmall, kLarge, 20 * kSmall, size_t{100}, size_t(limit / 3)}) {
      for (int64_t written = 0; written < limit * 5 / 4; written += size + kSmall) {
        ASSERT_OK(Put(RecordFor(++number, size)));
        store_->Get(IdFor(number / 2));
        if (size > kSmall || number % 16 == 0) ASSERT_LE(store_->Stats().disk_bytes, limit) << size;
      }
      EXPECT_LE(peak, limit) << size;
      EXPECT_GT(store_->Stats().bytes, limit / 4) << size;
    }
    EXPECT_GT(peak, limit / 2);
  }
}

TEST_F(StoreTest, TheFolderShrinksWithTheLimit) {
  for (int i = 0; i < 60; ++i) ASSERT_OK(Put(RecordFor(i, i % 2 == 0 ? kLarge : 20 * kSmall)));
  EXPECT_GT(SettledBytes(), 9 << 20);
  Limit(1 << 20);
  EXPECT_LE(SettledBytes(), 1 << 20);
  EXPECT_TRUE(Has(RecordFor(58, kLarge)));
  EXPECT_EQ(store_->Stats().disk_bytes, BytesIn(path_ / "store.db"));
}

TEST_F(StoreTest, LargeBodiesGoToCompressedBlobFiles) {
  ASSERT_OK(Put({IdFor(1), "", Bytes(std::string(1 << 20, 'x'))}));
  EXPECT_LT(SettledBytes(), 100 << 10);
  EXPECT_THAT(FilesIn(path_, ".blob"), SizeIs(1));
}

TEST_F(StoreTest, RefusesWhatCouldNeverFitAndKeepsTheRest) {
  Limit(1 << 20);
  ASSERT_OK(Put(RecordFor(1)));
  const Record records[] = {RecordFor(2), RecordFor(3, 1 << 20)};
  EXPECT_THAT(store_->Put(records),
              StatusIs(StatusCode::kResourceExhausted,
                       "1051244 bytes do not fit in a cache limited to 1048576"));
  EXPECT_TRUE(Has(RecordFor(1)));
  EXPECT_FALSE(Has(records[0]));
  EXPECT_EQ(store_->Stats().trouble, "");
}

TEST_F(StoreTest, CountersSurviveRestartsAndNotClearing) {
  store_->Count("hits", 2);
  ASSERT_OK(Put(RecordFor(1, kLarge)));
  Reopen();
  store_->Count("hits", 3);
  Reopen();
  EXPECT_EQ(store_->counters(), (Counters{{"hits", 5}}));

  ASSERT_OK(store_->Clear());
  EXPECT_FALSE(Has(RecordFor(1, kLarge)));
  EXPECT_LT(BytesIn(path_), kLarge / 4);
  Reopen();
  EXPECT_THAT(store_->counters(), IsEmpty());
  EXPECT_OK(Put(RecordFor(1)));
}

TEST_F(StoreTest, RacingThreadsSeeWholeRecordsOrNone) {
  Limit(256 << 10);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([this, thread] {
        for (int i = 0; i < 400; ++i) {
          const Record record = RecordFor((i * 7 + thread) % 90);
          if (!Holds(*store_, record, Fetch::kWhole) || i % 5 == 0) EXPECT_OK(Put(record));
          if (i % 100 == thread) store_->Maintain();
          if (i == 200 && thread == 0) EXPECT_OK(store_->Clear());
        }
      });
    }
  }
  EXPECT_THAT(store_->List(RecordKind::kArtifact, std::nullopt, 100),
              IsOkAndHolds(SizeIs(store_->Stats().entries(RecordKind::kArtifact))));
}

TEST(NullStoreTest, CountsAndForgets) {
  const std::unique_ptr<RecordStore> store = MakeNullStore();
  EXPECT_OK(PutOne(*store, RecordFor(1)));
  EXPECT_FALSE(store->Get(IdFor(1)));
  store->Count("misses", 1);
  EXPECT_EQ(store->counters(), (Counters{{"misses", 1}}));
}

}  // namespace
}  // namespace hlod
