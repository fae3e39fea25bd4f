// Mirrors a GPU's memory on two emulators, one exact and one that errs as far as a GPU may.
#include "clients/hlo_run/checked_gpu.h"

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "clients/hlo_run/comparison.h"
#include "gpu/emulator/emulator.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

using Spans = std::span<const DeviceSpan>;
using Contents = std::vector<std::string>;
using Operation = StatusOr<std::unique_ptr<DeviceOperation>>;

// An emulator with a twin of each of the GPU's allocations, so that buffers overlap alike on both.
struct Mirror {
  explicit Mirror(EmulatorOptions options) : emulator(CreateEmulator(std::move(options))) {}

  // The twins of spans on the GPU, with these contents.
  StatusOr<std::vector<DeviceSpan>> Fill(Spans spans, const Contents& contents) const {
    std::vector<DeviceSpan> filled(spans.size());
    for (size_t i = 0; i < spans.size(); ++i) {
      if (spans[i].bytes == 0) continue;
      const auto& [start, twin] = *twins.lower_bound(spans[i].address);
      filled[i] = twin.span().Slice(spans[i].address - start, spans[i].bytes);
      RETURN_IF_ERROR(emulator->CopyToDevice(filled[i], contents[i]));
    }
    return filled;
  }

  const std::unique_ptr<Device> emulator;
  std::map<uint64_t, Allocation, std::greater<>> twins;  // By the address on the GPU.
};

class CheckedGpu : public Device {
 public:
  CheckedGpu(std::unique_ptr<Device> gpu, int64_t& checked_steps)
      : gpu_(std::move(gpu)), checked_steps_(checked_steps) {}

  std::string name() const override { return gpu_->name(); }
  int sm() const override { return gpu_->sm(); }
  Mechanisms mechanisms() const override {
    return {.portable_kernels = gpu_->mechanisms().portable_kernels};
  }
  uint64_t memory_bytes() const override { return gpu_->memory_bytes(); }

  StatusOr<DeviceSpan> Allocate(uint64_t bytes) override {
    ASSIGN_OR_RETURN(Allocation exact, Allocation::Create(*exact_.emulator, bytes));
    ASSIGN_OR_RETURN(Allocation rough, Allocation::Create(*rough_.emulator, bytes));
    ASSIGN_OR_RETURN(const DeviceSpan span, gpu_->Allocate(bytes));
    exact_.twins[span.address] = std::move(exact);
    rough_.twins[span.address] = std::move(rough);
    return span;
  }

  void Free(DeviceSpan allocation) override {
    exact_.twins.erase(allocation.address);
    rough_.twins.erase(allocation.address);
    gpu_->Free(allocation);
  }

  Status CopyToDevice(DeviceSpan to, std::string_view from) override {
    return gpu_->CopyToDevice(to, from);
  }
  Status CopyToHost(std::span<char> to, DeviceSpan from) override {
    return gpu_->CopyToHost(to, from);
  }
  Status Copy(DeviceSpan to, DeviceSpan from) override { return gpu_->Copy(to, from); }
  Status Fill(DeviceSpan to, uint8_t byte) override { return gpu_->Fill(to, byte); }
  void BeginProgram() override { gpu_->BeginProgram(); }
  Status Synchronize() override { return gpu_->Synchronize(); }

  Operation LoadKernel(const launch::Kernel& kernel, int sm, std::string_view ptx,
                       std::string_view cubin) override {
    return OnEach(Comparison(kernel), {},
                  [&](Device& device) { return device.LoadKernel(kernel, sm, ptx, cubin); });
  }

  Operation PrepareLibraryCall(const launch::LibraryCall& call, int sm,
                               uint64_t workspace_bytes) override {
    return OnEach(Comparison(call), call, [&](Device& device) {
      return device.PrepareLibraryCall(call, sm, workspace_bytes);
    });
  }

 private:
  struct Step : DeviceOperation {
    Step(CheckedGpu& device, Comparison comparison, launch::LibraryCall call)
        : device(device), comparison(std::move(comparison)), call(std::move(call)) {}

    Status Launch(Spans inputs, Spans outputs) override {
      return device.Check(*this, inputs, outputs);
    }
    std::string why_ptx() const override { return on_gpu->why_ptx(); }
    bool starts_early() const override { return on_gpu->starts_early(); }

    CheckedGpu& device;
    const Comparison comparison;
    const launch::LibraryCall call;  // Empty for a kernel.
    std::unique_ptr<DeviceOperation> on_gpu;
    std::unique_ptr<DeviceOperation> exact;
    std::unique_ptr<DeviceOperation> rough;
  };

  Operation OnEach(Comparison comparison, const launch::LibraryCall& call,
                   absl::FunctionRef<Operation(Device&)> make) {
    auto step = std::make_unique<Step>(*this, std::move(comparison), call);
    ASSIGN_OR_RETURN(step->on_gpu, make(*gpu_));
    ASSIGN_OR_RETURN(step->exact, make(*exact_.emulator));
    ASSIGN_OR_RETURN(step->rough, make(*rough_.emulator));
    return step;
  }

  Status Check(const Step& step, Spans inputs, Spans outputs) {
    ASSIGN_OR_RETURN(const Contents old_inputs, Read(inputs));
    ASSIGN_OR_RETURN(const Contents old_outputs, Read(outputs));
    RETURN_IF_ERROR(step.on_gpu->Launch(inputs, outputs));
    ASSIGN_OR_RETURN(Contents got, Read(outputs));
    const auto emulate = [&](const Mirror& mirror,
                             DeviceOperation& operation) -> StatusOr<Contents> {
      ASSIGN_OR_RETURN(const std::vector<DeviceSpan> in, mirror.Fill(inputs, old_inputs));
      ASSIGN_OR_RETURN(const std::vector<DeviceSpan> out, mirror.Fill(outputs, old_outputs));
      RETURN_IF_ERROR(Within("on the emulator", operation.Launch(in, out)));
      Contents want = got;
      // The emulator will not copy what the step leaves undefined, such as a workspace.
      for (size_t i = 0; i < out.size(); ++i) {
        mirror.emulator->CopyToHost(want[i], out[i]).IgnoreError();
      }
      return want;
    };
    ASSIGN_OR_RETURN(const Contents want, emulate(exact_, *step.exact));
    IgnoreUnspecified(step.call, got, want);
    for (size_t i = 0; i < got.size(); ++i) {
      const std::string difference = step.comparison.Difference(got[i], want[i]);
      if (difference.empty()) continue;
      // An output that is all cancellation, or depends on the order of threads, proves nothing.
      ASSIGN_OR_RETURN(const Contents again, emulate(rough_, *step.rough));
      if (!step.comparison.Difference(again[i], want[i]).empty()) continue;
      return WithHint(
          Internal("the GPU differs from the emulator in output {}: {}", i, difference),
          "every earlier step agreed; `hloc inspect --html` shows what this one computes");
    }
    ++checked_steps_;
    return OkStatus();
  }

  StatusOr<Contents> Read(Spans spans) {
    Contents contents;
    for (const DeviceSpan& span : spans) {
      contents.emplace_back(span.bytes, '\0');
      if (span.bytes != 0) RETURN_IF_ERROR(gpu_->CopyToHost(contents.back(), span));
    }
    return contents;
  }

  const std::unique_ptr<Device> gpu_;
  Mirror exact_{{.worst_case = false}};
  // It errs as far as a GPU may, and its threads take other turns.
  Mirror rough_{{.seed = 2, .worst_case = true}};
  int64_t& checked_steps_;
};

}  // namespace

std::unique_ptr<Device> CheckAgainstEmulator(std::unique_ptr<Device> gpu, int64_t& checked_steps) {
  return std::make_unique<CheckedGpu>(std::move(gpu), checked_steps);
}

}  // namespace hlod
