// Limits a worker's memory and priority, and serves tasks on a stack of its own.
#include "daemon/worker/worker.h"

#include <algorithm>
#include <csignal>
#include <new>

#include <absl/functional/function_ref.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include "daemon/protocol/blocking_channel.h"
#include "daemon/protocol/errors.h"
#include "daemon/worker/tasks.h"

namespace hlod {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kCanLimitMemory = false;  // Sanitizers map terabytes.
#else
constexpr bool kCanLimitMemory = true;
#endif

// A worker gives way to the daemon, to its clients and to everything else on the machine.
void Confine(int64_t memory_bytes, int niceness) {
  if (rlimit limit{}; kCanLimitMemory && getrlimit(RLIMIT_DATA, &limit) == 0) {
    limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, memory_bytes);
    setrlimit(RLIMIT_DATA, &limit);
  }
  std::set_new_handler([] { _exit(kOutOfMemoryExit); });
  if (const Descriptor score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)); score) {
    [[maybe_unused]] const ssize_t written = write(score.get(), "500", 3);
  }
  setpriority(PRIO_PROCESS, 0, std::max(niceness, getpriority(PRIO_PROCESS, 0)));
  const sched_param parameters{};
  sched_setscheduler(0, SCHED_BATCH, &parameters);
}

WorkerState StateFor(const Json& setup) {
  return {.read_limits = {.max_module_bytes = IntegerOf(setup, "max_module_size"),
                          .max_nesting = IntegerOf(setup, "max_nesting")},
          .eval_limits = {.bytes = IntegerOf(setup, "max_evaluation_size"),
                          .seconds = NumberOf(setup, "max_evaluation_seconds")}};
}

Packet Respond(StatusOr<Packet> outcome) {
  if (!outcome.ok()) return {.json = {{"error", ErrorToJson(outcome.status())}}};
  Packet response{.attachments = std::move(outcome->attachments)};
  response.json["result"] = std::move(outcome->json);
  return response;
}

[[noreturn]] void ServeTasks(BlockingChannel& channel, const Json& setup) {
  WorkerState state = StateFor(setup);
  if (FlagOf(setup, "warm")) LoadToolchain(state).IgnoreError();
  while (true) {
    StatusOr<Packet> task = channel.Receive();
    if (!task.ok()) _exit(0);
    if (TextOf(task->json, "task") == "forget") {
      state.module.reset();
      malloc_trim(0);
    } else if (!channel.Send(Respond(RunTask(state, *std::move(task))))) {
      _exit(0);
    }
  }
}

// Every stage recurses into what is nested, and `ulimit -s` may not be ours to raise. So the work
// moves to a stack of its own, whose pages cost nothing until they are used.
void RunWithStackFor(int64_t nesting, absl::FunctionRef<void()> work) {
  constexpr size_t kBaseBytes = 16 << 20;
  constexpr size_t kBytesPerLevel = 32 << 10;
  static const auto* const kWork = &work;
  const size_t bytes = kBaseBytes + nesting * kBytesPerLevel;
  // One that grows down has a guard below it, and does not count against `worker_memory`.
  void* const stack =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN, -1, 0);
  if (stack == MAP_FAILED) _exit(kOutOfMemoryExit);
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = bytes};
  makecontext(&context, [] { (*kWork)(); }, 0);
  setcontext(&context);
}

}  // namespace

int RunWorker() {
  prctl(PR_SET_NAME, "hlod-worker");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  BlockingChannel channel{Descriptor(kWorkerSocket)};
  const StatusOr<Packet> setup = channel.Receive();
  // The second test notices a daemon that died before the call to prctl.
  if (!setup.ok() || IntegerOf(setup->json, "daemon") != getppid()) return 1;
  Confine(IntegerOf(setup->json, "memory"), IntegerOf(setup->json, "niceness"));

  RunWithStackFor(IntegerOf(setup->json, "max_nesting"), [&] { ServeTasks(channel, setup->json); });
  return 1;
}

}  // namespace hlod
