// Tells a server that is slow from one that has stalled, by the bytes that move.
#include "cache/remote/exchange.h"

#include <algorithm>
#include <cmath>

#include "cache/remote/entry.h"

namespace hlod {
namespace {

// A server that trickles fewer bytes than this is as good as silent.
constexpr int64_t kStepBytes = 64 << 10;
constexpr int64_t kMaxReceivedBytes = 2 * kMaxSharedBytes;
constexpr double kLongestWaitSeconds = 0.05;

}  // namespace

void Exchange::Sent(int64_t bytes) {
  traffic_.bytes_sent += bytes;
  Moved(bytes);
}

void Exchange::Received(int64_t bytes) {
  traffic_.bytes_received += bytes;
  Moved(bytes);
}

void Exchange::Moved(int64_t bytes) {
  bytes_since_step_ += bytes;
  if (bytes_since_step_ >= kStepBytes) Stepped();
}

void Exchange::Stepped() {
  last_step_ = Clock::now();
  bytes_since_step_ = 0;
}

StatusOr<int> Exchange::NextWait() const {
  if (abandoned_) return Cancelled("the daemon is stopping");
  if (traffic_.bytes_received > kMaxReceivedBytes) {
    return DataLoss("it sends more than any entry holds");
  }
  const Clock::time_point now = Clock::now();
  const auto since = [now](Clock::time_point then) {
    return std::chrono::duration<double>(now - then).count();
  };
  const double patience_left = limits_.patience_seconds - since(last_step_);
  if (patience_left <= 0) {
    return DeadlineExceeded("no answer came within {:g} s", limits_.patience_seconds);
  }
  if (since(start_) > limits_.total_seconds) {
    return DeadlineExceeded("its answers take too long");
  }
  return static_cast<int>(std::ceil(1000 * std::min(patience_left, kLongestWaitSeconds)));
}

}  // namespace hlod
