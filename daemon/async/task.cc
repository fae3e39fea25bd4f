// The queue of coroutines that are ready, and the set of those that nobody awaits.
#include "daemon/async/task.h"

#include <deque>

namespace hlod {
namespace {

thread_local std::deque<std::shared_ptr<Wakeup>> ready;

}  // namespace

void Wake(std::shared_ptr<Wakeup> wakeup) { ready.push_back(std::move(wakeup)); }

void RunReadyTasks() {
  while (!ready.empty()) {
    const std::shared_ptr<Wakeup> wakeup = std::move(ready.front());
    ready.pop_front();
    if (wakeup->waiter) wakeup->waiter.resume();
  }
}

void Condition::Notify() {
  for (const Promise<>& waiter : waiters_) waiter.Set();
  waiters_.clear();
}

void TaskSet::Add(Task<> task) {
  if (!task.running()) return;
  const auto place = running_.emplace(running_.end());
  *place = Keep(std::move(task), place);
}

Task<> TaskSet::Keep(Task<> task, std::list<Task<>>::iterator place) {
  co_await task;
  task = {};
  ended_.clear();
  ended_.splice(ended_.end(), running_, place);
}

}  // namespace hlod
