// Spells the database's keys, and the values of its entries and its ledger.
#include "cache/schema.h"

#include "cache/encoding.h"

namespace hlod {

std::string PieceKey(uint64_t serial, uint64_t index) {
  return Encoder().Raw("b").Number(serial).Number(index).Take();
}

std::string EntryKey(const RecordId& id) {
  return Encoder().Raw("e").Number(static_cast<uint64_t>(id.kind)).Raw(id.key.view()).Take();
}

std::string TopicKey(const Digest& topic, uint64_t serial) {
  return Encoder().Raw("t").Raw(topic.view()).Number(~serial).Take();
}

std::string UseKey(uint64_t tick) { return Encoder().Raw("u").Number(tick).Take(); }

std::optional<RecordId> IdOf(std::string_view entry_key) {
  Decoder decoder(entry_key);
  decoder.Raw(1);
  const uint64_t kind = decoder.Number();
  const Digest key = decoder.RawDigest();
  if (!decoder.ok() || kind < 1 || kind > kRecordKinds) return std::nullopt;
  return RecordId{static_cast<RecordKind>(kind), key};
}

uint64_t TickOf(std::string_view use_key) { return Decoder(use_key.substr(1)).Number(); }

int64_t Entry::Cost() const {
  constexpr int64_t kFixedBytes = 320;
  constexpr int64_t kTopicBytes = 160;
  return kFixedBytes + head.body_size + 2 * head.metadata.size() + kTopicBytes * topics.size();
}

std::string Entry::Encode() const {
  Encoder encoder;
  encoder.String(head.Encode()).Number(serial).Number(last_use);
  for (const Digest& topic : topics) encoder.Raw(topic.view());
  return encoder.Seal();
}

std::optional<Entry> Entry::Decode(std::string_view bytes) {
  Decoder decoder = Decoder::OfSealed(bytes);
  std::optional<RecordHead> head = RecordHead::Decode(decoder.String());
  if (!head) return std::nullopt;
  Entry entry{*std::move(head)};
  entry.serial = decoder.Number();
  entry.last_use = decoder.Number();
  while (decoder.has_more()) entry.topics.push_back(decoder.RawDigest());
  if (!decoder.ok()) return std::nullopt;
  return entry;
}

std::string Ledger::Encode() const {
  Encoder encoder;
  encoder.Number(next_tick).Number(oldest_use).Number(bytes).Number(garbage_bytes);
  encoder.Number(evicted).Number(damaged);
  for (const int64_t count : entries) encoder.Number(count);
  for (const auto& [name, count] : counters) encoder.String(name).Number(count);
  return encoder.Seal();
}

std::optional<Ledger> Ledger::Decode(std::string_view bytes) {
  Decoder decoder = Decoder::OfSealed(bytes);
  Ledger ledger;
  ledger.next_tick = decoder.Number();
  ledger.oldest_use = decoder.Number();
  ledger.bytes = decoder.Number();
  ledger.garbage_bytes = decoder.Number();
  ledger.evicted = decoder.Number();
  ledger.damaged = decoder.Number();
  for (int64_t& count : ledger.entries) count = decoder.Number();
  while (decoder.has_more()) {
    const std::string name(decoder.String());
    ledger.counters[name] = decoder.Number();
  }
  if (!decoder.ok()) return std::nullopt;
  return ledger;
}

}  // namespace hlod
