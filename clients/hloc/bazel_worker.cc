// Reads Bazel's work requests and flag files, and answers each request on a thread of its own.
#include "clients/hloc/bazel_worker.h"

#include <atomic>
#include <filesystem>
#include <iostream>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include <absl/strings/str_replace.h>

#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

// Nothing at the end of the input. Bazel need not end a request with a newline.
StatusOr<std::optional<Json>> ReadRequest(std::istream& input) {
  if ((input >> std::ws).eof()) return std::nullopt;
  if (input.peek() != '{') {
    return WithHint(InvalidArgument("a work request must be a JSON object"),
                    R"(the action needs "requires-worker-protocol": "json")");
  }
  try {
    Json request;
    input >> request;
    return request;
  } catch (const Json::exception& error) {
    if (input.eof()) return InvalidArgument("the input ends within a work request");
    return InvalidArgument("a work request is not JSON: {}", error.what());
  }
}

// Standard input and output carry the protocol, and the other paths lie in the sandbox.
Status PlaceFiles(Options& options, const fs::path& sandbox) {
  std::vector<std::string*> paths = {&options.output, &options.dump};
  for (std::string& file : options.files) paths.push_back(&file);
  for (std::string* path : paths) {
    if (*path == "-") return InvalidArgument("a persistent worker has no standard input or output");
    if (!path->empty()) *path = sandbox / *path;
  }
  return OkStatus();
}

// So that a message names a file as the workspace does.
std::string WithoutFolder(std::string_view text, const fs::path& folder) {
  return absl::StrReplaceAll(std::string(text), {{(folder / "").string(), ""}});
}

class Worker {
 public:
  Worker(const std::vector<std::string>& first_arguments, const CompileParser& parse)
      : first_arguments_(first_arguments), parse_(parse) {}

  void Take(Json request) {
    const int64_t id = IntegerOf(request, "requestId");
    jobs_.remove_if([](const Job& job) { return job.answered.load(); });
    if (FlagOf(request, "cancel")) {
      for (Job& job : jobs_) {
        if (job.id == id) job.thread.request_stop();
      }
      return;
    }
    Job& job = jobs_.emplace_back();
    job.id = id;
    job.thread =
        std::jthread([this, &job, request = std::move(request)](const std::stop_token& stop) {
          Json response = Work(request, stop);
          if (stop.stop_requested()) response = {{"wasCancelled", true}};
          response["requestId"] = job.id;
          const std::lock_guard lock(mutex_);
          Conclude(Print(Dump(response) + "\n"));
          job.answered = true;
        });
  }

  void Finish() {
    for (Job& job : jobs_) job.thread.join();
  }

 private:
  struct Job {
    int64_t id = 0;
    std::atomic<bool> answered = false;
    std::jthread thread;
  };

  StatusOr<CompileCommand> Parse(const Json& request, const fs::path& sandbox) const {
    std::vector<std::string> arguments = first_arguments_;
    for (const Json& argument : Member(request, "arguments")) {
      if (!argument.is_string()) return InvalidArgument("`arguments` must be a list of strings");
      arguments.push_back(argument.get<std::string>());
    }
    RETURN_IF_ERROR(ExpandFlagFile(arguments, sandbox));
    ASSIGN_OR_RETURN(CompileCommand command, parse_(arguments));
    RETURN_IF_ERROR(PlaceFiles(command.options, sandbox));
    return command;
  }

  Json Work(const Json& request, const std::stop_token& stop) {
    const fs::path sandbox = TextOf(request, "sandboxDir");
    const auto response = [&](ExitCode code, std::string_view output) {
      return Json{{"exitCode", static_cast<int>(code)}, {"output", WithoutFolder(output, sandbox)}};
    };
    const auto wrong_usage = [&](const Status& status) {
      return response(ExitCode::kUsage, Render(status, "hloc", "") + "\n");
    };
    const StatusOr<CompileCommand> command = Parse(request, sandbox);
    if (!command.ok()) return wrong_usage(command.status());
    Session session(EndpointFor(command->where), IfAbsent::kStartOrDoAlone, stop);
    const StatusOr<JobReport> report = CompileInTurn(session, command->options);
    if (!report.ok()) return wrong_usage(report.status());
    return response(ExitCodeOf(report->status), report->messages + report->output);
  }

  // It outlives the request, so that a private daemon and its workers stay warm.
  Endpoint& EndpointFor(const Endpoint::Options& where) {
    const std::lock_guard lock(mutex_);
    return endpoints_.try_emplace(where, where).first->second;
  }

  const std::vector<std::string>& first_arguments_;
  const CompileParser& parse_;
  std::mutex mutex_;  // Guards standard output and the endpoints.
  std::map<Endpoint::Options, Endpoint> endpoints_;
  std::list<Job> jobs_;
};

}  // namespace

Status ExpandFlagFile(std::vector<std::string>& arguments, const std::string& folder) {
  constexpr std::string_view kFlag = "--flagfile=";
  if (arguments.empty()) return OkStatus();
  const std::string last = arguments.back();
  std::error_code ignored;
  const bool has_at = last.starts_with('@') && !fs::exists(fs::path(folder) / last, ignored);
  if (!has_at && !last.starts_with(kFlag)) return OkStatus();
  ASSIGN_OR_RETURN(const std::string text,
                   ReadTextFile(fs::path(folder) / last.substr(has_at ? 1 : kFlag.size())));
  arguments.pop_back();
  for (const std::string_view line : Split(text, '\n')) {
    arguments.emplace_back(line.substr(0, line.size() - line.ends_with('\r')));
  }
  return OkStatus();
}

ExitCode ServeBazel(const std::vector<std::string>& first_arguments, const CompileParser& parse) {
  Worker worker(first_arguments, parse);
  while (true) {
    StatusOr<std::optional<Json>> request = ReadRequest(std::cin);
    if (!request.ok()) return UsageError(request.status());
    if (!request->has_value()) break;
    worker.Take(**std::move(request));
  }
  worker.Finish();
  return ExitCode::kDone;
}

}  // namespace hlod
