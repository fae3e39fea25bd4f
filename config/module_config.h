// Everything besides the module and the target that selects a compiled program.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace hlod {

enum class Precision {
  kDefault,  // f32 products may use TF32, and kernels approximate functions and excess precision.
  kHighest,
};

struct ModuleConfig {
  // Minor-to-major orders by leaf number, as in argN.npy and outN.npy. A leaf that is not named
  // keeps the module's layout.
  std::map<int64_t, std::vector<int64_t>> parameter_layouts;
  std::map<int64_t, std::vector<int64_t>> result_layouts;
  bool profile = false;
  bool hybrid_result = false;
  int64_t replicas = 1;
  uint64_t seed = 0;  // Keys `rng`. Any seed but 0 bypasses every cache.
  Precision precision = Precision::kDefault;
  bool libraries = true;
  // The targets of custom calls that the program's caller will serve.
  std::set<std::string> handlers;

  bool operator==(const ModuleConfig&) const = default;
};

}  // namespace hlod
