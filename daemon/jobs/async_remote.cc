// Moves look-ups to other threads, notices slow ones, and reports the remote's state.
#include "daemon/jobs/async_remote.h"

#include <absl/cleanup/cleanup.h>

#include "cache/remote/remote_cache.h"
#include "daemon/system/stopwatch.h"

namespace hlod {
namespace {

constexpr double kSlowSeconds = 0.05;
constexpr double kDrainPollSeconds = 0.002;

// What the operator can do about it.
std::string_view CauseOf(const Status& trouble) {
  if (absl::IsPermissionDenied(trouble)) return "denied";
  if (absl::IsResourceExhausted(trouble)) return "full";
  if (absl::IsDeadlineExceeded(trouble)) return "slow";
  if (absl::IsUnavailable(trouble)) return "unreachable";
  return absl::IsDataLoss(trouble) ? "garbage" : "failing";
}

Json DescribeTrouble(const Status& trouble) {
  if (trouble.ok()) return nullptr;
  return {{"cause", CauseOf(trouble)}, {"message", Message(trouble)}};
}

Json ToJson(const RemoteOptions& options, const RemoteStats& stats) {
  return {{"url", options.address.Url()},
          {"prefix", options.prefix},
          {"read_only", options.read_only},
          {"signed", !options.secret.empty()},
          {"found", stats.found},
          {"missing", stats.missing},
          {"rejected", stats.rejected},
          {"skipped", stats.skipped},
          {"uploaded", stats.uploaded},
          {"queued", stats.queued},
          {"dropped", stats.dropped},
          {"errors", stats.errors},
          {"requests", stats.traffic.requests},
          {"sent_bytes", stats.traffic.bytes_sent},
          {"received_bytes", stats.traffic.bytes_received},
          {"lookup_trouble", DescribeTrouble(stats.lookup_trouble)},
          {"upload_trouble", DescribeTrouble(stats.upload_trouble)}};
}

}  // namespace

Task<std::vector<std::optional<Record>>> AsyncRemote::Lookup(std::vector<RecordId> ids) {
  using Records = std::vector<std::optional<Record>>;
  if (cache_ == nullptr || ids.empty() || cache_->Skips(ids)) co_return Records(ids.size());
  co_return co_await loop_.Offload(Lane::kRemote, [cache = cache_, ids, waiting = Stopwatch()] {
    return cache->Lookup(ids, waiting.seconds());
  });
}

Task<std::optional<Record>> AsyncRemote::Get(RecordId id, Promise<> waited) {
  const auto lookup = Lookup({id});
  const Task<> timer = lookup.running() ? NoticeSlowness(waited) : Task<>();
  std::vector<std::optional<Record>> records = co_await lookup;
  waited.Set();
  co_return std::move(records.front());
}

// Lasts as long as its look-up. While one is slow, the next is not expected to be quick.
Task<> AsyncRemote::NoticeSlowness(Promise<> waited) {
  if (slow_lookups_ > 0) waited.Set();
  co_await loop_.Sleep(kSlowSeconds);
  waited.Set();
  ++slow_lookups_;
  const absl::Cleanup answered = [this] { --slow_lookups_; };
  const Promise<> never;
  co_await never;
}

void AsyncRemote::Share(Record record) {
  if (cache_ != nullptr) cache_->Share(std::move(record));
}

Task<> AsyncRemote::Drain() {
  while (cache_ != nullptr) {
    const RemoteStats stats = cache_->Stats();
    if (stats.queued == 0 || !stats.upload_trouble.ok()) break;
    co_await loop_.Sleep(kDrainPollSeconds);
  }
}

Json AsyncRemote::Describe() const {
  return cache_ == nullptr ? Json() : ToJson(cache_->options(), cache_->Stats());
}

Task<Json> AsyncRemote::Examine() {
  if (cache_ == nullptr) co_return Json();
  const auto probe = [cache = cache_] { return cache->Probe(); };
  co_return ToJson(cache_->options(), co_await loop_.Offload(Lane::kRemote, probe));
}

}  // namespace hlod
