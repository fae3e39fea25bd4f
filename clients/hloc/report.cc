// Messages, exit codes, and sizes and times for people to read.
#include "clients/hloc/report.h"

#include <cstdio>

#include "compiler/formats/source.h"
#include "daemon/protocol/errors.h"
#include "daemon/system/sockets.h"
#include "support/diagnostic.h"

namespace hlod {

ExitCode ExitCodeOf(const Status& status) {
  if (status.ok()) return ExitCode::kDone;
  return absl::IsUnavailable(status) ? ExitCode::kUnavailable : ExitCode::kFailed;
}

void Say(std::string_view message) {
  const std::string line = fmt::format("{}\n", message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

Status Print(std::string_view bytes) {
  const bool written = bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stdout) == 1;
  if (written && std::fflush(stdout) == 0) return OkStatus();
  return SystemError("write to standard output", FailedPrecondition);
}

ExitCode Conclude(const Status& status) {
  if (!status.ok()) Say(Render(status, "hloc", ""));
  return ExitCodeOf(status);
}

ExitCode UsageError(const Status& status) {
  Conclude(status);
  return ExitCode::kUsage;
}

std::string Diagnose(const Status& status, const std::string& file, std::string_view bytes,
                     std::string_view severity) {
  const std::string name = file == "-" ? "<stdin>" : file;
  if (LocationOf(status).line > 0) {
    const StatusOr<formats::Source> source = formats::DecodeSource(name, bytes);
    if (source.ok()) return source->Render(status, severity);
  }
  return Render(status, name, "", severity);
}

Json FailureJson(const Status& status, const std::string& file) {
  Json error = ErrorToJson(status)["data"];
  error.erase("name");
  error["code"] = ErrorName(status);
  error["message"] = Message(status);
  return {{"file", file}, {"error", std::move(error)}};
}

std::string HumanBytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = bytes / 1024.0;
  std::string_view units = "KMGTPE";
  while (amount >= 1024) {
    amount /= 1024;
    units.remove_prefix(1);
  }
  return fmt::format("{:.1f} {}iB", amount, units.front());
}

std::string HumanSeconds(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds < 1) return fmt::format("{:.1f} ms", seconds * 1000);
  if (seconds < 2 * kMinute) return fmt::format("{:.3g} s", seconds);
  if (seconds < 2 * kHour) return fmt::format("{:.0f} min", seconds / kMinute);
  if (seconds < 2 * kDay) return fmt::format("{:.0f} h", seconds / kHour);
  return fmt::format("{:.0f} days", seconds / kDay);
}

std::string Counted(int64_t count, std::string_view noun) {
  const bool hisses = noun.ends_with('s') || noun.ends_with("ch");
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : hisses ? "es" : "s");
}

}  // namespace hlod
