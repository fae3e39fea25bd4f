// Reads, writes and evicts records, and compacts so that the files stay under the limit.
#include "cache/record_table.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "support/diagnostic.h"

namespace hlod {
namespace {

using namespace std::chrono_literals;

constexpr int kEvictionStep = 8;
constexpr size_t kUsesAtOnce = 32;
// What a database takes whatever is in it, which matters only at a small limit.
constexpr int64_t kFixedBytes = 96 << 10;
// A write leaves so much of the disk free, that the database can be opened to write once more.
constexpr int64_t kUntouchedBytes = 192 << 10;

}  // namespace

// Rows to write, and the totals as they will be afterwards.
struct RecordTable::Change {
  Ledger ledger;
  Batch batch;

  void MarkUsed(Entry& entry) {
    entry.last_use = ledger.next_tick++;
    const std::string encoded = entry.Encode();
    batch.Put(EntryKey(entry.head.id), encoded);
    batch.Put(UseKey(entry.last_use), encoded);
  }

  void Add(Entry& entry) {
    MarkUsed(entry);
    for (const Digest& topic : entry.topics) {
      batch.Put(TopicKey(topic, entry.serial), EntryKey(entry.head.id));
    }
    Account(entry, +1);
  }

  void Erase(const Entry& entry) {
    batch.Delete(EntryKey(entry.head.id));
    batch.Delete(UseKey(entry.last_use));
    for (const Digest& topic : entry.topics) batch.Delete(TopicKey(topic, entry.serial));
    for (uint64_t i = 0; i < entry.pieces(); ++i) batch.Delete(PieceKey(entry.serial, i));
    Account(entry, -1);
    ledger.garbage_bytes += entry.Cost();
  }

  // Lost files can leave the totals out of step with the rows.
  void Account(const Entry& entry, int sign) {
    int64_t& count = ledger.entries[static_cast<int>(entry.head.id.kind) - 1];
    count = std::max<int64_t>(0, count + sign);
    ledger.bytes = std::max<int64_t>(0, ledger.bytes + sign * entry.Cost());
  }
};

struct RecordTable::Reading {
  std::optional<Entry> entry;
  Bytes body;
  bool damaged = false;
};

StatusOr<std::unique_ptr<RecordTable>> RecordTable::Open(const std::string& path,
                                                         const LocalStoreOptions& options,
                                                         const Tally& tally,
                                                         Database::Access access) {
  ASSIGN_OR_RETURN(auto database, Database::Open(path, options.max_bytes, access));
  std::unique_ptr<RecordTable> table(new RecordTable(std::move(database), options, tally));
  RETURN_IF_ERROR(table->LoadLedger());
  if (access == Database::Access::kWrite) RETURN_IF_ERROR(table->RemoveOrphans());
  return table;
}

// The limit is on the folder, so records get what garbage, logs and compactions leave of it.
RecordTable::RecordTable(std::unique_ptr<Database> database, const LocalStoreOptions& options,
                         const Tally& tally)
    : database_(std::move(database)),
      options_(options),
      tally_(tally),
      garbage_limit_(options.max_bytes / 8),
      capacity_(std::max(options.max_bytes / 2, options.max_bytes - garbage_limit_ -
                                                    Database::WorkingBytes(options.max_bytes))),
      room_(capacity_ + garbage_limit_ + kFixedBytes) {}

RecordTable::~RecordTable() {
  if (compaction_.valid() && compaction_.wait_for(2s) == std::future_status::timeout) {
    database_->CancelCompacting();
    compaction_.wait();
  }
}

Status RecordTable::LoadLedger() {
  ASSIGN_OR_RETURN(const std::optional<Bytes> saved, database_->Get(kLedgerKey));
  if (saved) {
    std::optional<Ledger> ledger = Ledger::Decode(saved->view());
    if (!ledger) return DataLoss("its totals are damaged");
    ledger_ = *std::move(ledger);
  }
  return OkStatus();
}

Status RecordTable::RemoveOrphans() {
  ASSIGN_OR_RETURN(const std::optional<Bytes> interrupted, database_->Get(kPendingKey));
  if (!interrupted) return OkStatus();
  Batch orphans;
  orphans.DeleteRange(PieceKey(ledger_.next_tick, 0), PieceKey(kLastTick, 0));
  orphans.Delete(kPendingKey);
  ledger_.garbage_bytes = garbage_limit_;  // How much was written is unknown.
  return database_->Write(orphans);
}

StatusOr<std::optional<Record>> RecordTable::Get(const RecordId& id, Fetch fetch) {
  ASSIGN_OR_RETURN(Reading found, Read(id, fetch));
  if (found.damaged) {
    ASSIGN_OR_RETURN(found, ReadAgainOrDrop(id, fetch));
  }
  if (!found.entry) return std::nullopt;
  if (fetch == Fetch::kWhole) {
    const std::lock_guard lock(memory_mutex_);
    uses_[id] = use_count_++;
  }
  return Record{id, std::move(found.entry->head.metadata), std::move(found.body)};
}

StatusOr<RecordTable::Reading> RecordTable::Read(const RecordId& id, Fetch fetch) const {
  ASSIGN_OR_RETURN(const std::optional<Bytes> row, database_->Get(EntryKey(id)));
  if (!row) return Reading{};
  std::optional<Entry> entry = Entry::Decode(row->view());
  if (!entry || entry->head.id != id) return Reading{.damaged = true};
  if (fetch == Fetch::kMetadata) return Reading{std::move(entry)};
  const std::optional<Bytes> body = ReadBody(*entry);
  return Reading{std::move(entry), body.value_or(Bytes()), !body};
}

std::optional<Bytes> RecordTable::ReadBody(const Entry& entry) const {
  Bytes body;
  std::string joined;
  for (uint64_t i = 0; i < entry.pieces(); ++i) {
    const StatusOr<std::optional<Bytes>> piece = database_->Get(PieceKey(entry.serial, i));
    if (!piece.ok() || !*piece) return std::nullopt;
    body = **piece;
    if (entry.pieces() == 1) break;
    joined.reserve(entry.head.body_size);
    joined += body.view();
  }
  if (!joined.empty()) body = Bytes(std::move(joined));
  if (!entry.head.Matches(body.view())) return std::nullopt;
  return body;
}

// A record that is evicted or replaced while it is being read looks damaged.
StatusOr<RecordTable::Reading> RecordTable::ReadAgainOrDrop(const RecordId& id, Fetch fetch) {
  const std::lock_guard lock(write_mutex_);
  ASSIGN_OR_RETURN(Reading found, Read(id, fetch));
  if (!found.damaged) return found;
  options_.warn(fmt::format("dropping the damaged {} {}", Name(id.kind), id.key.Hex()));
  Change change{ledger_};
  ++change.ledger.damaged;
  if (found.entry) {
    change.Erase(*found.entry);
  } else {
    change.batch.Delete(EntryKey(id));  // Its other rows go when their turn for eviction comes.
  }
  Commit(change).IgnoreError();  // On a full disk it stays, and is a miss each time.
  return Reading{};
}

Status RecordTable::Put(std::span<const Record> records) {
  const std::lock_guard lock(write_mutex_);
  RETURN_IF_ERROR(SaveUses());
  return Insert(records);
}

Status RecordTable::Insert(std::span<const Record> records) {
  std::map<RecordId, const Record*> last_with_id;
  for (const Record& record : records) last_with_id[record.id] = &record;
  std::vector<std::pair<Entry, std::string_view>> additions;
  int64_t cost = 0;
  for (const Record& record : records) {
    if (last_with_id[record.id] != &record) continue;
    Entry entry{RecordHead::Of(record)};
    for (const std::string& topic : record.topics) entry.topics.push_back(Digest::Of(topic));
    cost += entry.Cost();
    additions.emplace_back(std::move(entry), record.body.view());
  }
  // The log holds a second copy of the last pieces, and of two that went ahead of them.
  const int64_t peak = cost + std::min<int64_t>(cost, (additions.size() + 2) * kPieceBytes);
  if (cost > capacity_ || peak > room_) {
    return WithHint(
        ResourceExhausted("{} bytes do not fit in a cache limited to {}", cost, options_.max_bytes),
        "raise --max-cache-size");
  }
  RETURN_IF_ERROR(EvictDownTo(capacity_ - cost));
  RETURN_IF_ERROR(MakeRoomOnDisk(peak));
  RETURN_IF_ERROR(database_->CheckDisk(peak + kUntouchedBytes));

  Change change{ledger_};
  for (auto& [entry, body] : additions) {
    ASSIGN_OR_RETURN(const Reading old, Read(entry.head.id, Fetch::kMetadata));
    if (old.entry) change.Erase(*old.entry);
    entry.serial = change.ledger.next_tick++;
    RETURN_IF_ERROR(WriteBody(entry, body, change));
    change.Add(entry);
  }
  return Commit(change);
}

// Only the last piece is part of the change. The others go ahead of it one at a time, so that
// memory never holds a second copy of the body; nothing leads to them until the change commits.
Status RecordTable::WriteBody(const Entry& entry, std::string_view body, Change& change) {
  for (uint64_t i = 0; i < entry.pieces(); ++i) {
    const std::string_view piece = body.substr(i * kPieceBytes, kPieceBytes);
    if (i + 1 == entry.pieces()) {
      change.batch.Put(PieceKey(entry.serial, i), piece);
    } else {
      Batch ahead;
      ahead.Put(kPendingKey, "");
      ahead.Put(PieceKey(entry.serial, i), piece);
      RETURN_IF_ERROR(database_->Write(ahead));
      change.batch.Delete(kPendingKey);
    }
  }
  return OkStatus();
}

Status RecordTable::Remove(const RecordId& id) {
  const std::lock_guard lock(write_mutex_);
  ASSIGN_OR_RETURN(const Reading found, Read(id, Fetch::kMetadata));
  if (!found.entry) return OkStatus();
  Change change{ledger_};
  change.Erase(*found.entry);
  return Commit(change);
}

Status RecordTable::SaveUses() {
  std::map<uint64_t, RecordId> in_order;
  {
    const std::lock_guard lock(memory_mutex_);
    for (const auto& [id, order] : std::exchange(uses_, {})) in_order.emplace(order, id);
  }
  for (auto use = in_order.begin(); use != in_order.end();) {
    RETURN_IF_ERROR(MakeRoomOnDisk(0));
    Change change{ledger_};
    for (size_t i = 0; i < kUsesAtOnce && use != in_order.end(); ++i, ++use) {
      ASSIGN_OR_RETURN(Reading found, Read(use->second, Fetch::kMetadata));
      if (!found.entry) continue;
      change.batch.Delete(UseKey(found.entry->last_use));
      change.MarkUsed(*found.entry);
    }
    RETURN_IF_ERROR(Commit(change));
  }
  return OkStatus();
}

Status RecordTable::EvictDownTo(int64_t bytes) {
  // A deletion takes room too, until it is compacted. But a folder that is already too large, since
  // the limit has been lowered, shrinks soonest if nothing waits.
  const bool has_room = ledger_.bytes <= capacity_;
  while (ledger_.bytes > bytes) {
    if (has_room && compaction_.valid() && database_->DiskBytes() > room_) {
      RETURN_IF_ERROR(compaction_.get());
    }
    ASSIGN_OR_RETURN(const auto oldest,
                     database_->Scan(UseKey(ledger_.oldest_use), UseKey(kLastTick), kEvictionStep));
    Change change{ledger_};
    if (oldest.empty()) {  // The totals counted records that were lost.
      change.ledger.bytes = 0;
      change.ledger.entries = {};
    }
    for (const auto& [key, value] : oldest) {
      if (change.ledger.bytes <= bytes) break;
      change.ledger.oldest_use = TickOf(key) + 1;
      if (const std::optional<Entry> entry = Entry::Decode(value)) {
        change.Erase(*entry);
        ++change.ledger.evicted;
      } else {
        change.batch.Delete(key);
      }
    }
    RETURN_IF_ERROR(Commit(change));
  }
  return OkStatus();
}

// Writes can come faster than compaction gives space back, so each waits until the files have room
// for it. If a compaction is not enough, more is evicted.
Status RecordTable::MakeRoomOnDisk(int64_t bytes) {
  bool compacted = false;
  for (int64_t excess = 0; (excess = database_->DiskBytes() + bytes - room_) > 0;) {
    if (compaction_.valid()) {
      RETURN_IF_ERROR(compaction_.get());
      continue;
    }
    if (std::exchange(compacted, true)) {
      if (ledger_.bytes == 0) break;
      RETURN_IF_ERROR(EvictDownTo(std::max<int64_t>(0, ledger_.bytes - excess)));
      if (compaction_.valid()) RETURN_IF_ERROR(compaction_.get());
    }
    Change change{ledger_};
    change.ledger.garbage_bytes = garbage_limit_;  // So that a compaction is due.
    RETURN_IF_ERROR(Commit(change));
    RETURN_IF_ERROR(compaction_.get());
  }
  return OkStatus();
}

bool RecordTable::IsDueForCompaction(const Ledger& ledger) const {
  return 2 * ledger.garbage_bytes >= garbage_limit_;  // The other half is for what comes meanwhile.
}

// A compaction reads the whole database, but only once for each sixteenth of the limit that is
// deleted, so its cost for each deleted byte is the same whatever the size.
Status RecordTable::Commit(Change& change) {
  const bool compact =
      IsDueForCompaction(change.ledger) &&
      (!compaction_.valid() || compaction_.wait_for(0s) == std::future_status::ready);
  if (compact) change.ledger.garbage_bytes = 0;
  change.ledger.counters = tally_.Read();
  change.batch.Put(kLedgerKey, change.ledger.Encode());
  RETURN_IF_ERROR(database_->Write(change.batch));
  if (compact) compaction_ = std::async(std::launch::async, &Database::Compact, database_.get());
  const std::lock_guard lock(memory_mutex_);
  ledger_ = std::move(change.ledger);
  return OkStatus();
}

Status RecordTable::Maintain() {
  const std::lock_guard lock(write_mutex_);
  RETURN_IF_ERROR(database_->CheckFiles());
  RETURN_IF_ERROR(SaveUses());
  RETURN_IF_ERROR(EvictDownTo(capacity_));
  if (ledger_.counters == tally_.Read() && !IsDueForCompaction(ledger_)) {
    return OkStatus();
  }
  Change change{ledger_};
  return Commit(change);
}

StatusOr<std::vector<RecordId>> RecordTable::Recent(std::string_view topic, int limit) const {
  const Digest digest = Digest::Of(topic);
  ASSIGN_OR_RETURN(const auto rows,
                   database_->Scan(TopicKey(digest, kLastTick), TopicKey(digest, 0), limit));
  std::vector<RecordId> ids;
  for (const auto& [key, value] : rows) {
    if (const std::optional<RecordId> id = IdOf(value)) ids.push_back(*id);
  }
  return ids;
}

StatusOr<std::vector<RecordId>> RecordTable::List(RecordKind kind,
                                                  const std::optional<Digest>& after,
                                                  int limit) const {
  Digest last;
  last.bytes.fill('\xff');
  const std::string begin = after ? EntryKey({kind, *after}) + '\0' : EntryKey({kind, {}});
  ASSIGN_OR_RETURN(const auto rows, database_->Scan(begin, EntryKey({kind, last}) + '\0', limit));
  std::vector<RecordId> ids;
  for (const auto& [key, value] : rows) {
    if (const std::optional<RecordId> id = IdOf(key)) ids.push_back(*id);
  }
  return ids;
}

Ledger RecordTable::ledger() const {
  const std::lock_guard lock(memory_mutex_);
  return ledger_;
}

}  // namespace hlod
