// What the executor needs of a GPU. CUDA and the PTX emulator both implement it.
//
// A device is one ordered queue of work, used by one thread at a time. Work may still be running
// when the call that queued it returns, so its failure may surface in a later call.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "compiler/launch/launch_plan.pb.h"
#include "gpu/runtime/mechanisms.h"
#include "support/status.h"

namespace hlod {

inline constexpr uint64_t kAllocationAlignment = 256;

// A range of device memory. An empty one may have any address.
struct DeviceSpan {
  uint64_t address = 0;
  uint64_t bytes = 0;

  DeviceSpan Slice(uint64_t offset, uint64_t size) const { return {address + offset, size}; }
  bool operator==(const DeviceSpan&) const = default;
};

// A kernel or a library call that is ready to run. It must not outlive its device.
class DeviceOperation {
 public:
  virtual ~DeviceOperation() = default;

  // A kernel's parameters are the addresses of the inputs and then the outputs. It may read all of
  // these spans, write the outputs, and touch nothing else. An output may overlap an input.
  virtual Status Launch(std::span<const DeviceSpan> inputs,
                        std::span<const DeviceSpan> outputs) = 0;

  // Of a kernel: why it did not come from its cubin, or empty if it did.
  virtual std::string why_ptx() const { return "the device runs only PTX"; }
  // Whether it is launched before the step before it has finished.
  virtual bool starts_early() const { return false; }
};

// Work that was queued once and can be queued again cheaply.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual Status Replay() = 0;
  // Takes on the addresses of `work`, which queues the same steps. A failure spoils the recording.
  virtual Status Update(absl::FunctionRef<Status()> work) = 0;
  // What one replay uses.
  virtual MechanismCounts counts() const = 0;
};

// A point in a device's queue. Any thread may use it at any time. It must not outlive its device.
class Marker {
 public:
  virtual ~Marker() = default;

  // Whether the work before it has ended, well or not.
  virtual bool IsReached() = 0;
  virtual Status Await() = 0;
  // Makes the work that is queued on another CUDA stream from now on wait for it.
  virtual Status HoldUp(void* stream) = 0;
};

// Memory that is taken and given back in the order of a device's queue, so that neither waits for
// the device: what is freed may still be used by the work that is queued. It is used as its device
// is, and must not outlive it.
class MemoryPool {
 public:
  virtual ~MemoryPool() = default;

  // As the device's.
  virtual StatusOr<DeviceSpan> Allocate(uint64_t bytes) = 0;
  virtual void Free(DeviceSpan allocation) = 0;
  // Waits for the device, and gives the free memory back to the rest of the machine.
  virtual Status Trim() { return OkStatus(); }
  // What it holds, in use or not, if it keeps what is freed. Any thread may ask at any time.
  virtual std::optional<uint64_t> reserved_bytes() const { return std::nullopt; }
};

class Device {
 public:
  using Work = absl::FunctionRef<Status()>;

  virtual ~Device() = default;

  virtual std::string name() const = 0;
  // The compute capability, times ten; 0 for a device that runs any.
  virtual int sm() const { return 0; }
  // All of its memory, whether free or not.
  virtual uint64_t memory_bytes() const { return std::numeric_limits<uint64_t>::max(); }
  // Those that a program which is loaded now will use.
  virtual Mechanisms mechanisms() const { return {}; }

  // The memory is undefined, and aligned to kAllocationAlignment. `bytes` is not 0.
  virtual StatusOr<DeviceSpan> Allocate(uint64_t bytes) = 0;
  virtual void Free(DeviceSpan allocation) = 0;

  // Both sides of a copy have the same size, which is not 0. The host's memory is done with when
  // the call returns.
  virtual Status CopyToDevice(DeviceSpan to, std::string_view from) = 0;
  virtual Status CopyToHost(std::span<char> to, DeviceSpan from) = 0;
  virtual Status Copy(DeviceSpan to, DeviceSpan from) = 0;
  virtual Status Fill(DeviceSpan to, uint8_t byte) = 0;
  // A hint that the contents are undefined from here on, so that reading them is a fault.
  virtual void Discard(DeviceSpan /*memory*/) {}

  // The operations that are made from here on are one program's, and may share memory.
  virtual void BeginProgram() {}
  // The code was compiled for `sm`, and `cubin` may be empty. The views end with the call.
  virtual StatusOr<std::unique_ptr<DeviceOperation>> LoadKernel(const launch::Kernel& kernel,
                                                                int sm, std::string_view ptx,
                                                                std::string_view cubin) = 0;
  // The call's buffers will be aligned to kLibraryAlignment, and its workspace, if it has one, will
  // have `workspace_bytes`.
  virtual StatusOr<std::unique_ptr<DeviceOperation>> PrepareLibraryCall(
      const launch::LibraryCall& call, int sm, uint64_t workspace_bytes) = 0;

  // Waits for everything that was queued.
  virtual Status Synchronize() { return OkStatus(); }

  // The rest have defaults that suit a device which finishes each piece of work at once.

  virtual StatusOr<std::unique_ptr<MemoryPool>> CreatePool();

  // Marks the end of what is queued. Null means that all of it has ended.
  virtual StatusOr<std::unique_ptr<Marker>> Mark() { return nullptr; }

  // Host memory that the device copies to and from by itself. It must not outlive the device, and
  // must outlive the copies.
  virtual StatusOr<std::shared_ptr<char[]>> AllocatePinned(uint64_t bytes);
  // These copies take such memory, and return once they are queued.
  virtual Status QueueCopyToDevice(DeviceSpan to, std::string_view from) {
    return CopyToDevice(to, from);
  }
  virtual Status QueueCopyToHost(std::span<char> to, DeviceSpan from) {
    return CopyToHost(to, from);
  }

  // Runs `work`, waits for it and returns the seconds that it took.
  virtual StatusOr<double> Time(Work work);

  // Repeats `body` for as long as the byte at `predicate` is not 0.
  virtual Status While(DeviceSpan predicate, Work body);

  // Runs one of `count` branches, chosen by `selector` as launch::Branch describes.
  virtual Status Switch(DeviceSpan selector, int count, absl::FunctionRef<Status(int)> branch);

  // Keeps what `work` queues instead of running it: launches, Copy, While and Switch. An error says
  // why the device cannot. None of the work runs either way.
  virtual StatusOr<std::unique_ptr<Recording>> Record(const Mechanisms& mechanisms, Work work);
};

// Device memory that is freed with its owner.
class Allocation {
 public:
  // Zero bytes take no memory.
  static StatusOr<Allocation> Create(Device& device, uint64_t bytes);

  Allocation() = default;
  Allocation(Allocation&& other) noexcept { *this = std::move(other); }
  Allocation& operator=(Allocation&& other) noexcept;
  ~Allocation();

  DeviceSpan span() const { return span_; }

 private:
  Device* device_ = nullptr;
  DeviceSpan span_;
};

// Reads one value, after the work that is queued.
template <typename T>
StatusOr<T> ReadScalar(Device& device, DeviceSpan from) {
  T value{};
  RETURN_IF_ERROR(
      device.CopyToHost({reinterpret_cast<char*>(&value), sizeof(T)}, from.Slice(0, sizeof(T))));
  return value;
}

}  // namespace hlod
