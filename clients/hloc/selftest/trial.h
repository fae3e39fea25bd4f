// One case on its way: compiled and evaluated by the daemon, and run by hlo-run. Each run is a
// process, so that a fault or a hang on the GPU costs that run alone.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "clients/hloc/selftest/cases.h"
#include "clients/hloc/selftest/difference.h"
#include "clients/rpc/session.h"
#include "compiler/launch/launch_plan.pb.h"

namespace hlod {

struct TrialOptions {
  std::string device;
  std::string target;   // Empty for the daemon's choice.
  int64_t seconds = 0;  // That a run may take.
  // Gets a folder for each case, with its module, artifacts and arguments.
  std::filesystem::path folder;
  bool keep = false;  // Whether those stay.
};

struct Launch {
  std::vector<std::string> flags;  // For hlo-run.
  std::map<std::string, std::string, std::less<>> variables;
};

class Trial {
 public:
  struct Outcome {
    Json report;  // What `hlo-run --json` says.
    std::vector<Literal> results;
    Difference difference;
  };

  Trial(Session& session, const TrialOptions& options, const Case& test)
      : session_(session), options_(options), case_(test), folder_(options.folder / test.name) {}
  Trial(const Trial&) = delete;
  ~Trial();

  Status Compile(const std::string& precision);
  const launch::Plan& plan() const { return plan_; }
  // Runs what was compiled last. DeadlineExceeded if it hangs, and Unavailable if the device or a
  // library is missing.
  StatusOr<Outcome> Run(const Launch& launch = {});

 private:
  Status Evaluate();
  StatusOr<Json> Execute(const Launch& launch) const;

  Session& session_;
  const TrialOptions& options_;
  const Case& case_;
  const std::filesystem::path folder_;
  std::filesystem::path artifact_;
  launch::Plan plan_;
  std::vector<Literal> expected_;
};

}  // namespace hlod
