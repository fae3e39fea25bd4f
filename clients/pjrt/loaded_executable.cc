// PJRT's functions on a loaded executable.
#include "clients/pjrt/loaded_executable.h"

#include <string_view>

#include "clients/pjrt/entry.h"
#include "clients/pjrt/executable.h"
#include "clients/pjrt/run.h"

namespace hlod::pjrt {
namespace {

// A DeviceAssignmentProto of one replica and one computation, on device 0.
constexpr std::string_view kAssignment("\x08\x01\x10\x01\x1a\x03\x0a\x01\x00", 9);

Status Delete(PJRT_LoadedExecutable& executable) {
  executable.is_deleted = true;
  return executable.client.backend.queue.Use([&](Device& /*device*/) {
    executable.program.reset();
    return OkStatus();
  });
}

}  // namespace

void DefineLoadedExecutables(PJRT_Api& api) {
  Define(api.PJRT_LoadedExecutable_Execute, [](auto& args) { return Execute(args); });
  Define(api.PJRT_LoadedExecutable_Destroy, [](auto& args) {
    const std::unique_ptr<PJRT_LoadedExecutable> executable(args.executable);
    return executable != nullptr ? Delete(*executable) : OkStatus();
  });
  Define(api.PJRT_LoadedExecutable_Delete, [](auto& args) { return Delete(*args.executable); });
  Define(api.PJRT_LoadedExecutable_IsDeleted,
         [](auto& args) { args.is_deleted = args.executable->is_deleted; });
  Define(api.PJRT_LoadedExecutable_GetExecutable, [](auto& args) {
    args.executable = new PJRT_Executable(args.loaded_executable->compiled);
  });
  Define(api.PJRT_LoadedExecutable_Fingerprint, [](auto& args) {
    Expose(args.executable->compiled->saved.compilation.key, args.executable_fingerprint,
           args.executable_fingerprint_size);
  });
  Define(api.PJRT_LoadedExecutable_AddressableDevices, [](auto& args) {
    Expose(args.executable->client.device_list, args.addressable_devices,
           args.num_addressable_devices);
  });
  Define(api.PJRT_LoadedExecutable_AddressableDeviceLogicalIds, [](auto& args) {
    static PJRT_LogicalDeviceIds ids[] = {{.replica = 0, .partition = 0}};
    Expose(ids, args.addressable_device_logical_ids, args.num_addressable_device_logical_ids);
  });
  Define(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& args) {
    HandOver(std::string(kAssignment), args.serialized_bytes, args.serialized_bytes_size,
             args.serialized_device_assignment, args.serialized_device_assignment_deleter);
  });
}

}  // namespace hlod::pjrt
