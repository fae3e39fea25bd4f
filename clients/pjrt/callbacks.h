// JAX's Python callbacks. A call holds only an index, and JAX gives each run the list of functions.
#pragma once

#include <span>
#include <string_view>

#include "clients/pjrt/ffi_api.h"
#include "clients/pjrt/ffi_attributes.h"
#include "compiler/launch/launch_plan.pb.h"

namespace hlod::pjrt {

inline constexpr std::string_view kCallbackTargets[] = {"xla_ffi_python_gpu_callback",
                                                        "xla_ffi_partitioned_python_gpu_callback"};

// Takes Python's lock. The addresses, on the host, are the operands' and then the results'.
Status CallPython(const launch::Call& call, const FfiAttributes& attributes,
                  const UserData& user_data, std::span<void* const> addresses);

}  // namespace hlod::pjrt
