// Follows sd_listen_fds(3), sd_notify(3) and sd_watchdog_enabled(3).
#include "daemon/server/service_manager.h"

#include <cstddef>
#include <cstdlib>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/text.h"

namespace hlod {
namespace {

std::optional<int64_t> NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? ParseNumber<int64_t>(text) : std::nullopt;
}

}  // namespace

std::optional<Descriptor> ActivatedSocket() {
  constexpr int kFirstPassed = 3;
  const bool passed = NumberIn("LISTEN_PID") == getpid() && NumberIn("LISTEN_FDS") >= 1;
  for (const char* variable : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) unsetenv(variable);
  if (!passed || fcntl(kFirstPassed, F_SETFD, FD_CLOEXEC) != 0) return std::nullopt;
  return Descriptor(kFirstPassed);
}

void NotifyServiceManager(std::string_view state) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = variable != nullptr ? variable : "";
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';  // An abstract socket.
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

std::optional<double> WatchdogSeconds() {
  const int64_t microseconds = NumberIn("WATCHDOG_USEC").value_or(0);
  if (microseconds <= 0 || NumberIn("WATCHDOG_PID").value_or(getpid()) != getpid()) {
    return std::nullopt;
  }
  return microseconds / 1e6;
}

}  // namespace hlod
