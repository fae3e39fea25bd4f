// The library's entry point: PJRT's table of functions. docs/jax.md describes the plug-in.

#include <array>
#include <cstddef>
#include <cstring>

#include "clients/pjrt/buffer.h"
#include "clients/pjrt/client.h"
#include "clients/pjrt/custom_calls.h"
#include "clients/pjrt/entry.h"
#include "clients/pjrt/event.h"
#include "clients/pjrt/executable.h"
#include "clients/pjrt/layouts.h"
#include "clients/pjrt/loaded_executable.h"
#include "clients/pjrt/sharing.h"
#include "clients/pjrt/transfer.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

// jaxlib reads its own bytecode for us, so it must not go back to an older version.
constexpr int64_t kAnyVersion[] = {1, 99, 0};

PJRT_Error* Unsupported(void* /*args*/) {
  return NewError(
      WithHint(Unimplemented("hlod's plug-in lacks this part of PJRT"),
               "docs/limits.md lists what it lacks; run that without JAX_PLATFORMS=hlod"));
}

// Callers do not check for null.
void FillWithUnsupported(PJRT_Api& api) {
  const auto function = &Unsupported;
  for (size_t offset = offsetof(PJRT_Api, PJRT_Error_Destroy); offset < sizeof api;
       offset += sizeof function) {
    std::memcpy(reinterpret_cast<char*>(&api) + offset, static_cast<const void*>(&function),
                sizeof function);
  }
}

PJRT_Api MakeApi() {
  PJRT_Api api{.struct_size = PJRT_Api_STRUCT_SIZE,
               .pjrt_api_version = {.struct_size = PJRT_Api_Version_STRUCT_SIZE,
                                    .major_version = PJRT_API_MAJOR,
                                    .minor_version = PJRT_API_MINOR}};
  FillWithUnsupported(api);
  Define(api.PJRT_Plugin_Initialize, [](auto& /*args*/) {});
  Define(api.PJRT_Plugin_Attributes, [](auto& args) {
    static const std::array kAttributes = {Named("stablehlo_current_version", kAnyVersion),
                                           Named("sdy_current_version", kAnyVersion)};
    Expose(kAttributes, args.attributes, args.num_attributes);
  });
  DefineErrors(api);
  DefineEvents(api);
  DefineClients(api);
  DefineDevices(api);
  DefineBuffers(api);
  DefineTransfers(api);
  DefineSharing(api);
  DefineExecutables(api);
  DefineLoadedExecutables(api);
  DefineCustomCalls(api);
  DefineLayouts(api);
  return api;
}

}  // namespace
}  // namespace hlod::pjrt

extern "C" const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api kApi = hlod::pjrt::MakeApi();
  return &kApi;
}
