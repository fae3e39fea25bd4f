// Holds one evaluation to its limits on memory, time and work.
#pragma once

#include <chrono>
#include <cstdint>

#include <absl/container/flat_hash_map.h>

#include "compiler/eval/evaluator.h"
#include "compiler/hlo/literal.h"
#include "support/status.h"

namespace hlod::eval {

// Amounts are doubles, so that a product of sizes cannot overflow on its way here.
class Budget {
 public:
  explicit Budget(const EvalLimits& limits) : limits_(limits) {}

  // Counts work that is about to be done, and now and then looks at the clock.
  Status Spend(double work) {
    work_ += work;
    return work_ < next_check_ ? OkStatus() : Check(work, kFastestRate);
  }
  // The same for work that cannot be stopped once begun, and so must fit in the time that is left.
  Status SpendUninterrupted(double work);
  // For long loops whose work has been counted in advance.
  Status CheckClock() const;

  // Whether so many bytes may be allocated beside those that are held.
  Status Fit(double bytes) const;
  // Bytes that several held values share count once.
  void Hold(const Literal& value);
  void Release(const Literal& value);

 private:
  // Units of work a second: one that no core reaches, and one that plain loops do.
  static constexpr double kFastestRate = 1e12;
  static constexpr double kPlainRate = 2e9;

  Status Check(double upcoming_work, double rate);
  Status CheckTimeLeft(double seconds) const;

  EvalLimits limits_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double work_ = 0;
  double next_check_ = 0;
  int64_t held_bytes_ = 0;
  absl::flat_hash_map<const void*, int64_t> holders_;
};

}  // namespace hlod::eval
