// Takes memory from the spares or the pool, gives it back, and counts it.
#include "clients/pjrt/storage.h"

#include <algorithm>
#include <utility>

#include "compiler/hlo/shape.h"
#include "gpu/runtime/footprint.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

constexpr uint64_t kLargestSpare = 256 << 10;
constexpr uint64_t kMaxSpareBytes = 64 << 20;

uint64_t Occupied(uint64_t bytes) { return RoundUp(bytes, kAllocationAlignment); }

}  // namespace

Storage::~Storage() {
  if (is_pooled()) {
    if (span_.bytes != 0) allocator_.GiveBack(span_);
    return;
  }
  Queue& queue = allocator_.queue_;
  queue.watcher().After(queue.latest(),
                        [release = std::move(release_)](const Status& /*outcome*/) { release(); });
}

StatusOr<std::shared_ptr<Storage>> Allocator::Allocate(Device& device, MemoryKind kind,
                                                       uint64_t bytes) {
  if (bytes == 0) return std::make_shared<Storage>(*this, kind, DeviceSpan(), nullptr);
  if (kind == MemoryKind::kDevice) {
    ASSIGN_OR_RETURN(const DeviceSpan span, Take(bytes));
    return std::make_shared<Storage>(*this, kind, span, nullptr);
  }
  ASSIGN_OR_RETURN(std::shared_ptr<char[]> pinned, device.AllocatePinned(bytes));
  const DeviceSpan span{reinterpret_cast<uintptr_t>(pinned.get()), bytes};
  return std::make_shared<Storage>(*this, kind, span, [pinned = std::move(pinned)] {});
}

StatusOr<DeviceSpan> Allocator::Take(uint64_t bytes) {
  DeviceSpan span{.bytes = bytes};
  std::unique_lock lock(mutex_);
  if (const auto spares = spares_.find(bytes); spares != spares_.end() && !spares->second.empty()) {
    span.address = spares->second.back();
    spares->second.pop_back();
    spare_bytes_ -= Occupied(bytes);
  } else {
    lock.unlock();
    FreeRetired(/*spares_too=*/false);
    const Status status = MakingRoom([&]() -> Status {
      ASSIGN_OR_RETURN(span, pool_->Allocate(bytes));
      return OkStatus();
    });
    lock.lock();
    if (absl::IsResourceExhausted(status)) {
      return WithHint(ResourceExhausted("out of memory: the {} has no room for {}, beside the {} "
                                        "that arrays take",
                                        queue_.device().name(), SizeForPeople(bytes),
                                        SizeForPeople(use_.bytes)),
                      "delete arrays, donate arguments, or use smaller batches");
    }
    RETURN_IF_ERROR(status);
  }
  use_.bytes += bytes;
  use_.peak_bytes = std::max(use_.peak_bytes, use_.bytes);
  use_.largest_bytes = std::max<int64_t>(use_.largest_bytes, bytes);
  ++use_.allocations;
  return span;
}

Status Allocator::MakingRoom(absl::FunctionRef<Status()> work) {
  if (Status status = work(); !absl::IsResourceExhausted(status)) return status;
  FreeRetired(/*spares_too=*/true);
  RETURN_IF_ERROR(pool_->Trim());
  return work();
}

void Allocator::GiveBack(DeviceSpan span) {
  const std::scoped_lock lock(mutex_);
  use_.bytes -= span.bytes;
  if (span.bytes > kLargestSpare) return retired_.push_back(span);
  spares_[span.bytes].push_back(span.address);
  spare_bytes_ += Occupied(span.bytes);
}

// Spares that pass their limit all go, so that sizes which never recur do not stay for ever.
void Allocator::FreeRetired(bool spares_too) {
  std::unique_lock lock(mutex_);
  std::vector<DeviceSpan> retired = std::exchange(retired_, {});
  if (spares_too || spare_bytes_ > kMaxSpareBytes) {
    for (const auto& [bytes, addresses] : std::exchange(spares_, {})) {
      for (const uint64_t address : addresses) retired.push_back({address, bytes});
    }
    spare_bytes_ = 0;
  }
  lock.unlock();
  for (const DeviceSpan& span : retired) pool_->Free(span);
}

MemoryUse Allocator::use() const {
  const std::scoped_lock lock(mutex_);
  return use_;
}

void Allocator::ResetPeak() {
  const std::scoped_lock lock(mutex_);
  use_ = {.bytes = use_.bytes, .peak_bytes = use_.bytes};
}

}  // namespace hlod::pjrt
