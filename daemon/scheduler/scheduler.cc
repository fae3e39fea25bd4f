// Gives each free slot to the first urgent waiter, or else to the first.
#include "daemon/scheduler/scheduler.h"

#include <algorithm>

#include <absl/cleanup/cleanup.h>

namespace hlod {

bool Urgency::urgent() const {
  return interactive || std::ranges::any_of(waiters, &Urgency::urgent);
}

Scheduler::Slot::~Slot() {
  if (scheduler_ == nullptr) return;
  scheduler_->taken_[number_] = false;
  scheduler_->Dispatch();
}

Task<Scheduler::Slot> Scheduler::Acquire(const Urgency& urgency, Rank rank) {
  const Promise<Slot> slot;
  const auto entry = queue_.emplace(rank, Waiter{&urgency, slot});
  int64_t& waiting = ++waiting_[static_cast<int>(rank.stage)];
  const absl::Cleanup leave = [&] {
    --waiting;
    if (!slot.is_set()) queue_.erase(entry);
  };
  Dispatch();
  co_return co_await slot;
}

int64_t Scheduler::running() const { return std::count(taken_.begin(), taken_.end(), true); }

void Scheduler::Dispatch() {
  while (!queue_.empty()) {
    const auto free = std::find(taken_.begin(), taken_.end(), false);
    if (free == taken_.end()) return;
    // Urgency changes as waiters come and go, so it is asked now and is not part of the order.
    // Neighbours often share one.
    const Urgency* asked = nullptr;
    auto next = std::ranges::find_if(queue_, [&](const auto& entry) {
      return std::exchange(asked, entry.second.urgency) != entry.second.urgency && asked->urgent();
    });
    if (next == queue_.end()) next = queue_.begin();
    *free = true;
    next->second.slot.Set(Slot(this, free - taken_.begin()));
    queue_.erase(next);
  }
}

}  // namespace hlod
