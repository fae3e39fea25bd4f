// What a process can learn of its surroundings: its variables, its program and the accounts.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace hlod {

// A variable that is empty counts as unset.
std::optional<std::string> EnvironmentVariable(const char* name);

// The folders of the PATH.
std::vector<std::filesystem::path> ProgramFolders();

// The path of this program's file. Empty if the system does not say.
std::string OwnProgram();

struct Account {
  // Nothing if there is no such account. Without a name, it is that of this process.
  static std::optional<Account> Of(const std::string& name = "");

  uid_t user = 0;
  std::string home;
};

}  // namespace hlod
