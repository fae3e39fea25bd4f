// The watcher's thread, which takes the earliest moment first.
#include "clients/pjrt/moment.h"

#include <thread>
#include <utility>

namespace hlod::pjrt {

Watcher::Watcher() { std::thread(&Watcher::Watch, this).detach(); }

void Watcher::After(const Moment& moment, Task task) {
  if (moment.HasPassed()) return task(moment.Await());
  Later(moment, std::move(task));
}

void Watcher::Later(const Moment& moment, Task task) {
  {
    const std::scoped_lock lock(mutex_);
    waiting_.emplace(moment.number, Waiting{moment, std::move(task)});
  }
  arrived_.notify_one();
}

void Watcher::Watch() {
  while (true) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [this] { return !waiting_.empty(); });
    const auto first = waiting_.extract(waiting_.begin());
    lock.unlock();
    first.mapped().task(first.mapped().moment.Await());
  }
}

}  // namespace hlod::pjrt
