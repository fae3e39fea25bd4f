// A handler for each method, and the rule by which a daemon makes way for another.
#include "daemon/server/service.h"

#include <fcntl.h>
#include <unistd.h>

#include "cache/source_hash.h"
#include "daemon/jobs/explain.h"
#include "daemon/protocol/errors.h"
#include "support/process.h"

namespace hlod {
namespace {

constexpr size_t kBundlePiece = 8 << 20;

Status RequireOwner(const Caller& caller, std::string_view method) {
  if (caller.is_owner) return OkStatus();
  return PermissionDenied("only the user who runs the daemon may `{}`", method);
}

Json DescribeStore(const RecordStore& store) {
  const StoreStats stats = store.Stats();
  const Counters counters = store.counters();
  const auto count = [&](std::string_view name) {
    const auto counter = counters.find(name);
    return counter == counters.end() ? 0 : counter->second;
  };
  Json json = {{"artifacts", stats.entries(RecordKind::kArtifact)},
               {"kernels", stats.entries(RecordKind::kKernel)},
               {"evaluations", stats.entries(RecordKind::kEvaluation)},
               {"cache_bytes", stats.bytes},
               {"max_cache_bytes", stats.max_bytes},
               {"disk_bytes", stats.disk_bytes},
               {"evicted", stats.evicted},
               {"damaged", stats.damaged},
               {"cache_trouble", stats.trouble},
               {"seconds_saved", count("saved_ms") / 1000.0}};
  for (const char* name :
       {"hits", "joined", "evaluation_hits", "evaluation_misses", "kernels_compiled",
        "kernels_reused", "remote_hits", "evaluation_remote_hits"}) {
    json[name] = count(name);
  }
  int64_t misses = 0;
  for (const char* reason : {"module", "config", "target", "toolchain", "evicted"}) {
    const int64_t for_reason = count(fmt::format("misses_{}", reason));
    json["misses_by_reason"][reason] = for_reason;
    misses += for_reason;
  }
  json["misses"] = misses;
  return json;
}

Json DescribeDaemon() {
  return {{"version", HLOD_VERSION}, {"protocol", kProtocolVersion}, {"pid", getpid()}};
}

Json DescribeFinding(const StatusOr<Finding>& finding) {
  return finding.ok() ? **finding : Json{{"error", ErrorToJson(finding.status())}};
}

StatusOr<Answer> ExportPiece(RecordStore& store, std::optional<BundleWriter>& writer) {
  if (!writer) writer.emplace(store);
  StatusOr<std::string> piece = writer->Next(kBundlePiece);
  const bool last = !piece.ok() || piece->empty();
  const int64_t records = writer->records();
  if (last) writer.reset();
  RETURN_IF_ERROR(piece.status());
  return Answer{.result = {{"last", last}, {"records", records}},
                .payload = Payload{"piece", Payload::Kind::kBinary, {Bytes(*std::move(piece))}}};
}

StatusOr<Answer> ImportPiece(RecordStore& store, std::optional<BundleReader>& reader,
                             const ImportRequest& request) {
  if (!reader) reader.emplace(store);
  Status status = reader->Feed(request.piece.view());
  if (request.last) status.Update(reader->Finish());
  const int64_t records = reader->records();
  if (request.last || !status.ok()) reader.reset();
  RETURN_IF_ERROR(status);
  return Answer{{{"records", records}}};
}

}  // namespace

Task<StatusOr<Answer>> Service::Handle(Request request, Caller& caller) {
  if (request.setup) CO_RETURN_IF_ERROR(CheckSetup(request, caller));
  if (!use_) use_ = std::make_shared<Done>();
  caller.use = use_;
  const Call call{caller, {.interactive = request.priority == Priority::kInteractive}};
  const auto start = [&](auto& method) { return On(std::move(method), call); };
  co_return co_await std::visit(start, request.method);
}

// Only a daemon that a client started makes way, and only for its own user, who can start another.
Status Service::CheckSetup(const Request& request, const Caller& caller) {
  const bool may_make_way = setup_.is_a_clients() && caller.user == geteuid();
  const std::optional<std::string> difference = setup_.Difference(*request.setup, !may_make_way);
  if (!difference) return OkStatus();
  const std::string fact =
      fmt::format("the daemon on {} has {}", context_.settings.socket, *difference);
  constexpr std::string_view kHint = "HLOD_SOCKET can name a socket for a daemon of your own";
  if (!may_make_way) {
    if (std::holds_alternative<ClearRequest>(request.method) &&
        !setup_.HasCacheOf(*request.setup)) {
      return WithHint(FailedPrecondition("the daemon's cache is {}, not that of HLOD_CACHE_DIR",
                                         context_.settings.cache_dir),
                      "to clear it, unset that variable");
    }
    return WithHint(RpcError(RpcCode::kOtherSetup, fact + ", and is not a client's to replace"),
                    kHint);
  }
  if (IsUsedByOthers(caller)) {
    return WithHint(RpcError(RpcCode::kInUse, fact + ", and another client is using it"), kHint);
  }
  stop_.Set(fmt::format("a client needs another setup: it has {}", *difference));
  return Busy("the daemon is making way for another");
}

// The client that started it counts from the start, or two could replace each other's for ever.
bool Service::IsUsedByOthers(const Caller& caller) const {
  constexpr double kStarterSeconds = 10;
  if (!use_) return uptime_.seconds() < kStarterSeconds;
  return use_.use_count() > (caller.use ? 2 : 1);
}

Task<StatusOr<Answer>> Service::On(CompileRequest request, const Call& call) {
  if (request.nickname) request.nickname->user = call.caller.user;
  return compiler_.Compile(std::move(request), call.urgency);
}

Task<StatusOr<Answer>> Service::On(ExplainRequest request, const Call& call) {
  return Explain(context_, std::move(request.compile), call.urgency);
}

Task<StatusOr<Answer>> Service::On(DumpRequest request, const Call& call) {
  const SourceFile& source = request.compile.source;
  if (!source.bytes) co_return SourceNeeded();
  CO_ASSIGN_OR_RETURN(const Recipe recipe, co_await RecipeFor(context_.machine, request.compile));
  Packet task = PlanTask(recipe);
  task.json["task"] = "dump";
  CO_ASSIGN_OR_RETURN(Packet dump, co_await RunOnce(context_.pool, call.urgency, std::move(task),
                                                    TaskSource{*source.bytes}));
  dump.json.update({{"file", source.name}, {"target", recipe.target.name()}});
  co_return Answer{std::move(dump.json),
                   Payload{"contents", Payload::Kind::kBinaryList, std::move(dump.attachments)}};
}

Task<StatusOr<Answer>> Service::On(WarmRequest request, const Call& call) {
  return warmer_.Warm(std::move(request), call.urgency);
}

Task<StatusOr<Answer>> Service::On(EvaluateRequest request, const Call& call) {
  return evaluator_.Evaluate(std::move(request), call.urgency);
}

Task<StatusOr<Answer>> Service::On(CheckRequest request, const Call& call) {
  if (!request.source.bytes) co_return SourceNeeded();
  Packet task{.json = {{"task", "check"}}, .attachments = {*request.source.bytes}};
  CO_ASSIGN_OR_RETURN(Packet checked,
                      co_await RunOnce(context_.pool, call.urgency, std::move(task)));
  checked.json["file"] = request.source.name;
  co_return Answer{std::move(checked.json)};
}

Task<StatusOr<Answer>> Service::On(CancelRequest request, const Call& call) {
  bool cancelled = false;
  for (const auto& [id, outcome] : call.caller.pending) {
    if (id != request.id || outcome.is_set()) continue;
    cancelled = true;
    outcome.Set(Cancelled("the request was cancelled"));
  }
  co_return Answer{{{"cancelled", cancelled}}};
}

Task<StatusOr<Answer>> Service::On(PingRequest /*request*/, const Call& /*call*/) {
  Json result = DescribeDaemon();
  result["max_module_size"] = context_.settings.max_module_size;
  co_return Answer{std::move(result)};
}

Task<StatusOr<Answer>> Service::On(StatsRequest /*request*/, const Call& /*call*/) {
  Json stats = co_await context_.store.Read(DescribeStore);
  const Scheduler& scheduler = context_.pool.scheduler();
  stats.update({{"bypassed", context_.bypassed},
                {"remote", context_.remote.Describe()},
                {"queued_jobs", scheduler.waiting(Rank::Stage::kRead)},
                {"queued_kernels", scheduler.waiting(Rank::Stage::kKernel)},
                {"busy_workers", scheduler.running()},
                {"workers", context_.pool.processes()},
                {"worker_failures", context_.pool.failures()},
                {"connections", traffic_.connections},
                {"requests", traffic_.requests},
                {"errors", traffic_.errors},
                {"pid", getpid()},
                {"uptime_seconds", static_cast<int64_t>(uptime_.seconds())}});
  co_return Answer{std::move(stats)};
}

Task<StatusOr<Answer>> Service::On(DoctorRequest /*request*/, const Call& /*call*/) {
  Json report = DescribeDaemon();
  report["executable"] = OwnProgram();
  report["compiler"] = CompilerSourceHash();
  report["cache_dir"] = context_.settings.cache_dir;
  report["group"] = context_.settings.group;
  const StatusOr<Finding> toolchain = co_await context_.machine.Toolchain();
  const StatusOr<Finding> gpu = co_await context_.machine.Gpu();
  const StatusOr<Target> target = co_await context_.machine.DefaultTarget();
  const Json cache = co_await context_.store.Read(DescribeStore);
  report.update(
      {{"toolchain", DescribeFinding(toolchain)}, {"gpu", DescribeFinding(gpu)}, {"cache", cache}});
  report["remote"] = co_await context_.remote.Examine();
  if (target.ok()) report["default_target"] = target->name();
  co_return Answer{std::move(report)};
}

Task<StatusOr<Answer>> Service::On(ExportRequest /*request*/, const Call& call) {
  return context_.store.Change([transfers = call.caller.transfers](RecordStore& store) {
    return ExportPiece(store, transfers->outgoing);
  });
}

Task<StatusOr<Answer>> Service::On(ImportRequest request, const Call& call) {
  CO_RETURN_IF_ERROR(RequireOwner(call.caller, "import"));
  co_return co_await context_.store.Change(
      [transfers = call.caller.transfers, request](RecordStore& store) {
        return ImportPiece(store, transfers->incoming, request);
      });
}

Task<StatusOr<Answer>> Service::On(ClearRequest /*request*/, const Call& call) {
  CO_RETURN_IF_ERROR(RequireOwner(call.caller, "clear"));
  CO_RETURN_IF_ERROR(
      co_await context_.store.Change([](RecordStore& store) { return store.Clear(); }));
  co_return Answer();
}

Task<StatusOr<Answer>> Service::On(StopRequest /*request*/, const Call& call) {
  CO_RETURN_IF_ERROR(RequireOwner(call.caller, "stop"));
  // A descriptor that is never closed lets the client tell when this process is gone.
  fcntl(call.caller.socket, F_DUPFD_CLOEXEC, 0);
  stop_.Set("a client asked for it");
  co_return Answer();
}

}  // namespace hlod
