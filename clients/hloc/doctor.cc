// `doctor`: turns the daemon's report on itself into findings and advice.
#include <algorithm>
#include <charconv>

#include <sys/stat.h>

#include "clients/hloc/commands.h"
#include "clients/rpc/session.h"
#include "config/target.h"
#include "daemon/protocol/errors.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

struct Finding {
  std::string_view subject;
  std::string fact;
  std::string advice;
  ExitCode verdict = ExitCode::kDone;
};

Finding Problem(std::string_view subject, const Status& status, std::string_view advice) {
  const std::string hint = HintOf(status);
  return {subject, std::string(Message(status)), hint.empty() ? std::string(advice) : hint,
          ExitCodeOf(status)};
}

Finding ExamineDaemon(const Json& report) {
  const std::string_view executable = TextOf(report, "executable");
  Finding finding{"daemon", fmt::format("hlod {}, process {}, {}", TextOf(report, "version"),
                                        IntegerOf(report, "pid"), executable)};
  if (executable.ends_with(" (deleted)")) {
    finding.advice = "its file has been replaced; `hloc stop` makes way for the new one";
  }
  return finding;
}

Finding ExamineSocket(const Endpoint& endpoint, const Json& report) {
  struct stat info{};
  if (endpoint.is_private() || stat(endpoint.socket().c_str(), &info) != 0) {
    return {"socket", "private to this client"};
  }
  const std::string_view group = TextOf(report, "group");
  Finding finding{"socket",
                  fmt::format("{}, mode {:04o}, serving {}", endpoint.socket(), info.st_mode & 0777,
                              group.empty() ? "one user" : fmt::format("the group {}", group))};
  if ((info.st_mode & S_IWOTH) != 0) {
    finding.advice = "anyone may connect, only to be refused; set SocketMode=0600 or 0660";
  }
  return finding;
}

Finding ExamineToolkit(const Json& toolchain) {
  if (toolchain.contains("error")) {
    return Problem("toolkit", ErrorFromJson(toolchain["error"]), "see the daemon's log");
  }
  const std::string_view own = TextOf(toolchain, "assembler");
  Finding finding{"toolkit", fmt::format("{} in {}; LLVM {}", own, TextOf(toolchain, "location"),
                                         TextOf(toolchain, "llvm"))};
  for (const Target& target : KnownTargets()) {
    const Json& assembler = Member(Member(toolchain, "assemblers"), target.name());
    if (assembler.is_null() || assembler == own) continue;
    if (assembler.is_string()) {
      finding.fact += fmt::format("; from {} on, {}", target.name(), assembler.get<std::string>());
    } else {
      finding.fact += fmt::format("; no assembler for {} or later", target.name());
      finding.advice = HintOf(ErrorFromJson(assembler));
    }
    break;
  }
  return finding;
}

// Of a version such as "nvJitLink 13.0.88" or "12.9". Zero if there is none.
int MajorOf(std::string_view version) {
  version.remove_prefix(version.rfind(' ') + 1);
  int major = 0;
  std::from_chars(version.begin(), version.end(), major);
  return major;
}

Finding ExamineDriver(const Json& gpu, const Json& toolchain, std::string_view target) {
  if (gpu.contains("error")) {
    return Problem("driver", ErrorFromJson(gpu["error"]), "see whether `nvidia-smi` works");
  }
  if (!gpu.contains("sm")) {
    return {"driver",
            fmt::format("{}; the default target is {}",
                        gpu.contains("driver") ? "no GPU" : "no NVIDIA driver", target),
            "compiling needs neither; run artifacts with `hlo-run --device emulator`"};
  }
  const Json& assemblers = Member(toolchain, "assemblers");
  if (const Json& refusal = Member(assemblers, target); refusal.is_object()) {
    return Problem("driver", ErrorFromJson(refusal), "");
  }
  const std::string_view cuda = TextOf(gpu, "cuda");
  const std::string_view assembler = TextOf(assemblers, target);
  Finding finding{"driver", fmt::format("{}{}{}, {} (sm_{}); the default target is {}",
                                        TextOf(gpu, "driver"), cuda.empty() ? "" : " for CUDA ",
                                        cuda, TextOf(gpu, "name"), IntegerOf(gpu, "sm"), target)};
  if (IntegerOf(gpu, "sm") < KnownTargets().front().sm) {
    finding.advice = "this GPU is older than every target; use `hlo-run --device emulator`";
  } else if (!cuda.empty() && MajorOf(cuda) < MajorOf(assembler)) {
    // A driver takes cubins from every release with its own major number.
    finding.advice = fmt::format(
        "it refuses the cubins of {}, and so compiles their PTX whenever a program loads; update "
        "it, or set HLOD_CUDA_DIR to a toolkit for CUDA {}",
        assembler, MajorOf(cuda));
  }
  return finding;
}

Finding ExamineCache(const Endpoint& endpoint, const Json& report) {
  if (endpoint.is_private()) return {"cache", "none, without a daemon"};
  const Json& cache = Member(report, "cache");
  if (const std::string_view trouble = TextOf(cache, "cache_trouble"); !trouble.empty()) {
    return {"cache", std::string(trouble),
            "jobs are served uncached until that is mended; HLOD_CACHE_DIR names another folder",
            ExitCode::kFailed};
  }
  Finding finding{"cache", fmt::format("{}, {} of {}, {}", TextOf(report, "cache_dir"),
                                       HumanBytes(IntegerOf(cache, "cache_bytes")),
                                       HumanBytes(IntegerOf(cache, "max_cache_bytes")),
                                       Counted(IntegerOf(cache, "artifacts"), "artifact"))};
  if (const int64_t damaged = IntegerOf(cache, "damaged"); damaged > 0) {
    finding.advice = fmt::format("{} had to be dropped; if that grows, check the disk",
                                 Counted(damaged, "damaged record"));
  } else if (IntegerOf(Member(cache, "misses_by_reason"), "evicted") > 0) {
    finding.advice = "evicted modules were compiled again; a larger `max_cache_size` would help";
  }
  return finding;
}

std::string_view RemoteAdvice(std::string_view cause, bool only_uploads) {
  if (cause == "denied") {
    return only_uploads ? "get credentials that may write, or set `remote_read_only`"
                        : "check the password or the token";
  }
  if (cause == "full") return "give the server more room, or have it evict";
  if (cause == "slow") return "if the server is well but far away, raise `remote_timeout`";
  return "check the URL and the server; until then, jobs do without it";
}

Finding ExamineRemote(const Json& remote) {
  const std::string_view url = TextOf(remote, "url");
  for (const bool only_uploads : {false, true}) {
    const Json& trouble = Member(remote, only_uploads ? "upload_trouble" : "lookup_trouble");
    if (trouble.is_null()) continue;
    return {"remote",
            fmt::format("{} {}: {}", url, only_uploads ? "stores nothing" : "is of no use",
                        TextOf(trouble, "message")),
            std::string(RemoteAdvice(TextOf(trouble, "cause"), only_uploads)), ExitCode::kFailed};
  }
  Finding finding{"remote", fmt::format("{}, prefix {}, {}, {}", url, TextOf(remote, "prefix"),
                                        FlagOf(remote, "read_only") ? "read-only" : "writable",
                                        FlagOf(remote, "signed") ? "signed" : "not signed")};
  if (const int64_t rejected = IntegerOf(remote, "rejected"); rejected > 0) {
    finding.advice = fmt::format("it served {}; if that grows, see who else writes there",
                                 Counted(rejected, "bad record"));
  } else if (const int64_t errors = IntegerOf(remote, "errors"); errors > 0) {
    finding.advice =
        fmt::format("it has failed {}; the daemon's log says how", Counted(errors, "time"));
  } else if (const int64_t dropped = IntegerOf(remote, "dropped"); dropped > 0) {
    finding.advice =
        fmt::format("{} had to stay here; check the server's limit on a request's size",
                    Counted(dropped, "record"));
  }
  return finding;
}

std::vector<Finding> Examine(Endpoint& endpoint) {
  const StatusOr<Packet> answer = Session(endpoint, IfAbsent::kStart).Call("doctor");
  if (!answer.ok()) {
    return {Problem("daemon", answer.status(),
                    "mend that, name another socket in HLOD_SOCKET, or use --no-daemon")};
  }
  const Json& report = answer->json;
  std::vector<Finding> findings = {ExamineDaemon(report), ExamineSocket(endpoint, report),
                                   ExamineToolkit(Member(report, "toolchain")),
                                   ExamineDriver(Member(report, "gpu"), Member(report, "toolchain"),
                                                 TextOf(report, "default_target")),
                                   ExamineCache(endpoint, report)};
  if (const Json& remote = Member(report, "remote"); remote.is_object()) {
    findings.push_back(ExamineRemote(remote));
  }
  return findings;
}

}  // namespace

ExitCode Doctor(Endpoint& endpoint, const Options& /*options*/) {
  ExitCode verdict = ExitCode::kDone;
  std::string text;
  for (const Finding& finding : Examine(endpoint)) {
    const bool failed = finding.verdict != ExitCode::kDone;
    const std::string_view mark = failed ? "FAIL" : finding.advice.empty() ? "ok" : "note";
    text += fmt::format("{:<6}{:<9}{}\n", mark, finding.subject, finding.fact);
    if (!finding.advice.empty()) text += fmt::format("{:<15}{}\n", "", finding.advice);
    verdict = std::max(verdict, finding.verdict);
  }
  return std::max(verdict, Conclude(Print(text)));
}

}  // namespace hlod
