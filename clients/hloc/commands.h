// hloc's commands. docs/cli.md describes them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clients/hloc/batch.h"
#include "clients/hloc/report.h"
#include "clients/rpc/endpoint.h"
#include "daemon/protocol/json.h"

namespace hlod {

struct Options {
  std::vector<std::string> files;
  // The flags that are parameters of the request, by their names there.
  Json params = Json::object();
  std::string output;
  std::string emit;
  std::string inputs;
  std::string outputs;
  std::string kernel;
  std::string name;
  std::string dump;
  std::string module;
  bool json = false;
  bool timings = false;
  bool prometheus = false;
  bool ptx = false;
  bool html = false;
};

ExitCode Compile(Endpoint& endpoint, const Options& options);
ExitCode Batch(Endpoint& endpoint, const Options& options);
ExitCode Check(Endpoint& endpoint, const Options& options);
ExitCode Eval(Endpoint& endpoint, const Options& options);
ExitCode Explain(Endpoint& endpoint, const Options& options);
ExitCode Inspect(Endpoint& endpoint, const Options& options);
ExitCode Embed(Endpoint& endpoint, const Options& options);
ExitCode Warm(Endpoint& endpoint, const Options& options);
ExitCode Stats(Endpoint& endpoint, const Options& options);
ExitCode Doctor(Endpoint& endpoint, const Options& options);
ExitCode SelfTest(Endpoint& endpoint, const Options& options);
ExitCode Export(Endpoint& endpoint, const Options& options);
ExitCode Import(Endpoint& endpoint, const Options& options);
ExitCode Clear(Endpoint& endpoint, const Options& options);
ExitCode Stop(Endpoint& endpoint, const Options& options);
ExitCode ShowSetup(Endpoint& endpoint, const Options& options);
ExitCode Attach(Endpoint& endpoint, const Options& options);

// `compile` for a caller that owns the standard streams: one file after another, and all that there
// is to say in one report. An error means wrong usage.
StatusOr<JobReport> CompileInTurn(Session& session, const Options& options);

// Refuses what the daemon would refuse of `compile`'s parameters, before anything is sent.
Status CheckCompileParams(const Json& params);

// Reports the failure of a command that works on one module.
ExitCode FailOn(const Status& status, const Options& options, std::string_view module);

}  // namespace hlod
