// The C interface's infeed and outfeed queues.
#include "gpu/api/queues.h"

#include <algorithm>
#include <utility>

#include <absl/strings/escaping.h>

namespace hlod::api {

void Queues::Push(const std::string& queue, std::string_view bytes) {
  infeed_[queue].emplace_back(bytes);
}

StatusOr<size_t> Queues::NextSize(const std::string& queue) const {
  const auto found = outfeed_.find(queue);
  if (found == outfeed_.end() || found->second.empty()) {
    return NotFound("the outfeed queue \"{}\" is empty", absl::CEscape(queue));
  }
  return found->second.front().bytes().size();
}

Status Queues::Pop(const std::string& queue, std::span<char> to) {
  ASSIGN_OR_RETURN(const size_t bytes, NextSize(queue));
  if (to.size() < bytes) {
    return InvalidArgument("the next array has {} bytes, and there is room for {}", bytes,
                           to.size());
  }
  std::deque<Literal>& arrays = outfeed_[queue];
  std::ranges::copy(arrays.front().bytes(), to.begin());
  arrays.pop_front();
  return OkStatus();
}

// An item of the wrong size is dropped too, or it would block the queue for good.
StatusOr<Literal> Queues::Infeed(const std::string& queue, const Shape& shape) {
  std::deque<std::string>& items = infeed_[queue];
  if (items.empty()) return InfeedExhausted(queue);
  const std::string bytes = std::move(items.front());
  items.pop_front();
  if (bytes.size() != shape.byte_size()) {
    return InvalidArgument("the infeed queue \"{}\" gave {} bytes, and {} has {}",
                           absl::CEscape(queue), bytes.size(), ToString(shape), shape.byte_size());
  }
  return Literal::FromBytes(shape.type, shape.dims, bytes);
}

Status Queues::Outfeed(const std::string& queue, Literal array) {
  outfeed_[queue].push_back(std::move(array));
  return OkStatus();
}

}  // namespace hlod::api
