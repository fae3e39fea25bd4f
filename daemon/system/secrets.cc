// Overwrites credentials where the kernel shows them.
#include "daemon/system/secrets.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace hlod {

std::vector<std::string> TakeArguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = 1; i < argc; ++i) {
    arguments.emplace_back(argv[i]);
    char* separator = std::strstr(argv[i], "://");
    char* at = separator == nullptr ? nullptr : std::strrchr(separator, '@');
    if (at != nullptr) std::fill(separator + 3, at, '*');
  }
  return arguments;
}

std::optional<std::string> TakeSecretVariable(const char* name) {
  char* place = std::getenv(name);
  if (place == nullptr) return std::nullopt;
  std::string value = place;
  std::fill_n(place, value.size(), '*');
  unsetenv(name);
  return value;
}

}  // namespace hlod
