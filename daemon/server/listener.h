// How a daemon comes by its socket, and who may use it.
#pragma once

#include <optional>
#include <string>

#include <sys/types.h>

#include "config/settings/settings.h"
#include "daemon/system/sockets.h"
#include "support/files.h"

namespace hlod {

// The right to listen at a path. Of all the daemons that start at once, one gets it.
class SocketClaim {
 public:
  // Fails if a daemon answers there. Waits for one that is on its way out.
  static StatusOr<SocketClaim> Make(const Settings& settings);

  // The socket replaces a stale one, and accepts connections from the moment that it appears.
  StatusOr<Descriptor> Listen(std::optional<gid_t> group);
  // Whether clients can still find the socket.
  bool IsReachable() const { return FileIdentity::Of(path_) == socket_; }
  void RemoveSocket() const;

 private:
  SocketClaim(std::string path, Descriptor lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  Descriptor lock_;
  std::optional<FileIdentity> socket_;
};

// Nothing for an empty name.
StatusOr<std::optional<gid_t>> FindGroup(const std::string& name);

enum class Access { kNone, kMember, kOwner };
Access AccessOf(const Peer& peer, uid_t owner, std::optional<gid_t> group);

}  // namespace hlod
