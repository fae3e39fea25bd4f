// Frames packets for sending, and gathers them from the pieces that arrive.
#include "daemon/protocol/packet.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>

#include <sys/socket.h>

#include "daemon/protocol/errors.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

constexpr size_t kSmallestBuffer = 8 << 10;
constexpr size_t kLargestIdleBuffer = 64 << 10;

std::vector<Bytes> Encode(Packet packet) {
  for (const Bytes& bytes : packet.attachments) packet.json["attachments"].push_back(bytes.size());
  packet.attachments.insert(packet.attachments.begin(), Bytes(Dump(packet.json) + "\n"));
  return std::move(packet.attachments);
}

StatusOr<size_t> TotalBytes(const Json& sizes, uint64_t limit) {
  if (!sizes.is_array() || !std::ranges::all_of(sizes, &Json::is_number_unsigned)) {
    return RpcError(RpcCode::kInvalidRequest, "`attachments` must be a list of sizes");
  }
  uint64_t total = 0;
  for (const Json& size : sizes) {
    if (size.get<uint64_t>() > limit - total) {
      return WithHint(ResourceExhausted("the request is over the limit of {} bytes", limit),
                      "the daemon's setting `max_buffered_size` raises it");
    }
    total += size.get<uint64_t>();
  }
  return total;
}

// The memory is left untouched, so that it costs something only as the bytes arrive.
StatusOr<std::span<char>> Reserve(const Json& sizes, size_t total,
                                  std::vector<Bytes>& attachments) {
  const std::shared_ptr<char[]> memory(new (std::nothrow) char[total]);
  if (!memory) return ResourceExhausted("no memory for {} bytes of attachments", total);
  const char* start = memory.get();
  for (const size_t size : sizes) {
    attachments.emplace_back(std::string_view(start, size), memory);
    start += size;
  }
  return std::span(memory.get(), total);
}

}  // namespace

Json Packet::Attach(Bytes bytes) {
  attachments.push_back(std::move(bytes));
  return {{"attachment", attachments.size() - 1}};
}

std::optional<Bytes> Packet::Attached(const Json& reference) const {
  const Json& index = Member(reference, "attachment");
  if (!index.is_number_unsigned() || index.get<size_t>() >= attachments.size()) return std::nullopt;
  return attachments[index.get<size_t>()];
}

Outgoing::Outgoing(Packet packet) : Outgoing(Encode(std::move(packet))) {}

Outgoing::Outgoing(std::vector<Bytes> pieces) : pieces_(pieces.begin(), pieces.end()) {}

bool Outgoing::SendSome(int socket) {
  std::array<iovec, 64> parts;
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = std::min(parts.size(), pieces_.size())};
  for (size_t i = 0; i < header.msg_iovlen; ++i) {
    parts[i] = {const_cast<char*>(pieces_[i].view().data()), pieces_[i].size()};
  }
  const ssize_t sent = sendmsg(socket, &header, MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN || errno == EINTR;
  Advance(sent);
  return true;
}

void Outgoing::Advance(size_t sent) {
  while (!pieces_.empty() && pieces_.front().size() <= sent) {
    sent -= pieces_.front().size();
    pieces_.pop_front();
  }
  if (sent > 0) pieces_.front() = pieces_.front().Slice(sent, std::string_view::npos);
}

StatusOr<std::optional<Packet>> PacketReader::Next() {
  while (!pending_) {
    const size_t line_bytes = NextLineBytes();
    if (scanned_ - begin_ > limits_.line_bytes) {
      return WithHint(ResourceExhausted("a line is over the limit of {} bytes", limits_.line_bytes),
                      "send the module as an attachment, or raise the setting `max_line_size`");
    }
    if (line_bytes == 0) return std::nullopt;
    const std::string_view line = Take(line_bytes);
    if (line.find_first_not_of(" \t\r\n") != std::string_view::npos) RETURN_IF_ERROR(Begin(line));
  }
  const size_t buffered = std::min(missing_.size(), end_ - begin_);
  if (buffered > 0) {
    std::ranges::copy(Take(buffered), missing_.begin());
    Filled(buffered);
  }
  if (!missing_.empty()) return std::nullopt;
  if (begin_ == end_ && buffer_.size() > kLargestIdleBuffer) {
    std::string().swap(buffer_);
    begin_ = scanned_ = end_ = 0;
  }
  return std::exchange(pending_, std::nullopt);
}

size_t PacketReader::NextLineBytes() {
  if (pending_) return 0;
  scanned_ = std::min(end_, std::string_view(buffer_.data(), end_).find('\n', scanned_));
  return scanned_ == end_ ? 0 : scanned_ + 1 - begin_;
}

std::string_view PacketReader::Take(size_t bytes) {
  const std::string_view taken(&buffer_[begin_], bytes);
  scanned_ = begin_ += bytes;
  return taken;
}

Status PacketReader::Begin(std::string_view line) {
  StatusOr<Json> json = ParseJson(line, limits_.json_values);
  if (!json.ok()) return RpcError(RpcCode::kParseError, Message(json.status()));
  Packet packet{.json = *std::move(json), .wire_bytes = std::ssize(line)};

  if (const auto sizes = packet.json.find("attachments"); sizes != packet.json.end()) {
    ASSIGN_OR_RETURN(const size_t total, TotalBytes(*sizes, limits_.attachment_bytes));
    if (limits_.screen) packet.refusal = limits_.screen(packet.json);
    if (packet.refusal.ok()) {
      ASSIGN_OR_RETURN(missing_, Reserve(*sizes, total, packet.attachments));
    } else {
      unwanted_ = total;
      DropUnwanted();
    }
    packet.json.erase(sizes);
  }
  pending_ = std::move(packet);
  return OkStatus();
}

void PacketReader::DropUnwanted() {
  if (unwanted_ > 0) unwanted_ -= Take(std::min(unwanted_, end_ - begin_)).size();
}

std::span<char> PacketReader::Room() {
  if (!missing_.empty()) return missing_;
  if (begin_ > 0) {
    std::copy(buffer_.begin() + begin_, buffer_.begin() + end_, buffer_.begin());
    scanned_ -= begin_;
    end_ -= std::exchange(begin_, 0);
  }
  if (unwanted_ > 0 && buffer_.size() < kLargestIdleBuffer) buffer_.resize(kLargestIdleBuffer);
  if (end_ == buffer_.size()) buffer_.resize(std::max(kSmallestBuffer, end_ + end_ / 2));
  return std::span(buffer_).subspan(end_);
}

void PacketReader::Filled(size_t count) {
  if (missing_.empty()) {
    end_ += count;
    DropUnwanted();
  } else {
    missing_ = missing_.subspan(count);
    pending_->wire_bytes += count;
  }
}

void PacketReader::FinishLine() {
  if (pending_ || begin_ == end_) return;
  Room()[0] = '\n';
  Filled(1);
}

}  // namespace hlod
