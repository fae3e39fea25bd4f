// Claims the socket's path by a lock, and judges who connects.
#include "daemon/server/listener.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/system/places.h"
#include "daemon/system/stopwatch.h"
#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {

StatusOr<SocketClaim> SocketClaim::Make(const Settings& settings) {
  const std::string& path = settings.socket;
  std::error_code ignored;
  if (const auto file = std::filesystem::status(path, ignored); exists(file) && !is_socket(file)) {
    return Unavailable("{} exists and is not a socket", path);
  }
  RETURN_IF_ERROR(MakePrivateParents(path));
  constexpr double kShutdownSeconds = 15;
  const Stopwatch waiting;
  while (true) {
    ASSIGN_OR_RETURN(Descriptor lock, TryLockFile(path + ".lock"));
    // Even with the lock free, the socket may be one that systemd listens on.
    if (Connect(path).ok()) {
      return WithHint(Unavailable("a daemon is already listening on {}", path),
                      "`hloc stop` ends it");
    }
    if (lock) return SocketClaim(path, std::move(lock));
    if (waiting.seconds() > settings.drain_timeout + kShutdownSeconds) {
      return Unavailable("another daemon holds {}.lock, and does not answer", path);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

StatusOr<Descriptor> SocketClaim::Listen(std::optional<gid_t> group) {
  const std::string fresh = path_ + ".new";
  unlink(fresh.c_str());
  ASSIGN_OR_RETURN(Descriptor socket, hlod::Listen(fresh));
  if ((group && chown(fresh.c_str(), -1, *group) != 0) ||
      chmod(fresh.c_str(), group ? 0660 : 0600) != 0 || rename(fresh.c_str(), path_.c_str()) != 0) {
    Status error = SystemError("set up " + path_);
    unlink(fresh.c_str());
    return error;
  }
  socket_ = FileIdentity::Of(path_);
  return socket;
}

void SocketClaim::RemoveSocket() const {
  if (IsReachable()) unlink(path_.c_str());
}

StatusOr<std::optional<gid_t>> FindGroup(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  if (const auto id = ParseNumber<gid_t>(name)) return id;
  return InvalidArgument("the setting `group` names `{}`, and there is no such group", name);
}

Access AccessOf(const Peer& peer, uid_t owner, std::optional<gid_t> group) {
  if (peer.user == owner || peer.user == 0) return Access::kOwner;
  return group && std::ranges::count(peer.groups, *group) > 0 ? Access::kMember : Access::kNone;
}

}  // namespace hlod
