// Goes the way of a compile as far as its plan, and asks the notes why it would miss.
#include "daemon/jobs/explain.h"

#include <algorithm>
#include <ctime>

#include "daemon/jobs/artifacts.h"
#include "daemon/jobs/compile_service.h"
#include "daemon/jobs/history.h"
#include "daemon/jobs/keys.h"

namespace hlod {
namespace {

std::vector<RecordId> Lacking(std::span<const RecordId> ids,
                              std::span<const std::optional<Record>> found) {
  std::vector<RecordId> lacking;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!found[i]) lacking.push_back(ids[i]);
  }
  return lacking;
}

Task<std::vector<RecordId>> NotStored(AsyncStore& records, std::vector<RecordId> ids) {
  return records.Read([ids = std::move(ids)](RecordStore& store) {
    return Lacking(ids, store.Lookup(ids, Fetch::kMetadata));
  });
}

Json DescribeEarlier(const Note& note, const Key& key) {
  Json changes = Json::array();
  for (const KeyChange& change : Changes(note.key, key)) {
    if (change.name == "module") continue;
    changes.push_back({{"name", change.name}, {"before", change.before}, {"now", change.after}});
  }
  return {{"nearest",
           {{"file", note.file},
            {"key", note.key.digest().Hex()},
            {"age_seconds", std::max<int64_t>(0, std::time(nullptr) - note.unix_time)}}},
          {"changes", std::move(changes)}};
}

// The members `reason`, and `nearest`, `changes` and `difference` where they apply.
Task<StatusOr<Json>> WhyMiss(JobContext& context, Key key, ModuleTraits traits, Lease& lease,
                             const Urgency& urgency) {
  const std::optional<Note> same =
      co_await context.store.Read([key](RecordStore& store) { return NearestCompile(store, key); });
  Json why = {{"reason", MissReason(same, key)}};
  if (same) {
    why.update(DescribeEarlier(*same, key));
    co_return why;
  }
  const std::vector<Note> related = co_await context.store.Read(
      [key, traits](RecordStore& store) { return RelatedCompiles(store, key, traits); });
  Packet task{.json = {{"task", "compare"}}};
  for (const Note& note : related) task.attachments.push_back(note.outline);
  CO_ASSIGN_OR_RETURN(const Packet compared, co_await lease.Run(urgency, std::move(task)));
  if (compared.json.contains("nearest")) {
    why.update(DescribeEarlier(related[IntegerOf(compared.json, "nearest")], key));
    why["difference"] = Member(compared.json, "difference");
  }
  co_return why;
}

}  // namespace

Task<StatusOr<Answer>> Explain(JobContext& context, CompileRequest request,
                               const Urgency& urgency) {
  if (!request.source.bytes) co_return SourceNeeded();
  CO_ASSIGN_OR_RETURN(const Recipe recipe, co_await RecipeFor(context.machine, request));
  Lease lease(context.pool, {.job = context.pool.NewJob()}, TaskSource{*request.source.bytes});
  CO_ASSIGN_OR_RETURN(const Packet identity,
                      co_await lease.Run(urgency, {.json = {{"task", "identify"}}}));
  const ModuleTraits traits = ModuleTraits::From(identity.json, request.source.name);
  const Key key = ArtifactKey(traits.fingerprint, recipe);

  Json result = {
      {"file", traits.file}, {"key", key.digest().Hex()}, {"target", recipe.target.name()}};
  if (recipe.config.seed != 0) {
    result.update({{"cache", Name(Origin::kBypass)}, {"reason", "seed"}});
    co_return Answer{result};
  }
  const RecordId artifact{RecordKind::kArtifact, key.digest()};
  const bool stored = (co_await NotStored(context.store, {artifact})).empty();
  if (stored || co_await context.remote.Get(artifact)) {
    result["cache"] = Name(stored ? Origin::kHit : Origin::kRemote);
    co_return Answer{result};
  }
  CO_ASSIGN_OR_RETURN(const Json why, co_await WhyMiss(context, key, traits, lease, urgency));
  result.update(why);

  CO_ASSIGN_OR_RETURN(const Packet planned, co_await lease.Run(urgency, PlanTask(recipe)));
  std::vector<RecordId> kernels;
  for (const Bytes& description : KernelDescriptions(planned)) {
    kernels.push_back({RecordKind::kKernel, KernelKey(description.view(), recipe)});
  }
  const std::vector<RecordId> not_here = co_await NotStored(context.store, kernels);
  const int64_t reused =
      kernels.size() - Lacking(not_here, co_await context.remote.Lookup(not_here)).size();
  const std::string trouble =
      co_await context.store.Read([](RecordStore& store) { return store.Stats().trouble; });
  result.update(
      {{"cache", Name(Origin::kMiss)}, {"kernels", kernels.size()}, {"kernels_reused", reused}});
  if (!trouble.empty()) result["cache_trouble"] = trouble;
  co_return Answer{result};
}

}  // namespace hlod
