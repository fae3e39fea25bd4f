// Loads each step's kernel or library call, and cuts sequences into stretches.
#include "gpu/runtime/loaded_plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "compiler/launch/library_support.h"

namespace hlod {
namespace {

using launch::Step;

std::vector<const launch::Sequence*> SequencesOf(const Step& step) {
  if (step.has_loop()) return {&step.loop().condition(), &step.loop().body()};
  std::vector<const launch::Sequence*> branches;
  for (const launch::Sequence& branch : step.branch().branches()) branches.push_back(&branch);
  return branches;
}

void AppendNumbered(const launch::Sequence& sequence, std::vector<const Step*>& steps) {
  for (const Step& step : sequence.steps()) {
    if (!step.has_loop() && !step.has_branch()) steps.push_back(&step);
    for (const launch::Sequence* inner : SequencesOf(step)) AppendNumbered(*inner, steps);
  }
}

// How many launches a recording of the step would hold, if it can be recorded.
std::optional<int64_t> RecordedLaunches(const LoadedStep& loaded, const Mechanisms& mechanisms) {
  const Step& step = *loaded.step;
  if (step.has_kernel() || step.has_copy() || step.has_replica_id()) return 1;
  // The solvers may wait for the device themselves.
  if (step.has_library() && !step.library().has_solver()) return 1;
  if (loaded.sequences.empty()) return std::nullopt;
  if (!step.loop().has_trip_count() && !mechanisms.conditional_nodes) return std::nullopt;

  int64_t launches = 0;
  for (const LoadedSequence& sequence : loaded.sequences) {
    for (const Stretch& stretch : sequence) {
      if (!stretch.recordable) return std::nullopt;
      launches += stretch.launches;
    }
  }
  if (step.loop().has_trip_count()) {
    launches *= std::clamp<int64_t>(step.loop().trip_count(), 0, kMaxRecordedLaunches + 1);
  } else {
    launches += 2;  // Those that test the condition.
  }
  return launches <= kMaxRecordedLaunches ? std::optional(launches) : std::nullopt;
}

class Loader {
 public:
  Loader(Device& device, const launch::Plan& plan) : device_(device), plan_(plan) {}

  StatusOr<LoadedPlan> Load(std::span<const KernelCode> kernels) && {
    device_.BeginProgram();
    loaded_.mechanisms = device_.mechanisms();
    for (int i = 0; i < plan_.kernels_size(); ++i) {
      ASSIGN_OR_RETURN(loaded_.operations.emplace_back(), LoadKernel(plan_.kernels(i), kernels[i]));
      if (loaded_.why_ptx.empty()) loaded_.why_ptx = loaded_.operations.back()->why_ptx();
    }
    ASSIGN_OR_RETURN(loaded_.steps, LoadSequence(plan_.steps()));
    return std::move(loaded_);
  }

 private:
  StatusOr<std::unique_ptr<DeviceOperation>> LoadKernel(const launch::Kernel& kernel,
                                                        const KernelCode& code) {
    const bool is_own_target = device_.sm() == 0 || device_.sm() == plan_.sm();
    if (!kernel.has_portable() || (is_own_target && !loaded_.mechanisms.portable_kernels))
      return device_.LoadKernel(kernel, plan_.sm(), code.ptx, code.cubin);
    if (loaded_.why_ptx.empty()) {
      loaded_.why_ptx = is_own_target ? "HLOD_PORTABLE_KERNELS is set"
                                      : fmt::format("{} has instructions that only sm_{} has",
                                                    kernel.name(), plan_.sm());
    }
    return device_.LoadKernel(kernel.portable(), plan_.sm(), code.portable_ptx, "");
  }

  StatusOr<LoadedSequence> LoadSequence(const launch::Sequence& sequence) {
    LoadedSequence stretches;
    for (const Step& step : sequence.steps()) {
      ASSIGN_OR_RETURN(LoadedStep loaded, LoadStep(step));
      const std::optional<int64_t> launches = RecordedLaunches(loaded, loaded_.mechanisms);
      if (stretches.empty() || !launches || !stretches.back().recordable ||
          stretches.back().launches + *launches > kMaxRecordedLaunches) {
        stretches.push_back({.recordable = launches.has_value()});
      }
      stretches.back().steps.push_back(std::move(loaded));
      stretches.back().launches += launches.value_or(0);
    }
    return stretches;
  }

  StatusOr<LoadedStep> LoadStep(const Step& step) {
    LoadedStep loaded = {.step = &step};
    if (!step.has_loop() && !step.has_branch()) loaded.number = next_number_++;
    if (step.has_kernel()) loaded.operation = loaded_.operations[step.kernel()].get();
    if (step.has_library()) {
      ASSIGN_OR_RETURN(loaded.operation, PrepareLibraryCall(step));
    }
    for (const launch::Sequence* sequence : SequencesOf(step)) {
      ASSIGN_OR_RETURN(loaded.sequences.emplace_back(), LoadSequence(*sequence));
    }
    return loaded;
  }

  StatusOr<DeviceOperation*> PrepareLibraryCall(const Step& step) {
    const launch::LibraryCall& call = step.library();
    const uint64_t workspace_bytes = call.has_matmul() || call.has_convolution()
                                         ? plan_.buffers(*step.outputs().rbegin()).bytes()
                                         : 0;
    DeviceOperation*& prepared = library_calls_[{call.SerializeAsString(), workspace_bytes}];
    if (prepared == nullptr) {
      ASSIGN_OR_RETURN(loaded_.operations.emplace_back(),
                       device_.PrepareLibraryCall(call, plan_.sm(), workspace_bytes));
      prepared = loaded_.operations.back().get();
    }
    return prepared;
  }

  Device& device_;
  const launch::Plan& plan_;
  LoadedPlan loaded_;
  std::map<std::pair<std::string, uint64_t>, DeviceOperation*> library_calls_;
  int next_number_ = 0;
};

}  // namespace

StatusOr<LoadedPlan> LoadPlan(Device& device, const launch::Plan& plan,
                              std::span<const KernelCode> kernels) {
  return Loader(device, plan).Load(kernels);
}

std::vector<const Step*> NumberedSteps(const launch::Plan& plan) {
  std::vector<const Step*> steps;
  AppendNumbered(plan.steps(), steps);
  return steps;
}

std::string StepName(const launch::Plan& plan, const Step& step) {
  switch (step.action_case()) {
    case Step::kKernel:
      return plan.kernels(step.kernel()).name();
    case Step::kCopy:
      return "copy";
    case Step::kLibrary:
      return LibraryCallName(step.library());
    case Step::kLoop:
      return "loop";
    case Step::kBranch:
      return "branch";
    case Step::kCollective:
      return "collective";
    case Step::kInfeed:
      return "infeed";
    case Step::kOutfeed:
      return "outfeed";
    case Step::kReplicaId:
      return "replica-id";
    case Step::kCall:
      return "call " + step.call().target();
    case Step::ACTION_NOT_SET:
      break;
  }
  return "";
}

}  // namespace hlod
