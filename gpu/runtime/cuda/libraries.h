// Library calls on a GPU. Each library is loaded when a program first needs it.
#pragma once

#include <algorithm>
#include <memory>
#include <tuple>

#include "gpu/runtime/cuda/context.h"
#include "gpu/runtime/cuda/library_api.h"
#include "support/diagnostic.h"

namespace hlod::cuda {

// All of this, destructors included, needs the context to be current.
class Libraries {
 public:
  Libraries(Device& device, const Context& context) : device_(device), context_(context) {}

  Device& device() const { return device_; }
  int sm() const { return context_.sm; }
  Handle stream() const { return context_.stream; }

  void BeginProgram() { workspace_.reset(); }

  // At least this much memory, the same for all calls of a program. It moves while they are being
  // prepared, and goes with the last of them.
  StatusOr<std::shared_ptr<const Allocation>> SharedWorkspace(uint64_t bytes) {
    std::shared_ptr<Allocation> workspace = workspace_.lock();
    if (workspace == nullptr) workspace_ = workspace = std::make_shared<Allocation>();
    if (workspace->span().bytes < bytes) {
      ASSIGN_OR_RETURN(*workspace, Allocation::Create(device_, bytes));
    }
    return workspace;
  }

  template <typename Api>
  StatusOr<const Api*> Get() {
    auto& loaded = std::get<std::unique_ptr<Api>>(apis_);
    if (loaded != nullptr) return loaded.get();
    const StatusOr<NvidiaLibrary> library = NvidiaLibrary::Open(Api::kSpec, context_.cuda_13);
    RETURN_IF_ERROR(WithHint(library.status(),
                             "install it and add its folder to LD_LIBRARY_PATH, or compile the "
                             "module with --no-libraries"));
    std::unique_ptr<Api> api(new Api{*library});
    RETURN_IF_ERROR(api->Start());
    loaded = std::move(api);
    return loaded.get();
  }

 private:
  Device& device_;
  const Context& context_;
  std::weak_ptr<Allocation> workspace_;
  std::tuple<std::unique_ptr<CublasLtApi>, std::unique_ptr<CudnnApi>, std::unique_ptr<CufftApi>,
             std::unique_ptr<CublasApi>, std::unique_ptr<CusolverApi>, std::unique_ptr<CusparseApi>>
      apis_;
};

// The working memory of a product or a convolution: its step's buffer if that is large enough.
class Workspace {
 public:
  // A workspace must start at a multiple of 256 bytes, and a step's buffer need not.
  explicit Workspace(uint64_t step_bytes)
      : usable_bytes_(step_bytes - std::min(step_bytes, kAllocationAlignment)) {}

  uint64_t usable_bytes() const { return usable_bytes_; }

  Status Reserve(Libraries& libraries, uint64_t bytes) {
    if (bytes <= usable_bytes_) return OkStatus();
    ASSIGN_OR_RETURN(shared_, libraries.SharedWorkspace(bytes));
    return OkStatus();
  }

  DeviceSpan For(DeviceSpan step_buffer) const {
    if (shared_ != nullptr) return shared_->span();
    return step_buffer.Slice(-step_buffer.address % kAllocationAlignment, usable_bytes_);
  }

 private:
  const uint64_t usable_bytes_;
  std::shared_ptr<const Allocation> shared_;
};

// Each takes a call that LibrarySupports.
using Prepared = StatusOr<std::unique_ptr<DeviceOperation>>;
Prepared PrepareMatmul(Libraries& libraries, const launch::Matmul& matmul,
                       uint64_t workspace_bytes);
Prepared PrepareConvolution(Libraries& libraries, const launch::Convolution& convolution,
                            uint64_t workspace_bytes);
Prepared PrepareFft(Libraries& libraries, const launch::Fft& fft);
Prepared PrepareSolver(Libraries& libraries, const launch::Solver& solver);

}  // namespace hlod::cuda
