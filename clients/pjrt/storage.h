// The memory behind arrays, and where it comes from.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "clients/pjrt/queue.h"

namespace hlod::pjrt {

enum class MemoryKind : uint8_t { kDevice, kPinnedHost };
inline constexpr std::string_view kMemoryKinds[] = {"device", "pinned_host"};
inline std::string_view Name(MemoryKind kind) { return kMemoryKinds[static_cast<int>(kind)]; }

class Allocator;

// Whoever queues work on it holds a share until Queue::Submit has returned. Any thread may drop the
// last share, and never waits for the device.
class Storage {
 public:
  // Without `release` it is device memory of the allocator's. That function is called once the
  // device is done with the memory.
  Storage(Allocator& allocator, MemoryKind kind, DeviceSpan span, std::function<void()> release)
      : allocator_(allocator), kind_(kind), span_(span), release_(std::move(release)) {}
  Storage(const Storage&) = delete;
  ~Storage();

  MemoryKind kind() const { return kind_; }
  DeviceSpan span() const { return span_; }
  void* pointer() const {
    return reinterpret_cast<void*>(span_.address);  // NOLINT(performance-no-int-to-ptr)
  }
  // Of pinned memory.
  std::span<char> bytes() const { return {static_cast<char*>(pointer()), span_.bytes}; }
  // Whether it is device memory that no other library owns.
  bool is_pooled() const { return release_ == nullptr; }

 private:
  Allocator& allocator_;
  const MemoryKind kind_;
  const DeviceSpan span_;
  std::function<void()> release_;
};

// Of device memory.
struct MemoryUse {
  int64_t bytes = 0;
  int64_t peak_bytes = 0;
  int64_t allocations = 0;  // So far.
  int64_t largest_bytes = 0;
};

// It must last as long as its queue.
class Allocator {
 public:
  Allocator(Queue& queue, std::unique_ptr<MemoryPool> pool)
      : queue_(queue), pool_(std::move(pool)) {}

  // These two take the device from the caller's turn on the queue.
  StatusOr<std::shared_ptr<Storage>> Allocate(Device& device, MemoryKind kind, uint64_t bytes);
  // For work that takes memory from the driver itself. If there is none, it gets a second try with
  // all that the pool can spare.
  Status MakingRoom(absl::FunctionRef<Status()> work);

  MemoryUse use() const;
  void ResetPeak();
  std::optional<uint64_t> reserved_bytes() const { return pool_->reserved_bytes(); }

 private:
  friend class Storage;

  StatusOr<DeviceSpan> Take(uint64_t bytes);
  void GiveBack(DeviceSpan span);
  void FreeRetired(bool spares_too);

  Queue& queue_;
  const std::unique_ptr<MemoryPool> pool_;

  mutable std::mutex mutex_;
  MemoryUse use_;
  // Small blocks by their size. Taking one costs far less than a call of the driver.
  absl::flat_hash_map<uint64_t, std::vector<uint64_t>> spares_;
  uint64_t spare_bytes_ = 0;
  // Given back, and on their way to the pool at the next turn that needs it.
  std::vector<DeviceSpan> retired_;
};

}  // namespace hlod::pjrt
