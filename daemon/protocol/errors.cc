// The table of error codes, and errors to and from JSON.
#include "daemon/protocol/errors.h"

#include <string>

#include <absl/strings/cord.h>

#include "support/diagnostic.h"

namespace hlod {
namespace {

constexpr char kRpcCodePayload[] = "hlod/rpc-code";

struct ErrorKind {
  int code;
  std::string_view name;
  StatusCode status;
};

// The first row with a status is that of an error which has no RpcCode.
constexpr ErrorKind kKinds[] = {
    {-32603, "internal", StatusCode::kInternal},
    {-32001, "invalid_argument", StatusCode::kInvalidArgument},
    {-32002, "unimplemented", StatusCode::kUnimplemented},
    {-32003, "limit_exceeded", StatusCode::kResourceExhausted},
    {-32004, "unavailable", StatusCode::kUnavailable},
    {-32005, "deadline_exceeded", StatusCode::kDeadlineExceeded},
    {-32006, "cancelled", StatusCode::kCancelled},
    {-32007, "busy", StatusCode::kAborted},
    {-32008, "not_found", StatusCode::kNotFound},
    {-32009, "permission_denied", StatusCode::kPermissionDenied},
    {-32010, "failed_precondition", StatusCode::kFailedPrecondition},
    {-32011, "data_loss", StatusCode::kDataLoss},
    {-32012, "in_use", StatusCode::kUnavailable},
    {-32013, "other_setup", StatusCode::kUnavailable},
    {-32700, "parse_error", StatusCode::kInvalidArgument},
    {-32600, "invalid_request", StatusCode::kInvalidArgument},
    {-32601, "method_not_found", StatusCode::kInvalidArgument},
    {-32602, "invalid_params", StatusCode::kInvalidArgument},
};

const ErrorKind& KindOf(const Status& status) {
  const auto code = status.GetPayload(kRpcCodePayload);
  for (const ErrorKind& kind : kKinds) {
    if (code ? *code == std::to_string(kind.code) : kind.status == status.code()) return kind;
  }
  return kKinds[0];
}

Status MakeError(int64_t code, std::string_view message) {
  for (const ErrorKind& kind : kKinds) {
    if (kind.code != code) continue;
    Status status = ErrorMaker{kind.status}("{}", message);
    status.SetPayload(kRpcCodePayload, absl::Cord(std::to_string(code)));
    return status;
  }
  return Internal("{}", message);
}

}  // namespace

Status RpcError(RpcCode code, std::string_view message) {
  return MakeError(static_cast<int>(code), message);
}

bool Is(const Status& status, RpcCode code) {
  return KindOf(status).code == static_cast<int>(code);
}

std::string_view ErrorName(const Status& status) { return KindOf(status).name; }

Json ErrorToJson(const Status& status) {
  const ErrorKind& kind = KindOf(status);
  Json data = {{"name", kind.name}};
  if (const Location location = LocationOf(status); location.line > 0) {
    data["line"] = location.line;
    data["column"] = location.column;
  }
  if (const std::string hint = HintOf(status); !hint.empty()) data["hint"] = hint;
  return {{"code", kind.code}, {"message", Message(status)}, {"data", std::move(data)}};
}

Status ErrorFromJson(const Json& json) {
  const Json& data = Member(json, "data");
  const Status error = At({IntegerOf(data, "line"), IntegerOf(data, "column")},
                          MakeError(IntegerOf(json, "code"), TextOf(json, "message")));
  const std::string_view hint = TextOf(data, "hint");
  return hint.empty() ? error : WithHint(error, hint);
}

}  // namespace hlod
