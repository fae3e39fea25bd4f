// A generated kernel on a GPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "gpu/runtime/cuda/context.h"

namespace hlod::cuda {

// A launch's parameters, as the driver takes them.
class KernelArguments {
 public:
  KernelArguments(std::span<const DeviceSpan> inputs, std::span<const DeviceSpan> outputs,
                  std::span<const uint32_t> words);
  KernelArguments(const KernelArguments&) = delete;

  void** pointers() { return pointers_.data(); }

 private:
  // They lie side by side, since a kernel may declare all of them as one table.
  absl::InlinedVector<uint64_t, 16> addresses_;
  absl::InlinedVector<uint32_t, 16> words_;
  absl::InlinedVector<void*, 32> pointers_;
};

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

  std::span<const uint32_t> words() const { return words_; }
  // The same launch as a node of a graph. It points into `arguments`.
  KernelNode AsNode(KernelArguments& arguments) const;

 private:
  explicit KernelLaunch(const Context& context) : context_(context) {}

  Status LoadCode(const std::string& name, int sm, std::string_view ptx, std::string_view cubin);

  const Context& context_;
  Kernel code_;
  LaunchShape shape_;
  std::vector<uint32_t> words_;  // The arguments after the addresses.
  std::string why_ptx_;
  bool starts_early_ = false;
};

}  // namespace hlod::cuda
