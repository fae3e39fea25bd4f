// `compile`, `batch` and `check`: the commands that take many files.

#include <filesystem>
#include <map>
#include <set>

#include <unistd.h>

#include "clients/hloc/batch.h"
#include "clients/hloc/commands.h"
#include "clients/hloc/dump.h"
#include "clients/hloc/targets.h"
#include "daemon/protocol/config_params.h"
#include "daemon/protocol/errors.h"
#include "daemon/protocol/requests.h"
#include "support/diagnostic.h"
#include "support/files.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardStream = "-";

struct CompileJob {
  std::string file;
  std::string output;  // Empty if there is none.
  bool ptx = false;
  Json params;
};

// "model" for in/model.hlo.gz
std::string StemOf(const std::string& file) {
  fs::path name = file == kStandardStream ? "stdin" : fs::path(file).filename();
  if (name.extension() == ".gz" || name.extension() == ".zst") name.replace_extension();
  return name.stem();
}

// Settles where a job's result goes. `output` may be a folder.
CompileJob MakeJob(std::string file, std::string output, bool ptx, Json params) {
  std::error_code ignored;
  if (output.empty() && ptx) output = kStandardStream;
  if (output.ends_with('/') || (output != kStandardStream && fs::is_directory(output, ignored))) {
    output = fs::path(output) / (StemOf(file) + (ptx ? ".ptx" : ".hlox"));
  }
  return {std::move(file), std::move(output), ptx, std::move(params)};
}

Status CheckOutputs(const std::vector<CompileJob>& jobs, bool json) {
  const auto place = [](const std::string& path) {
    return fs::path(path == kStandardStream ? path : WrittenPath(path));
  };
  std::map<fs::path, const CompileJob*> writers;
  for (const CompileJob& job : jobs) {
    if (job.ptx && ForEachTarget(job.params).size() > 1) {
      return InvalidArgument("PTX is for one target at a time");
    }
    const bool printed = job.output == kStandardStream;
    if (job.output.empty() || (printed && job.ptx)) continue;
    if (printed && json) return InvalidArgument("--json and `-o -` both need standard output");
    if (const auto [other, is_new] = writers.emplace(place(job.output), &job); !is_new) {
      return WithHint(InvalidArgument("{} and {} would both be written to {}", other->second->file,
                                      job.file, job.output),
                      "use `-o DIR/` for files of different names, and `hloc batch` for others");
    }
  }
  if (writers.empty()) return OkStatus();
  for (const CompileJob& job : jobs) {
    if (job.file != kStandardStream && writers.contains(place(job.file))) {
      return InvalidArgument("{} is both an input and an output", job.file);
    }
  }
  return OkStatus();
}

Status WriteOutput(const std::string& path, std::string_view bytes) {
  Status written = WriteFile(path, bytes);
  std::error_code ignored;
  if (!absl::IsNotFound(written)) return written;
  fs::create_directories(fs::path(path).parent_path(), ignored);
  return WriteFile(path, bytes);
}

std::string DescribeResult(const Json& result) {
  return fmt::format(
      "{}: {} for {} in {}; {} ({} compiled), {}\n", Printable(TextOf(result, "file")),
      TextOf(result, "cache"), TextOf(result, "target"),
      HumanSeconds(NumberOf(result, "ms") / 1000), Counted(IntegerOf(result, "kernels"), "kernel"),
      IntegerOf(result, "kernels_compiled"), Counted(IntegerOf(result, "launches"), "launch"));
}

std::string DescribeTimings(const Json& result) {
  constexpr std::pair<std::string_view, std::string_view> kStages[] = {
      {"queue", "waiting for a worker"},
      {"read", "reading, verifying, hashing"},
      {"remote", "asking the remote cache"},
      {"plan", "planning"},
      {"kernels", "kernels"},
      {"ptx", "  LLVM, over all workers"},
      {"cubin", "  assembler, over all workers"},
      {"artifact", "writing the artifact"},
      {"store", "storing"},
  };
  const Json& timings = Member(result, "timings");
  std::string table;
  for (const auto& [stage, label] : kStages) {
    if (!timings.contains(stage)) continue;
    table += fmt::format("  {:<32}{:>10.1f} ms\n", label, NumberOf(timings, stage));
  }
  return table;
}

// Sends the job, writes its output, and gives the daemon's result.
StatusOr<Json> CompileOne(Session& session, const CompileJob& job, const Bytes& module,
                          const Options& options, JobReport& report) {
  if (!options.dump.empty()) {
    const fs::path prefix = fs::path(options.dump) / StemOf(job.file);
    for (const Json& params : ForEachTarget(job.params)) {
      RETURN_IF_ERROR(WriteDump(session, params, job.file, module, prefix));
    }
  }
  Json params = job.params;
  if (!job.output.empty()) params["emit"] = job.ptx ? "ptx" : "artifact";
  if (options.timings) params["timings"] = true;
  ASSIGN_OR_RETURN(Packet result, CompileForTargets(session, params, job.file, module));
  result.json["file"] = job.file;
  if (job.output.empty()) return std::move(result.json);

  const std::string_view member = job.ptx ? "ptx" : "artifact";
  const std::optional<Bytes> bytes = result.Attached(Member(result.json, member));
  if (!bytes) return Internal("the daemon's answer lacks the {}", member);
  result.json.erase(member);
  if (job.output != kStandardStream) {
    RETURN_IF_ERROR(WriteOutput(job.output, bytes->view()));
  } else if (options.json) {
    result.json[member] = bytes->view();
  } else {
    report.output = bytes->view();
  }
  return std::move(result.json);
}

// Reads a file and has `work` fill in the report. A failure is reported in the same way for all.
JobReport WithFile(Session& session, const std::string& file, bool json,
                   const std::function<Status(const Bytes&, JobReport&)>& work) {
  JobReport report;
  const StatusOr<Bytes> module = session.ReadModule(file);
  report.status = module.ok() ? work(*module, report) : module.status();
  if (report.status.ok()) return report;
  report.messages += Diagnose(report.status, file, module.value_or(Bytes()).view()) + "\n";
  if (json) report.output = Dump(FailureJson(report.status, file)) + "\n";
  return report;
}

// With `tell`, the report describes a success too.
JobReport RunCompileJob(Session& session, const CompileJob& job, const Options& options,
                        bool tell) {
  return WithFile(session, job.file, options.json, [&](const Bytes& module, JobReport& report) {
    ASSIGN_OR_RETURN(const Json result, CompileOne(session, job, module, options, report));
    report.outcome = TextOf(result, "cache");
    if (options.json) {
      report.output = Dump(result) + "\n";
    } else if (tell) {
      report.messages = DescribeResult(result) + DescribeTimings(result);
    }
    return OkStatus();
  });
}

ExitCode CompileAll(Endpoint& endpoint, std::vector<CompileJob> jobs, const Options& options) {
  if (const Status status = CheckOutputs(jobs, options.json); !status.ok())
    return UsageError(status);
  const bool tell = options.timings || (jobs.size() == 1 && isatty(STDERR_FILENO) != 0);
  return RunJobs(endpoint, jobs.size(), [&](Session& session, size_t i) {
    if (jobs.size() > 1) jobs[i].params["priority"] = "batch";
    return RunCompileJob(session, jobs[i], options, tell);
  });
}

// One for each file on the command line.
StatusOr<std::vector<CompileJob>> MakeJobs(const Options& options) {
  RETURN_IF_ERROR(CheckCompileParams(options.params));
  std::vector<CompileJob> jobs;
  std::set<std::string> stems;
  for (const std::string& file : options.files) {
    if (!options.dump.empty() && !stems.insert(StemOf(file)).second) {
      return InvalidArgument("two files named {} would be dumped into one folder", StemOf(file));
    }
    jobs.push_back(MakeJob(file, options.output, options.emit == "ptx", options.params));
  }
  return jobs;
}

void TakeCompileParams(Params& params) {
  TakeConfig(params);
  TakeTargets(params);
  params.Seconds("deadline");
}

// `entry` has the manifest's defaults merged in. Its paths start from `folder`.
StatusOr<CompileJob> ReadEntry(Json entry, const fs::path& folder) {
  Params params(entry);
  const auto file = params.Text("file");
  const auto output = params.Text("output");
  const auto emit = params.Choice("emit", std::span(kCompileOutputs).subspan(1));
  TakeCompileParams(params);
  if (!file) params.Fail("`file` is missing");
  RETURN_IF_ERROR(params.Finish());
  for (const char* own : {"file", "output", "emit"}) entry.erase(own);
  return MakeJob(folder / ExpandHome(*file), output ? folder / ExpandHome(*output) : "", emit == 1,
                 std::move(entry));
}

StatusOr<std::vector<CompileJob>> ReadManifest(const std::string& path, Json defaults) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  ASSIGN_OR_RETURN(Json entries, ParseJson(text));
  if (entries.is_object()) {
    Params manifest(std::move(entries));
    entries = manifest.Take("jobs").value_or(nullptr);
    Json own = manifest.Take("defaults").value_or(Json::object());
    if (!own.is_object()) manifest.Fail("`defaults` must be an object");
    RETURN_IF_ERROR(manifest.Finish());
    own.update(defaults);
    defaults = std::move(own);
  }
  if (!entries.is_array())
    return InvalidArgument("expected a list of jobs, or an object with `jobs`");

  std::vector<CompileJob> jobs;
  for (const Json& given : entries) {
    Json entry = defaults;
    entry.update(given.is_object() ? given : Json{{"file", given}});
    StatusOr<CompileJob> job = ReadEntry(std::move(entry), fs::path(path).parent_path());
    RETURN_IF_ERROR(Within(fmt::format("job {}", jobs.size() + 1), job.status()));
    jobs.push_back(*std::move(job));
  }
  return jobs;
}

}  // namespace

Status CheckCompileParams(const Json& params) {
  Params reader(params);
  TakeCompileParams(reader);
  return reader.Finish();
}

ExitCode Compile(Endpoint& endpoint, const Options& options) {
  StatusOr<std::vector<CompileJob>> jobs = MakeJobs(options);
  return jobs.ok() ? CompileAll(endpoint, *std::move(jobs), options) : UsageError(jobs.status());
}

StatusOr<JobReport> CompileInTurn(Session& session, const Options& options) {
  ASSIGN_OR_RETURN(const std::vector<CompileJob> jobs, MakeJobs(options));
  RETURN_IF_ERROR(CheckOutputs(jobs, options.json));
  JobReport all;
  for (const CompileJob& job : jobs) {
    const JobReport report = RunCompileJob(session, job, options, options.timings);
    all.status.Update(report.status);
    all.messages += report.messages;
    all.output += report.output;
  }
  return all;
}

ExitCode Batch(Endpoint& endpoint, const Options& options) {
  StatusOr<std::vector<CompileJob>> jobs = ReadManifest(options.files.front(), options.params);
  if (jobs.ok()) return CompileAll(endpoint, *std::move(jobs), options);
  Say(Render(jobs.status(), options.files.front(), ""));
  return ExitCode::kUsage;
}

ExitCode Check(Endpoint& endpoint, const Options& options) {
  const Json params = {{"priority", options.files.size() > 1 ? "batch" : "interactive"}};
  return RunJobs(endpoint, options.files.size(), [&](Session& session, size_t i) {
    const std::string& file = options.files[i];
    return WithFile(session, file, options.json, [&](const Bytes& module, JobReport& report) {
      ASSIGN_OR_RETURN(const Packet result,
                       session.CallWithModule("check", {.json = params}, file, module));
      Json warnings = Json::array();
      for (const Json& json : Member(result.json, "warnings")) {
        const Status warning = ErrorFromJson(json);
        report.messages += Diagnose(warning, file, module.view(), "warning") + "\n";
        warnings.push_back(FailureJson(warning, file)["error"]);
      }
      report.outcome = "valid";
      if (options.json) report.output = Dump({{"file", file}, {"warnings", warnings}}) + "\n";
      return OkStatus();
    });
  });
}

}  // namespace hlod
