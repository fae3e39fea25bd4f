// Sends the host's bytes to the device without waiting for the work that is queued there.
#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "gpu/runtime/device.h"

namespace hlod::pjrt {

// A copy from ordinary memory may wait for the stream, so the bytes pass through a ring of pinned
// memory. It is used in a turn on the queue.
class Staging {
 public:
  // `from` is done with when the call returns. It waits only if the ring is full.
  Status Send(Device& device, DeviceSpan to, std::string_view from);

 private:
  static constexpr uint64_t kSegmentBytes = 8 << 20;

  struct Segment {
    std::shared_ptr<char[]> memory;  // From its first use.
    std::unique_ptr<Marker> emptied;
  };

  Status Advance(Device& device);

  std::array<Segment, 16> ring_;
  size_t current_ = 0;
  uint64_t used_ = 0;  // Of the current segment.
};

}  // namespace hlod::pjrt
