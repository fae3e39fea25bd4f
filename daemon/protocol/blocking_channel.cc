// Sends and receives until a whole packet has passed.
#include "daemon/protocol/blocking_channel.h"

#include <algorithm>
#include <cerrno>
#include <climits>

#include <poll.h>
#include <unistd.h>

namespace hlod {
namespace {

bool BecomesReadable(int socket, double seconds) {
  pollfd watched{.fd = socket, .events = POLLIN};
  return poll(&watched, 1, static_cast<int>(std::min<double>(seconds * 1000, INT_MAX))) != 0;
}

}  // namespace

bool BlockingChannel::Send(Packet packet) {
  Outgoing outgoing(std::move(packet));
  while (!outgoing.empty()) {
    errno = 0;
    if (!outgoing.SendSome(socket_.get()) || errno == EAGAIN) return false;
  }
  return true;
}

StatusOr<Packet> BlockingChannel::Receive(std::optional<double> patience) {
  while (true) {
    ASSIGN_OR_RETURN(std::optional<Packet> packet, reader_.Next());
    if (packet) return *std::move(packet);
    if (patience && !BecomesReadable(socket_.get(), *patience)) {
      return DeadlineExceeded("no answer in {} s", *patience);
    }
    const std::span<char> room = reader_.Room();
    const ssize_t count = read(socket_.get(), room.data(), room.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return Unavailable("the connection was closed");
    reader_.Filled(count);
  }
}

}  // namespace hlod
