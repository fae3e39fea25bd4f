// Reads and writes when the socket is ready, and gives up on an end that stalls.
#include "daemon/async/channel.h"

#include <cerrno>

#include <unistd.h>

#include "daemon/protocol/errors.h"

namespace hlod {
namespace {

constexpr int64_t kAlwaysAcceptedBytes = 64 << 10;

Task<bool> Then(Task<> event, bool value) {
  co_await event;
  co_return value;
}

}  // namespace

Channel::Channel(EventLoop& loop, Descriptor socket, const ChannelLimits& limits)
    : loop_(loop),
      socket_(loop, std::move(socket)),
      stall_seconds_(limits.stall_seconds),
      budget_(limits.budget ? *limits.budget : unlimited_),
      reader_(std::make_shared<PacketReader>(limits.packet)) {}

Task<StatusOr<std::optional<Packet>>> Channel::Receive() {
  while (true) {
    auto next = co_await loop_.Compute(reader_->NextLineBytes(),
                                       [reader = reader_] { return reader->Next(); });
    const int64_t held = reader_->held_bytes();
    partial_packet_.Set(held);
    if (!next.ok() || next->has_value()) co_return next;
    if (ended_ && held == 0) co_return std::nullopt;
    if (ended_) co_return RpcError(RpcCode::kInvalidRequest, "the input ends inside an attachment");
    if (held > kAlwaysAcceptedBytes && budget_.exceeded()) {
      co_return Busy("the daemon holds as many bytes of requests and answers as it may");
    }
    CO_RETURN_IF_ERROR(co_await ReadMore());
  }
}

// Waits even if there is something to read, so that a flood leaves others their turns.
Task<Status> Channel::ReadMore() {
  if (reader_->held_bytes() == 0) {
    co_await socket_.Readable();
  } else if (!co_await Promptly(socket_.Readable())) {
    co_return DeadlineExceeded("the rest of a request did not come within {} s", stall_seconds_);
  }
  const std::span<char> room = reader_->Room();
  const ssize_t count = read(socket_.get(), room.data(), room.size());
  if (count > 0) {
    reader_->Filled(count);
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    reader_->FinishLine();
    ended_ = true;
  }
  co_return OkStatus();
}

Task<bool> Channel::Send(Outgoing outgoing) {
  while (outgoing.SendSome(socket_.get())) {
    if (outgoing.empty()) co_return true;
    if (!co_await Promptly(socket_.Writable())) break;
  }
  co_return false;
}

Task<bool> Channel::Promptly(Task<> event) {
  return Race(Then(std::move(event), true), Then(loop_.Sleep(stall_seconds_), false));
}

}  // namespace hlod
