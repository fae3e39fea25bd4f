// Turns a call's spans into buffers, and lets go of the device while its handler runs.
#include "gpu/api/caller_handlers.h"

#include <vector>

#include "gpu/api/error.h"

namespace hlod::api {
namespace {

std::vector<hlod_buffer> BuffersOf(std::span<const DeviceSpan> spans) {
  std::vector<hlod_buffer> buffers;
  for (const DeviceSpan& span : spans) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    buffers.push_back({.data = reinterpret_cast<void*>(span.address), .bytes = span.bytes});
  }
  return buffers;
}

}  // namespace

Status CallerHandlers::Check() const {
  for (const hlod_call& call : signature_.calls()) {
    if (!handlers_.contains(call.target)) return NoHandler(call.target);
  }
  return OkStatus();
}

Status CallerHandlers::Call(const launch::Call& call, std::span<const DeviceSpan> operands,
                            std::span<const DeviceSpan> results) {
  const hlod_call& described = signature_.Describe(call);
  const CallerHandler handler = handlers_.at(described.target);
  return device_.Aside([&] {
    return ToStatus(handler.function(handler.context, &described, BuffersOf(operands).data(),
                                     BuffersOf(results).data(), stream_));
  });
}

}  // namespace hlod::api
