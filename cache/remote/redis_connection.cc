// Resolves, connects, sends and receives over a socket that never blocks.
#include "cache/remote/redis_connection.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <future>
#include <thread>

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

namespace hlod {
namespace {

using Addresses = StatusOr<std::vector<std::string>>;

Addresses AddressesOf(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &found); error != 0) {
    return Unavailable("cannot resolve its name: {}", gai_strerror(error));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> digits{};
    getnameinfo(each->ai_addr, each->ai_addrlen, digits.data(), digits.size(), nullptr, 0,
                NI_NUMERICHOST);
    addresses.emplace_back(digits.data());
  }
  freeaddrinfo(found);
  return addresses;
}

// The resolver has no timeout, so it gets a thread that can be left behind.
Addresses Resolve(const std::string& host, const Exchange& exchange) {
  std::packaged_task<Addresses(const std::string&)> task(AddressesOf);
  std::future<Addresses> addresses = task.get_future();
  std::thread(std::move(task), host).detach();
  while (true) {
    ASSIGN_OR_RETURN(const int wait, exchange.NextWait());
    if (addresses.wait_for(std::chrono::milliseconds(wait)) == std::future_status::ready) break;
  }
  return addresses.get();
}

// No command of ours is answered with an array, and hiredis would believe any length for one.
void RefuseArrays(redisReader& reader) {
  static redisReplyObjectFunctions functions = [&reader] {
    redisReplyObjectFunctions usual = *reader.fn;
    usual.createArray = [](const redisReadTask*, auto /*length*/) -> void* { return nullptr; };
    return usual;
  }();
  reader.fn = &functions;
}

StatusOr<std::string> Format(std::span<const RedisCommand> commands) {
  std::string all;
  for (const RedisCommand& command : commands) {
    std::vector<const char*> words;
    std::vector<size_t> sizes;
    for (const std::string_view word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    char* text = nullptr;
    const int64_t size = redisFormatCommandArgv(&text, words.size(), words.data(), sizes.data());
    if (size < 0) return ResourceExhausted("there is no memory for a command");
    all.append(text, size);
    redisFreeCommand(text);
  }
  return all;
}

RedisReply::Kind KindOf(const redisReply& reply) {
  switch (reply.type) {
    case REDIS_REPLY_NIL:
      return RedisReply::Kind::kNil;
    case REDIS_REPLY_STRING:
      return RedisReply::Kind::kString;
    case REDIS_REPLY_STATUS:
      return RedisReply::Kind::kStatus;
    case REDIS_REPLY_ERROR:
      return RedisReply::Kind::kError;
    default:
      return RedisReply::Kind::kOther;
  }
}

// After a send or a recv that failed.
Status LostUnlessBusy() {
  if (errno == EAGAIN || errno == EINTR) return OkStatus();
  return Unavailable("the connection was lost: {}", std::generic_category().message(errno));
}

}  // namespace

RedisConnection::RedisConnection(redisContext* context) : context_(context, redisFree) {}

StatusOr<RedisConnection> RedisConnection::Open(const std::string& host, int port,
                                                Exchange& exchange) {
  ASSIGN_OR_RETURN(const std::vector<std::string> addresses, Resolve(host, exchange));
  Status status = Unavailable("its name has no address");
  for (const std::string& address : addresses) {
    RedisConnection connection(redisConnectNonBlock(address.c_str(), port));
    status = connection.AwaitConnection(exchange);
    if (!status.ok()) continue;
    RefuseArrays(*connection.context_->reader);
    exchange.Stepped();
    return connection;
  }
  return status;
}

Status RedisConnection::AwaitConnection(Exchange& exchange) const {
  if (!context_) return ResourceExhausted("there is no memory for a connection");
  if (context_->err != 0) return Unavailable("cannot connect: {}", context_->errstr);
  RETURN_IF_ERROR(Await(POLLOUT, exchange).status());
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(context_->fd, SOL_SOCKET, SO_ERROR, &error, &size);
  return error == 0 ? OkStatus()
                    : Unavailable("cannot connect: {}", std::generic_category().message(error));
}

StatusOr<int> RedisConnection::Await(int events, const Exchange& exchange) const {
  pollfd socket{.fd = context_->fd, .events = static_cast<int16_t>(events)};
  while (true) {
    ASSIGN_OR_RETURN(const int wait, exchange.NextWait());
    if (poll(&socket, 1, wait) > 0) return socket.revents;
  }
}

StatusOr<std::vector<RedisReply>> RedisConnection::Call(std::span<const RedisCommand> commands,
                                                        Exchange& exchange) {
  ASSIGN_OR_RETURN(const std::string requests, Format(commands));
  exchange.Requested(std::ssize(commands));
  std::string_view unsent = requests;
  std::vector<RedisReply> replies;
  while (replies.size() < commands.size()) {
    ASSIGN_OR_RETURN(const int events, Await(unsent.empty() ? POLLIN : POLLIN | POLLOUT, exchange));
    RETURN_IF_ERROR(events == POLLOUT ? Send(unsent, exchange) : Receive(replies, exchange));
  }
  if (replies.size() > commands.size() || !unsent.empty()) {
    return DataLoss("it answers what was not asked");
  }
  return replies;
}

Status RedisConnection::Send(std::string_view& unsent, Exchange& exchange) const {
  const ssize_t count = send(context_->fd, unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (count < 0) return LostUnlessBusy();
  unsent.remove_prefix(count);
  exchange.Sent(count);
  return OkStatus();
}

Status RedisConnection::Receive(std::vector<RedisReply>& replies, Exchange& exchange) const {
  std::array<char, 64 << 10> buffer;
  const ssize_t count = recv(context_->fd, buffer.data(), buffer.size(), 0);
  if (count < 0) return LostUnlessBusy();
  if (count == 0) return Unavailable("it closed the connection");
  exchange.Received(count);
  redisReaderFeed(context_->reader, buffer.data(), count);  // If it fails, so does the next call.
  while (true) {
    void* object = nullptr;
    if (redisReaderGetReply(context_->reader, &object) != REDIS_OK) {
      return DataLoss("it does not speak Redis's protocol");
    }
    if (object == nullptr) return OkStatus();
    const auto& reply = *static_cast<const redisReply*>(object);
    replies.push_back({KindOf(reply), reply.len == 0 ? "" : std::string(reply.str, reply.len)});
    freeReplyObject(object);
    exchange.Stepped();
  }
}

}  // namespace hlod
