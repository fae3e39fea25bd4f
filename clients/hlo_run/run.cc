// Opens a device, loads the artifact, runs and times it, and reports.
#include "clients/hlo_run/run.h"

#include <algorithm>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include <nlohmann/json.hpp>

#include "clients/hlo_run/array_files.h"
#include "clients/hlo_run/checked_gpu.h"
#include "clients/hlo_run/profile_report.h"
#include "clients/hlo_run/random_arguments.h"
#include "compiler/formats/text/printer.h"
#include "compiler/launch/signature.h"
#include "daemon/system/stopwatch.h"
#include "gpu/emulator/emulator.h"
#include "gpu/runtime/cuda/cuda_device.h"
#include "gpu/runtime/host_program.h"
#include "support/diagnostic.h"
#include "support/files.h"

namespace hlod {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kTimedBatches = 5;
constexpr int64_t kMaxPrintedElements = 64;

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

// Queues `work` back to back, and returns the microseconds that each took.
StatusOr<double> TimeBatch(Device& device, int64_t count, Device::Work work) {
  ASSIGN_OR_RETURN(const double seconds, device.Time([&] {
    for (int64_t i = 0; i < count; ++i) RETURN_IF_ERROR(work());
    return OkStatus();
  }));
  return 1e6 * seconds / count;
}

// The time of a copy with this much traffic, which no kernel can be expected to beat.
StatusOr<double> MemoryFloor(Device& device, uint64_t traffic) {
  const uint64_t bytes = std::max<uint64_t>(traffic / 2, 1);
  ASSIGN_OR_RETURN(const Allocation from, Allocation::Create(device, bytes));
  ASSIGN_OR_RETURN(const Allocation to, Allocation::Create(device, bytes));
  RETURN_IF_ERROR(device.Fill(from.span(), 1));
  std::vector<double> times(kTimedBatches);
  for (double& time : times) {
    ASSIGN_OR_RETURN(time,
                     TimeBatch(device, 10, [&] { return device.Copy(to.span(), from.span()); }));
  }
  return Median(times);
}

uint64_t ArgumentAndResultBytes(const launch::Plan& plan) {
  uint64_t bytes = 0;
  for (const launch::Leaf& leaf : plan.parameters()) bytes += BufferBytes(ShapeOf(leaf));
  for (const launch::Leaf& leaf : plan.results()) bytes += BufferBytes(ShapeOf(leaf));
  return bytes;
}

Json PathJson(const RunPath& path) {
  return {{"kernels_from", path.why_ptx.empty() ? "cubin" : "ptx"},
          {"kernels_reason", path.why_ptx},
          {"launched_as", path.why_steps.empty() ? "graph" : "steps"},
          {"launch_reason", path.why_steps},
          {"mechanisms",
           {{"early_launches", path.counts.early_launches},
            {"conditional_nodes", path.counts.conditional_nodes},
            {"parallel_branches", path.counts.parallel_branches}}}};
}

class Runner {
 public:
  Runner(const RunFlags& flags, RunReport& report) : flags_(flags), report_(report) {}

  Status Run() {
    RETURN_IF_ERROR(OpenDevice());
    RETURN_IF_ERROR(Load());
    RETURN_IF_ERROR(Connect());
    RETURN_IF_ERROR(RunFirst());
    RETURN_IF_ERROR(RunRest());
    for (int replica = 0; replica < program_->replica_count(); ++replica) {
      RETURN_IF_ERROR(DeliverResults(replica));
    }
    return Report();
  }

 private:
  const launch::Plan& plan() const { return artifact_.plan; }

  std::filesystem::path Folder(const std::string& folder, int replica) const {
    if (folder.empty() || program_->replica_count() == 1) return folder;
    return std::filesystem::path(folder) / fmt::format("replica{}", replica);
  }

  Status OpenDevice() {
    Status absence;
    if (flags_.device != "emulator") {
      StatusOr<std::unique_ptr<CudaDevice>> gpu = CudaDevice::Open();
      absence = gpu.status();
      if (gpu.ok()) {
        device_ = *std::move(gpu);
      } else if (flags_.check) {
        return WithHint(absence, "--check needs a GPU to compare with the emulator");
      } else if (flags_.device == "gpu" || !absl::IsUnavailable(absence)) {
        return WithHint(absence, "--device emulator needs no GPU");
      }
    }
    if (flags_.check) device_ = CheckAgainstEmulator(std::move(device_), checked_steps_);
    if (device_ == nullptr) device_ = CreateEmulator();
    summary_["device"] = device_->name();
    if (!absence.ok()) {
      summary_["device_reason"] = Message(absence);
      // It cannot wait for the report, since the emulator may take hours.
      fmt::print(stderr, "no GPU: running on the emulator ({})\n", Message(absence));
    }
    return OkStatus();
  }

  Status Load() {
    const Stopwatch stopwatch;
    ASSIGN_OR_RETURN(bytes_, ReadFile(flags_.artifact));
    ASSIGN_OR_RETURN(artifact_, ReadArtifact(bytes_, device_->sm()));
    if (!flags_.trace.empty() && !plan().config().profile()) {
      return WithHint(FailedPrecondition("--trace needs an artifact that times its steps"),
                      "compile the module with --profile");
    }
    ASSIGN_OR_RETURN(program_, HostProgram::Load(*device_, artifact_, flags_.argument_sets));
    summary_["runs"] = flags_.repeat;
    summary_["load_ms"] = stopwatch.ms();
    return OkStatus();
  }

  Status Connect() {
    if (flags_.inputs.empty() && plan().parameters_size() != 0) {
      report_.notes += "no --inputs: running on seeded random arguments\n";
    }
    for (int replica = 0; replica < program_->replica_count(); ++replica) {
      if (flags_.inputs.empty()) {
        arguments_.push_back(RandomArguments(plan(), replica));
      } else {
        ASSIGN_OR_RETURN(arguments_.emplace_back(),
                         ReadArguments(Folder(flags_.inputs, replica), plan()));
      }
      program_->options(replica) = {
          .feeds =
              &feeds_.emplace_back(Folder(flags_.infeed, replica), Folder(flags_.outfeed, replica)),
          .profile = plan().config().profile() && replica == 0 ? &profile_ : nullptr,
          .why_no_graphs = flags_.check    ? "--check was given"
                           : flags_.graphs ? ""
                                           : "--no-graphs was given"};
    }
    return SetArguments();
  }

  Status SetArguments() {
    for (int replica = 0; replica < program_->replica_count(); ++replica) {
      RETURN_IF_ERROR(program_->SetArguments(arguments_[replica], replica));
    }
    return OkStatus();
  }

  Status RunFirst() {
    const Stopwatch stopwatch;
    RETURN_IF_ERROR(program_->Run());
    RETURN_IF_ERROR(device_->Synchronize());
    summary_["first_run_ms"] = stopwatch.ms();
    return OkStatus();
  }

  // Donated arguments are restored between batches. The last batch is then a single run, so that
  // the results are those of the given arguments.
  Status RunRest() {
    if (flags_.repeat == 1) return OkStatus();
    profile_ = Profile();  // The first run also loaded the libraries' kernels.
    const bool donates = std::ranges::any_of(plan().results(), &launch::Leaf::has_donor_slot);
    const int64_t last_batch = donates ? 1 : 0;
    const int64_t batch_size = CeilDiv(flags_.repeat - 1 - last_batch, kTimedBatches);
    std::vector<double> times;
    for (int64_t left = flags_.repeat - 1; left > 0;) {
      const int64_t count = std::max<int64_t>(std::min(batch_size, left - last_batch), 1);
      if (donates) RETURN_IF_ERROR(SetArguments());
      ASSIGN_OR_RETURN(times.emplace_back(),
                       TimeBatch(*device_, count, [&] { return program_->Run(); }));
      left -= count;
    }
    summary_["run_us"] = Median(times);
    return OkStatus();
  }

  Status DeliverResults(int replica) {
    if (const int64_t dropped = feeds_[replica].dropped(); dropped != 0) {
      report_.notes += fmt::format("no --outfeed: dropped {} arrays\n", dropped);
    }
    if (flags_.outputs.empty() && flags_.json) return OkStatus();
    ASSIGN_OR_RETURN(const std::vector<Literal> results, program_->Results(replica));
    if (!flags_.outputs.empty()) return WriteResults(Folder(flags_.outputs, replica), results);
    const std::string prefix =
        program_->replica_count() == 1 ? "" : fmt::format("replica{}/", replica);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string value = results[i].element_count() <= kMaxPrintedElements
                                    ? formats::PrintLiteral(results[i])
                                    : ToString(results[i].shape()) + " (saved only with --outputs)";
      report_.output += fmt::format("{}out{} = {}\n", prefix, i, value);
    }
    return OkStatus();
  }

  Status Report() {
    if (!flags_.trace.empty()) {
      RETURN_IF_ERROR(WriteFile(flags_.trace, ProfileTrace(artifact_, profile_)));
    }
    if (flags_.json) return ReportJson();
    if (flags_.check) {
      report_.output += fmt::format("{} and the emulator agree on all {} launches\n",
                                    device_->name(), checked_steps_);
    }
    if (plan().config().profile()) report_.output += ProfileTable(artifact_, profile_);
    if (flags_.repeat > 1) {
      report_.output +=
          fmt::format("{:.1f} us a run on {}\n", summary_["run_us"].get<double>(), device_->name());
      if (device_->sm() != 0) NoteSlowPaths();
    }
    return OkStatus();
  }

  void NoteSlowPaths() {
    const RunPath& path = program_->path();
    if (!path.why_ptx.empty()) report_.notes += fmt::format("from PTX: {}\n", path.why_ptx);
    if (!path.why_steps.empty()) report_.notes += fmt::format("step by step: {}\n", path.why_steps);
  }

  Status ReportJson() {
    const uint64_t io_bytes = ArgumentAndResultBytes(plan());
    summary_.update(PathJson(program_->path()));
    if (flags_.check) summary_["checked_launches"] = checked_steps_;
    summary_["io_bytes"] = io_bytes;
    summary_["bytes_moved"] = plan().bytes_moved();
    if (flags_.repeat > 1) {
      program_.reset();  // Makes room for the copy.
      ASSIGN_OR_RETURN(summary_["floor_us"], MemoryFloor(*device_, io_bytes));
    }
    if (plan().config().profile()) summary_["profile"] = ProfileJson(artifact_, profile_);
    report_.output += JsonLine(summary_);
    return OkStatus();
  }

  const RunFlags& flags_;
  RunReport& report_;
  int64_t checked_steps_ = 0;
  std::unique_ptr<Device> device_;
  std::string bytes_;
  Artifact artifact_;
  std::vector<std::vector<Literal>> arguments_;  // By replica.
  std::deque<FileFeeds> feeds_;
  Profile profile_;
  std::optional<HostProgram> program_;
  Json summary_;
};

}  // namespace

Status RunFromFiles(const RunFlags& flags, RunReport& report) {
  return Runner(flags, report).Run();
}

}  // namespace hlod
