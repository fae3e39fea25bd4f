// Finds a callback's function in the run's user data, and has the Python package call it.
#include "clients/pjrt/callbacks.h"

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "compiler/launch/signature.h"

namespace hlod::pjrt {
namespace {

// What jaxlib adds to a run's user data, and the id of that type.
struct CallbackList {
  void** functions;
  uint32_t count;
};
constexpr int64_t kCallbackListType = 7357244197867843242;

// The Python package's function that calls another on arrays. A signature is as "f32[2,3] token[]
// -> s32[]". It calls `done` once, with the exception or with null.
using Done = void(void* context, const char* error);
using Caller = void(void* function, const char* signature, void* const* addresses, Done* done,
                    void* context);
std::atomic<Caller*> caller = nullptr;

std::string SignatureOf(const launch::Call& call) {
  std::string text;
  const auto append = [&](const launch::Array& value) {
    const Shape shape = ShapeOf(value);
    text += fmt::format("{}[{}] ", Name(shape.type), Join(shape.dims));
  };
  for (const launch::Array& operand : call.operands()) append(operand);
  text += "-> ";
  for (const launch::Array& result : call.results()) append(result);
  return text;
}

}  // namespace

Status CallPython(const launch::Call& call, const FfiAttributes& attributes,
                  const UserData& user_data, std::span<void* const> addresses) {
  const std::optional<uint64_t> index = attributes.Unsigned("index");
  const auto found = user_data.find(kCallbackListType);
  const auto* list = found == user_data.end() ? nullptr : static_cast<CallbackList*>(found->second);
  if (caller == nullptr || list == nullptr || !index || *index >= list->count) {
    return FailedPrecondition("the run was not given the Python function of `{}`", call.target());
  }
  Status status = Cancelled("a Python callback was interrupted");
  const auto done = [](void* context, const char* error) {
    *static_cast<Status*>(context) =
        error == nullptr ? OkStatus() : Internal("a Python callback failed: {}", error);
  };
  caller.load()(list->functions[*index], SignatureOf(call).c_str(), addresses.data(), done,
                &status);
  return status;
}

extern "C" void hlod_pjrt_set_python_caller(Caller* function) { caller = function; }

}  // namespace hlod::pjrt
