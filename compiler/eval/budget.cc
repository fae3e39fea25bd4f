// Counts bytes and work, and says which limit an evaluation has passed.
#include "compiler/eval/budget.h"

#include <algorithm>

#include "support/diagnostic.h"

namespace hlod::eval {
namespace {

constexpr double kWorkBetweenChecks = 1 << 15;
// Smaller arrays take less room than the instructions that make them, and go uncounted.
constexpr size_t kSmallestCounted = 128;

}  // namespace

Status Budget::SpendUninterrupted(double work) {
  work_ += work;
  return Check(work, kPlainRate);
}

Status Budget::Check(double upcoming_work, double rate) {
  const auto limit = static_cast<double>(limits_.work);
  RETURN_IF_ERROR(CheckTimeLeft(upcoming_work / rate));
  if (work_ > limit) {
    return ResourceExhausted("the evaluation exceeds its work limit of {} operations",
                             limits_.work);
  }
  next_check_ = std::min(work_ + kWorkBetweenChecks, limit);
  return OkStatus();
}

Status Budget::CheckClock() const { return CheckTimeLeft(0); }

Status Budget::CheckTimeLeft(double seconds) const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  if (elapsed.count() + seconds <= limits_.seconds) return OkStatus();
  return WithHint(
      ResourceExhausted("the evaluation exceeds its time limit of {} s", limits_.seconds),
      "raise the limit in the daemon's settings, or compile the module and run it on a device");
}

Status Budget::Fit(double bytes) const {
  const double needed = static_cast<double>(held_bytes_) + bytes;
  if (needed <= static_cast<double>(limits_.bytes)) return OkStatus();
  return WithHint(
      ResourceExhausted("the evaluation needs {:.0f} bytes, above its memory limit of {}", needed,
                        limits_.bytes),
      "raise the limit in the daemon's settings, or compile the module and run it on a device");
}

void Budget::Hold(const Literal& value) {
  for (const Literal& element : value.elements()) Hold(element);
  const std::string_view bytes = value.bytes();
  if (bytes.size() < kSmallestCounted) return;
  if (holders_[bytes.data()]++ == 0) held_bytes_ += std::ssize(bytes);
}

void Budget::Release(const Literal& value) {
  for (const Literal& element : value.elements()) Release(element);
  const std::string_view bytes = value.bytes();
  if (bytes.size() < kSmallestCounted) return;
  const auto holders = holders_.find(bytes.data());
  if (--holders->second > 0) return;
  holders_.erase(holders);
  held_bytes_ -= std::ssize(bytes);
}

}  // namespace hlod::eval
