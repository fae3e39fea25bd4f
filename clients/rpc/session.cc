// Repeats a call when the daemon is lost, busy, frozen or older, until its deadline.
#include "clients/rpc/session.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include <sys/socket.h>

#include "compiler/formats/common/limits.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/errors.h"
#include "daemon/protocol/requests.h"
#include "daemon/system/stopwatch.h"

namespace hlod {
namespace {

// Below this, sending a file is quicker than risking a second round trip.
constexpr size_t kSmallFile = 4 << 10;
constexpr int kMaxLostDaemons = 10;
constexpr double kDefaultDeadline = 600;
// After this much silence the daemon is asked whether it still lives, and given as long to say so.
constexpr double kPatienceSeconds = 20;
// The daemon enforces a deadline. This much later, the client does.
constexpr double kGraceSeconds = 5;

Packet MakeRequest(std::string_view method, Packet params) {
  params.json["raw"] = true;
  Packet request{.json = {{"jsonrpc", "2.0"}, {"id", 1}, {"method", method}},
                 .attachments = std::move(params.attachments)};
  request.json["params"] = std::move(params.json);
  return request;
}

std::optional<double> DeadlineOf(const Packet& params) {
  if (!params.json.contains("deadline")) return std::nullopt;
  return NumberOf(params.json, "deadline");
}

}  // namespace

StatusOr<Packet> Session::Call(std::string_view method, Packet params) {
  const Stopwatch stopwatch;
  const std::optional<double> deadline = DeadlineOf(params);
  int lost = 0;
  bool replaced = false;
  for (double pause = 0.005;; pause = std::min(2 * pause, 1.0)) {
    StatusOr<Packet> result = CallWithSetup(method, params);
    const Status& status = result.status();
    if (Is(status, RpcCode::kMethodNotFound) || Is(status, RpcCode::kInvalidParams)) {
      if (std::exchange(replaced, true)) return result;
      RETURN_IF_ERROR(ReplaceOlderDaemon(status));
      continue;
    }
    if (Is(status, RpcCode::kOtherSetup)) {
      endpoint_.Tolerate(status);
      continue;
    }
    if (Is(status, RpcCode::kInUse) && if_absent_ == IfAbsent::kStartOrDoAlone) {
      endpoint_.FallBack(status);
      channel_.reset();
      continue;
    }
    if (!absl::IsAborted(status)) return result;
    if (!channel_ && ++lost == kMaxLostDaemons) {
      return Unavailable("gave up after {} tries: {}", lost, Message(status));
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(pause));
    const double left = deadline.value_or(kDefaultDeadline) - stopwatch.seconds();
    if (left <= 0) return DeadlineExceeded("the deadline has passed: {}", Message(status));
    if (deadline) params.json["deadline"] = left;
  }
}

StatusOr<Packet> Session::CallWithModule(std::string_view method, Packet params,
                                         const std::string& file, const Bytes& module) {
  params.json["file"] = file;
  const bool digest_may_do = (method == "compile" || method == "evaluate") &&
                             params.attachments.empty() && !endpoint_.is_private();
  if (digest_may_do && module.size() > kSmallFile) {
    Packet by_digest = params;
    by_digest.json["sha256"] = Digest::Of(module.view()).Hex();
    StatusOr<Packet> result = Call(method, std::move(by_digest));
    if (!absl::IsNotFound(result.status())) return result;
  }
  params.json["module"] = params.Attach(module);
  return Call(method, std::move(params));
}

StatusOr<Bytes> Session::ReadModule(const std::string& path) {
  std::optional<int64_t> limit;
  return ReadBytes(path, [&](int64_t bytes) -> Status {
    if (bytes <= kLargeModuleBytes) return OkStatus();
    if (!limit) {
      ASSIGN_OR_RETURN(const Packet daemon, Call("ping"));
      limit = IntegerOf(daemon.json, "max_module_size");
    }
    return bytes > *limit ? formats::ModuleTooLarge(*limit) : OkStatus();
  });
}

// A command that would start no daemon is about whichever one there is.
StatusOr<Packet> Session::CallWithSetup(std::string_view method, Packet params) {
  RETURN_IF_ERROR(Open());
  if (if_absent_ != IfAbsent::kFail && !talks_to_private_ && !endpoint_.is_tolerant()) {
    if (setup_.is_null()) setup_ = endpoint_.ClientSetup();
    params.json["setup"] = setup_;
  }
  return CallOnce(method, params);
}

StatusOr<Packet> Session::CallOnce(std::string_view method, const Packet& params) {
  RETURN_IF_ERROR(Open());
  StatusOr<Packet> response = Exchange(method, params);
  if (!response.ok()) {
    channel_.reset();
    return response;
  }
  // An answer to no request in particular is the last on its connection.
  if (Member(response->json, "id").is_null()) channel_.reset();
  return DecodeAnswer(*std::move(response));
}

Status Session::Open() {
  if (stop_.stop_requested()) return Cancelled("the job was cancelled");
  if (channel_) return OkStatus();
  ASSIGN_OR_RETURN(Descriptor socket, endpoint_.Connect(if_absent_));
  const timeval timeout{.tv_sec = static_cast<time_t>(kPatienceSeconds)};
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  channel_.emplace(std::move(socket));
  talks_to_private_ = endpoint_.is_private();
  return OkStatus();
}

StatusOr<Packet> Session::Exchange(std::string_view method, const Packet& params) {
  // Hanging up ends the wait here, and the job in the daemon.
  const std::stop_callback hang_up(stop_, [&] { shutdown(channel_->socket(), SHUT_RDWR); });
  const std::optional<double> deadline = DeadlineOf(params);
  // A daemon that refuses a request halfway through has still said why.
  channel_->Send(MakeRequest(method, params));
  std::ranges::for_each(params.attachments, Evict);
  return AwaitResponse(deadline);
}

StatusOr<Packet> Session::AwaitResponse(std::optional<double> deadline) {
  const Stopwatch stopwatch;
  while (true) {
    const double left = deadline ? *deadline + kGraceSeconds - stopwatch.seconds() : INT32_MAX;
    StatusOr<Packet> response = channel_->Receive(std::clamp(left, 0.0, kPatienceSeconds));
    if (response.ok()) return response;
    if (!absl::IsDeadlineExceeded(response.status())) {
      return Busy("the daemon was lost: {}", Message(response.status()));
    }
    if (left <= kPatienceSeconds) return DeadlineExceeded("no answer came within the deadline");
    if (talks_to_private_ || DaemonAnswersOthers()) continue;
    Status frozen = Unavailable("the daemon on {} does not respond", endpoint_.socket());
    if (if_absent_ != IfAbsent::kStartOrDoAlone) return frozen;
    endpoint_.FallBack(frozen);
    return Busy("{}", Message(frozen));
  }
}

// One that is draining has no socket any more, and ends of itself.
bool Session::DaemonAnswersOthers() {
  StatusOr<Descriptor> socket = Connect(endpoint_.socket());
  if (!socket.ok()) return true;
  BlockingChannel probe(*std::move(socket));
  probe.Send(MakeRequest("ping", {}));
  return !absl::IsDeadlineExceeded(probe.Receive(kPatienceSeconds).status());
}

// Gives the refusal back if the daemon's age is not the reason for it.
Status Session::ReplaceOlderDaemon(const Status& refusal) {
  if (if_absent_ == IfAbsent::kFail) return refusal;
  const StatusOr<Packet> daemon = CallOnce("ping");
  if (absl::IsAborted(daemon.status())) return OkStatus();  // Another client was quicker.
  if (!daemon.ok() || IntegerOf(daemon->json, "protocol") >= kProtocolVersion) return refusal;
  const bool is_busy = IntegerOf(CallOnce("stats").value_or(Packet()).json, "busy_workers") > 0;
  if (is_busy || absl::IsPermissionDenied(CallOnce("stop").status())) {
    Status older = Unavailable("the daemon on {} is older than {}, and is {}", endpoint_.socket(),
                               endpoint_.client(), is_busy ? "in use" : "another user's");
    if (if_absent_ != IfAbsent::kStartOrDoAlone) return older;
    endpoint_.FallBack(older);
  } else {
    AwaitExit();
  }
  channel_.reset();
  return OkStatus();
}

void Session::AwaitExit() {
  constexpr double kLongestDrain = 120;
  if (channel_) channel_->Receive(kLongestDrain).IgnoreError();
  channel_.reset();
}

}  // namespace hlod
