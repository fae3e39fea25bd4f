// What every Device does unless it knows better, and allocations that free themselves.
#include "gpu/runtime/device.h"

#include <chrono>
#include <cstdlib>
#include <utility>

namespace hlod {
namespace {

class DirectPool : public MemoryPool {
 public:
  explicit DirectPool(Device& device) : device_(device) {}

  StatusOr<DeviceSpan> Allocate(uint64_t bytes) override { return device_.Allocate(bytes); }
  void Free(DeviceSpan allocation) override { device_.Free(allocation); }

 private:
  Device& device_;
};

}  // namespace

StatusOr<std::unique_ptr<MemoryPool>> Device::CreatePool() {
  return std::make_unique<DirectPool>(*this);
}

StatusOr<std::shared_ptr<char[]>> Device::AllocatePinned(uint64_t bytes) {
  void* start = nullptr;
  if (posix_memalign(&start, kAllocationAlignment, bytes) != 0) {
    return ResourceExhausted("cannot allocate {} bytes on the host", bytes);
  }
  return std::shared_ptr<char[]>(static_cast<char*>(start), std::free);
}

StatusOr<double> Device::Time(Work work) {
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(work());
  RETURN_IF_ERROR(Synchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Status Device::While(DeviceSpan predicate, Work body) {
  while (true) {
    ASSIGN_OR_RETURN(const uint8_t again, ReadScalar<uint8_t>(*this, predicate));
    if (again == 0) return OkStatus();
    RETURN_IF_ERROR(body());
  }
}

Status Device::Switch(DeviceSpan selector, int count, absl::FunctionRef<Status(int)> branch) {
  if (selector.bytes == 1) {
    ASSIGN_OR_RETURN(const uint8_t predicate, ReadScalar<uint8_t>(*this, selector));
    return branch(predicate != 0 ? 0 : 1);
  }
  ASSIGN_OR_RETURN(const int32_t index, ReadScalar<int32_t>(*this, selector));
  return branch(index >= 0 && index < count ? index : count - 1);
}

StatusOr<std::unique_ptr<Recording>> Device::Record(const Mechanisms& /*mechanisms*/,
                                                    Work /*work*/) {
  return Unimplemented("the {} has none", name());
}

StatusOr<Allocation> Allocation::Create(Device& device, uint64_t bytes) {
  Allocation allocation;
  if (bytes == 0) return allocation;
  ASSIGN_OR_RETURN(allocation.span_, device.Allocate(bytes));
  allocation.device_ = &device;
  return allocation;
}

Allocation& Allocation::operator=(Allocation&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(span_, other.span_);
  return *this;
}

Allocation::~Allocation() {
  if (device_ != nullptr) device_->Free(span_);
}

}  // namespace hlod
