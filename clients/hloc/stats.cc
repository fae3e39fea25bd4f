// `stats`: the daemon's counters as a table or in Prometheus's format.
#include "clients/hloc/commands.h"
#include "clients/rpc/session.h"

namespace hlod {
namespace {

enum class Unit { kCount, kBytes, kSeconds };

struct Metric {
  std::string_view field;
  std::string_view label;
  Unit unit;
  bool only_grows;
};

constexpr Metric kMetrics[] = {
    {"hits", "Compile hits", Unit::kCount, true},
    {"misses", "Compile misses", Unit::kCount, true},
    {"joined", "Compiles that joined another", Unit::kCount, true},
    {"remote_hits", "Compile hits in the remote", Unit::kCount, true},
    {"seconds_saved", "Time saved by hits", Unit::kSeconds, true},
    {"kernels_compiled", "Kernels compiled", Unit::kCount, true},
    {"kernels_reused", "Kernels reused", Unit::kCount, true},
    {"evaluation_hits", "Evaluation hits", Unit::kCount, true},
    {"evaluation_remote_hits", "Evaluation hits in the remote", Unit::kCount, true},
    {"evaluation_misses", "Evaluation misses", Unit::kCount, true},
    {"artifacts", "Stored artifacts", Unit::kCount, false},
    {"kernels", "Stored kernels", Unit::kCount, false},
    {"evaluations", "Stored evaluation records", Unit::kCount, false},
    {"cache_bytes", "Cache size", Unit::kBytes, false},
    {"max_cache_bytes", "Cache size limit", Unit::kBytes, false},
    {"disk_bytes", "Cache size on disk", Unit::kBytes, false},
    {"evicted", "Records evicted", Unit::kCount, true},
    {"damaged", "Records found damaged", Unit::kCount, true},
    {"queued_jobs", "Jobs in the queue", Unit::kCount, false},
    {"queued_kernels", "Kernels in the queue", Unit::kCount, false},
    {"workers", "Workers", Unit::kCount, false},
    {"busy_workers", "Busy workers", Unit::kCount, false},
    {"connections", "Connections", Unit::kCount, false},
    {"uptime_seconds", "Time since the start", Unit::kSeconds, false},
    {"requests", "Requests since the start", Unit::kCount, true},
    {"errors", "Errors since the start", Unit::kCount, true},
    {"bypassed", "Seeded jobs since the start", Unit::kCount, true},
    {"worker_failures", "Worker failures since the start", Unit::kCount, true},
};

// Those of the member `remote` start anew with the daemon.
constexpr Metric kRemoteMetrics[] = {
    {"found", "Records found in the remote", Unit::kCount, true},
    {"missing", "Records missing from the remote", Unit::kCount, true},
    {"rejected", "Remote records that were bad", Unit::kCount, true},
    {"skipped", "Remote look-ups given up", Unit::kCount, true},
    {"uploaded", "Records uploaded", Unit::kCount, true},
    {"queued", "Uploads in the queue", Unit::kCount, false},
    {"dropped", "Uploads given up", Unit::kCount, true},
    {"errors", "Failures of the remote", Unit::kCount, true},
    {"requests", "Requests to the remote", Unit::kCount, true},
    {"sent_bytes", "Sent to the remote", Unit::kBytes, true},
    {"received_bytes", "Received from the remote", Unit::kBytes, true},
};

std::string ValueOf(const Json& stats, const Metric& metric) {
  return metric.unit == Unit::kBytes     ? HumanBytes(IntegerOf(stats, metric.field))
         : metric.unit == Unit::kSeconds ? HumanSeconds(NumberOf(stats, metric.field))
                                         : std::to_string(IntegerOf(stats, metric.field));
}

std::string Line(std::string_view label, std::string_view value) {
  return fmt::format("{:<34}{:>12}\n", label, value);
}

std::string RemoteAsText(const Json& remote) {
  std::string text = fmt::format("\nThe remote cache {}, since the start\n", TextOf(remote, "url"));
  for (const Metric& metric : kRemoteMetrics) text += Line(metric.label, ValueOf(remote, metric));
  for (const auto& [member, what] :
       {std::pair("lookup_trouble", "Look-ups"), std::pair("upload_trouble", "Uploads")}) {
    if (const Json& trouble = Member(remote, member); !trouble.is_null()) {
      text += fmt::format("{} are paused: {}\n", what, TextOf(trouble, "message"));
    }
  }
  return text;
}

std::string AsText(const Json& stats) {
  std::string text;
  for (const Metric& metric : kMetrics) {
    text += Line(metric.label, ValueOf(stats, metric));
    if (metric.field != "misses") continue;
    for (const auto& reason : Member(stats, "misses_by_reason").items()) {
      text += Line(reason.key() == "evicted" ? "  evicted" : "  new " + reason.key(),
                   Dump(reason.value()));
    }
  }
  if (const std::string_view trouble = TextOf(stats, "cache_trouble"); !trouble.empty()) {
    text += fmt::format("Nothing is being stored: {}\n", trouble);
  }
  const Json& remote = Member(stats, "remote");
  return remote.is_object() ? text + RemoteAsText(remote) : text;
}

std::string AsPrometheus(const Json& stats) {
  std::string text;
  const auto declare = [&](std::string_view field, std::string_view help, bool only_grows) {
    std::string name = fmt::format("hlod_{}{}", field, only_grows ? "_total" : "");
    text += fmt::format("# HELP {0} {1}.\n# TYPE {0} {2}\n", name, help,
                        only_grows ? "counter" : "gauge");
    return name;
  };
  for (const auto& [field, label, unit, only_grows] : kMetrics) {
    const std::string name = declare(field, label, only_grows);
    if (field != "misses") {
      text += fmt::format("{} {}\n", name, NumberOf(stats, field));
      continue;
    }
    for (const auto& reason : Member(stats, "misses_by_reason").items()) {
      text += fmt::format("{}{{reason=\"{}\"}} {}\n", name, reason.key(), Dump(reason.value()));
    }
  }
  const auto add = [&](std::string_view field, std::string_view help, bool grows, double value) {
    const std::string name = declare(field, help, grows);
    text += fmt::format("{} {}\n", name, value);
  };
  add("cache_writable", "Whether results are being stored", false,
      TextOf(stats, "cache_trouble").empty());
  const Json& remote = Member(stats, "remote");
  if (!remote.is_object()) return text;
  for (const auto& [field, label, unit, only_grows] : kRemoteMetrics) {
    add(fmt::format("remote_{}", field), label, only_grows, NumberOf(remote, field));
  }
  add("remote_readable", "Whether the remote is being asked", false,
      Member(remote, "lookup_trouble").is_null());
  add("remote_writable", "Whether results are being uploaded", false,
      Member(remote, "upload_trouble").is_null() && !FlagOf(remote, "read_only"));
  return text;
}

}  // namespace

ExitCode Stats(Endpoint& endpoint, const Options& options) {
  const StatusOr<Packet> stats = Session(endpoint, IfAbsent::kFail).Call("stats");
  if (!stats.ok()) return Conclude(stats.status());
  return Conclude(Print(options.json         ? Dump(stats->json) + "\n"
                        : options.prometheus ? AsPrometheus(stats->json)
                                             : AsText(stats->json)));
}

}  // namespace hlod
