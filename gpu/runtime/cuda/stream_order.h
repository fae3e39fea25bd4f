// What lets the host run ahead of a stream: events, and memory that comes and goes in its order.
#pragma once

#include <memory>

#include "gpu/runtime/cuda/context.h"

namespace hlod::cuda {

// At the end of the context's current stream.
StatusOr<std::unique_ptr<Marker>> RecordEvent(const Context& context);

// It follows the context's current stream, and keeps what is freed until it is trimmed.
StatusOr<std::unique_ptr<MemoryPool>> CreateStreamPool(const Context& context);

}  // namespace hlod::cuda
