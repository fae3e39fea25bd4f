// A Device's memory, copies, kernels and timing as calls of the driver.
#include "gpu/runtime/cuda/cuda_device.h"

#include <optional>
#include <utility>

#include "compiler/launch/library_support.h"
#include "gpu/runtime/cuda/context.h"
#include "gpu/runtime/cuda/graph.h"
#include "gpu/runtime/cuda/kernel_launch.h"
#include "gpu/runtime/cuda/libraries.h"
#include "gpu/runtime/cuda/stream_order.h"

namespace hlod::cuda {
namespace {

using Spans = std::span<const DeviceSpan>;

// Launches and destroys an operation with the context current, or hands it to the recorder.
class ScopedOperation : public DeviceOperation {
 public:
  ScopedOperation(const Context& context, const GraphRecorder& recorder, Outline::Kind kind,
                  std::unique_ptr<DeviceOperation> operation)
      : context_(context), recorder_(recorder), kind_(kind), operation_(std::move(operation)) {}

  ~ScopedOperation() override {
    const Context::Scope scope(context_);
    operation_.reset();
  }

  Status Launch(Spans inputs, Spans outputs) override {
    if (Outline* outline = recorder_.outline()) {
      outline->Add({.kind = kind_, .operation = operation_.get()}, inputs, outputs);
      return OkStatus();
    }
    const Context::Scope scope(context_);
    return operation_->Launch(inputs, outputs);
  }

  std::string why_ptx() const override { return operation_->why_ptx(); }
  bool starts_early() const override { return operation_->starts_early(); }

 private:
  const Context& context_;
  const GraphRecorder& recorder_;
  const Outline::Kind kind_;
  std::unique_ptr<DeviceOperation> operation_;
};

class Gpu : public CudaDevice {
 public:
  Gpu(std::unique_ptr<Context> context, const Mechanisms& mechanisms)
      : context_(std::move(context)), api_(context_->api), mechanisms_(mechanisms) {
    held_.emplace(*this, *context_);
  }

  ~Gpu() override {
    const Context::Scope scope(*context_);
    held_.reset();
  }

  Status Start() {
    const Context::Scope scope(*context_);
    RETURN_IF_ERROR(api_.cuStreamCreate(held_->stream.Receive(api_.cuStreamDestroy_v2),
                                        CU_STREAM_NON_BLOCKING));
    context_->stream = held_->stream.get();
    RETURN_IF_ERROR(
        api_.cuEventCreate(held_->turn.Receive(api_.cuEventDestroy_v2), CU_EVENT_DISABLE_TIMING));
    RETURN_IF_ERROR(api_.cuEventCreate(held_->start.Receive(api_.cuEventDestroy_v2), 0));
    return api_.cuEventCreate(held_->stop.Receive(api_.cuEventDestroy_v2), 0);
  }

  std::string name() const override { return context_->name; }
  int sm() const override { return context_->sm; }
  uint64_t memory_bytes() const override { return context_->memory_bytes; }
  Mechanisms mechanisms() const override { return mechanisms_; }
  void set_mechanisms(const Mechanisms& mechanisms) override { mechanisms_ = mechanisms; }
  void UseStream(void* stream) override { context_->stream = stream; }
  void* stream() const override { return context_->stream; }

  StatusOr<bool> IsCapturing() override {
    const Context::Scope scope(*context_);
    int state = 0;
    RETURN_IF_ERROR(api_.cuStreamIsCapturing(context_->stream, &state));
    return state != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  Status InTurn(Work work) override {
    const Context::Scope scope(*context_);
    RETURN_IF_ERROR(api_.cuStreamWaitEvent(context_->stream, held_->turn.get(), 0));
    Status status = work();
    // Work that failed may have queued a part of itself.
    status.Update(api_.cuEventRecord(held_->turn.get(), context_->stream));
    return status;
  }

  StatusOr<DeviceSpan> Allocate(uint64_t bytes) override {
    const Context::Scope scope(*context_);
    DeviceSpan span = {.bytes = bytes};
    const Status status = api_.cuMemAlloc_v2(&span.address, bytes);
    if (status.ok()) return span;
    return ErrorMaker{status.code()}("cannot allocate {} bytes on the GPU: {}", bytes,
                                     Message(status));
  }

  void Free(DeviceSpan allocation) override {
    const Context::Scope scope(*context_);
    api_.cuMemFree_v2(allocation.address).IgnoreError();
  }

  StatusOr<std::unique_ptr<MemoryPool>> CreatePool() override {
    return CreateStreamPool(*context_);
  }
  StatusOr<std::unique_ptr<Marker>> Mark() override { return RecordEvent(*context_); }

  StatusOr<std::shared_ptr<char[]>> AllocatePinned(uint64_t bytes) override {
    const Context::Scope scope(*context_);
    void* start = nullptr;
    if (const Status status = api_.cuMemAllocHost_v2(&start, bytes); !status.ok()) {
      return ErrorMaker{status.code()}("cannot pin {} bytes on the host: {}", bytes,
                                       Message(status));
    }
    return std::shared_ptr<char[]>(static_cast<char*>(start), [this](char* pinned) {
      const Context::Scope scope(*context_);
      api_.cuMemFreeHost(pinned).IgnoreError();
    });
  }

  Status QueueCopyToDevice(DeviceSpan to, std::string_view from) override {
    const Context::Scope scope(*context_);
    return api_.cuMemcpyHtoDAsync_v2(to.address, from.data(), to.bytes, context_->stream);
  }

  Status QueueCopyToHost(std::span<char> to, DeviceSpan from) override {
    const Context::Scope scope(*context_);
    return api_.cuMemcpyDtoHAsync_v2(to.data(), from.address, from.bytes, context_->stream);
  }

  Status CopyToDevice(DeviceSpan to, std::string_view from) override {
    RETURN_IF_ERROR(QueueCopyToDevice(to, from));
    return Synchronize();
  }

  Status CopyToHost(std::span<char> to, DeviceSpan from) override {
    RETURN_IF_ERROR(QueueCopyToHost(to, from));
    return Synchronize();
  }

  Status Copy(DeviceSpan to, DeviceSpan from) override {
    if (Outline* outline = held_->recorder.outline()) {
      outline->Add({.kind = Outline::Kind::kCopy}, {&from, 1}, {&to, 1});
      return OkStatus();
    }
    const Context::Scope scope(*context_);
    return api_.cuMemcpyDtoDAsync_v2(to.address, from.address, to.bytes, context_->stream);
  }

  Status Fill(DeviceSpan to, uint8_t byte) override {
    const Context::Scope scope(*context_);
    return api_.cuMemsetD8Async(to.address, byte, to.bytes, context_->stream);
  }

  void BeginProgram() override { held_->libraries.BeginProgram(); }

  Prepared LoadKernel(const launch::Kernel& kernel, int sm, std::string_view ptx,
                      std::string_view cubin) override {
    const Context::Scope scope(*context_);
    return Scoped(KernelLaunch::Load(*context_, kernel, sm, ptx, cubin, mechanisms_.early_launch),
                  Outline::Kind::kKernel);
  }

  Prepared PrepareLibraryCall(const launch::LibraryCall& call, int sm,
                              uint64_t workspace_bytes) override {
    if (!LibrarySupports(call, sm)) {
      return InvalidArgument("{} does not support this call", LibraryCallName(call));
    }
    const Context::Scope scope(*context_);
    Libraries& libraries = held_->libraries;
    if (call.has_matmul()) return Scoped(PrepareMatmul(libraries, call.matmul(), workspace_bytes));
    if (call.has_convolution()) {
      return Scoped(PrepareConvolution(libraries, call.convolution(), workspace_bytes));
    }
    if (call.has_fft()) return Scoped(PrepareFft(libraries, call.fft()));
    return Scoped(PrepareSolver(libraries, call.solver()));
  }

  Status Synchronize() override {
    const Context::Scope scope(*context_);
    return api_.cuStreamSynchronize(context_->stream);
  }

  StatusOr<double> Time(Work work) override {
    const Context::Scope scope(*context_);
    RETURN_IF_ERROR(api_.cuEventRecord(held_->start.get(), context_->stream));
    RETURN_IF_ERROR(work());
    RETURN_IF_ERROR(api_.cuEventRecord(held_->stop.get(), context_->stream));
    RETURN_IF_ERROR(Synchronize());
    float milliseconds = 0;
    RETURN_IF_ERROR(api_.cuEventElapsedTime(&milliseconds, held_->start.get(), held_->stop.get()));
    return milliseconds / 1e3;
  }

  Status While(DeviceSpan predicate, Work body) override {
    if (Outline* outline = held_->recorder.outline()) return outline->While(predicate, body);
    return Device::While(predicate, body);
  }

  Status Switch(DeviceSpan selector, int count, absl::FunctionRef<Status(int)> branch) override {
    if (Outline* outline = held_->recorder.outline())
      return outline->Switch(selector, count, branch);
    return Device::Switch(selector, count, branch);
  }

  StatusOr<std::unique_ptr<Recording>> Record(const Mechanisms& mechanisms, Work work) override {
    const Context::Scope scope(*context_);
    return held_->recorder.Record(mechanisms, work);
  }

 private:
  // What must be destroyed with the context current.
  struct Held {
    Held(Device& device, Context& context) : recorder(context), libraries(device, context) {}

    Owned stream;
    Owned turn;
    Owned start;
    Owned stop;
    GraphRecorder recorder;
    Libraries libraries;
  };

  Prepared Scoped(Prepared operation, Outline::Kind kind = Outline::Kind::kLibraryCall) {
    RETURN_IF_ERROR(operation.status());
    return std::make_unique<ScopedOperation>(*context_, held_->recorder, kind,
                                             *std::move(operation));
  }

  std::unique_ptr<Context> context_;
  const DriverApi& api_;
  Mechanisms mechanisms_;
  std::optional<Held> held_;
};

}  // namespace
}  // namespace hlod::cuda

namespace hlod {

StatusOr<std::unique_ptr<CudaDevice>> CudaDevice::Open(int ordinal) {
  ASSIGN_OR_RETURN(std::unique_ptr<cuda::Context> context, cuda::Context::Open(ordinal));
  ASSIGN_OR_RETURN(const Mechanisms mechanisms, Mechanisms::FromEnvironment());
  auto gpu = std::make_unique<cuda::Gpu>(std::move(context), mechanisms);
  RETURN_IF_ERROR(gpu->Start());
  return gpu;
}

}  // namespace hlod
