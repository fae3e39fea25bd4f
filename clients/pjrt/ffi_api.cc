// The table of functions that a handler is given, and the types that those make opaque.
#include "clients/pjrt/ffi_api.h"

#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <utility>

#include "gpu/runtime/device.h"

// NOLINTBEGIN(readability-identifier-naming): XLA's header declares these.
struct XLA_FFI_Error {
  XLA_FFI_Error_Code code;
  std::string message;
};

struct XLA_FFI_Future {
  std::promise<XLA_FFI_Error*> answer;
  std::future<XLA_FFI_Error*> answered = answer.get_future();
};

struct XLA_FFI_InvokeContext {
  hlod::pjrt::FfiRun& run;
  hlod::pjrt::FfiStates& states;
};
// NOLINTEND(readability-identifier-naming)

namespace hlod::pjrt {
namespace {

class Types {
 public:
  using Deleter = void (*)(void*);

  // Handlers may still run while the process exits.
  static Types& Get() {
    static Types& types = *new Types;
    return types;
  }
  void Add(int64_t id, Deleter deleter) {
    const std::scoped_lock lock(mutex_);
    deleters_[id] = deleter;
  }
  Deleter DeleterOf(int64_t id) {
    const std::scoped_lock lock(mutex_);
    return deleters_[id];
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, Deleter> deleters_;
};

// The codes of both are gRPC's.
XLA_FFI_Error* ToError(const Status& status) {
  if (status.ok()) return nullptr;
  return new XLA_FFI_Error{static_cast<XLA_FFI_Error_Code>(status.code()),
                           std::string(Message(status))};
}

Status ToStatus(XLA_FFI_Error* error) {
  if (error == nullptr) return OkStatus();
  const std::unique_ptr<XLA_FFI_Error> owner(error);
  const bool is_ok = error->code == XLA_FFI_Error_Code_OK;
  return {is_ok ? StatusCode::kUnknown : static_cast<StatusCode>(error->code), error->message};
}

template <typename Args>
XLA_FFI_Error* Lacking(Args* /*args*/) {
  return ToError(
      Unimplemented("hlod gives a handler no thread pool and no way to register others"));
}

void GetDetails(XLA_FFI_Error_GetDetails_Args* args) {
  args->message = args->error->message.c_str();
  if (args->struct_size >= XLA_FFI_Error_GetDetails_Args_STRUCT_SIZE)
    args->errc = args->error->code;
}

XLA_FFI_Error* GetUserData(XLA_FFI_InvokeContext_Get_Args* args) {
  const UserData& all = args->ctx->run.user_data();
  const auto found = all.find(args->type_id->type_id);
  if (found == all.end()) return ToError(NotFound("the run has no user data of this type"));
  args->data = found->second;
  return nullptr;
}

XLA_FFI_Error* SetState(XLA_FFI_State_Set_Args* args) {
  const int64_t type = args->type_id->type_id;
  const Types::Deleter deleter = Types::Get().DeleterOf(type);
  if (deleter == nullptr) {
    return ToError(
        FailedPrecondition("the type of the state was not given to jax.ffi.register_ffi_type"));
  }
  std::shared_ptr<void> object(args->state, deleter);
  if (args->stage >= args->ctx->states.size())
    return ToError(InvalidArgument("this stage has no state"));
  args->ctx->states[args->stage] = {type, std::move(object)};
  return nullptr;
}

XLA_FFI_Error* GetState(XLA_FFI_State_Get_Args* args) {
  const FfiStates& states = args->ctx->states;
  if (args->stage >= states.size() || !states[args->stage].object ||
      states[args->stage].type != args->type_id->type_id) {
    return ToError(NotFound("no earlier stage has made a state of this type"));
  }
  args->state = states[args->stage].object.get();
  return nullptr;
}

XLA_FFI_Error* Allocate(XLA_FFI_DeviceMemory_Allocate_Args* args) {
  if (args->alignment > kAllocationAlignment) {
    return ToError(InvalidArgument("scratch memory is aligned to {} bytes, not {}",
                                   kAllocationAlignment, args->alignment));
  }
  const StatusOr<void*> address = args->ctx->run.Allocate(args->size);
  args->data = address.value_or(nullptr);
  return ToError(address.status());
}

// The future goes as soon as its caller has the answer, which may be before set_value returns.
XLA_FFI_Error* Answer(XLA_FFI_Future& future, XLA_FFI_Error* error) {
  std::promise<XLA_FFI_Error*> answer = std::move(future.answer);
  answer.set_value(error);
  return nullptr;
}

// A function that cannot fail.
template <auto Action, typename Args>
XLA_FFI_Error* Do(Args* args) {
  Action(*args);
  return nullptr;
}

constexpr XLA_FFI_Api kApi = {
    .struct_size = XLA_FFI_STRUCT_SIZE(XLA_FFI_Api, XLA_FFI_InvokeContext_FindExtension),
    .api_version = {.struct_size = XLA_FFI_Api_Version_STRUCT_SIZE,
                    .major_version = XLA_FFI_API_MAJOR,
                    .minor_version = XLA_FFI_API_MINOR},
    .XLA_FFI_Error_Create = [](auto* args) { return new XLA_FFI_Error{args->errc, args->message}; },
    .XLA_FFI_Error_GetDetails = GetDetails,
    .XLA_FFI_Error_Destroy = [](auto* args) { delete args->error; },
    .XLA_FFI_Handler_Register = Lacking,
    .XLA_FFI_Stream_Get = Do<[](auto& args) { args.stream = args.ctx->run.stream(); }>,
    .XLA_FFI_Type_Register = Do<[](auto& args) {
      RegisterFfiType({args.name.ptr, args.name.len}, args.type_id->type_id,
                      args.type_info ? args.type_info->deleter : nullptr);
    }>,
    .XLA_FFI_InvokeContext_Get = GetUserData,
    .XLA_FFI_State_Set = SetState,
    .XLA_FFI_State_Get = GetState,
    .XLA_FFI_DeviceMemory_Allocate = Allocate,
    .XLA_FFI_DeviceMemory_Free = Do<[](auto& args) { args.ctx->run.Free(args.data); }>,
    .XLA_FFI_ThreadPool_Schedule = Lacking,
    .XLA_FFI_ThreadPool_NumThreads = Lacking,
    .XLA_FFI_Future_Create = Do<[](auto& args) { args.future = new XLA_FFI_Future; }>,
    .XLA_FFI_Future_SetAvailable = [](auto* args) { return Answer(*args->future, nullptr); },
    .XLA_FFI_Future_SetError = [](auto* args) { return Answer(*args->future, args->error); },
    .XLA_FFI_RunId_Get = Do<[](auto& args) { args.run_id = args.ctx->run.id(); }>,
    .XLA_FFI_DeviceOrdinal_Get = Do<[](auto& args) { args.device_ordinal = 0; }>,
    .XLA_FFI_InvokeContext_FindExtension = Do<[](auto& args) { args.extension = nullptr; }>,
};

}  // namespace

Status InvokeFfi(XLA_FFI_Handler& handler, XLA_FFI_CallFrame frame, FfiRun& run,
                 FfiStates& states) {
  XLA_FFI_InvokeContext context{run, states};
  frame.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE;
  frame.api = &kApi;
  frame.ctx = &context;
  RETURN_IF_ERROR(ToStatus(handler(&frame)));
  const std::unique_ptr<XLA_FFI_Future> future(frame.future);
  return future ? ToStatus(future->answered.get()) : OkStatus();
}

Status CheckFfiVersion(XLA_FFI_Handler& handler) {
  XLA_FFI_Metadata metadata = {.struct_size = sizeof(metadata)};
  XLA_FFI_Metadata_Extension question = {
      {XLA_FFI_Metadata_Extension_STRUCT_SIZE, XLA_FFI_Extension_Metadata}, &metadata};
  XLA_FFI_CallFrame frame = {.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE,
                             .extension_start = &question.extension_base,
                             .api = &kApi};
  RETURN_IF_ERROR(ToStatus(handler(&frame)));
  const XLA_FFI_Api_Version& version = metadata.api_version;
  if (version.major_version == XLA_FFI_API_MAJOR) return OkStatus();
  return Unimplemented("it was built for version {}.{} of XLA's FFI, and hlod has {}.{}",
                       version.major_version, version.minor_version, XLA_FFI_API_MAJOR,
                       XLA_FFI_API_MINOR);
}

// An id from the name does not meet those that XLA counts out for the CPU's types.
void RegisterFfiType(std::string_view name, int64_t& id, void (*deleter)(void*)) {
  if (id == 0) id = static_cast<int64_t>(std::hash<std::string_view>()(name) >> 1);
  Types::Get().Add(id, deleter);
}

}  // namespace hlod::pjrt
