// Turns a Status, or an exception, into an hlod_error.
#include "gpu/api/error.h"

#include <exception>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "support/diagnostic.h"

struct hlod_error {
  hlod_code code;
  std::string message;
  std::string hint;
};

namespace hlod::api {
namespace {

// Made beforehand, since there may be no memory to make it with.
hlod_error out_of_memory = {HLOD_RESOURCE_EXHAUSTED, "out of memory"};

hlod_code CodeOf(const Status& status) {
  for (const hlod_code code :
       {HLOD_INVALID_ARGUMENT, HLOD_NOT_FOUND, HLOD_PERMISSION_DENIED, HLOD_RESOURCE_EXHAUSTED,
        HLOD_FAILED_PRECONDITION, HLOD_UNIMPLEMENTED, HLOD_UNAVAILABLE, HLOD_DATA_LOSS}) {
    if (code == status.raw_code()) return code;
  }
  return HLOD_INTERNAL;
}

Status Caught(absl::FunctionRef<Status()> body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("out of memory");
  } catch (const std::exception& exception) {
    return Internal("{}", exception.what());
  }
}

}  // namespace

hlod_error* Guarded(absl::FunctionRef<Status()> body) noexcept {
  try {
    const Status status = Caught(body);
    if (status.ok()) return nullptr;
    return new hlod_error{CodeOf(status), std::string(Message(status)), HintOf(status)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

Status ToStatus(hlod_error* error) {
  if (error == nullptr) return OkStatus();
  const std::unique_ptr<hlod_error, void (*)(hlod_error*)> owner(error, hlod_error_destroy);
  Status status(static_cast<absl::StatusCode>(error->code), error->message);
  return error->hint.empty() ? status : WithHint(std::move(status), error->hint);
}

Status Required(std::initializer_list<std::pair<std::string_view, const void*>> arguments) {
  for (const auto& [name, pointer] : arguments) {
    if (pointer == nullptr) return InvalidArgument("`{}` is null", name);
  }
  return OkStatus();
}

}  // namespace hlod::api

hlod_code hlod_error_code(const hlod_error* error) { return error ? error->code : HLOD_OK; }

const char* hlod_error_message(const hlod_error* error) {
  return error ? error->message.c_str() : "";
}

const char* hlod_error_hint(const hlod_error* error) { return error ? error->hint.c_str() : ""; }

hlod_error* hlod_error_create(hlod_code code, const char* message) {
  return hlod::api::Guarded([&] {
    return absl::Status(static_cast<absl::StatusCode>(code == HLOD_OK ? HLOD_INTERNAL : code),
                        message ? message : "");
  });
}

void hlod_error_destroy(hlod_error* error) {
  if (error != &hlod::api::out_of_memory) delete error;
}
