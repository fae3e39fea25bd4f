// Decides when to record, to replay, or to give a recording new addresses.
#include "gpu/runtime/recordings.h"

#include <algorithm>
#include <utility>

namespace hlod {

Recording* Recordings::For(AddressSet addresses, Device& device, const Mechanisms& mechanisms,
                           Device::Work work) {
  const auto known = std::ranges::find(entries_, addresses.id, &Entry::addresses);
  if (known != entries_.end()) return Use(known);
  if (!std::exchange(has_run_, true) || !recording_.ok()) return nullptr;

  const bool adds = addresses.recurs ? entries_.size() < kMaxAddressSets : entries_.empty();
  if (!adds && updating_.ok()) {
    updating_ = entries_.back().recording->Update(work);
    if (updating_.ok()) {
      entries_.back().addresses = addresses.id;
      return Use(std::prev(entries_.end()));
    }
    entries_.pop_back();
  }
  // Recording anew for addresses that may never come back costs more than it saves.
  if (!updating_.ok() && !addresses.recurs) return nullptr;

  StatusOr<std::unique_ptr<Recording>> recording = device.Record(mechanisms, work);
  recording_ = recording.status();
  if (!recording.ok()) return nullptr;
  if (entries_.size() == kMaxAddressSets) entries_.pop_back();
  return Use(entries_.insert(entries_.begin(), {addresses.id, *std::move(recording)}));
}

Recording* Recordings::Use(std::list<Entry>::iterator entry) {
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->recording.get();
}

}  // namespace hlod
