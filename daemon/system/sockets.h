// Unix sockets.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <sys/types.h>

#include "support/files.h"

namespace hlod {

// Paths may be longer than a sockaddr_un holds. Connect gives NotFound if nothing listens there.
StatusOr<Descriptor> Connect(const std::string& path);
StatusOr<Descriptor> Listen(const std::string& path);
StatusOr<std::pair<Descriptor, Descriptor>> SocketPair();

// Who is at the other end, as the kernel tells it.
struct Peer {
  pid_t pid = 0;
  uid_t user = 0;
  std::vector<gid_t> groups;
};
StatusOr<Peer> PeerOf(int socket);

}  // namespace hlod
