// Look-ups on the caller's thread; uploads and probes on a thread of their own.
#include "cache/remote/remote_cache.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hlod {
namespace {

using Clock = Breaker::Clock;

// In timeouts. No job waits for an upload, but the daemon's exit does.
constexpr double kLongestLookup = 10;
constexpr double kUploadPatience = 4;

constexpr int64_t kBatchBytes = 16 << 20;
// One bad entry is soon replaced by an upload. A run of them is the server's doing.
constexpr int kToleratedBadLookups = 2;

int64_t SizeOf(const Record& record) {
  return sizeof record + record.metadata.size() + record.body.size();
}

// No job has such a key.
RecordId ProbeId(std::string_view purpose) { return {RecordKind::kNote, Digest::Of(purpose)}; }

}  // namespace

RemoteCache::RemoteCache(RemoteOptions options)
    : options_(std::move(options)),
      format_(options_.prefix, options_.secret),
      lookups_(options_.first_pause_seconds),
      uploads_(options_.first_pause_seconds),
      background_(&RemoteCache::WorkInBackground, this) {}

RemoteCache::~RemoteCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  background_.join();
}

bool RemoteCache::Skips(std::span<const RecordId> ids) {
  const std::lock_guard lock(mutex_);
  if (lookups_.tripped()) stats_.skipped += std::ssize(ids);
  return lookups_.tripped();
}

std::vector<std::optional<Record>> RemoteCache::Lookup(std::span<const RecordId> ids,
                                                       double waited_seconds) {
  std::vector<std::optional<Record>> records(ids.size());
  if (Skips(ids)) return records;
  std::vector<Digest> names(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) names[i] = format_.NameOf(ids[i]);
  const StatusOr<Downloads> entries = Download(names, waited_seconds);
  if (!entries.ok()) {
    const std::lock_guard lock(mutex_);
    stats_.skipped += std::ssize(ids);
    return records;
  }

  int64_t found = 0;
  std::vector<Status> faults;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!(*entries)[i]) continue;
    if (StatusOr<Record> record = format_.Decode(*(*entries)[i], ids[i]); record.ok()) {
      records[i] = *std::move(record);
      ++found;
    } else {
      faults.push_back(record.status());
    }
  }

  const std::lock_guard lock(mutex_);
  stats_.found += found;
  stats_.rejected += std::ssize(faults);
  stats_.missing += std::ssize(ids) - found - std::ssize(faults);
  if (found > 0) {
    bad_lookups_ = 0;
  } else if (!faults.empty() && ++bad_lookups_ > kToleratedBadLookups) {
    Pause(lookups_, "asked nothing", faults.front());  // Uploads go on, and replace what is bad.
  }
  return records;
}

void RemoteCache::Share(Record record) {
  if (options_.read_only || !IsShareable(record.id.kind)) return;
  const int64_t bytes = SizeOf(record);
  const std::lock_guard lock(mutex_);
  if (uploads_.tripped() || bytes > kMaxSharedBytes ||
      queued_bytes_ + bytes > options_.max_queued_bytes) {
    ++stats_.dropped;
    return;
  }
  queue_.push_back(std::move(record));
  queued_bytes_ += bytes;
  ++stats_.queued;
  changed_.notify_all();
}

RemoteStats RemoteCache::Probe() {
  if (ProbeLookups()) ProbeUploads();
  return Stats();
}

RemoteStats RemoteCache::Stats() const {
  const std::lock_guard lock(mutex_);
  RemoteStats stats = stats_;
  stats.lookup_trouble = lookups_.trouble();
  stats.upload_trouble = uploads_.trouble();
  return stats;
}

Status RemoteCache::Converse(Exchange::Limits limits,
                             absl::FunctionRef<Status(Transport&, Exchange&)> talk) {
  std::unique_ptr<Transport> transport;
  if (const std::lock_guard lock(mutex_); !idle_transports_.empty()) {
    transport = std::move(idle_transports_.back());
    idle_transports_.pop_back();
  }
  if (!transport) {
    transport = (options_.address.is_redis() ? MakeRedisTransport : MakeBazelTransport)(options_);
  }
  Exchange exchange(limits, stopping_);
  Status status = talk(*transport, exchange);

  const std::lock_guard lock(mutex_);
  stats_.traffic.requests += exchange.traffic().requests;
  stats_.traffic.bytes_sent += exchange.traffic().bytes_sent;
  stats_.traffic.bytes_received += exchange.traffic().bytes_received;
  if (status.ok()) {
    idle_transports_.push_back(std::move(transport));
  } else {
    ++stats_.errors;
  }
  return status;
}

StatusOr<Downloads> RemoteCache::Download(std::span<const Digest> names, double waited_seconds) {
  const double timeout = options_.timeout_seconds;
  StatusOr<Downloads> entries;
  const Status status = Converse({timeout, kLongestLookup * timeout - waited_seconds},
                                 [&](Transport& transport, Exchange& exchange) {
                                   entries = transport.Get(names, exchange);
                                   return entries.status();
                                 });
  if (status.ok()) return entries;
  const std::lock_guard lock(mutex_);
  Pause(lookups_, "left alone", status);
  if (!options_.read_only) uploads_.Trip(status, Clock::now());
  return entries;
}

StatusOr<int64_t> RemoteCache::Send(std::span<const Record> records) {
  std::vector<Upload> uploads;
  for (const Record& record : records) {
    ASSIGN_OR_RETURN(std::string entry, format_.Encode(record));
    uploads.push_back({format_.NameOf(record.id), std::move(entry)});
  }
  StatusOr<int64_t> stored;
  const Status status = Converse({kUploadPatience * options_.timeout_seconds, INFINITY},
                                 [&](Transport& transport, Exchange& exchange) {
                                   stored = transport.Put(uploads, exchange);
                                   return stored.status();
                                 });
  if (const std::lock_guard lock(mutex_); !status.ok()) Pause(uploads_, "sent nothing", status);
  return stored;
}

void RemoteCache::WorkInBackground() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const bool lookups_are_due = Clock::now() >= lookups_.retry_time();
    const bool uploads_are_due = Clock::now() >= uploads_.retry_time();
    if (!lookups_are_due && !uploads_are_due && queue_.empty()) {
      // With glibc before 2.30, a wait until "never" overflows and ends at once.
      const Clock::time_point latest = Clock::now() + std::chrono::hours(1);
      changed_.wait_until(lock, std::min({lookups_.retry_time(), uploads_.retry_time(), latest}));
      continue;
    }
    lock.unlock();
    if (lookups_are_due) {
      ProbeLookups();
    } else if (uploads_are_due) {
      ProbeUploads();
    } else {
      UploadSome();
    }
    lock.lock();
  }
}

void RemoteCache::UploadSome() {
  std::vector<Record> batch;
  int64_t bytes = 0;
  std::unique_lock lock(mutex_);
  for (; !queue_.empty() && bytes < kBatchBytes; queue_.pop_front()) {
    bytes += SizeOf(batch.emplace_back(std::move(queue_.front())));
  }
  const bool paused = uploads_.tripped();
  lock.unlock();
  const StatusOr<int64_t> stored = paused ? 0 : Send(batch);
  // What was refused was too large only if the server takes something small.
  if (!paused && stored.ok() && *stored < std::ssize(batch)) ProbeUploads();
  lock.lock();
  queued_bytes_ -= bytes;
  stats_.queued -= std::ssize(batch);
  stats_.uploaded += stored.value_or(0);
  stats_.dropped += std::ssize(batch) - stored.value_or(0);
}

bool RemoteCache::ProbeLookups() {
  const StatusOr<Downloads> entries = Download({{format_.NameOf(ProbeId("never stored"))}});
  if (!entries.ok()) return false;
  const std::lock_guard lock(mutex_);
  if (entries->front()) {
    Pause(lookups_, "asked nothing", DataLoss("it serves an entry that nobody stored"));
  } else {
    lookups_.Reset();
    bad_lookups_ = 0;
  }
  return true;
}

void RemoteCache::ProbeUploads() {
  if (options_.read_only || !Send({{Record{.id = ProbeId("stored")}}}).ok()) return;
  const std::lock_guard lock(mutex_);
  uploads_.Reset();
}

void RemoteCache::Pause(Breaker& breaker, std::string_view consequence, const Status& why) {
  if (!breaker.tripped() && !stopping_) {
    options_.warn(fmt::format("the remote cache {} is {} for a while: {}", options_.address.Url(),
                              consequence, Message(why)));
  }
  breaker.Trip(why, Clock::now());
  changed_.notify_all();
}

}  // namespace hlod
