// Looks for an artifact by alias, by key, in flight and in the remote, and else builds it.
#include "daemon/jobs/compile_service.h"

#include <cmath>

#include "daemon/jobs/artifacts.h"
#include "daemon/jobs/log.h"
#include "daemon/protocol/config_params.h"

namespace hlod {
namespace {

constexpr std::string_view kSummaryFields[] = {"kernels", "launches", "bytes_moved", "temp_bytes"};

// Runs on the store's writing thread. The note on this compile is not yet among the earlier ones.
Status CountMissAndPut(RecordStore& store, const Key& key, const std::vector<Record>& records) {
  store.Count(fmt::format("misses_{}", MissReason(NearestCompile(store, key), key)), 1);
  return store.Put(records);
}

}  // namespace

Task<StatusOr<Recipe>> RecipeFor(Machine& machine, const CompileRequest& request) {
  Recipe recipe{.config = request.config,
                .target = request.target.value_or(Target()),
                .cubins = request.cubins};
  CO_ASSIGN_OR_RETURN(recipe.toolchain, co_await machine.Toolchain());
  if (!request.target) {
    CO_ASSIGN_OR_RETURN(recipe.target, co_await machine.DefaultTarget());
  }
  co_return recipe;
}

Packet PlanTask(const Recipe& recipe) {
  return {.json = {{"task", "plan"},
                   {"config", ConfigToParams(recipe.config)},
                   {"target", recipe.target.name()}}};
}

Task<StatusOr<Answer>> CompileService::Compile(CompileRequest request, const Urgency& urgency) {
  const Stopwatch stopwatch;
  CO_ASSIGN_OR_RETURN(const Recipe recipe, co_await RecipeFor(context_.machine, request));
  // A profile's names come from the file. Otherwise its memory is free once the module is planned.
  SourceFile source = request.source;
  if (!request.config.profile || request.emit != CompileOutput::kArtifact) {
    request.source.bytes.reset();
  } else if (!source.bytes) {
    co_return SourceNeeded();
  }
  CO_ASSIGN_OR_RETURN(
      Compiled compiled,
      co_await (request.nickname
                    ? ObtainNicknamed(*request.nickname, std::move(source), recipe, urgency)
                    : Obtain(std::move(source), recipe, urgency)));

  Answer answer;
  if (request.emit != CompileOutput::kNone) {
    CO_ASSIGN_OR_RETURN(answer.payload, co_await MakePayload(request, compiled.artifact, urgency));
  }
  Json& result = answer.result;
  for (const std::string_view field : kSummaryFields) {
    result[field] = IntegerOf(compiled.summary, field);
  }
  result["estimated_us"] = NumberOf(compiled.summary, "estimated_us");
  result["file"] = request.source.name;
  result["key"] = compiled.key.Hex();
  result["target"] = recipe.target.name();
  result["cache"] = Name(compiled.origin);
  result["kernels_compiled"] = compiled.kernels_compiled;
  if (compiled.memo) result["memo"] = *compiled.memo;
  result["ms"] = stopwatch.ms();
  if (request.timings)
    result["timings"] = compiled.timings.empty() ? Json::object() : compiled.timings;

  Count(compiled);
  (compiled.origin == Origin::kHit ? LogDebug : LogInfo)(
      "compile {}: {}, {} of {} kernels generated, {} ms", request.source.name,
      Name(compiled.origin), compiled.kernels_compiled, IntegerOf(compiled.summary, "kernels"),
      std::llround(stopwatch.ms()));
  co_return answer;
}

Task<StatusOr<CompileService::Compiled>> CompileService::Obtain(SourceFile source, Recipe recipe,
                                                                const Urgency& urgency) {
  if (recipe.config.seed != 0) {
    if (!source.bytes) co_return SourceNeeded();
    CO_ASSIGN_OR_RETURN(Job job, co_await Read(source, recipe, urgency));
    CO_ASSIGN_OR_RETURN(Compiled compiled, co_await Build(job, urgency));
    compiled.origin = Origin::kBypass;
    co_return compiled;
  }
  const Digest alias = ArtifactAlias(source.digest, recipe);
  if (const auto key = AliasTarget(co_await context_.store.Get({RecordKind::kAlias, alias}))) {
    if (auto compiled = co_await Load(*key)) co_return *std::move(compiled);
  }
  if (!source.bytes) co_return SourceNeeded();

  auto [compiled, joined] = co_await files_in_flight_.Do(
      alias, urgency, [this, &recipe, source = std::move(source)](const Urgency& shared) mutable {
        return CompileFile(std::move(source), recipe, shared);
      });
  if (joined && compiled.ok() && compiled->origin != Origin::kHit) {
    compiled->origin = Origin::kJoined;
    compiled->kernels_compiled = 0;
  }
  co_return std::move(compiled);
}

Task<StatusOr<CompileService::Compiled>> CompileService::ObtainNicknamed(Nickname nickname,
                                                                         SourceFile source,
                                                                         Recipe recipe,
                                                                         const Urgency& urgency) {
  const Digest alias = NicknameAlias(nickname, recipe);
  if (!source.bytes) {
    const std::optional<Record> record = co_await context_.store.Get({RecordKind::kAlias, alias});
    std::optional<Compiled> known;
    if (const auto key = AliasTarget(record)) known = co_await Load(*key);
    if (known) {
      known->memo = record->body.view();
      co_return *std::move(known);
    }
  }
  CO_ASSIGN_OR_RETURN(Compiled compiled, co_await Obtain(std::move(source), recipe, urgency));
  compiled.memo = nickname.memo;
  if (compiled.origin == Origin::kBypass) co_return compiled;
  Record record = MakeAlias(alias, compiled.key);
  record.body = Bytes(std::move(nickname.memo));
  co_await context_.store.Put({std::move(record)});
  co_return compiled;
}

Task<StatusOr<CompileService::Compiled>> CompileService::CompileFile(SourceFile source,
                                                                     Recipe recipe,
                                                                     const Urgency& urgency) {
  while (true) {
    CO_ASSIGN_OR_RETURN(Job job, co_await Read(source, recipe, urgency));
    const Digest alias = job.alias;
    const Digest key = job.key.digest();
    const Json timings = job.timings;
    // One that joins gives its worker back here, with the job. One that leads will not need to read
    // the file again.
    auto [compiled, joined] = co_await keys_in_flight_.Do(
        key, urgency, [this, &source, job = std::move(job)](const Urgency& shared) mutable {
          source.bytes.reset();
          return LoadOrBuild(std::move(job), shared);
        });
    if (joined && IsAboutOneFile(compiled.status())) continue;
    CO_RETURN_IF_ERROR(compiled.status());
    if (joined || compiled->origin == Origin::kHit) {
      if (compiled->origin != Origin::kHit) compiled->origin = Origin::kJoined;
      compiled->kernels_compiled = 0;
      compiled->timings = timings;
      co_await context_.store.Put({MakeAlias(alias, key)});
    }
    co_return std::move(compiled);
  }
}

Task<StatusOr<CompileService::Job>> CompileService::Read(const SourceFile& source,
                                                         const Recipe& recipe,
                                                         const Urgency& urgency) {
  const Stopwatch stopwatch;
  Job job{.recipe = recipe,
          .alias = ArtifactAlias(source.digest, recipe),
          .number = context_.pool.NewJob()};
  job.lease =
      std::make_unique<Lease>(context_.pool, Rank{.job = job.number}, TaskSource{*source.bytes});
  CO_ASSIGN_OR_RETURN(const Packet identity,
                      co_await job.lease->Run(urgency, {.json = {{"task", "identify"}}}));
  job.traits = ModuleTraits::From(identity.json, source.name);
  job.key = ArtifactKey(job.traits.fingerprint, recipe);
  job.timings["queue"] = job.lease->waited_ms();
  job.timings["read"] = stopwatch.ms() - job.lease->waited_ms();
  co_return job;
}

Task<std::optional<CompileService::Compiled>> CompileService::Load(Digest key) {
  co_return Compiled::From(co_await context_.store.Get({RecordKind::kArtifact, key}));
}

std::optional<CompileService::Compiled> CompileService::Compiled::From(
    const std::optional<Record>& record) {
  if (!record) return std::nullopt;
  StatusOr<Json> summary = ParseJson(record->metadata);
  if (!summary.ok()) return std::nullopt;
  return Compiled{.key = record->id.key, .artifact = record->body, .summary = *std::move(summary)};
}

// The job holds a worker, which plans the module rather than stand idle while the remote is slow.
Task<StatusOr<std::optional<CompileService::Compiled>>> CompileService::Download(
    Job& job, const Urgency& urgency) {
  const Stopwatch stopwatch;
  const Promise<> waited;
  const auto lookup = context_.remote.Get({RecordKind::kArtifact, job.key.digest()}, waited);
  const bool asked = lookup.running();
  co_await waited;
  if (lookup.running()) CO_RETURN_IF_ERROR(co_await Plan(job, urgency));
  const std::optional<Record> record = co_await lookup;
  if (asked) job.timings["remote"] = stopwatch.ms();
  std::optional<Compiled> compiled = Compiled::From(record);
  if (!compiled) co_return std::nullopt;
  job.lease = nullptr;
  co_await context_.store.Keep({*record, MakeAlias(job.alias, compiled->key)});
  compiled->origin = Origin::kRemote;
  compiled->timings = job.timings;
  co_return compiled;
}

Task<StatusOr<CompileService::Compiled>> CompileService::LoadOrBuild(Job job,
                                                                     const Urgency& urgency) {
  // The worker is given back on every way out, though `job` lives as long as this task.
  const absl::Cleanup release = [&job] { job.lease = nullptr; };
  if (auto compiled = co_await Load(job.key.digest())) co_return *std::move(compiled);
  CO_ASSIGN_OR_RETURN(std::optional<Compiled> downloaded, co_await Download(job, urgency));
  if (downloaded) co_return *std::move(downloaded);
  CO_ASSIGN_OR_RETURN(Compiled compiled, co_await Build(job, urgency));

  const Stopwatch stopwatch;
  std::vector<Record> records = {
      {.id = {RecordKind::kArtifact, compiled.key},
       .metadata = Dump(compiled.summary),
       .body = compiled.artifact},
      MakeAlias(job.alias, compiled.key),
      MakeNote(job.key, job.traits, std::move(job.outline)),
  };
  context_.remote.Share(records.front());
  const Status stored = co_await context_.store.Change(
      [key = job.key, records = std::move(records)](RecordStore& store) {
        return CountMissAndPut(store, key, records);
      });
  if (!stored.ok()) LogDebug("not stored: {}", Message(stored));
  compiled.timings["store"] = stopwatch.ms();
  co_return compiled;
}

Task<Status> CompileService::Plan(Job& job, const Urgency& urgency) {
  const Stopwatch stopwatch;
  CO_ASSIGN_OR_RETURN(job.planned, co_await job.lease->Run(urgency, PlanTask(job.recipe)));
  job.lease = nullptr;
  job.timings["plan"] = stopwatch.ms();
  co_return OkStatus();
}

Task<StatusOr<CompileService::Compiled>> CompileService::Build(Job& job, const Urgency& urgency) {
  if (!job.planned) CO_RETURN_IF_ERROR(co_await Plan(job, urgency));
  Compiled compiled{.key = job.key.digest(), .origin = Origin::kMiss, .timings = job.timings};
  const Stopwatch since_plan;
  Stopwatch stopwatch;
  Packet planned = *std::exchange(job.planned, std::nullopt);
  // A copy, since a share in the worker's answer would keep its constants too.
  job.outline = Bytes(std::string(planned.Attached(planned.json["outline"])->view()));

  CO_ASSIGN_OR_RETURN(
      std::vector<BuiltKernel> kernels,
      co_await kernels_.GetAll(KernelDescriptions(planned), job.recipe, job.number, urgency));
  double ptx_ms = 0;
  double cubin_ms = 0;
  for (const BuiltKernel& kernel : kernels) {
    compiled.kernels_compiled += kernel.generated ? 1 : 0;
    ptx_ms += kernel.ptx_ms;
    cubin_ms += kernel.cubin_ms;
  }
  compiled.timings.update({{"kernels", stopwatch.Lap()}, {"ptx", ptx_ms}, {"cubin", cubin_ms}});

  CO_ASSIGN_OR_RETURN(Assembled assembled, co_await context_.loop.Offload(
                                               Lane::kCompute, [planned = std::move(planned),
                                                                kernels = std::move(kernels)] {
                                                 return AssembleArtifact(planned, kernels);
                                               }));
  compiled.timings["artifact"] = stopwatch.Lap();
  compiled.artifact = std::move(assembled.artifact);
  compiled.summary = std::move(assembled.summary);
  compiled.summary["build_ms"] = std::llround(NumberOf(job.timings, "plan") + since_plan.ms());
  co_return compiled;
}

Task<StatusOr<Payload>> CompileService::MakePayload(const CompileRequest& request, Bytes artifact,
                                                    const Urgency& urgency) {
  if (request.emit == CompileOutput::kPtx) {
    CO_ASSIGN_OR_RETURN(std::string ptx,
                        co_await context_.loop.Compute(
                            artifact.size(), [artifact] { return PtxOf(artifact.view()); }));
    co_return Payload{"ptx", Payload::Kind::kText, {Bytes(std::move(ptx))}};
  }
  if (request.config.profile) {
    Packet task{.json = {{"task", "name"}}, .attachments = {artifact}};
    CO_ASSIGN_OR_RETURN(const Packet named,
                        co_await RunOnce(context_.pool, urgency, std::move(task),
                                         TaskSource{*request.source.bytes}));
    artifact = named.attachments.front();
  }
  co_return Payload{"artifact", Payload::Kind::kBinary, {std::move(artifact)}};
}

void CompileService::Count(const Compiled& compiled) {
  switch (compiled.origin) {
    case Origin::kHit:
      context_.store.Count("hits");
      context_.store.Count("saved_ms", IntegerOf(compiled.summary, "build_ms"));
      break;
    case Origin::kRemote:
      context_.store.Count("remote_hits");
      context_.store.Count("saved_ms", IntegerOf(compiled.summary, "build_ms"));
      break;
    case Origin::kJoined:
      context_.store.Count("joined");
      break;
    case Origin::kBypass:
      ++context_.bypassed;
      break;
    case Origin::kMiss:  // Counted with its reason, when it was stored.
      break;
  }
}

}  // namespace hlod
