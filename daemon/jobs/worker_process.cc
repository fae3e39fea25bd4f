// Spawns a worker, sends it tasks, and notices when it dies or stands still.
#include "daemon/jobs/worker_process.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>

#include <sys/wait.h>
#include <unistd.h>

#include "daemon/system/spawn.h"
#include "daemon/worker/worker.h"
#include "support/files.h"

namespace hlod {
namespace {

// A worker that has a task and gets nowhere for this long is stopped or deadlocked.
constexpr double kStandstillSeconds = 15;

int64_t CpuNanoseconds(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) return -1;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// As it does while `ptxas` works for it.
bool HasChildren(pid_t pid) {
  return !ReadFile(fmt::format("/proc/{0}/task/{0}/children", pid)).value_or("").empty();
}

Status DescribeExit(int status) {
  if (WIFSIGNALED(status)) {
    return Internal("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) == kOutOfMemoryExit) return ResourceExhausted("ran out of memory");
  return Internal("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(EventLoop& loop, Json setup) {
  ASSIGN_OR_RETURN(auto sockets, SocketPair());
  ASSIGN_OR_RETURN(
      const pid_t pid,
      Spawn({.program = "/proc/self/exe",
             .arguments = {"hlod", kWorkerFlag},
             .descriptors = {kNullDevice, STDERR_FILENO, STDERR_FILENO, sockets.second.get()}}));
  auto worker = std::make_unique<WorkerProcess>(loop, pid, std::move(sockets.first));
  setup["daemon"] = getpid();
  worker->Tell(std::move(setup));
  return worker;
}

WorkerProcess::WorkerProcess(EventLoop& loop, pid_t pid, Descriptor socket)
    : loop_(loop), pid_(pid), channel_(loop, std::move(socket)) {}

WorkerProcess::~WorkerProcess() {
  if (alive()) kill(-pid_, SIGKILL);
}

void WorkerProcess::Tell(Json task) {
  // It is short and the socket is empty, so this ends at once.
  const Task<bool> sent = channel_.Send(Outgoing(Packet{.json = std::move(task)}));
}

Task<StatusOr<Packet>> WorkerProcess::Ask(Packet task, double timeout_seconds) {
  return Race(Exchange(std::move(task)), NoticeHang(timeout_seconds));
}

Task<StatusOr<Packet>> WorkerProcess::Exchange(Packet task) {
  if (co_await channel_.Send(Outgoing(std::move(task)))) {
    CO_ASSIGN_OR_RETURN(std::optional<Packet> answer, co_await channel_.Receive());
    if (answer) co_return *std::move(answer);
  }
  co_return DescribeExit(co_await exit_status_);
}

Task<StatusOr<Packet>> WorkerProcess::NoticeHang(double timeout_seconds) {
  for (const Stopwatch stopwatch; stopwatch.seconds() < timeout_seconds;) {
    const double left = timeout_seconds - stopwatch.seconds();
    const int64_t before = CpuNanoseconds(pid_);
    co_await loop_.Sleep(std::min(left, kStandstillSeconds));
    if (left > kStandstillSeconds && CpuNanoseconds(pid_) == before && !HasChildren(pid_)) {
      co_return Internal("stood still for {} s", kStandstillSeconds);
    }
  }
  co_return Internal("gave no answer within {} s (the setting `worker_timeout`)", timeout_seconds);
}

}  // namespace hlod
