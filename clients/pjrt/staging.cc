// Fills the ring's segments in turn, and waits before it reuses one.
#include "clients/pjrt/staging.h"

#include <algorithm>
#include <cstring>

#include "compiler/hlo/shape.h"

namespace hlod::pjrt {

Status Staging::Send(Device& device, DeviceSpan to, std::string_view from) {
  for (uint64_t sent = 0; sent < from.size();) {
    if (used_ == kSegmentBytes) RETURN_IF_ERROR(Advance(device));
    Segment& segment = ring_[current_];
    if (segment.memory == nullptr) {
      ASSIGN_OR_RETURN(segment.memory, device.AllocatePinned(kSegmentBytes));
    }
    const uint64_t bytes = std::min(from.size() - sent, kSegmentBytes - used_);
    char* const staged = segment.memory.get() + used_;
    std::memcpy(staged, from.data() + sent, bytes);
    used_ += RoundUp(bytes, kAllocationAlignment);
    RETURN_IF_ERROR(device.QueueCopyToDevice(to.Slice(sent, bytes), {staged, bytes}));
    sent += bytes;
  }
  return OkStatus();
}

Status Staging::Advance(Device& device) {
  ASSIGN_OR_RETURN(ring_[current_].emptied, device.Mark());
  const size_t next = (current_ + 1) % ring_.size();
  if (ring_[next].emptied != nullptr) RETURN_IF_ERROR(ring_[next].emptied->Await());
  current_ = next;
  used_ = 0;
  return OkStatus();
}

}  // namespace hlod::pjrt
