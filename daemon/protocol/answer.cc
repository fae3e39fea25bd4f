// Writes a response with its payload inline or attached, and reads one.
#include "daemon/protocol/answer.h"

#include <absl/strings/escaping.h>

#include "daemon/protocol/errors.h"

namespace hlod {
namespace {

// As JSON text.
Bytes Spell(const Bytes& part, Payload::Kind kind) {
  if (kind == Payload::Kind::kJson) return part;
  if (kind == Payload::Kind::kText) return Bytes(Dump(part.view()));
  return Bytes('"' + Base64(part.view()) + '"');
}

// The payload goes into the line as text, since a JSON value would be one more copy and one more
// pass.
Outgoing EncodeInline(const Json& id, const Json& result, const Payload& payload) {
  const bool is_list = payload.kind == Payload::Kind::kBinaryList;
  std::vector<Bytes> pieces;
  pieces.emplace_back(fmt::format(R"({{"id":{},"jsonrpc":"2.0","result":{{"{}":{})", Dump(id),
                                  payload.name, is_list ? "[" : ""));
  for (const Bytes& part : payload.parts) {
    if (pieces.size() > 1) pieces.emplace_back(",");
    pieces.push_back(Spell(part, payload.kind));
  }
  pieces.emplace_back(fmt::format("{}{}{}}}\n", is_list ? "]" : "", result.empty() ? "" : ",",
                                  Dump(result).substr(1)));
  return Outgoing(std::move(pieces));
}

}  // namespace

std::string Base64(std::string_view bytes) {
  return absl::Base64Escape({bytes.data(), bytes.size()});
}

int64_t Answer::payload_bytes() const {
  int64_t total = 0;
  if (payload) {
    for (const Bytes& part : payload->parts) total += part.size();
  }
  return total;
}

Outgoing EncodeAnswer(const Json& id, StatusOr<Answer> answer, bool raw) {
  Packet packet;
  packet.json["jsonrpc"] = "2.0";
  packet.json["id"] = id;
  if (!answer.ok()) {
    packet.json["error"] = ErrorToJson(answer.status());
    return Outgoing(std::move(packet));
  }
  if (const auto& payload = answer->payload) {
    if (!raw) return EncodeInline(id, answer->result, *payload);
    Json parts = Json::array();
    for (const Bytes& part : payload->parts) parts.push_back(packet.Attach(part));
    const bool is_list = payload->kind == Payload::Kind::kBinaryList;
    answer->result[payload->name] = std::move(is_list ? parts : parts[0]);
  }
  packet.json["result"] = std::move(answer->result);
  return Outgoing(std::move(packet));
}

StatusOr<Packet> DecodeAnswer(Packet response) {
  if (!Member(response.json, "result").is_object()) {
    return ErrorFromJson(Member(response.json, "error"));
  }
  return Packet{.json = std::move(response.json["result"]),
                .attachments = std::move(response.attachments)};
}

}  // namespace hlod
