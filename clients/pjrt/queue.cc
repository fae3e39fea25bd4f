// Turns on the device, each ending with a marker.
#include "clients/pjrt/queue.h"

#include <utility>

#include <absl/cleanup/cleanup.h>

#include "gpu/emulator/emulator.h"

namespace hlod::pjrt {

Queue::Queue(std::unique_ptr<Device> device, std::unique_ptr<Device> reader)
    : device_(std::move(device)),
      gpu_(dynamic_cast<CudaDevice*>(device_.get())),
      stream_(gpu_ != nullptr ? gpu_->stream() : nullptr),
      reader_(std::move(reader)) {}

StatusOr<Queue*> Queue::OpenGpu() {
  ASSIGN_OR_RETURN(std::unique_ptr<Device> device, CudaDevice::Open());
  ASSIGN_OR_RETURN(std::unique_ptr<Device> reader, CudaDevice::Open());
  return new Queue(std::move(device), std::move(reader));
}

Queue* Queue::OpenEmulator() { return new Queue(CreateEmulator(), nullptr); }

Status Queue::Use(Work work) {
  const std::scoped_lock lock(turn_);
  return work(*device_);
}

StatusOr<Moment> Queue::Submit(Work work) {
  const std::scoped_lock lock(turn_);
  Status status = work(*device_);
  // Work that failed may have queued a part of itself.
  StatusOr<std::unique_ptr<Marker>> marker = device_->Mark();
  status.Update(marker.status());
  const std::scoped_lock latest_lock(latest_mutex_);
  if (marker.ok()) latest_ = {latest_.number + 1, *std::move(marker)};
  RETURN_IF_ERROR(status);
  return latest_;
}

Status Queue::Aside(absl::FunctionRef<Status()> other) {
  turn_.unlock();
  const absl::Cleanup resume = [this] { turn_.lock(); };
  return other();
}

Moment Queue::latest() const {
  const std::scoped_lock lock(latest_mutex_);
  return latest_;
}

StatusOr<Moment> Queue::Follow(void* other_stream) {
  return Submit([&](Device& /*device*/) -> Status {
    if (gpu_ == nullptr || other_stream == stream_) return OkStatus();
    const absl::Cleanup restore = [this] { gpu_->UseStream(stream_); };
    gpu_->UseStream(other_stream);
    ASSIGN_OR_RETURN(const std::unique_ptr<Marker> theirs, gpu_->Mark());
    return theirs->HoldUp(stream_);
  });
}

Status Queue::Read(std::span<char> to, DeviceSpan from) {
  if (reader_ == nullptr) return Use([&](Device& device) { return device.CopyToHost(to, from); });
  const std::scoped_lock lock(reading_);
  return reader_->CopyToHost(to, from);
}

}  // namespace hlod::pjrt
