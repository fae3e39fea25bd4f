// Runs one job for each of many files, side by side, and reports them in order.
#pragma once

#include <functional>
#include <string>

#include "clients/hloc/report.h"
#include "clients/rpc/endpoint.h"
#include "clients/rpc/session.h"

namespace hlod {

struct JobReport {
  Status status;
  std::string outcome;   // What the summary counts it as, if it succeeded: "hit", "valid".
  std::string messages;  // Lines for standard error.
  std::string output;    // For standard output.
};

// Calls `job(session, i)` for each i below `count`, from several threads. With more than one job it
// shows progress on a terminal, and ends with a summary.
ExitCode RunJobs(Endpoint& endpoint, size_t count,
                 const std::function<JobReport(Session&, size_t)>& job);

}  // namespace hlod
