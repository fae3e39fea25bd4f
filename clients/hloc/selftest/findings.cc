// Counts and prints what passed, failed and was skipped.
#include "clients/hloc/selftest/findings.h"

#include "support/diagnostic.h"

namespace hlod {

void Findings::Add(std::string_view name, const Status& status, Json figures) {
  const std::scoped_lock lock(mutex_);
  ++(status.ok() ? passed_ : failed_);
  if (absl::IsUnavailable(status)) ++unavailable_;
  if (!status.ok()) {
    const std::string hint = HintOf(status);
    figures["detail"] = fmt::format("{}{}{}", Message(status), hint.empty() ? "" : "; ", hint);
  }
  Print(name, status.ok() ? "passed" : "failed", std::move(figures));
}

void Findings::Skip(std::string_view name, std::string_view why) {
  const std::scoped_lock lock(mutex_);
  Print(name, "skipped", {{"detail", why}});
}

void Findings::Print(std::string_view name, std::string_view verdict, Json figures) {
  figures.update({{"name", name}, {"status", verdict}});
  std::string line = json_ ? Dump(figures)
                           : fmt::format("{:<8}{:<46}{}", verdict == "failed" ? "FAILED" : verdict,
                                         name, Printable(TextOf(figures, "detail")));
  line.resize(line.find_last_not_of(' ') + 1);
  hlod::Print(line + "\n").IgnoreError();
}

ExitCode Findings::Finish() {
  const std::scoped_lock lock(mutex_);
  Say(fmt::format("{} passed, {} failed", passed_, failed_));
  if (failed_ == 0) return ExitCode::kDone;
  return failed_ == unavailable_ ? ExitCode::kUnavailable : ExitCode::kFailed;
}

}  // namespace hlod
