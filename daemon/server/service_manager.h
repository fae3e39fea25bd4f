// systemd's side of a service: variables and datagrams that it documents as stable, spoken here so
// that the daemon starts where libsystemd is absent. Without systemd, these do nothing.
#pragma once

#include <optional>
#include <string_view>

#include "support/files.h"

namespace hlod {

// The socket that systemd passed, if it passed one. Only the first call gets it.
std::optional<Descriptor> ActivatedSocket();

// Sends a state, such as "READY=1".
void NotifyServiceManager(std::string_view state);

// How long systemd waits for each "WATCHDOG=1", if it does.
std::optional<double> WatchdogSeconds();

}  // namespace hlod
