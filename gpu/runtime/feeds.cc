// Queues of arrays in the host's memory.
#include "gpu/runtime/feeds.h"

#include <utility>

#include <absl/strings/escaping.h>

namespace hlod {

StatusOr<Literal> MemoryFeeds::Infeed(const std::string& queue, const Shape& /*shape*/) {
  std::deque<Literal>& arrays = infeed[queue];
  if (arrays.empty()) return InfeedExhausted(queue);
  Literal array = std::move(arrays.front());
  arrays.pop_front();
  return array;
}

Status MemoryFeeds::Outfeed(const std::string& queue, Literal array) {
  outfeed[queue].push_back(std::move(array));
  return OkStatus();
}

Status InfeedExhausted(const std::string& queue) {
  return FailedPrecondition("the infeed queue \"{}\" is exhausted", absl::CEscape(queue));
}

}  // namespace hlod
