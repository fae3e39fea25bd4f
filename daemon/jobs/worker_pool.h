// The worker processes, and how jobs borrow them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "config/settings/settings.h"
#include "daemon/jobs/worker_process.h"
#include "daemon/scheduler/scheduler.h"

namespace hlod {

class WorkerPool {
 public:
  // With `warm`, every worker starts now and loads the toolkit. Otherwise each starts when needed.
  WorkerPool(EventLoop& loop, const Settings& settings, bool warm);
  ~WorkerPool();

  const Scheduler& scheduler() const { return scheduler_; }
  int64_t processes() const;
  int64_t failures() const { return failures_; }
  int64_t jobs() const { return jobs_; }
  // The next Rank::job.
  int64_t NewJob() { return ++jobs_; }

  // Stops all but two workers if none has been needed for some minutes.
  void Rest();
  // Has every worker replaced before its next job, so that it loads the toolkit anew.
  void Renew() { ++generation_; }

 private:
  friend class Lease;

  struct Seat {
    std::unique_ptr<WorkerProcess> worker;
    int64_t generation = 0;
  };

  // Starts a worker in the seat unless it has a good one.
  Status Fill(int number);
  // Kills the seat's worker and starts another.
  void Replace(int number);
  Task<> ReapChildren();

  EventLoop& loop_;
  const Settings& settings_;
  bool warm_;
  Scheduler scheduler_;
  std::vector<Seat> seats_;
  int64_t generation_ = 0;
  int64_t jobs_ = 0;
  int64_t failures_ = 0;
  Stopwatch since_use_;
  Signals child_exits_;
  Task<> reaper_;
};

// A module's file, for tasks that work on a module.
struct TaskSource {
  Bytes bytes;
  bool for_evaluation = false;
};

// One worker, from a job's first task until the lease is destroyed, so that a module is read once
// for several tasks. If the worker fails, another reads it again and repeats the task, once,
// unless the file is very large.
class Lease {
 public:
  Lease(WorkerPool& pool, Rank rank, std::optional<TaskSource> source = std::nullopt)
      : pool_(pool), rank_(rank), source_(std::move(source)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // The task's result or its error. Cancelling this kills the worker.
  Task<StatusOr<Packet>> Run(const Urgency& urgency, Packet task, double extra_seconds = 0);

  double waited_ms() const { return waited_ms_; }

 private:
  Task<StatusOr<Packet>> Attempt(Packet task, double timeout_seconds);

  WorkerPool& pool_;
  Rank rank_;
  std::optional<TaskSource> source_;
  std::optional<Scheduler::Slot> slot_;
  bool loaded_ = false;  // Whether the worker has read the source.
  bool retried_ = false;
  bool source_dropped_ = false;
  double waited_ms_ = 0;
};

// Runs one task on a worker that is leased for it alone.
Task<StatusOr<Packet>> RunOnce(WorkerPool& pool, const Urgency& urgency, Packet task,
                               std::optional<TaskSource> source = std::nullopt);

}  // namespace hlod
