// Measures elapsed time.
#pragma once

#include <chrono>
#include <cmath>

namespace hlod {

// Times are in milliseconds, rounded to a microsecond.
class Stopwatch {
 public:
  double ms() const {
    return std::round(std::chrono::duration<double, std::micro>(Clock::now() - start_).count()) /
           1000;
  }
  double seconds() const { return ms() / 1000; }

  // The time so far, and a fresh start.
  double Lap() {
    const double elapsed = ms();
    start_ = Clock::now();
    return elapsed;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace hlod
