// Bundles carry records whole, and damage to one is noticed.
#include "cache/bundle.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cache/encoding.h"
#include "tests/cache/store_fixture.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

class BundleTest : public StoreFixture {
 protected:
  std::string Export(size_t piece_bytes = 1 << 20) {
    BundleWriter writer(*store_);
    std::string bundle;
    for (std::string piece; !(piece = writer.Next(piece_bytes).value()).empty(); bundle += piece) {
      EXPECT_LE(piece.size(), piece_bytes);
    }
    return bundle;
  }

  Status Import(std::string_view bundle, size_t piece_bytes = 1 << 20) {
    BundleReader reader(*other_);
    for (size_t at = 0; at < bundle.size(); at += piece_bytes) {
      RETURN_IF_ERROR(reader.Feed(bundle.substr(at, piece_bytes)));
    }
    return reader.Finish();
  }

  std::unique_ptr<RecordStore> other_ = OpenAt(scratch_.path() / "other");
};

TEST_F(BundleTest, CarriesWhatIsShareableInPiecesOfAnySize) {
  const Record records[] = {RecordFor(1),
                            RecordFor(2, 0),
                            RecordFor(3, 99, RecordKind::kKernel),
                            RecordFor(4, 99, RecordKind::kEvaluation),
                            RecordFor(5, 99, RecordKind::kAlias),
                            RecordFor(6, 99, RecordKind::kNote)};
  ASSERT_OK(store_->Put(records));
  for (const size_t piece_bytes : {1, 7, 1 << 20}) {
    ASSERT_OK(other_->Clear());
    ASSERT_OK(Import(Export(piece_bytes), piece_bytes));
    for (const Record& record : records) {
      EXPECT_EQ(Holds(*other_, record), IsShareable(record.id.kind)) << record.metadata;
    }
  }
}

TEST_F(BundleTest, MayBeEmpty) { EXPECT_OK(Import(Export())); }

TEST_F(BundleTest, NoticesEveryFlippedByteAndEveryCut) {
  const Record records[] = {RecordFor(1, 20), RecordFor(2, 20, RecordKind::kKernel)};
  ASSERT_OK(store_->Put(records));
  const std::string bundle = Export();
  for (size_t at = 0; at < bundle.size(); ++at) {
    std::string flipped = bundle;
    flipped[at] ^= 0x10;
    EXPECT_FALSE(Import(flipped).ok()) << "flipped at " << at;
    for (const Record& record : records) Holds(*other_, record);
    EXPECT_FALSE(Import(bundle.substr(0, at)).ok()) << "cut at " << at;
  }
}

TEST_F(BundleTest, SaysWhatIsWrong) {
  ASSERT_OK(Put(RecordFor(1)));
  const std::string good = Export();
  const std::string header = good.substr(0, 16);
  const Record alias = RecordFor(1, 0, RecordKind::kAlias);
  const struct {
    std::string bundle;
    Status want;
  } kCases[] = {
      {"", InvalidArgument("this is not a bundle")},
      {"HloModule not_a_bundle", InvalidArgument("this is not a bundle")},
      {Encoder().Raw("hlodbndl").Number(2).Take(),
       InvalidArgument("the bundle has format 2, and this hlod reads 1")},
      {good.substr(0, good.size() - 1), DataLoss("the bundle is cut short after 1 records")},
      {good + "x", DataLoss("the bundle is damaged after 1 records")},
      {header + Encoder().String(RecordHead::Of(alias).Encode()).Number(0).Number(1).Take(),
       DataLoss("the bundle is damaged after 0 records")},
  };
  for (const auto& [bundle, want] : kCases) {
    EXPECT_THAT(Import(bundle), StatusIs(want.code(), std::string(Message(want))));
  }
  EXPECT_FALSE(Holds(*other_, alias));
}

TEST_F(BundleTest, SkipsWhatExceedsTheLimit) {
  const Record records[] = {RecordFor(1), RecordFor(2, kLarge)};
  ASSERT_OK(store_->Put(records));
  max_bytes_ = kLarge;
  other_ = OpenAt(scratch_.path() / "small");
  BundleReader reader(*other_);
  ASSERT_OK(reader.Feed(Export()));
  EXPECT_OK(reader.Finish());
  EXPECT_EQ(reader.records(), 1);
  EXPECT_EQ(reader.skipped(), 1);
}

}  // namespace
}  // namespace hlod
