// Reads the ways of launching from the environment.
#include "gpu/runtime/mechanisms.h"

#include <cstdlib>
#include <string>
#include <utility>

#include <absl/strings/escaping.h>

#include "support/diagnostic.h"

namespace hlod {

StatusOr<Mechanisms> Mechanisms::FromEnvironment() {
  Mechanisms mechanisms;
  for (const auto& [variable, on] : {std::pair{"HLOD_EARLY_LAUNCH", &mechanisms.early_launch},
                                     {"HLOD_CONDITIONAL_NODES", &mechanisms.conditional_nodes},
                                     {"HLOD_PARALLEL_BRANCHES", &mechanisms.parallel_branches},
                                     {"HLOD_PORTABLE_KERNELS", &mechanisms.portable_kernels}}) {
    const char* const found = std::getenv(variable);
    const std::string value = found != nullptr ? found : "";
    if (value.empty()) continue;
    if (value != "0" && value != "1") {
      return WithHint(InvalidArgument("{} is \"{}\"", variable, absl::CEscape(value)),
                      "set it to 1 or 0");
    }
    *on = value == "1";
  }
  return mechanisms;
}

MechanismCounts& MechanismCounts::operator+=(const MechanismCounts& other) {
  early_launches += other.early_launches;
  conditional_nodes += other.conditional_nodes;
  parallel_branches += other.parallel_branches;
  return *this;
}

}  // namespace hlod
