// The end of a connection that clients and workers hold.
#pragma once

#include <optional>
#include <utility>

#include "daemon/protocol/packet.h"
#include "daemon/system/sockets.h"

namespace hlod {

// Packets over a blocking socket, for a process that has nothing else to do while it waits.
class BlockingChannel {
 public:
  explicit BlockingChannel(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }
  // False if the other end is gone, or takes nothing for as long as the socket's send timeout.
  bool Send(Packet packet);
  // Unavailable if the other end is gone; DeadlineExceeded if it is silent for `patience` seconds.
  StatusOr<Packet> Receive(std::optional<double> patience = std::nullopt);

 private:
  Descriptor socket_;
  PacketReader reader_;
};

}  // namespace hlod
