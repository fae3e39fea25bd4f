// Points in the device's queue, and the thread that waits for them.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/runtime/device.h"

namespace hlod::pjrt {

// The end of some work. One without a marker has passed.
struct Moment {
  int64_t number = 0;  // Later work has a higher one.
  std::shared_ptr<Marker> marker;

  bool HasPassed() const { return marker == nullptr || marker->IsReached(); }
  // Gives the work's outcome.
  Status Await() const { return marker == nullptr ? OkStatus() : marker->Await(); }
};

// Its thread is never stopped, so it must last as long as the process.
class Watcher {
 public:
  using Task = std::function<void(const Status& outcome)>;

  Watcher();

  // Runs the task here and now if the moment has passed, and otherwise as Later does.
  void After(const Moment& moment, Task task);
  // Runs it on the watcher's thread. Tasks for one number run in the order in which they came.
  void Later(const Moment& moment, Task task);

 private:
  struct Waiting {
    Moment moment;
    Task task;
  };

  [[noreturn]] void Watch();

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::multimap<int64_t, Waiting> waiting_;  // By the moment's number.
};

}  // namespace hlod::pjrt
