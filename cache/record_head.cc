// The stored form of a record's head, version 1.
#include "cache/record_head.h"

#include "cache/encoding.h"

namespace hlod {
namespace {

constexpr uint64_t kVersion = 1;

}  // namespace

RecordHead RecordHead::Of(const Record& record) {
  return {record.id, record.metadata, record.body.size(), Checksum(record.body.view())};
}

bool RecordHead::Matches(std::string_view body) const {
  return body.size() == body_size && Checksum(body) == body_checksum;
}

std::string RecordHead::Encode() const {
  Encoder encoder;
  encoder.Number(kVersion).Number(static_cast<uint64_t>(id.kind)).Raw(id.key.view());
  return encoder.Number(body_size).Number(body_checksum).String(metadata).Seal();
}

std::optional<RecordHead> RecordHead::Decode(std::string_view bytes) {
  Decoder decoder = Decoder::OfSealed(bytes);
  const uint64_t version = decoder.Number();
  const uint64_t kind = decoder.Number();
  if (version != kVersion || kind < 1 || kind > kRecordKinds) return std::nullopt;
  RecordHead head{.id = {static_cast<RecordKind>(kind), decoder.RawDigest()}};
  head.body_size = decoder.Number();
  head.body_checksum = decoder.Number();
  head.metadata = decoder.String();
  if (!decoder.ok()) return std::nullopt;
  return head;
}

}  // namespace hlod
