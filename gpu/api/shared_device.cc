// Opens devices for the C interface, and shares them among threads.
#include "gpu/api/shared_device.h"

#include <utility>

#include <absl/cleanup/cleanup.h>

namespace hlod::api {

SharedDevice::SharedDevice(std::unique_ptr<Device> device)
    : device_(std::move(device)),
      gpu_(dynamic_cast<CudaDevice*>(device_.get())),
      own_stream_(gpu_ == nullptr ? nullptr : gpu_->stream()),
      name_(device_->name()) {}

void SharedDevice::SetMechanism(bool Mechanisms::* mechanism, bool on) {
  if (gpu_ == nullptr) return;
  const std::scoped_lock lock(mutex_);
  Mechanisms mechanisms = gpu_->mechanisms();
  mechanisms.*mechanism = on;
  gpu_->set_mechanisms(mechanisms);
}

StatusOr<uint64_t> SharedDevice::Allocate(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  ASSIGN_OR_RETURN(Allocation allocation, Allocation::Create(*device_, bytes));
  const uint64_t address = allocation.span().address;
  if (bytes != 0) allocations_.emplace(address, std::move(allocation));
  return address;
}

Status SharedDevice::Free(uint64_t address) {
  bool freed = address == 0;
  if (!freed) AfterRuns([&] { freed = allocations_.erase(address) == 1; });
  if (freed) return OkStatus();
  return InvalidArgument("{:#x} is not an allocation of this device", address);
}

Status SharedDevice::Use(Work work) {
  const std::scoped_lock lock(mutex_);
  return work(*device_);
}

Status SharedDevice::OnStream(void* stream, Work work) {
  const std::scoped_lock lock(mutex_);
  if (gpu_ == nullptr) return work(*device_);
  const absl::Cleanup restore = [&] { gpu_->UseStream(own_stream_); };
  gpu_->UseStream(stream);
  return work(*device_);
}

Status SharedDevice::Run(void* stream, absl::FunctionRef<Status(Device&, bool capturing)> work) {
  return OnStream(stream, [&](Device& device) -> Status {
    if (gpu_ == nullptr) return work(device, /*capturing=*/false);
    ASSIGN_OR_RETURN(const bool capturing, gpu_->IsCapturing());
    if (capturing) return work(device, capturing);
    return gpu_->InTurn([&] { return work(device, capturing); });
  });
}

Status SharedDevice::Aside(absl::FunctionRef<Status()> work) {
  const auto unlocked = [&] {
    mutex_.unlock();
    const absl::Cleanup lock = [&] { mutex_.lock(); };
    return work();
  };
  if (gpu_ == nullptr) return unlocked();
  // Runs that come between follow the steps so far, and the rest follow those.
  const auto take_turn = [&] { return gpu_->InTurn([] { return OkStatus(); }); };
  RETURN_IF_ERROR(take_turn());
  void* const stream = gpu_->stream();
  gpu_->UseStream(own_stream_);
  Status status = unlocked();
  gpu_->UseStream(stream);
  status.Update(take_turn());
  return status;
}

void SharedDevice::AfterRuns(absl::FunctionRef<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (gpu_ != nullptr) gpu_->InTurn([&] { return gpu_->Synchronize(); }).IgnoreError();
  work();
}

}  // namespace hlod::api
