// The handler of one custom call in a program, through its stages.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "clients/pjrt/ffi_api.h"
#include "clients/pjrt/ffi_attributes.h"
#include "compiler/launch/launch_plan.pb.h"

namespace hlod::pjrt {

// Whether the call is in the form of the FFI, API_VERSION_TYPED_FFI, with a dictionary of options.
inline bool IsTyped(const launch::Call& call) { return call.api_version() == 4; }

class FfiHandler {
 public:
  // Finds it and runs its first stage. The call and its attributes outlive it.
  static StatusOr<FfiHandler> Instantiate(const launch::Call& call, const FfiAttributes& attributes,
                                          FfiRun& run);

  // The addresses are the operands' and then the results'. `states` is kept during a run, and empty
  // at its start: the first call then prepares and initialises the handler.
  Status Execute(std::span<void* const> addresses, FfiRun& run,
                 std::optional<FfiStates>& states) const;

 private:
  FfiHandler(const launch::Call& call, const FfiAttributes& attributes,
             const XLA_FFI_Handler_Bundle& stages)
      : call_(&call), attributes_(&attributes), stages_(stages) {}

  Status Invoke(XLA_FFI_Handler* handler, XLA_FFI_ExecutionStage stage,
                std::span<void* const> addresses, FfiRun& run, FfiStates& states) const;

  const launch::Call* call_;
  const FfiAttributes* attributes_;
  XLA_FFI_Handler_Bundle stages_;
  FfiStates instantiated_;
};

}  // namespace hlod::pjrt
