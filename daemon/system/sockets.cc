// Connects and listens at paths of any length, and asks the kernel who is at the other end.
#include "daemon/system/sockets.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace hlod {
namespace {

using AddressCall = int (*)(int, const sockaddr*, socklen_t);

// Calls connect or bind on a new socket. A long path is reached through its open folder.
Descriptor SocketAt(std::string path, AddressCall call) {
  sockaddr_un address{.sun_family = AF_UNIX};
  Descriptor folder;
  if (path.size() >= sizeof address.sun_path) {
    const std::filesystem::path whole(path);
    folder = Descriptor(open(whole.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return {};
    path = fmt::format("/proc/self/fd/{}/{}", folder.get(), whole.filename().string());
  }
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  std::ranges::copy(path, address.sun_path);
  Descriptor result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!result || call(result.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return result;
}

}  // namespace

StatusOr<Descriptor> Connect(const std::string& path) {
  Descriptor socket = SocketAt(path, connect);
  if (socket) return socket;
  const bool absent = errno == ENOENT || errno == ECONNREFUSED;
  return SystemError("connect to " + path, absent ? NotFound : Unavailable);
}

StatusOr<Descriptor> Listen(const std::string& path) {
  Descriptor socket = SocketAt(path, bind);
  if (socket && listen(socket.get(), SOMAXCONN) == 0) return socket;
  return SystemError("listen on " + path);
}

StatusOr<std::pair<Descriptor, Descriptor>> SocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError("make a pair of sockets");
  }
  return std::pair(Descriptor(ends[0]), Descriptor(ends[1]));
}

StatusOr<Peer> PeerOf(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return SystemError("identify the other end of a socket");
  }
  Peer peer{.pid = credentials.pid, .user = credentials.uid};
  size = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // Fails, and gives the size.
  peer.groups.resize(size / sizeof(gid_t));
  if (size > 0 && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &size) != 0) {
    peer.groups.clear();
  }
  peer.groups.push_back(credentials.gid);
  return peer;
}

}  // namespace hlod
