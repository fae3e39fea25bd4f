// A Marker as a CUDA event, and a MemoryPool as one of the driver's.
#include "gpu/runtime/cuda/stream_order.h"

#include <atomic>
#include <chrono>
#include <limits>

namespace hlod::cuda {
namespace {

// A thread that sleeps on an event wakes late, which only a long wait makes up for.
constexpr std::chrono::microseconds kLongestSpin{200};

class Event : public Marker {
 public:
  explicit Event(const Context& context) : context_(context), api_(context.api) {}

  ~Event() override {
    const Context::Scope scope(context_);
    event_ = Owned();
  }

  Status Record() {
    const Context::Scope scope(context_);
    RETURN_IF_ERROR(api_.cuEventCreate(event_.Receive(api_.cuEventDestroy_v2),
                                       CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC));
    return api_.cuEventRecord(event_.get(), context_.stream);
  }

  bool IsReached() override {
    if (has_succeeded_) return true;
    const Context::Scope scope(context_);
    return !api_.cuEventQuery.Answers(CUDA_ERROR_NOT_READY, event_.get());
  }

  Status Await() override {
    if (has_succeeded_) return OkStatus();
    const auto patience = std::chrono::steady_clock::now() + kLongestSpin;
    while (!IsReached() && std::chrono::steady_clock::now() < patience) {
    }
    const Context::Scope scope(context_);
    RETURN_IF_ERROR(api_.cuEventSynchronize(event_.get()));
    has_succeeded_ = true;
    return OkStatus();
  }

  Status HoldUp(void* stream) override {
    const Context::Scope scope(context_);
    return api_.cuStreamWaitEvent(stream, event_.get(), 0);
  }

 private:
  const Context& context_;
  const DriverApi& api_;
  Owned event_;
  std::atomic<bool> has_succeeded_ = false;  // The many results of one run share an event.
};

// The GPU's default pool is left to the rest of the process, with the settings that it has.
class StreamPool : public MemoryPool {
 public:
  explicit StreamPool(const Context& context) : context_(context), api_(context.api) {}

  ~StreamPool() override {
    const Context::Scope scope(context_);
    pool_ = Owned();
  }

  Status Create() {
    const Context::Scope scope(context_);
    const PoolProperties properties{.ordinal = context_.ordinal};
    RETURN_IF_ERROR(api_.cuMemPoolCreate(pool_.Receive(api_.cuMemPoolDestroy), &properties));
    // Otherwise each wait for the device would unmap all that is free.
    uint64_t kept_bytes = std::numeric_limits<uint64_t>::max();
    return api_.cuMemPoolSetAttribute(pool_.get(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
  }

  StatusOr<DeviceSpan> Allocate(uint64_t bytes) override {
    const Context::Scope scope(context_);
    DeviceSpan span = {.bytes = bytes};
    RETURN_IF_ERROR(
        api_.cuMemAllocFromPoolAsync(&span.address, bytes, pool_.get(), context_.stream));
    return span;
  }

  void Free(DeviceSpan allocation) override {
    const Context::Scope scope(context_);
    api_.cuMemFreeAsync(allocation.address, context_.stream).IgnoreError();
  }

  // Memory counts as in use until the host has seen its freeing happen.
  Status Trim() override {
    const Context::Scope scope(context_);
    RETURN_IF_ERROR(api_.cuStreamSynchronize(context_.stream));
    return api_.cuMemPoolTrimTo(pool_.get(), 0);
  }

  std::optional<uint64_t> reserved_bytes() const override {
    const Context::Scope scope(context_);
    uint64_t bytes = 0;
    const Status status =
        api_.cuMemPoolGetAttribute(pool_.get(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return status.ok() ? std::optional(bytes) : std::nullopt;
  }

 private:
  const Context& context_;
  const DriverApi& api_;
  Owned pool_;
};

}  // namespace

StatusOr<std::unique_ptr<Marker>> RecordEvent(const Context& context) {
  auto event = std::make_unique<Event>(context);
  RETURN_IF_ERROR(event->Record());
  return event;
}

StatusOr<std::unique_ptr<MemoryPool>> CreateStreamPool(const Context& context) {
  auto pool = std::make_unique<StreamPool>(context);
  RETURN_IF_ERROR(pool->Create());
  return pool;
}

}  // namespace hlod::cuda
