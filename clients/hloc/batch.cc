// Threads that take jobs in turn, and the line that shows their progress.
#include "clients/hloc/batch.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include <unistd.h>

#include "daemon/system/stopwatch.h"

namespace hlod {
namespace {

class Progress {
 public:
  explicit Progress(size_t total) : total_(total), live_(total > 1 && isatty(STDERR_FILENO) != 0) {
    Draw();
  }

  void Add(size_t index, JobReport report) {
    const std::lock_guard lock(mutex_);
    ++done_;
    ++outcomes_[report.status.ok() ? report.outcome : "failed"];
    waiting_.emplace(index, std::move(report));
    Erase();
    for (auto next = waiting_.begin(); next != waiting_.end() && next->first == shown_; ++shown_) {
      Show(next->second);
      next = waiting_.erase(next);
    }
    Draw();
  }

  ExitCode Finish() {
    Erase();
    if (total_ > 1) {
      Say(fmt::format("{} files in {}:{}", total_, HumanSeconds(stopwatch_.seconds()), Tally()));
    }
    return exit_code_;
  }

 private:
  void Show(const JobReport& report) {
    std::fwrite(report.messages.data(), 1, report.messages.size(), stderr);
    exit_code_ = std::max({exit_code_, ExitCodeOf(report.status), Conclude(Print(report.output))});
  }

  std::string Tally() const {
    return Join(outcomes_, ",",
                [](const auto& each) { return fmt::format(" {} {}", each.second, each.first); });
  }

  void Draw() const {
    if (live_) std::fputs(fmt::format("[{}/{}]{}", done_, total_, Tally()).c_str(), stderr);
  }
  void Erase() const {
    if (live_) std::fputs("\r\033[K", stderr);
  }

  const size_t total_;
  const bool live_;
  const Stopwatch stopwatch_;
  std::mutex mutex_;
  size_t done_ = 0;
  size_t shown_ = 0;
  std::map<size_t, JobReport> waiting_;  // For the jobs before them.
  std::map<std::string, int64_t> outcomes_;
  ExitCode exit_code_ = ExitCode::kDone;
};

// Enough to keep every worker supplied while other jobs wait for kernels or write their files.
size_t JobsAtOnce() { return std::clamp(3 * std::thread::hardware_concurrency(), 16U, 256U); }

}  // namespace

ExitCode RunJobs(Endpoint& endpoint, size_t count,
                 const std::function<JobReport(Session&, size_t)>& job) {
  Progress progress(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    Session session(endpoint, IfAbsent::kStartOrDoAlone);
    for (size_t i = next++; i < count; i = next++) progress.Add(i, job(session, i));
  };
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < count && i < JobsAtOnce(); ++i) helpers.emplace_back(work);
  work();
  helpers.clear();
  return progress.Finish();
}

}  // namespace hlod
