// The emulator's defaults from the environment, and a sampler of blocks.
#include "gpu/emulator/machine/options.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace hlod {

bool EnvironmentAsksFor(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

BlockSampler EvenlySpacedBlocks(int64_t count) {
  return [count](int64_t blocks) {
    std::vector<int64_t> chosen(std::min(count, blocks));
    for (size_t i = 1; i < chosen.size(); ++i) chosen[i] = i * (blocks - 1) / (chosen.size() - 1);
    return chosen;
  };
}

}  // namespace hlod
