// The device, shared among threads.
//
// All work goes to one stream, in the order in which the threads get their turns. So work needs no
// event to wait for its arguments, and memory may be reused as soon as its last use is queued.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "clients/pjrt/moment.h"
#include "gpu/runtime/cuda/cuda_device.h"

namespace hlod::pjrt {

class Queue {
 public:
  using Work = absl::FunctionRef<Status(Device&)>;

  // Each lasts as long as the process, since arrays may be dropped while that ends.
  static StatusOr<Queue*> OpenGpu();
  static Queue* OpenEmulator();

  // For what does not change: its name, its size.
  const Device& device() const { return *device_; }
  // The CUDA stream; null for the emulator.
  void* stream() const { return stream_; }
  Watcher& watcher() { return watcher_; }

  // Gives `work` the device to itself. Whoever holds Python's lock may be waiting for a turn, so
  // `work` must do all that can call Python inside Aside. That includes dropping a Storage.
  Status Use(Work work);
  // The same for work that queues something, and the moment at which that ends.
  StatusOr<Moment> Submit(Work work);
  // Within `work`: gives up the turn during `other`. Other work may be queued meanwhile.
  Status Aside(absl::FunctionRef<Status()> other);

  // The end of all that Submit has queued.
  Moment latest() const;

  // Has later work wait for what another CUDA stream holds now.
  StatusOr<Moment> Follow(void* other_stream);

  // Copies memory whose writing has ended, without waiting for later work.
  Status Read(std::span<char> to, DeviceSpan from);

 private:
  Queue(std::unique_ptr<Device> device, std::unique_ptr<Device> reader);

  std::mutex turn_;
  const std::unique_ptr<Device> device_;
  CudaDevice* const gpu_;  // The same, unless it is the emulator.
  void* const stream_;

  std::mutex reading_;
  const std::unique_ptr<Device> reader_;  // The same GPU with another stream.

  mutable std::mutex latest_mutex_;
  Moment latest_;

  Watcher watcher_;
};

}  // namespace hlod::pjrt
