// Remote entries keep their format, and any that is damaged or forged is refused.
#include "cache/remote/entry.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cache/encoding.h"
#include "support/files.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

const Record kRecord{
    {RecordKind::kKernel, Digest::Of("a key")}, "metadata", Bytes(std::string(1000, 'x'))};
const EntryFormat kPlain("hlod", "");
const EntryFormat kSigned("hlod", "a secret of some length");
const EntryFormat kLongSecret("team", std::string(100, 's'));

void ExpectRecord(const StatusOr<Record>& decoded, const Record& record) {
  ASSERT_OK(decoded);
  EXPECT_EQ(decoded->id, record.id);
  EXPECT_EQ(decoded->metadata, record.metadata);
  EXPECT_EQ(decoded->body.view(), record.body.view());
}

// What released versions wrote must stay readable, under the same names. Never regenerate a
// fixture: a new format gets a folder beside it. These follow docs/remote.md, and were sealed with
// Python's hashlib and hmac.
TEST(RemoteEntryTest, ReadsAndWritesFormat1) {
  const struct {
    const EntryFormat& format;
    std::string file;
    std::string_view name;
  } kCases[] = {
      {kPlain, "plain", "5eb9d74a20da679cb03239f7d5af2d76a2050fd5938c163c1894e245af9e01ff"},
      {kSigned, "signed", "4d918f1fb6b2d238a115ca6c24186b0d803ed9aa3cf3f6d7b759e5a58928589c"},
      {kLongSecret, "long_secret",
       "7cf4e61439ef7a3ec3ea16906a6e3e4f8d5c1c074185756b9560f2312be4575a"},
  };
  for (const auto& [format, file, name] : kCases) {
    ASSERT_OK_AND_ASSIGN(const std::string entry,
                         ReadFile(HLOD_CACHE_FIXTURES "/1/remote/" + file));
    EXPECT_EQ(format.NameOf(kRecord.id).Hex(), name);
    ExpectRecord(format.Decode(entry, kRecord.id), kRecord);
    ExpectRecord(format.Decode(*format.Encode(kRecord), kRecord.id), kRecord);
  }
}

TEST(RemoteEntryTest, AnEmptyRecordSurvives) {
  const Record empty{kRecord.id};
  ExpectRecord(kPlain.Decode(*kPlain.Encode(empty), empty.id), empty);
}

TEST(RemoteEntryTest, RefusesEveryFlippedByteAndEveryCut) {
  for (const auto& [format, message] :
       {std::pair(kPlain, "an entry does not match its digest"),
        std::pair(kSigned, "an entry does not match its signature")}) {
    const std::string entry = *format.Encode(kRecord);
    for (size_t i = 0; i < entry.size(); ++i) {
      std::string flipped = entry;
      flipped[i] ^= 1;
      for (const std::string& bad : {flipped, entry.substr(0, i)}) {
        EXPECT_THAT(format.Decode(bad, kRecord.id).status(),
                    StatusIs(StatusCode::kDataLoss, message));
      }
    }
  }
}

TEST(RemoteEntryTest, RefusesAnotherKeyKindOrSecret) {
  const std::string entry = *kSigned.Encode(kRecord);
  for (const RecordId& id : {RecordId{RecordKind::kArtifact, kRecord.id.key},
                             RecordId{RecordKind::kKernel, Digest::Of("another")}}) {
    EXPECT_THAT(kSigned.Decode(entry, id).status(),
                StatusIs(StatusCode::kDataLoss, "an entry is that of another key"));
  }
  for (const EntryFormat& other : {kPlain, kLongSecret}) {
    EXPECT_THAT(kSigned.Decode(*other.Encode(kRecord), kRecord.id).status(),
                StatusIs(StatusCode::kDataLoss, "an entry does not match its signature"));
  }
}

TEST(RemoteEntryTest, BelievesNoSizeUnderAGoodDigest) {
  constexpr size_t kHeadingBytes = 56;
  const std::string heading = kPlain.Encode(kRecord)->substr(0, kHeadingBytes);
  // Zstandard's magic number, and a header that promises 2^62 bytes.
  const std::string huge_frame("\x28\xb5\x2f\xfd\xe0\0\0\0\0\0\0\0\x40", 13);
  for (const std::string& rest : {std::string(), Encoder().Number(~uint64_t{0}).Take(),
                                  Encoder().String("").String(huge_frame).Take()}) {
    const std::string sealed = heading + rest;
    EXPECT_THAT(kPlain.Decode(sealed + std::string(Digest::Of(sealed).view()), kRecord.id).status(),
                StatusIs(StatusCode::kDataLoss, "an entry's body is malformed"));
  }
}

}  // namespace
}  // namespace hlod
