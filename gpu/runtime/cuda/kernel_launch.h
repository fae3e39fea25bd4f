// A generated kernel on a GPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "gpu/runtime/cuda/context.h"

namespace hlod::cuda {

// All of its functions, and its destructor, need the context to be current.
class KernelLaunch : public DeviceOperation {
 public:
  // As Device::LoadKernel.
  static StatusOr<std::unique_ptr<KernelLaunch>> Load(const Context& context,
                                                      const launch::Kernel& kernel, int sm,
                                                      std::string_view ptx, std::string_view cubin,
                                                      bool early_launch);

  Status Launch(std::span<const DeviceSpan> inputs, std::span<const DeviceSpan> outputs) override;
  std::string why_ptx() const override { return why_ptx_; }
  bool starts_early() const override { return starts_early_; }

  // The same launch as a node of a graph. Its parameters last only during the call of `use`.
  Status AsNode(std::span<const DeviceSpan> inputs, std::span<const DeviceSpan> outputs,
                absl::FunctionRef<Status(const KernelNode&)> use) const;

 private:
  explicit KernelLaunch(const Context& context) : context_(context) {}

  Status LoadCode(const std::string& name, int sm, std::string_view ptx, std::string_view cubin);

  const Context& context_;
  Kernel code_;
  LaunchShape shape_;
  std::vector<uint32_t> words_;  // The arguments after the addresses.
  std::vector<launch::TensorMap> tensor_maps_;
  std::string why_ptx_;
  bool starts_early_ = false;
};

}  // namespace hlod::cuda
