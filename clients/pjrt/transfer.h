// Copies of arrays: from the host, to the host, and between the device's memories.
#pragma once

#include <memory>

#include "clients/pjrt/buffer.h"

namespace hlod::pjrt {

// In a turn on the queue. The two have one size, and at most one is pinned.
Status QueueCopy(Device& device, const Storage& to, const Storage& from);

// A copy of the buffer in device memory, in the layout of `shape`. It goes through the host.
StatusOr<std::shared_ptr<Storage>> Rearrange(const PJRT_Buffer& buffer, const Shape& shape);

void DefineTransfers(PJRT_Api& api);

}  // namespace hlod::pjrt
