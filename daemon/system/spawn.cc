// posix_spawn, with descriptors, signals and variables set as in a fresh process.
#include "daemon/system/spawn.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <string_view>

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include "daemon/system/sockets.h"
#include "support/text.h"

namespace hlod {
namespace {

// These tie a process to its parent's make or to its parent's systemd unit.
constexpr std::string_view kNotInherited[] = {"MAKEFLAGS", "MFLAGS", "CARGO_MAKEFLAGS",
                                              "NOTIFY_SOCKET", "WATCHDOG_USEC"};

std::vector<std::string> ChildEnvironment(const SpawnOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (std::ranges::count(kNotInherited, name) == 0 && !options.variables.contains(name)) {
      entries.emplace_back(text);
    }
  }
  for (const auto& [name, value] : options.variables) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void CloseFrom(int first, posix_spawn_file_actions_t& actions) {
#if __GLIBC_PREREQ(2, 34)
  posix_spawn_file_actions_addclosefrom_np(&actions, first);
#else
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unlisted)) {
    const int number = ParseNumber<int>(entry.path().filename().native()).value_or(-1);
    if (number >= first) posix_spawn_file_actions_addclose(&actions, number);
  }
#endif
}

}  // namespace

StatusOr<pid_t> Spawn(const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Copies above the numbers being assigned, so that no assignment overwrites another's source.
  const int count = std::ssize(options.descriptors);
  std::vector<Descriptor> copies;
  for (int number = 0; number < count; ++number) {
    if (options.descriptors[number] == kNullDevice) {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    } else {
      copies.emplace_back(fcntl(options.descriptors[number], F_DUPFD_CLOEXEC, count));
      posix_spawn_file_actions_adddup2(&actions, copies.back().get(), number);
    }
  }
  CloseFrom(count, actions);

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  const int group = options.detach ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP;
  posix_spawnattr_setflags(&attributes, group | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error = posix_spawnp(&pid, options.program.c_str(), &actions, &attributes,
                                 NullTerminated(options.arguments).data(),
                                 NullTerminated(ChildEnvironment(options)).data());
  errno = error;
  if (error != 0) return SystemError("start " + options.program);
  return pid;
}

}  // namespace hlod
