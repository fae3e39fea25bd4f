// The XDG rules, private folders and lock files.
#include "daemon/system/places.h"

#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/files.h"

namespace hlod {

std::string DefaultSocket() {
  if (auto folder = EnvironmentVariable("XDG_RUNTIME_DIR")) return *folder + "/hlod.sock";
  return ExpandHome("~/.hlod/hlod.sock");
}

std::string DefaultCacheDir() {
  if (auto folder = EnvironmentVariable("XDG_CACHE_HOME")) return *folder + "/hlod";
  return ExpandHome(EnvironmentVariable("XDG_RUNTIME_DIR") ? "~/.cache/hlod" : "~/.hlod/cache");
}

std::string DefaultSettingsFile() {
  return ExpandHome(EnvironmentVariable("XDG_CONFIG_HOME").value_or("~/.config") +
                    "/hlod/hlod.toml");
}

std::string AbsolutePath(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::absolute(ExpandHome(path), ignored);
}

Status MakePrivateParents(const std::string& path) {
  std::filesystem::path folder;
  for (const auto& part : std::filesystem::path(path).parent_path()) {
    folder /= part;
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
      return SystemError("create " + folder.string());
    }
  }
  return OkStatus();
}

StatusOr<Descriptor> TryLockFile(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return SystemError("open " + path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) return Descriptor();
  return SystemError("lock " + path);
}

}  // namespace hlod
