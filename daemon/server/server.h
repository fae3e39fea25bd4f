// The daemon from start to finish: accepts clients, keeps house, and drains when it is told to
// stop.
#pragma once

#include <optional>

#include "cache/remote/options.h"
#include "config/settings/settings.h"
#include "daemon/server/own_setup.h"
#include "support/status.h"

namespace hlod {

enum class StartedBy {
  kUser,    // Or by systemd, which is told apart by the socket that it passes.
  kClient,  // It exits when it is idle, or when a new version has been installed.
  // For one client, with no store. It inherits its socket, and exits when its standard input ends.
  kPrivateClient,
};

inline constexpr int kPrivateListener = 3;

// Returns once the daemon has stopped. The settings' paths are absolute and `workers` is positive.
Status RunServer(const Settings& settings, const OwnSetup& setup,
                 std::optional<RemoteOptions> remote, StartedBy started_by);

}  // namespace hlod
