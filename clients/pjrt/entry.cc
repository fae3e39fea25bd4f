// PJRT's errors and named values.
#include "clients/pjrt/entry.h"

#include <exception>
#include <new>
#include <string>

#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

struct Error : PJRT_Error {
  PJRT_Error_Code code;
  std::string message;
};

const Error& Own(const PJRT_Error* error) { return *static_cast<const Error*>(error); }

void Destroy(PJRT_Error* error) { delete static_cast<Error*>(error); }

void GetMessage(const PJRT_Error* error, const char** message, size_t* size) {
  Expose(Own(error).message, *message, *size);
}

constexpr PJRT_Error_FunctionTable kFunctions = {
    .struct_size = PJRT_Error_FunctionTable_STRUCT_SIZE,
    .instance_size = PJRT_Error_STRUCT_SIZE,
    .destroy = Destroy,
    .message = GetMessage,
    .get_code = [](const PJRT_Error* error) { return Own(error).code; },
    .for_each_payload = [](const PJRT_Error*, PJRT_Error_PayloadVisitor, void*) {},
};

PJRT_NamedValue NamedValue(std::string_view name, PJRT_NamedValue_Type type) {
  return {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
          .name = name.data(),
          .name_size = name.size(),
          .type = type,
          .value_size = 1};
}

}  // namespace

PJRT_Error* NewError(const Status& status) {
  if (status.ok()) return nullptr;
  std::string message(Message(status));
  if (const std::string hint = HintOf(status); !hint.empty()) message += "\n  hint: " + hint;
  // PJRT's codes are Abseil's.
  return new Error{{&kFunctions}, static_cast<PJRT_Error_Code>(status.code()), std::move(message)};
}

Status Caught(absl::FunctionRef<Status()> body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("the host is out of memory");
  } catch (const std::exception& exception) {
    return Internal("{}", exception.what());
  }
}

PJRT_NamedValue Named(std::string_view name, std::string_view value) {
  PJRT_NamedValue named = NamedValue(name, PJRT_NamedValue_kString);
  Expose(value, named.string_value, named.value_size);
  return named;
}

PJRT_NamedValue Named(std::string_view name, std::span<const int64_t> value) {
  PJRT_NamedValue named = NamedValue(name, PJRT_NamedValue_kInt64List);
  Expose(value, named.int64_array_value, named.value_size);
  return named;
}

PJRT_NamedValue NamedInteger(std::string_view name, int64_t value) {
  PJRT_NamedValue named = NamedValue(name, PJRT_NamedValue_kInt64);
  named.int64_value = value;
  return named;
}

PJRT_NamedValue NamedFloat(std::string_view name, float value) {
  PJRT_NamedValue named = NamedValue(name, PJRT_NamedValue_kFloat);
  named.float_value = value;
  return named;
}

void DefineErrors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) { Destroy(args->error); };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    GetMessage(args->error, &args->message, &args->message_size);
  };
  Define(api.PJRT_Error_GetCode, [](auto& args) { args.code = Own(args.error).code; });
  Define(api.PJRT_Error_ForEachPayload, [](auto& /*args*/) {});
}

}  // namespace hlod::pjrt
