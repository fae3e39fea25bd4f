// From flags, the environment and the settings file, in that order, to the remote cache's options.
#pragma once

#include <optional>

#include "cache/remote/options.h"
#include "config/command_line/remote_flags.h"
#include "config/settings/settings.h"
#include "support/status.h"

namespace hlod {

// Nothing if there is to be no remote. Secrets are taken out of the environment, so that workers
// do not inherit them: call this once, before there is another thread. Errors are InvalidArgument.
StatusOr<std::optional<RemoteOptions>> TakeRemoteOptions(const RemoteFlags& flags,
                                                         const Settings& settings);

}  // namespace hlod
