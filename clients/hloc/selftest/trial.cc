// Keeps a case's files in a folder, and runs hlo-run on them under `timeout`.
#include "clients/hloc/selftest/trial.h"

#include <cerrno>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/hlo_run/random_arguments.h"
#include "clients/hloc/report.h"
#include "compiler/formats/npy.h"
#include "compiler/launch/signature.h"
#include "daemon/system/spawn.h"
#include "gpu/artifact/artifact.h"
#include "support/files.h"
#include "support/process.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

std::string RunnerProgram() {
  const fs::path beside = fs::path(OwnProgram()).replace_filename("hlo-run");
  return access(beside.c_str(), X_OK) == 0 ? beside.string() : "hlo-run";
}

Descriptor Create(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
}

// For hlo-run under `timeout`.
Status DescribeExit(int status, std::string_view said, int64_t seconds) {
  constexpr int kTimedOut = 124;
  constexpr int kNotFound = 127;
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  if (code == 0) return OkStatus();
  if (code == kTimedOut) return DeadlineExceeded("it hangs: no end within {} s", seconds);
  said = said.substr(0, said.find_last_not_of('\n') + 1);
  if (code < 0) {
    return Internal("it was ended by signal {} ({}) {}", WTERMSIG(status),
                    strsignal(WTERMSIG(status)), said);
  }
  const bool is_missing = code == static_cast<int>(ExitCode::kUnavailable) || code == kNotFound;
  return (is_missing ? Unavailable : Internal)("{}", said);
}

}  // namespace

Trial::~Trial() {
  std::error_code ignored;
  if (!options_.keep) fs::remove_all(folder_, ignored);
}

Status Trial::Compile(const std::string& precision) {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  RETURN_IF_ERROR(WriteFile(folder_ / "module.hlo", case_.hlo));
  Packet params{
      .json = {{"emit", "artifact"}, {"precision", precision}, {"no_libraries", !case_.libraries}}};
  if (!options_.target.empty()) params.json["target"] = options_.target;
  ASSIGN_OR_RETURN(const Packet result,
                   session_.CallWithModule("compile", params, case_.name, Bytes(case_.hlo)));
  const Bytes bytes = result.Attached(Member(result.json, "artifact")).value_or(Bytes());
  ASSIGN_OR_RETURN(Artifact artifact, ReadArtifact(bytes.view()));
  plan_ = std::move(artifact.plan);
  artifact_ = folder_ / (precision + ".hlox");
  return WriteFile(artifact_, bytes.view());
}

Status Trial::Evaluate() {
  // The seed keeps these large results out of the cache.
  Packet params{.json = {{"emit", "npy"}, {"seed", 1}, {"inputs", Json::array()}}};
  for (const Literal& argument : RandomArguments(plan_, 1)) {
    Bytes file(formats::WriteNpy(argument));
    const std::string name = fmt::format("arg{}.npy", params.attachments.size());
    RETURN_IF_ERROR(WriteFile(folder_ / name, file.view()));
    params.json["inputs"].push_back(params.Attach(std::move(file)));
  }
  ASSIGN_OR_RETURN(const Packet result,
                   session_.CallWithModule("evaluate", params, case_.name, Bytes(case_.hlo)));
  std::vector<Literal> expected(plan_.results_size());
  if (result.attachments.size() != expected.size()) return Internal("the evaluator left some out");
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSIGN_OR_RETURN(expected[i],
                     formats::ReadNpy(result.attachments[i].view(), ShapeOf(plan_.results(i))));
  }
  expected_ = std::move(expected);
  return OkStatus();
}

// `timeout` ends a hanging run even if this process has been ended first.
StatusOr<Json> Trial::Execute(const Launch& launch) const {
  std::vector<std::string> words = {
      "timeout",       "--kill-after=2", std::to_string(options_.seconds),
      RunnerProgram(), artifact_,        "--json",
      "--device",      options_.device,  "--inputs",
      folder_,         "--outputs",      folder_ / "results"};
  words.insert(words.end(), launch.flags.begin(), launch.flags.end());
  const Descriptor out = Create(folder_ / "stdout");
  const Descriptor err = Create(folder_ / "stderr");
  ASSIGN_OR_RETURN(const pid_t pid, Spawn({.program = words.front(),
                                           .arguments = words,
                                           .descriptors = {kNullDevice, out.get(), err.get()},
                                           .variables = launch.variables}));
  int status = 0;
  while (waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) return SystemError("wait for hlo-run");
  }
  RETURN_IF_ERROR(
      DescribeExit(status, ReadFile(folder_ / "stderr").value_or(""), options_.seconds));
  ASSIGN_OR_RETURN(const std::string report, ReadFile(folder_ / "stdout"));
  return ParseJson(report);
}

StatusOr<Trial::Outcome> Trial::Run(const Launch& launch) {
  if (expected_.empty()) RETURN_IF_ERROR(Evaluate());
  std::error_code ignored;
  fs::remove_all(folder_ / "results", ignored);
  Outcome outcome;
  ASSIGN_OR_RETURN(outcome.report, Execute(launch));
  for (size_t i = 0; i < expected_.size(); ++i) {
    ASSIGN_OR_RETURN(const std::string file,
                     ReadFile(folder_ / fmt::format("results/out{}.npy", i)));
    ASSIGN_OR_RETURN(outcome.results.emplace_back(), formats::ReadNpy(file, expected_[i].shape()));
  }
  outcome.difference = WorstDifference(outcome.results, expected_);
  return outcome;
}

}  // namespace hlod
