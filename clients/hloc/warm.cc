// `warm`: has the daemon make the kernels of common operations.

#include "clients/hloc/commands.h"
#include "clients/hloc/targets.h"
#include "clients/rpc/session.h"

namespace hlod {

ExitCode Warm(Endpoint& endpoint, const Options& options) {
  Json usual = options.params;
  usual.erase("family");
  if (const Status status = CheckCompileParams(usual); !status.ok()) return UsageError(status);
  Session session(endpoint, IfAbsent::kStart);
  for (Json params : ForEachTarget(options.params)) {
    params["priority"] = "batch";
    const StatusOr<Packet> answer = session.Call("warm", {.json = std::move(params)});
    if (!answer.ok()) return Conclude(answer.status());
    const Json& result = answer->json;
    const std::string line =
        options.json
            ? Dump(result)
            : fmt::format("{}: the cache has {} ({}); {} compiled in {}", TextOf(result, "target"),
                          Counted(IntegerOf(result, "kernels"), "kernel"),
                          HumanBytes(IntegerOf(result, "bytes")),
                          IntegerOf(result, "kernels_compiled"),
                          HumanSeconds(NumberOf(result, "ms") / 1000));
    if (const Status printed = Print(line + "\n"); !printed.ok()) return Conclude(printed);
  }
  return ExitCode::kDone;
}

}  // namespace hlod
