// Connects to the shared daemon, elects the client that starts it, or runs a private one.
#include "clients/rpc/endpoint.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <thread>

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/toolkit_places.h"
#include "daemon/protocol/errors.h"
#include "daemon/system/places.h"
#include "daemon/system/setup.h"
#include "daemon/system/spawn.h"
#include "daemon/system/stopwatch.h"
#include "support/diagnostic.h"
#include "support/files.h"

namespace hlod {
namespace {

constexpr char kServiceAccount[] = "hlod";
// Long enough for a daemon that is stopping to finish its jobs first.
constexpr double kStartSeconds = 60;

using Options = Endpoint::Options;

std::string DaemonProgram(const Options& options) {
  if (!options.program.empty()) return options.program;
  std::error_code ignored;
  std::vector<std::string> folders =
      absl::StrSplit(EnvironmentVariable("PATH").value_or(""), ':', absl::SkipEmpty());
  folders.insert(folders.begin(),
                 std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path());
  for (const std::string& folder : folders) {
    if (std::string program = folder + "/hlod"; access(program.c_str(), X_OK) == 0) return program;
  }
  return "hlod";
}

Json SetupOf(const Options& options) {
  return SetupOfEnvironment(DaemonProgram(options), options.cuda_path);
}

SpawnOptions DaemonCommand(const Options& options, std::vector<std::string> arguments) {
  SpawnOptions command{.program = DaemonProgram(options), .arguments = std::move(arguments)};
  if (!options.cuda_path.empty()) command.variables[kCudaPathVariable] = options.cuda_path;
  return command;
}

// Whoever answers decides what code runs on this user's GPU.
Status CheckServer(const Descriptor& socket, const std::string& path) {
  ASSIGN_OR_RETURN(const Peer server, PeerOf(socket.get()));
  if (server.user == geteuid() || server.user == 0) return OkStatus();
  passwd entry{};
  passwd* account = nullptr;
  std::array<char, 4096> strings{};
  getpwnam_r(kServiceAccount, &entry, strings.data(), strings.size(), &account);
  if (account != nullptr && account->pw_uid == server.user) return OkStatus();
  return WithHint(Unavailable("{} is served by user {}, who is not trusted", path, server.user),
                  "a daemon must run as you, as root or as the account `hlod`");
}

// A daemon that this client has started, until it listens.
class StartingDaemon {
 public:
  static StatusOr<StartingDaemon> Start(const Options& options, const std::string& socket) {
    StartingDaemon daemon;
    daemon.log_ = socket + ".log";
    const Descriptor log(
        open(daemon.log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!log) return SystemError("open " + daemon.log_);
    daemon.log_start_ = lseek(log.get(), 0, SEEK_END);
    SpawnOptions command =
        DaemonCommand(options, {"hlod", "--on-demand", "--socket", socket, "--log", daemon.log_});
    command.descriptors = {kNullDevice, log.get(), log.get()};
    command.variables[kSetupVariable] = Dump(SetupOf(options));
    command.detach = true;
    ASSIGN_OR_RETURN(daemon.pid_, Spawn(command));
    return daemon;
  }

  // An error, with its last words, once it has ended.
  Status Check() const {
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) == 0) return OkStatus();
    if (WIFSIGNALED(status) || WEXITSTATUS(status) == 0) return Busy("hlod ended as it started");
    std::string words = ReadFile(log_).value_or("");
    words.erase(0, log_start_);
    if (words.ends_with('\n')) words.pop_back();
    return Unavailable("hlod did not start:\n{}", words);
  }

 private:
  pid_t pid_ = 0;
  std::string log_;
  size_t log_start_ = 0;
};

// Of many clients, the one that gets the lock starts a daemon, and all wait for the socket.
StatusOr<Descriptor> StartAndConnect(const Options& options, const std::string& socket) {
  RETURN_IF_ERROR(MakePrivateParents(socket));
  Descriptor election;
  std::optional<StartingDaemon> daemon;
  for (const Stopwatch waiting; waiting.seconds() < kStartSeconds;) {
    if (!election) {
      ASSIGN_OR_RETURN(election, TryLockFile(socket + ".start"));
    }
    // Asked before connecting: a daemon also ends when it finds another one listening.
    const Status health = daemon ? daemon->Check() : OkStatus();
    StatusOr<Descriptor> connection = Connect(socket);
    if (!absl::IsNotFound(connection.status())) return connection;
    RETURN_IF_ERROR(health);
    if (election && !daemon) {
      ASSIGN_OR_RETURN(daemon, StartingDaemon::Start(options, socket));
    }
    std::this_thread::sleep_for(
        std::chrono::duration<double, std::milli>(std::clamp(waiting.ms() / 10, 2.0, 100.0)));
  }
  return Unavailable("no daemon came up on {} within {} s", socket, kStartSeconds);
}

}  // namespace

// Listens on an address without a file, so that there is nothing to clean up and no folder needs to
// be writable.
class Endpoint::PrivateDaemon {
 public:
  explicit PrivateDaemon(const Options& options) : options_(options) {}

  ~PrivateDaemon() {
    lifeline_ = {};
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  StatusOr<Descriptor> Connect() {
    int status = 0;
    if (pid_ > 0 && waitpid(pid_, &status, WNOHANG) != 0) {
      pid_ = 0;
      if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        failure_ = Unavailable("hlod did not start");
    }
    RETURN_IF_ERROR(failure_);
    if (pid_ == 0) RETURN_IF_ERROR(Start());
    Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(socket.get(), address(), address_size_) != 0)
      return SystemError("reach hlod", Busy);
    RETURN_IF_ERROR(CheckServer(socket, "the private socket"));
    return socket;
  }

  std::string name() const {
    return {address_.sun_path, address_size_ - sizeof address_.sun_family};
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  Status Start() {
    const Descriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    address_size_ = sizeof address_;
    // Binding to no name has the kernel choose one.
    if (bind(listener.get(), address(), sizeof address_.sun_family) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0 ||
        getsockname(listener.get(), address(), &address_size_) != 0) {
      return SystemError("make a socket for a private daemon");
    }
    ASSIGN_OR_RETURN(auto ends, SocketPair());
    SpawnOptions daemon = DaemonCommand(options_, {"hlod", "--private"});
    daemon.descriptors = {ends.second.get(), kNullDevice, STDERR_FILENO, listener.get()};
    const RemoteFlags& remote = options_.remote;
    if (!remote.url.empty()) daemon.variables[kRemoteVariable] = remote.url;
    if (!remote.prefix.empty()) daemon.arguments.push_back("--remote-prefix=" + remote.prefix);
    if (remote.read_only) daemon.arguments.emplace_back("--remote-read-only");
    ASSIGN_OR_RETURN(pid_, Spawn(daemon));
    lifeline_ = std::move(ends.first);
    return OkStatus();
  }

  const Options& options_;
  pid_t pid_ = 0;
  Status failure_;
  Descriptor lifeline_;  // It exits when this closes, however this process ends.
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t address_size_ = 0;
};

Endpoint::Endpoint(const Options& options)
    : options_(options),
      socket_(ExpandHome(options.socket.empty() && !options.no_daemon ? DefaultSocket()
                                                                      : options.socket)),
      private_(options.no_daemon ? std::make_unique<PrivateDaemon>(options_) : nullptr) {}

Endpoint::~Endpoint() = default;

Json Endpoint::ClientSetup() const { return SetupOf(options_); }

bool Endpoint::is_private() const {
  const std::lock_guard lock(mutex_);
  return private_ != nullptr;
}

std::string Endpoint::address() const {
  const std::lock_guard lock(mutex_);
  return private_ ? private_->name() : socket_;
}

StatusOr<Descriptor> Endpoint::Connect(IfAbsent if_absent) {
  if (!is_private()) {
    StatusOr<Descriptor> socket = ConnectShared(if_absent != IfAbsent::kFail);
    // A sandbox may have no home to write to. Whoever names a socket wants that one.
    const bool may_fall_back = if_absent == IfAbsent::kStartOrDoAlone && options_.socket.empty();
    if (!absl::IsUnavailable(socket.status()) || !may_fall_back) return socket;
    FallBack(socket.status());
  }
  const std::lock_guard lock(mutex_);
  return private_->Connect();
}

StatusOr<Descriptor> Endpoint::ConnectShared(bool may_start) const {
  StatusOr<Descriptor> socket = hlod::Connect(socket_);
  if (absl::IsNotFound(socket.status())) {
    if (!may_start) return Unavailable("no daemon is listening on {}", socket_);
    socket = StartAndConnect(options_, socket_);
  }
  if (socket.ok()) RETURN_IF_ERROR(CheckServer(*socket, socket_));
  return socket;
}

void Endpoint::FallBack(const Status& why) {
  const std::lock_guard lock(mutex_);
  if (private_) return;
  Warn(why, "going on without the daemon and its cache");
  private_ = std::make_unique<PrivateDaemon>(options_);
}

void Endpoint::Tolerate(const Status& difference) {
  if (!is_tolerant_.exchange(true)) Warn(difference, "going on with it as it is");
}

void Endpoint::Warn(const Status& why, std::string_view consequence) const {
  const std::string advice = HintOf(why);
  const std::string hint = fmt::format("{}{}{}", consequence, advice.empty() ? "" : "; ", advice);
  const Status warning = WithHint(Status(why.code(), why.message()), hint);
  std::fputs((Render(warning, client(), "", "warning") + "\n").c_str(), stderr);
}

}  // namespace hlod
