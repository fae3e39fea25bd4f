// Counts kernels, rounds times and names limits.
#include "compiler/launch/estimate.h"

#include <cmath>
#include <set>

namespace hlod {

int DistinctKernels(const launch::Plan& plan) {
  std::set<std::string_view> names;
  for (const launch::Kernel& kernel : plan.kernels()) names.insert(kernel.name());
  return std::ssize(names);
}

double RoundedUs(float us) { return std::round(100.0 * us) / 100; }

std::string_view LimitName(launch::Estimate::Limit limit) {
  constexpr std::string_view kNames[] = {"launches",     "memory",  "cache",  "instructions",
                                         "tensor cores", "atomics", "latency"};
  static_assert(std::size(kNames) == launch::Estimate::Limit_ARRAYSIZE);
  return launch::Estimate::Limit_IsValid(limit) ? kNames[limit] : "something else";
}

}  // namespace hlod
