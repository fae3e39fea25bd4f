// Remembers recent records, and gathers single look-ups into batches.
#include "daemon/jobs/async_store.h"

#include "daemon/jobs/log.h"
#include "support/ranges.h"

namespace hlod {
namespace {

constexpr int64_t kLargestRecent = 2 << 20;
constexpr int64_t kRecentBytes = 16 << 20;
constexpr int64_t kRecordOverhead = 256;

}  // namespace

Task<std::optional<Record>> AsyncStore::Get(RecordId id) {
  if (const auto found = recent_.find(id); found != recent_.end()) co_return found->second;
  const int64_t changes_before = changes_done_;
  std::optional<Record> record = co_await Read([id](RecordStore& store) { return store.Get(id); });
  if (!record || changes_done_ != changes_before) co_return record;
  const int64_t bytes = record->body.size() + record->metadata.size() + kRecordOverhead;
  if (bytes <= kLargestRecent && recent_bytes_ + bytes <= kRecentBytes &&
      recent_.emplace(id, *record).second) {
    recent_bytes_ += bytes;
  }
  co_return record;
}

Task<std::optional<Record>> AsyncStore::GetWithOthers(RecordId id) {
  const Promise<std::optional<Record>> record;
  wanted_.emplace_back(id, record);
  if (wanted_.size() == 1) lookups_.Add(LookUpWanted());
  co_return co_await record;
}

Task<> AsyncStore::LookUpWanted() {
  co_await loop_.Sleep(0);
  const std::vector<Wanted> wanted = std::exchange(wanted_, {});
  std::vector<RecordId> ids = Mapped(wanted, &Wanted::first);
  auto records =
      co_await Read([ids](RecordStore& store) { return store.Lookup(ids, Fetch::kWhole); });
  std::vector<size_t> lacking;
  ids.clear();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (records[i]) {
      wanted[i].second.Set(std::move(records[i]));
    } else {
      lacking.push_back(i);
      ids.push_back(wanted[i].first);
    }
  }
  records = co_await remote_.Lookup(std::move(ids));
  std::vector<Record> fetched;
  for (const std::optional<Record>& record : records) {
    if (record) fetched.push_back(*record);
  }
  if (!fetched.empty()) co_await Keep(std::move(fetched));
  for (size_t i = 0; i < lacking.size(); ++i) wanted[lacking[i]].second.Set(std::move(records[i]));
}

Task<> AsyncStore::Put(std::vector<Record> records) {
  for (const Record& record : records) remote_.Share(record);
  return Keep(std::move(records));
}

Task<> AsyncStore::Keep(std::vector<Record> records) {
  // The store itself warns, once for each kind of trouble.
  const Status status = co_await Change(
      [records = std::move(records)](RecordStore& store) { return store.Put(records); });
  if (!status.ok()) LogDebug("not stored: {}", Message(status));
}

Task<> AsyncStore::Reject(RecordId id) {
  LogWarning("dropping the malformed {} {}", Name(id.kind), id.key.Hex());
  (co_await Change([id](RecordStore& store) { return store.Remove(id); })).IgnoreError();
}

}  // namespace hlod
