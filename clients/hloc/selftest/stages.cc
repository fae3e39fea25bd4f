// Runs the cases side by side for their kernels, then alone for each way of launching.
#include "clients/hloc/selftest/stages.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "clients/hloc/selftest/coverage.h"

namespace hlod {
namespace {

// Each run has a context of its own on the GPU, of some hundreds of megabytes.
constexpr unsigned kMostRunsAtOnce = 8;
constexpr int kFirstWithEveryKind = 80;

struct Mechanism {
  std::string_view name;
  const char* variable;
  std::string_view counter;  // In hlo-run's report.
  int first_sm;
};

constexpr Mechanism kMechanisms[] = {
    {"early_launch", "HLOD_EARLY_LAUNCH", "early_launches", 90},
    {"conditional_nodes", "HLOD_CONDITIONAL_NODES", "conditional_nodes", 0},
    {"parallel_branches", "HLOD_PARALLEL_BRANCHES", "parallel_branches", 0},
};

bool IsOn(const Mechanism& mechanism, std::string_view way) {
  return way == mechanism.name || way == "all";
}

Launch LaunchFor(std::string_view way, int runs) {
  Launch launch{.flags = {"--repeat", std::to_string(runs)}};
  if (way == "steps") launch.flags.emplace_back("--no-graphs");
  if (way == "new_addresses") launch.flags.emplace_back("--argument-sets=3");
  for (const Mechanism& mechanism : kMechanisms) {
    launch.variables[mechanism.variable] = IsOn(mechanism, way) ? "1" : "0";
  }
  return launch;
}

// A run that falls back on something else is right, and shows nothing.
Status CheckLaunchedAsAsked(const Json& report, std::string_view way, int sm) {
  const std::string_view how = TextOf(report, "launched_as");
  if (how != (way == "steps" ? "steps" : "graph")) {
    return Internal("it was launched as {}: {}", how, TextOf(report, "launch_reason"));
  }
  for (const Mechanism& mechanism : kMechanisms) {
    const bool was_used = IntegerOf(Member(report, "mechanisms"), mechanism.counter) > 0;
    if (was_used && !IsOn(mechanism, way)) return Internal("{} was not off", mechanism.name);
    if (!was_used && way == mechanism.name && sm >= mechanism.first_sm) {
      return Internal("{} was not used: {}", mechanism.name, TextOf(report, "launch_reason"));
    }
  }
  return OkStatus();
}

Launch WithPortableKernels(bool on) {
  return {.variables = {{"HLOD_PORTABLE_KERNELS", on ? "1" : "0"}}};
}

// Runs what the trial compiled last.
StatusOr<Trial::Outcome> RunAndCompare(Trial& trial, const Launch& launch, double tolerance,
                                       bool on_gpu, Json& figures) {
  ASSIGN_OR_RETURN(Trial::Outcome outcome, trial.Run(launch));
  const auto& [error, where] = outcome.difference;
  figures.update({{"error", error}, {"tolerance", tolerance}});
  if (error > tolerance) return Internal("wrong result: {}", where);
  const bool has_kernels = trial.plan().kernels_size() > 0;
  if (on_gpu && has_kernels && TextOf(outcome.report, "kernels_from") != "cubin") {
    return Internal("the driver did not take a cubin: {}",
                    TextOf(outcome.report, "kernels_reason"));
  }
  return outcome;
}

// Both forms are held against the evaluator, so that a fault shows in which it lies.
Status CheckPortableForm(Trial& trial, const StatusOr<Trial::Outcome>& usual, double tolerance,
                         Json& figures) {
  ASSIGN_OR_RETURN(
      const Trial::Outcome portable,
      RunAndCompare(trial, WithPortableKernels(true), tolerance, /*on_gpu=*/false, figures));
  if (TextOf(portable.report, "kernels_from") != "ptx") return Internal("it was not used");
  if (!usual.ok()) return OkStatus();
  const auto [error, where] = WorstDifference(usual->results, portable.results);
  figures["between_forms"] = error;
  return error <= tolerance ? OkStatus() : Internal("the two forms differ: {}", where);
}

class KernelCheck {
 public:
  KernelCheck(const TrialOptions& options, Findings& findings)
      : options_(options), findings_(findings) {}

  void Check(Session& session, const Case& test) {
    Trial trial(session, options_, test);
    for (const std::string precision : {"default", "highest"}) {
      Check(trial, test, precision);
    }
  }

  void CheckCoverage() {
    if (sm_ < kFirstWithEveryKind) {
      findings_.Skip("coverage", "not every schedule exists for this target");
      return;
    }
    Kinds missing = EveryKind(sm_);
    std::erase_if(missing, [&](const std::string& kind) { return reached_.contains(kind); });
    findings_.Add(
        "coverage",
        missing.empty() ? OkStatus() : Internal("no case reaches {}", Join(missing, ", ")),
        {{"detail",
          fmt::format("{} schedules and kinds of library call for sm_{}", reached_.size(), sm_)}});
  }

 private:
  void Check(Trial& trial, const Case& test, const std::string& precision) {
    const std::string name = fmt::format("{} {}", test.name, precision);
    if (const Status status = trial.Compile(precision); !status.ok())
      return findings_.Add(name, status);
    Kinds kinds = KindsIn(trial.plan());
    Json figures = {{"reaches", kinds}};
    {
      const std::scoped_lock lock(mutex_);
      reached_.merge(kinds);
      sm_ = trial.plan().sm();
    }
    if (options_.device == kNoDevice) return findings_.Add(name, OkStatus(), figures);
    const double tolerance = std::max(test.tolerance, precision == "default" ? test.at_default : 0);
    const StatusOr<Trial::Outcome> usual = RunAndCompare(
        trial, WithPortableKernels(false), tolerance, options_.device == "gpu", figures);
    findings_.Add(name, usual.status(), std::exchange(figures, Json::object()));
    if (std::ranges::none_of(trial.plan().kernels(), &launch::Kernel::has_portable)) return;
    const Status status = CheckPortableForm(trial, usual, tolerance, figures);
    findings_.Add(name + " portable", status, std::move(figures));
  }

  const TrialOptions& options_;
  Findings& findings_;
  std::mutex mutex_;
  Kinds reached_;
  int sm_ = 0;
};

Status CheckWay(Trial& trial, const Case& test, std::string_view way, int runs, bool on_gpu,
                Json& figures) {
  ASSIGN_OR_RETURN(const Trial::Outcome outcome,
                   RunAndCompare(trial, LaunchFor(way, runs), test.tolerance, on_gpu, figures));
  const Json& report = outcome.report;
  figures.update({{"run_us", Member(report, "run_us")},
                  {"mechanisms", Member(report, "mechanisms")},
                  {"detail", fmt::format("{:.1f} us", NumberOf(report, "run_us"))}});
  return on_gpu ? CheckLaunchedAsAsked(report, way, trial.plan().sm()) : OkStatus();
}

}  // namespace

void CheckKernels(Endpoint& endpoint, const TrialOptions& options, std::span<const Case> cases,
                  bool are_all, Findings& findings) {
  KernelCheck check(options, findings);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(
      std::clamp(std::thread::hardware_concurrency(), 1U, kMostRunsAtOnce));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Session session(endpoint, IfAbsent::kStartOrDoAlone);
      for (size_t i = 0; (i = next++) < cases.size();) check.Check(session, cases[i]);
    });
  }
  threads.clear();
  if (are_all) check.CheckCoverage();
}

void CheckLaunches(Endpoint& endpoint, const TrialOptions& options, std::span<const Case> cases,
                   int runs, Findings& findings) {
  Session session(endpoint, IfAbsent::kStartOrDoAlone);
  for (const Case& test : cases) {
    Trial trial(session, options, test);
    if (const Status status = trial.Compile("default");
        !status.ok() || options.device == kNoDevice) {
      findings.Add(test.name, status);
      continue;
    }
    for (const std::string& way : test.ways) {
      Json figures = Json::object();
      const Status status = CheckWay(trial, test, way, runs, options.device == "gpu", figures);
      findings.Add(fmt::format("{} {}", test.name, way), status, std::move(figures));
    }
  }
}

}  // namespace hlod
