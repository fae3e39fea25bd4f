// Asks the environment, /proc and the system's user database.
#include "support/process.h"

#include <array>
#include <cstdlib>

#include <pwd.h>
#include <unistd.h>

#include "support/ranges.h"
#include "support/text.h"

namespace hlod {

std::optional<std::string> EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::vector<std::filesystem::path> ProgramFolders() {
  const std::string folders = EnvironmentVariable("PATH").value_or("");
  return Mapped(Split(folders, ':'),
                [](std::string_view one) { return std::filesystem::path(one); });
}

std::string OwnProgram() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::optional<Account> Account::Of(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  if (name.empty()) {
    getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  } else {
    getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  }
  if (found == nullptr) return std::nullopt;
  return Account{found->pw_uid, found->pw_dir};
}

}  // namespace hlod
