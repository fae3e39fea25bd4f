// Starts other programs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <sys/types.h>

#include "support/status.h"

namespace hlod {

inline constexpr int kNullDevice = -1;

struct SpawnOptions {
  std::string program;
  std::vector<std::string> arguments;  // The first is its name.
  // What become its descriptors 0, 1, 2 and so on. It inherits no other.
  std::vector<int> descriptors;
  std::map<std::string, std::string, std::less<>> variables;  // In place of any that it inherits.
  // Whether it gets a session of its own, and not only a process group. The kernel shares the
  // processors out among sessions, so niceness counts only within one.
  bool detach = false;
};

// Starts a process that takes nothing from its parent but the environment and the working folder:
// it has no blocked or ignored signals, no part in make's jobserver, and does not hear Ctrl-C.
StatusOr<pid_t> Spawn(const SpawnOptions& options);

}  // namespace hlod
