// Finds the daemon, and starts one where there is none.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "config/command_line/remote_flags.h"
#include "daemon/protocol/json.h"
#include "daemon/system/sockets.h"
#include "support/status.h"

namespace hlod {

// What a client does when no daemon answers.
enum class IfAbsent {
  kFail,
  kStart,           // It concerns the daemon's cache.
  kStartOrDoAlone,  // It is a job, which a private daemon can do just as well.
};

// Any thread may use it.
class Endpoint {
 public:
  struct Options {
    std::string client = "hloc";  // Its name in messages.
    std::string socket;           // Empty for the default.
    bool no_daemon = false;
    RemoteFlags remote;  // For a private daemon.
    std::string
        program;  // The hlod to start. Empty for the one beside this program or on the PATH.
    std::string cuda_path;  // What that hlod gets as CUDA_PATH, unless it is empty.

    auto operator<=>(const Options&) const = default;
  };

  explicit Endpoint(const Options& options);
  ~Endpoint();

  const std::string& client() const { return options_.client; }
  const std::string& socket() const { return socket_; }
  // The setup of this process, with the hlod that it would start.
  Json ClientSetup() const;
  bool is_private() const;
  // Of the daemon that it has connected to. A private one's is abstract, and starts with a NUL.
  std::string address() const;

  // Busy means that a daemon died while starting, and that another try may succeed.
  StatusOr<Descriptor> Connect(IfAbsent if_absent);
  // From now on a private daemon does the work, since the shared one cannot.
  void FallBack(const Status& why);
  // From now on the shared daemon does the work, though it has another setup.
  void Tolerate(const Status& difference);
  bool is_tolerant() const { return is_tolerant_; }

 private:
  class PrivateDaemon;

  StatusOr<Descriptor> ConnectShared(bool may_start) const;
  void Warn(const Status& why, std::string_view consequence) const;

  const Options options_;
  const std::string socket_;
  std::atomic<bool> is_tolerant_ = false;
  mutable std::mutex mutex_;
  std::unique_ptr<PrivateDaemon> private_;
};

}  // namespace hlod
