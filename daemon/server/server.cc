// Opens the store and the socket, and runs the tasks that accept, keep house and stop.
#include "daemon/server/server.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cache/local_store.h"
#include "cache/remote/remote_cache.h"
#include "daemon/jobs/log.h"
#include "daemon/server/connection.h"
#include "daemon/server/listener.h"
#include "daemon/server/service_manager.h"
#include "daemon/system/places.h"
#include "support/process.h"

namespace hlod {
namespace {

constexpr double kHousekeepingSeconds = 3;

// Raises the limit on descriptors, and leaves some of them to the store and the workers.
int64_t ConnectionLimit(const Settings& settings) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(settings.max_connections, limit.rlim_cur / 2);
}

std::unique_ptr<RecordStore> OpenStore(const Settings& settings, StartedBy started_by) {
  if (started_by == StartedBy::kPrivateClient) return MakeNullStore();
  MakePrivateParents(settings.cache_dir + "/").IgnoreError();  // The store says what is wrong.
  return OpenLocalStore({.directory = settings.cache_dir,
                         .max_bytes = settings.max_cache_size,
                         .warn = [](std::string_view message) { LogWarning("{}", message); }});
}

std::unique_ptr<RemoteCache> OpenRemote(std::optional<RemoteOptions> options,
                                        StartedBy started_by) {
  if (!options) return nullptr;
  options->warn = [started_by](std::string_view message) {
    // A private daemon has no `stats` to show it in, and logs only errors.
    if (started_by == StartedBy::kPrivateClient)
      std::fputs(fmt::format("hlod: warning: {}\n", message).c_str(), stderr);
    LogWarning("{}", message);
  };
  return std::make_unique<RemoteCache>(*std::move(options));
}

// How the daemon is reached, and what follows from that.
struct Entrance {
  Descriptor socket;
  std::optional<SocketClaim> claim;  // Unless the socket was inherited.
  std::optional<gid_t> group;
  bool restarts_on_demand = false;
};

class Server {
 public:
  Server(JobContext& context, const OwnSetup& setup, Entrance& entrance)
      : context_(context),
        loop_(context.loop),
        entrance_(entrance),
        service_(context, setup, stop_),
        shared_{loop_, context.settings, service_, {.limit = context.settings.max_buffered_size}} {}

  Task<> Run(Signals& signals, StartedBy started_by);

 private:
  Task<> Accept();
  Task<> Attend(Descriptor socket);
  Task<> AllDone();
  Task<> KeepHouse();
  Task<> FeedWatchdog();
  Task<> StopWhenIdle();
  Task<> StopAfter(Task<> event, std::string reason);
  Task<> StopWithClient();
  bool WasUpgraded() const;

  JobContext& context_;
  EventLoop& loop_;
  Entrance& entrance_;
  const std::string executable_ = OwnProgram();
  Promise<std::string> stop_;
  Service service_;
  Connection::Shared shared_;
  std::set<Connection*> connections_;
  Stopwatch since_last_client_;
  Condition connection_closed_;
  TaskSet attendants_;
};

Task<> Server::Run(Signals& signals, StartedBy started_by) {
  const Task<> chores[] = {KeepHouse(), FeedWatchdog()};
  TaskSet serving;
  serving.Add(Accept());
  serving.Add(StopAfter(signals.Next(), "a signal asked for it"));
  if (entrance_.restarts_on_demand) serving.Add(StopWhenIdle());
  serving.Add(started_by == StartedBy::kPrivateClient ? StopWithClient()
                                                      : service_.warmer().WarmWhenIdle());
  NotifyServiceManager("READY=1");
  LogInfo("serving {} with {} workers", context_.settings.socket, context_.settings.workers);

  const std::string reason = co_await stop_;
  NotifyServiceManager("STOPPING=1");
  LogInfo("stopping, since {}", reason);
  if (entrance_.claim) entrance_.claim->RemoveSocket();
  serving.Clear();
  shared_.draining = true;
  for (Connection* connection : connections_) connection->CloseIfFinished();
  // A second signal cuts the wait short.
  const Promise<> over;
  const Task<> ends[] = {Forward(AllDone(), over), Forward(signals.Next(), over),
                         Forward(loop_.Sleep(context_.settings.drain_timeout), over)};
  co_await over;
  attendants_.Clear();
}

Task<> Server::Accept() {
  Socket listener(loop_, std::move(entrance_.socket));
  const int64_t limit = ConnectionLimit(context_.settings);
  while (true) {
    while (std::ssize(connections_) >= limit) co_await connection_closed_.Wait();
    co_await listener.Readable();
    // The client that is knocking tries again, and gets the new version.
    if (entrance_.restarts_on_demand && WasUpgraded()) break;
    Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket) {
      attendants_.Add(Attend(std::move(socket)));
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      LogError("{}", Message(SystemError("accept a connection")));
      co_await loop_.Sleep(1);
    }
  }
  stop_.Set("its executable has been replaced");
}

Task<> Server::Attend(Descriptor socket) {
  const StatusOr<Peer> peer = PeerOf(socket.get());
  const Access access = peer.ok() ? AccessOf(*peer, geteuid(), entrance_.group) : Access::kNone;
  if (access == Access::kNone) {
    LogWarning("refused a connection from user {}", peer.ok() ? peer->user : -1);
    EncodeAnswer(nullptr, PermissionDenied("this daemon serves only its user and its group"), false)
        .SendSome(socket.get());
    co_return;
  }
  Connection connection(shared_, std::move(socket), peer->user, access == Access::kOwner);
  connections_.insert(&connection);
  ++service_.traffic().connections;
  const absl::Cleanup leave = [&] {
    connections_.erase(&connection);
    --service_.traffic().connections;
    since_last_client_ = {};
    connection_closed_.Notify();
  };
  co_await connection.Run();
}

Task<> Server::AllDone() {
  while (!connections_.empty()) co_await connection_closed_.Wait();
  co_await context_.remote.Drain();
}

Task<> Server::KeepHouse() {
  while (true) {
    co_await loop_.Sleep(kHousekeepingSeconds);
    if (entrance_.claim && !entrance_.claim->IsReachable()) stop_.Set("its socket was removed");
    context_.pool.Rest();
    co_await context_.store.Change([](RecordStore& store) {
      store.Maintain();
      return malloc_trim(0);
    });
  }
}

// From the loop's own thread, so that a loop which is stuck is noticed.
Task<> Server::FeedWatchdog() {
  const std::optional<double> seconds = WatchdogSeconds();
  if (!seconds) co_return;
  while (true) {
    NotifyServiceManager("WATCHDOG=1");
    co_await loop_.Sleep(*seconds / 3);
  }
}

Task<> Server::StopWhenIdle() {
  const double timeout = context_.settings.idle_timeout;
  while (!connections_.empty() || since_last_client_.seconds() < timeout) {
    co_await loop_.Sleep(timeout - (connections_.empty() ? since_last_client_.seconds() : 0));
  }
  stop_.Set(fmt::format("no client has come for {:g} s", timeout));
}

Task<> Server::StopAfter(Task<> event, std::string reason) {
  co_await event;
  stop_.Set(reason);
}

Task<> Server::StopWithClient() {
  Socket lifeline(loop_, Descriptor(STDIN_FILENO));
  co_await StopAfter(lifeline.Hangup(), "its client has ended");
}

bool Server::WasUpgraded() const {
  const auto installed = FileIdentity::Of(executable_);
  return installed && installed != FileIdentity::Of("/proc/self/exe");
}

StatusOr<Entrance> FindEntrance(const Settings& settings, StartedBy started_by) {
  if (started_by == StartedBy::kPrivateClient) return Entrance{Descriptor(kPrivateListener)};
  Entrance entrance{.restarts_on_demand = started_by == StartedBy::kClient};
  ASSIGN_OR_RETURN(entrance.group, FindGroup(settings.group));
  if (auto activated = ActivatedSocket()) {
    entrance.socket = *std::move(activated);
    entrance.restarts_on_demand = true;
  } else {
    ASSIGN_OR_RETURN(entrance.claim, SocketClaim::Make(settings));
  }
  return entrance;
}

}  // namespace

Status RunServer(const Settings& settings, const OwnSetup& setup,
                 std::optional<RemoteOptions> remote, StartedBy started_by) {
  // A closed log or a limit on file sizes is an error to handle, not the end.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // The claim is given up last, so the next daemon finds the store unlocked.
  ASSIGN_OR_RETURN(Entrance entrance, FindEntrance(settings, started_by));
  EventLoop loop;
  Signals signals(loop, {SIGTERM, SIGINT, SIGHUP});
  if (entrance.claim) {
    ASSIGN_OR_RETURN(entrance.socket, entrance.claim->Listen(entrance.group));
  }
  const std::unique_ptr<RecordStore> store = OpenStore(settings, started_by);
  const std::unique_ptr<RemoteCache> remote_cache = OpenRemote(std::move(remote), started_by);
  const bool warm = started_by != StartedBy::kPrivateClient;
  JobContext context(loop, settings, *store, remote_cache.get(), warm);
  // Known in advance, so that no hit has to wait for a worker to tell it.
  const auto toolchain = warm ? context.machine.Toolchain() : Task<StatusOr<Finding>>();
  Server server(context, setup, entrance);
  loop.Run(server.Run(signals, started_by));
  return OkStatus();
}

}  // namespace hlod
