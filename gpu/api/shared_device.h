// A Device that several threads and streams share, and that lasts as long as its programs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "gpu/runtime/cuda/cuda_device.h"
#include "hlod/hlod.h"

namespace hlod::api {

class SharedDevice {
 public:
  explicit SharedDevice(std::unique_ptr<Device> device);

  const std::string& name() const { return name_; }
  int sm() const { return device_->sm(); }

  void SetMechanism(bool Mechanisms::* mechanism, bool on);

  StatusOr<uint64_t> Allocate(uint64_t bytes);
  Status Free(uint64_t address);

  // Each of these gives `work` the device to itself.
  using Work = absl::FunctionRef<Status(Device&)>;
  // On the device's own stream, which is for loading.
  Status Use(Work work);
  Status OnStream(void* stream, Work work);
  // Runs share the libraries' handles and workspaces, so each comes after the one before, on
  // whatever stream. A stream that is `capturing` runs nothing yet, and is its owner's to order.
  Status Run(void* stream, absl::FunctionRef<Status(Device&, bool capturing)> work);
  // From within Run: lets go of the device while `work`, which is not the library's, is done.
  Status Aside(absl::FunctionRef<Status()> work);
  // On the device's own stream, once every run has ended. If they failed, `work` is still done.
  void AfterRuns(absl::FunctionRef<void()> work);

 private:
  const std::unique_ptr<Device> device_;
  CudaDevice* const gpu_;  // The same, unless it is the emulator.
  void* const own_stream_;
  const std::string name_;
  std::mutex mutex_;
  std::map<uint64_t, Allocation> allocations_;  // By address.
};

inline DeviceSpan SpanAt(const void* address, uint64_t bytes) {
  return {reinterpret_cast<uintptr_t>(address), bytes};
}

}  // namespace hlod::api

struct hlod_device {
  std::shared_ptr<hlod::api::SharedDevice> shared;
};
