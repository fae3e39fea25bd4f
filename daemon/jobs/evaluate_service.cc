// Looks for a value by alias, by key, in flight and in the remote, and else computes it.
#include "daemon/jobs/evaluate_service.h"

#include "daemon/jobs/keys.h"
#include "daemon/protocol/errors.h"
#include "daemon/protocol/parts.h"

namespace hlod {
namespace {

constexpr size_t kLargestFormatted = 64 << 10;

Packet EvaluateTask(const EvaluateRequest& request) {
  Packet task{.json = {{"task", "evaluate"}, {"format", request.emit}}};
  if (request.output_layout) task.json["layout"] = *request.output_layout;
  if (request.inputs) {
    task.json["inputs"] = Json::array();
    for (const Bytes& input : *request.inputs) task.json["inputs"].push_back(task.Attach(input));
  }
  return task;
}

std::vector<Bytes> PartsOf(const Packet& result) {
  std::vector<Bytes> parts;
  for (const Json& part : Member(result.json, "parts")) parts.push_back(*result.Attached(part));
  return parts;
}

// No record for a large one.
std::vector<Record> FormattedRecords(const Digest& key, LiteralFormat format,
                                     const std::vector<Bytes>& parts) {
  std::vector<std::string_view> views;
  size_t total = 0;
  for (const Bytes& part : parts) total += views.emplace_back(part.view()).size();
  if (total > kLargestFormatted) return {};
  return {{.id = {RecordKind::kEvaluation, FormattedKey(key, format)}, .body = PackParts(views)}};
}

Payload MakePayload(LiteralFormat format, std::vector<Bytes> parts) {
  if (format == LiteralFormat::kNpy)
    return {"outputs", Payload::Kind::kBinaryList, std::move(parts)};
  constexpr Payload::Kind kKinds[] = {Payload::Kind::kJson, Payload::Kind::kText,
                                      Payload::Kind::kBinary};
  return {"literal", kKinds[static_cast<int>(format)], std::move(parts)};
}

}  // namespace

Task<StatusOr<Answer>> EvaluateService::Evaluate(EvaluateRequest request, const Urgency& urgency) {
  const Stopwatch stopwatch;
  CO_ASSIGN_OR_RETURN(Evaluated evaluated, co_await Obtain(request, urgency));
  if (evaluated.format != request.emit) {
    const Status formatted = co_await Reformat(evaluated, request.emit, urgency);
    if (absl::IsDataLoss(formatted)) {
      co_await context_.store.Reject({RecordKind::kEvaluation, evaluated.key});
      co_return Busy("a malformed record was dropped from the cache");
    }
    CO_RETURN_IF_ERROR(formatted);
  }
  if (evaluated.origin == Origin::kBypass) {
    ++context_.bypassed;
  } else if (evaluated.origin == Origin::kRemote) {
    context_.store.Count("evaluation_remote_hits");
  } else {
    context_.store.Count(evaluated.origin == Origin::kMiss ? "evaluation_misses"
                                                           : "evaluation_hits");
  }
  co_return Answer{.result = {{"file", request.source.name},
                              {"key", evaluated.key.Hex()},
                              {"cache", Name(evaluated.origin)},
                              {"ms", stopwatch.ms()}},
                   .payload = MakePayload(request.emit, std::move(evaluated.parts))};
}

Task<StatusOr<EvaluateService::Evaluated>> EvaluateService::Obtain(const EvaluateRequest& request,
                                                                   const Urgency& urgency) {
  const Digest alias = EvaluationAlias(request);
  if (request.seed == 0) {
    if (const auto key = AliasTarget(co_await context_.store.Get({RecordKind::kAlias, alias}))) {
      if (auto evaluated = co_await Load(*key, request.emit)) co_return *std::move(evaluated);
    }
  }
  if (!request.source.bytes) co_return SourceNeeded();

  while (true) {
    auto lease =
        std::make_unique<Lease>(context_.pool, Rank{.job = context_.pool.NewJob()},
                                TaskSource{*request.source.bytes, /*for_evaluation=*/true});
    CO_ASSIGN_OR_RETURN(const Packet identity,
                        co_await lease->Run(urgency, {.json = {{"task", "identify"}}}));
    const Digest key = EvaluationKey(TextOf(identity.json, "fingerprint"), request);
    if (request.seed != 0) co_return co_await Compute(key, request, *lease, urgency);

    auto [evaluated, joined] = co_await in_flight_.Do(
        key, urgency, [&, lease = std::move(lease)](const Urgency& shared) mutable {
          return LoadOrCompute(key, request, std::move(lease), shared);
        });
    if (joined && IsAboutOneFile(evaluated.status())) continue;
    CO_RETURN_IF_ERROR(evaluated.status());
    if (joined && evaluated->origin != Origin::kHit) evaluated->origin = Origin::kJoined;
    if (evaluated->origin != Origin::kMiss) co_await context_.store.Put({MakeAlias(alias, key)});
    if (evaluated->format == request.emit || evaluated->value.size() > 0) {
      co_return std::move(evaluated);
    }
  }
}

Task<std::optional<EvaluateService::Evaluated>> EvaluateService::Load(Digest key,
                                                                      LiteralFormat format) {
  AsyncStore& store = context_.store;
  if (const auto record =
          co_await store.Get({RecordKind::kEvaluation, FormattedKey(key, format)})) {
    auto parts = UnpackParts(record->body);
    if (parts && (parts->size() == 1 || format == LiteralFormat::kNpy)) {
      co_return Evaluated{.key = key, .format = format, .parts = *std::move(parts)};
    }
  }
  const auto record = co_await store.Get({RecordKind::kEvaluation, key});
  if (!record || record->body.size() == 0) co_return std::nullopt;
  co_return Evaluated{.key = key, .value = record->body};
}

Task<StatusOr<EvaluateService::Evaluated>> EvaluateService::LoadOrCompute(
    Digest key, EvaluateRequest request, std::unique_ptr<Lease> lease, const Urgency& urgency) {
  // The worker is given back on every way out, though `lease` lives as long as this task.
  const absl::Cleanup release = [&lease] { lease = nullptr; };
  if (auto evaluated = co_await Load(key, request.emit)) co_return *std::move(evaluated);
  const RecordId id{RecordKind::kEvaluation, key};
  if (const auto record = co_await context_.remote.Get(id); record && record->body.size() > 0) {
    lease = nullptr;
    co_await context_.store.Keep({*record});
    co_return Evaluated{.key = key, .origin = Origin::kRemote, .value = record->body};
  }
  CO_ASSIGN_OR_RETURN(Evaluated evaluated, co_await Compute(key, request, *lease, urgency));
  lease = nullptr;

  std::vector<Record> records = FormattedRecords(key, request.emit, evaluated.parts);
  records.push_back({.id = id, .body = evaluated.value});
  context_.remote.Share(records.back());
  records.push_back(MakeAlias(EvaluationAlias(request), key));
  co_await context_.store.Keep(std::move(records));
  co_return evaluated;
}

Task<StatusOr<EvaluateService::Evaluated>> EvaluateService::Compute(Digest key,
                                                                    const EvaluateRequest& request,
                                                                    Lease& lease,
                                                                    const Urgency& urgency) {
  CO_ASSIGN_OR_RETURN(
      const Packet result,
      co_await lease.Run(urgency, EvaluateTask(request), context_.settings.max_evaluation_seconds));
  co_return Evaluated{.key = key,
                      .origin = request.seed == 0 ? Origin::kMiss : Origin::kBypass,
                      .value = *result.Attached(Member(result.json, "value")),
                      .format = request.emit,
                      .parts = PartsOf(result)};
}

Task<Status> EvaluateService::Reformat(Evaluated& evaluated, LiteralFormat format,
                                       const Urgency& urgency) {
  Packet task{.json = {{"task", "format"}, {"format", format}}, .attachments = {evaluated.value}};
  CO_ASSIGN_OR_RETURN(const Packet result,
                      co_await RunOnce(context_.pool, urgency, std::move(task)));
  evaluated.format = format;
  evaluated.parts = PartsOf(result);
  if (auto records = FormattedRecords(evaluated.key, format, evaluated.parts); !records.empty()) {
    co_await context_.store.Keep(std::move(records));
  }
  co_return OkStatus();
}

}  // namespace hlod
