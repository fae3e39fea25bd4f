// Starts, rests and replaces workers, and repeats a task whose worker has failed.
#include "daemon/jobs/worker_pool.h"

#include <algorithm>
#include <csignal>

#include <absl/cleanup/cleanup.h>
#include <sys/wait.h>

#include "daemon/jobs/log.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/errors.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

constexpr int kRestingWorkers = 2;
constexpr double kRestAfterSeconds = 300;
// One that dies younger is replaced only when a job needs it, or a broken setup would spin.
constexpr double kHealthySeconds = 0.5;
// A larger file is not kept for a second worker, since its constants are about to come back.
constexpr size_t kLargestKeptSource = 64 << 20;

}  // namespace

WorkerPool::WorkerPool(EventLoop& loop, const Settings& settings, bool warm)
    : loop_(loop),
      settings_(settings),
      warm_(warm),
      scheduler_(settings.workers),
      seats_(settings.workers),
      child_exits_(loop, {SIGCHLD}),
      reaper_(ReapChildren()) {
  for (int number = 0; warm && number < settings.workers; ++number) Replace(number);
}

WorkerPool::~WorkerPool() {
  RunReadyTasks();  // A cancelled wait may still hold a slot.
  // Only for workers: a shell that ran `exec hlod` may have left it other children.
  std::vector<pid_t> killed;
  for (const Seat& seat : seats_) {
    if (seat.worker && seat.worker->alive()) killed.push_back(seat.worker->pid());
  }
  seats_.clear();
  for (const pid_t pid : killed) waitpid(pid, nullptr, 0);
}

int64_t WorkerPool::processes() const {
  return std::ranges::count_if(
      seats_, [](const Seat& seat) { return seat.worker && seat.worker->alive(); });
}

void WorkerPool::Rest() {
  if (since_use_.seconds() < kRestAfterSeconds) return;
  for (int number = kRestingWorkers; number < std::ssize(seats_); ++number) {
    if (!scheduler_.taken(number)) seats_[number].worker = nullptr;
  }
}

Status WorkerPool::Fill(int number) {
  Seat& seat = seats_[number];
  if (seat.worker && seat.worker->alive() && seat.generation == generation_) return OkStatus();
  constexpr double kForever = 1e9;  // JSON has no infinity.
  seat = {.generation = generation_};
  ASSIGN_OR_RETURN(
      seat.worker,
      WorkerProcess::Start(loop_, {{"warm", warm_},
                                   {"memory", settings_.worker_memory},
                                   {"niceness", settings_.worker_niceness},
                                   {"max_module_size", settings_.max_module_size},
                                   {"max_nesting", settings_.max_nesting},
                                   {"max_evaluation_size", settings_.max_evaluation_size},
                                   {"max_evaluation_seconds",
                                    std::min(settings_.max_evaluation_seconds, kForever)}}));
  return OkStatus();
}

void WorkerPool::Replace(int number) {
  seats_[number].worker = nullptr;
  if (!warm_) return;
  if (const Status status = Fill(number); !status.ok()) LogError("{}", Message(status));
}

Task<> WorkerPool::ReapChildren() {
  while (true) {
    co_await child_exits_.Next();
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto seat = std::ranges::find_if(
          seats_, [&](const Seat& each) { return each.worker && each.worker->pid() == pid; });
      if (seat == seats_.end()) continue;
      seat->worker->Exited(status);
      const int number = seat - seats_.begin();
      if (scheduler_.taken(number)) continue;  // Its lease deals with it.
      ++failures_;
      LogWarning("idle worker {} ended", pid);
      if (seat->worker->age_seconds() > kHealthySeconds) Replace(number);
    }
  }
}

Lease::~Lease() {
  if (loaded_) pool_.seats_[slot_->number()].worker->Tell({{"task", "forget"}});
}

Task<StatusOr<Packet>> Lease::Run(const Urgency& urgency, Packet task, double extra_seconds) {
  if (!slot_) {
    if (rank_.stage == Rank::Stage::kRead &&
        pool_.scheduler_.waiting(rank_.stage) >= pool_.settings_.max_queued_jobs) {
      co_return Busy("the queue is full");
    }
    const Stopwatch waiting;
    slot_.emplace(co_await pool_.scheduler_.Acquire(urgency, rank_));
    waited_ms_ = waiting.ms();
  }
  while (true) {
    pool_.since_use_ = {};
    if (!loaded_) CO_RETURN_IF_ERROR(pool_.Fill(slot_->number()));
    StatusOr<Packet> answer =
        co_await Attempt(task, pool_.settings_.worker_timeout + extra_seconds);
    if (answer.ok()) co_return DecodeAnswer(*std::move(answer));

    ++pool_.failures_;
    LogWarning("a worker {} during `{}`", Message(answer.status()), TextOf(task.json, "task"));
    if (absl::IsResourceExhausted(answer.status())) {
      co_return WithHint(ResourceExhausted("the job needs more than a worker's {} bytes of memory",
                                           pool_.settings_.worker_memory),
                         "the daemon's setting `worker_memory` raises the limit");
    }
    if (source_dropped_) co_return Internal("the worker of this job {}", Message(answer.status()));
    if (std::exchange(retried_, true)) {
      co_return Internal("two workers failed on this job; the second {}", Message(answer.status()));
    }
  }
}

Task<StatusOr<Packet>> Lease::Attempt(Packet task, double timeout_seconds) {
  if (source_ && !loaded_) {
    task.json["source"] = task.Attach(source_->bytes);
    task.json["for_evaluation"] = source_->for_evaluation;
  }
  absl::Cleanup replace = [this] {
    loaded_ = false;
    pool_.Replace(slot_->number());
  };
  WorkerProcess& worker = *pool_.seats_[slot_->number()].worker;
  StatusOr<Packet> answer = co_await worker.Ask(std::move(task), timeout_seconds);
  if (answer.ok()) {
    std::move(replace).Cancel();
    loaded_ = source_.has_value();
    if (loaded_ && source_->bytes.size() > kLargestKeptSource) {
      source_->bytes = {};
      source_dropped_ = true;
    }
  }
  co_return answer;
}

Task<StatusOr<Packet>> RunOnce(WorkerPool& pool, const Urgency& urgency, Packet task,
                               std::optional<TaskSource> source) {
  Lease lease(pool, {.job = pool.NewJob()}, std::move(source));
  co_return co_await lease.Run(urgency, std::move(task));
}

}  // namespace hlod
