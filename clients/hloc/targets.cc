// Splits a request by target, and adds the answers up.
#include "clients/hloc/targets.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_split.h>

#include "daemon/protocol/config_params.h"
#include "gpu/artifact/artifact.h"
#include "support/diagnostic.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// Work is summed, and what describes the program is that of the target which needs the most.
void Accumulate(Json& total, const Json& result) {
  for (const char* name : {"target", "key"}) {
    total[name] = fmt::format("{},{}", TextOf(total, name), TextOf(result, name));
  }
  if (TextOf(total, "cache") == "hit" || TextOf(result, "cache") == "miss") {
    total["cache"] = TextOf(result, "cache");
  }
  for (const char* name : {"kernels", "kernels_compiled"}) {
    total[name] = IntegerOf(total, name) + IntegerOf(result, name);
  }
  for (const char* name : {"launches", "bytes_moved", "temp_bytes"}) {
    total[name] = std::max(IntegerOf(total, name), IntegerOf(result, name));
  }
  total["estimated_us"] =
      std::max(NumberOf(total, "estimated_us"), NumberOf(result, "estimated_us"));
  total["ms"] = NumberOf(total, "ms") + NumberOf(result, "ms");
  for (const auto& stage : Member(result, "timings").items()) {
    total["timings"][stage.key()] = NumberOf(Member(total, "timings"), stage.key()) +
                                    NumberOf(Member(result, "timings"), stage.key());
  }
}

}  // namespace

void TakeTargets(Params& params) {
  const auto list = params.Text("target");
  if (!list) return;
  for (const Json& request : ForEachTarget({{"target", *list}})) {
    Params one(request);
    TakeTarget(one);
    if (const Status status = one.Finish(); !status.ok())
      params.Fail(Message(status), HintOf(status));
  }
}

std::vector<Json> ForEachTarget(const Json& params) {
  const std::string list(TextOf(params, "target"));
  if (list.empty()) return {params};
  std::vector<Json> requests;
  for (const absl::string_view target : absl::StrSplit(list, ',')) {
    Json request = params;
    request["target"] = std::string(target);
    if (std::ranges::count(requests, request) == 0) requests.push_back(std::move(request));
  }
  return requests;
}

StatusOr<Packet> CompileForTargets(Session& session, const Json& params, const std::string& file,
                                   const Bytes& module) {
  const std::vector<Json> requests = ForEachTarget(params);
  if (requests.size() == 1) {
    return session.CallWithModule("compile", {.json = requests[0]}, file, module);
  }
  Json results = Json::array();
  std::vector<Bytes> artifacts;
  for (const Json& request : requests) {
    ASSIGN_OR_RETURN(Packet result,
                     session.CallWithModule("compile", {.json = request}, file, module));
    if (auto artifact = result.Attached(Member(result.json, "artifact"))) {
      artifacts.push_back(*std::move(artifact));
    }
    result.json.erase("artifact");
    results.push_back(std::move(result.json));
  }

  Packet merged = {.json = results[0]};
  for (size_t i = 1; i < results.size(); ++i) Accumulate(merged.json, results[i]);
  merged.json["targets"] = std::move(results);
  if (artifacts.size() == requests.size()) {
    ASSIGN_OR_RETURN(std::string artifact, MergeArtifacts(Mapped(artifacts, &Bytes::view)));
    merged.json["artifact"] = merged.Attach(Bytes(std::move(artifact)));
  }
  return merged;
}

}  // namespace hlod
