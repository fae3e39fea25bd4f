// Plans the families' modules and orders their kernels, a few at a time.
#include "daemon/warming/warmer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "daemon/jobs/artifacts.h"
#include "daemon/jobs/compile_service.h"
#include "daemon/jobs/log.h"
#include "daemon/protocol/errors.h"
#include "daemon/protocol/params.h"
#include "daemon/warming/families.h"

namespace hlod {
namespace {

// A job that comes to an idle daemon may find this many small kernels ahead of it.
constexpr size_t kIdleStep = 16;
constexpr size_t kStepForEachWorker = 64;
// In a smaller cache, kernels that nobody has asked for would take the place of others.
constexpr int64_t kSmallestCache = 256 << 20;

// Of the record that says that all families have been made. Like a kernel's key, it names the
// compiler, the toolkit and the target.
Digest WarmedKey(const Recipe& recipe) { return KernelKey("all families", recipe); }

StatusOr<std::vector<std::string>> ModulesOf(const std::optional<std::string>& name) {
  std::vector<std::string> modules;
  for (const Family& family : Families()) {
    if (name && name != family.name) continue;
    std::ranges::move(family.modules(), std::back_inserter(modules));
  }
  if (!modules.empty()) return modules;
  return WithHint(
      RpcError(RpcCode::kInvalidParams, fmt::format("unknown family `{}`", Excerpt(*name))),
      "use one of " + Join(Families(), " ", &Family::name));
}

}  // namespace

Task<StatusOr<Answer>> Warmer::Warm(WarmRequest request, const Urgency& urgency) {
  const CompileRequest usual{.target = request.target};
  CO_ASSIGN_OR_RETURN(const Recipe recipe, co_await RecipeFor(context_.machine, usual));
  CO_ASSIGN_OR_RETURN(Json result, co_await Make(request.family, recipe, Pace::kAtOnce, urgency));
  co_return Answer{std::move(result)};
}

Task<> Warmer::WarmWhenIdle() {
  const Settings& settings = context_.settings;
  if (std::isinf(settings.warm_after) || settings.max_cache_size < kSmallestCache) co_return;
  co_await AwaitIdle();
  const Status status = co_await WarmForLocalGpu();
  if (!status.ok()) LogInfo("not warming the cache: {}", Message(status));
}

Task<Status> Warmer::WarmForLocalGpu() {
  CO_ASSIGN_OR_RETURN(const Finding gpu, co_await context_.machine.Gpu());
  if (IntegerOf(*gpu, "sm") < KnownTargets().front().sm) co_return Unavailable("there is no GPU");
  const CompileRequest usual;
  CO_ASSIGN_OR_RETURN(const Recipe recipe, co_await RecipeFor(context_.machine, usual));
  if (co_await context_.store.Get({RecordKind::kAlias, WarmedKey(recipe)})) {
    co_return FailedPrecondition("it is warm for {}", recipe.target.name());
  }
  jobs_when_idle_ = context_.pool.jobs();  // These questions were jobs too.
  const Urgency urgency;
  co_return (co_await Make(std::nullopt, recipe, Pace::kWhenIdle, urgency)).status();
}

Task<StatusOr<Json>> Warmer::Make(std::optional<std::string> family, Recipe recipe, Pace pace,
                                  const Urgency& urgency) {
  const Stopwatch stopwatch;
  CO_ASSIGN_OR_RETURN(
      const std::vector<std::string> modules,
      co_await context_.loop.Offload(Lane::kCompute, [family] { return ModulesOf(family); }));
  const size_t step =
      pace == Pace::kWhenIdle ? kIdleStep : kStepForEachWorker * context_.settings.workers;
  std::set<Digest> seen;
  std::vector<Bytes> wanted;
  int64_t compiled = 0;
  int64_t bytes = 0;
  for (size_t next = 0; next < modules.size() || !wanted.empty();) {
    if (pace == Pace::kWhenIdle) co_await AwaitIdle();
    const std::string trouble =
        co_await context_.store.Read([](RecordStore& store) { return store.Stats().trouble; });
    if (!trouble.empty()) co_return FailedPrecondition("nothing can be stored: {}", trouble);
    // Each step is a job of its own, so that others come between.
    const int64_t job = pace == Pace::kWhenIdle ? jobs_when_idle_ : context_.pool.NewJob();
    if (wanted.size() >= step || next == modules.size()) {
      CO_ASSIGN_OR_RETURN(
          const std::vector<BuiltKernel> kernels,
          co_await kernels_.GetAll(std::exchange(wanted, {}), recipe, job, urgency));
      for (const BuiltKernel& kernel : kernels) {
        compiled += kernel.generated ? 1 : 0;
        bytes += std::ssize(kernel.ptx.view()) + std::ssize(kernel.cubin.view());
      }
      continue;
    }
    std::vector<Task<StatusOr<Packet>>> plans;
    while (next < modules.size() && wanted.size() + plans.size() < step) {
      plans.push_back(Plan(modules[next++], recipe, job, urgency));
    }
    for (const auto& plan : plans) {
      CO_ASSIGN_OR_RETURN(const Packet planned, co_await plan);
      for (const Bytes& description : KernelDescriptions(planned)) {
        if (seen.insert(Digest::Of(description.view())).second) wanted.push_back(description);
      }
    }
  }
  if (!family) co_await context_.store.Keep({{.id = {RecordKind::kAlias, WarmedKey(recipe)}}});
  LogInfo("warmed the cache for {}: {} of {} kernels generated, {} ms", recipe.target.name(),
          compiled, seen.size(), std::llround(stopwatch.ms()));
  co_return Json{{"target", recipe.target.name()},
                 {"kernels", seen.size()},
                 {"kernels_compiled", compiled},
                 {"bytes", bytes},
                 {"ms", stopwatch.ms()}};
}

// It ranks with kernels, so that it neither overtakes them nor counts as a queued job.
Task<StatusOr<Packet>> Warmer::Plan(std::string module, const Recipe& recipe, int64_t job,
                                    const Urgency& urgency) {
  Lease lease(context_.pool, {Rank::Stage::kKernel, job}, TaskSource{Bytes(std::move(module))});
  co_return co_await lease.Run(urgency, PlanTask(recipe));
}

// Returns at once if no job has come since it last returned.
Task<> Warmer::AwaitIdle() {
  const WorkerPool& pool = context_.pool;
  while (pool.jobs() != jobs_when_idle_ || pool.scheduler().running() > 0) {
    jobs_when_idle_ = pool.jobs();
    co_await context_.loop.Sleep(context_.settings.warm_after);
  }
}

}  // namespace hlod
