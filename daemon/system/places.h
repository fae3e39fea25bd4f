// Where the daemon's files are, unless a flag or a variable of hlod's own says otherwise.
#pragma once

#include <string>

#include "daemon/system/sockets.h"
#include "support/process.h"
#include "support/status.h"

namespace hlod {

// In a login session these follow the XDG rules. Outside one, as under Bazel, both are in ~/.hlod:
// that daemon has another socket, and a cache serves one daemon at a time.
std::string DefaultSocket();
std::string DefaultCacheDir();
std::string DefaultSettingsFile();

// A path that a user gave, with `~` expanded and no longer dependent on the working folder.
std::string AbsolutePath(const std::string& path);

// Creates the folders above `path` that are missing, for their owner alone.
Status MakePrivateParents(const std::string& path);

// Takes the exclusive lock on a file, which lasts until the descriptor is closed. The descriptor
// is empty if another process has the lock.
StatusOr<Descriptor> TryLockFile(const std::string& path);

}  // namespace hlod
