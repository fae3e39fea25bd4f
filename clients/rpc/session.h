// One connection to the daemon, one call at a time.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "clients/rpc/endpoint.h"
#include "clients/rpc/input_file.h"
#include "daemon/protocol/blocking_channel.h"
#include "daemon/protocol/packet.h"

namespace hlod {

class Session {
 public:
  // Another thread can cancel its calls through `stop`.
  Session(Endpoint& endpoint, IfAbsent if_absent, std::stop_token stop = {})
      : endpoint_(endpoint), if_absent_(if_absent), stop_(std::move(stop)) {}

  // `params.json` holds the parameters, and the packet that comes back holds the result. The call
  // is repeated if the daemon is lost, busy, too old or has another setup, with a new daemon where
  // that takes one.
  StatusOr<Packet> Call(std::string_view method, Packet params = {});
  // The same with a module's file. A large one is sent only if its digest is not enough.
  StatusOr<Packet> CallWithModule(std::string_view method, Packet params, const std::string& file,
                                  const Bytes& module);
  // Without repeating, for a call that builds on earlier ones over the same connection.
  StatusOr<Packet> CallOnce(std::string_view method, const Packet& params = {});

  // A module's file. One that is too large for the daemon is refused before it is read.
  StatusOr<Bytes> ReadModule(const std::string& path);

  // After `stop`: returns when the daemon's process is gone.
  void AwaitExit();

 private:
  Status Open();
  StatusOr<Packet> CallWithSetup(std::string_view method, Packet params);
  StatusOr<Packet> Exchange(std::string_view method, const Packet& params);
  StatusOr<Packet> AwaitResponse(std::optional<double> deadline);
  bool DaemonAnswersOthers();
  Status ReplaceOlderDaemon(const Status& refusal);

  Endpoint& endpoint_;
  IfAbsent if_absent_;
  std::stop_token stop_;
  std::optional<BlockingChannel> channel_;
  bool talks_to_private_ = false;
  Json setup_;  // Null until it is needed.
};

}  // namespace hlod
