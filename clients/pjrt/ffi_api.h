// What a handler of XLA's foreign function interface may ask of the runtime that calls it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include <xla/ffi/api/c_api.h>

#include "support/status.h"

namespace hlod::pjrt {

// By the id of their type.
using UserData = std::map<int64_t, void*>;

// The run that a handler is called in.
class FfiRun {
 public:
  virtual ~FfiRun() = default;

  virtual void* stream() const = 0;
  virtual int64_t id() const = 0;
  virtual const UserData& user_data() const = 0;
  // Scratch memory, which is aligned to 256 bytes and used in the order of the stream.
  virtual StatusOr<void*> Allocate(uint64_t bytes) = 0;
  virtual void Free(void* address) = 0;
};

// What a handler has made in one stage, for the later ones.
struct FfiState {
  int64_t type = 0;
  std::shared_ptr<void> object;
};
// By stage, up to but not including that of executing.
using FfiStates = std::array<FfiState, XLA_FFI_ExecutionStage_EXECUTE>;

// Calls a handler with the frame, after filling in its API and context, and waits for its answer.
Status InvokeFfi(XLA_FFI_Handler& handler, XLA_FFI_CallFrame frame, FfiRun& run, FfiStates& states);

// Refuses a handler whose header had another major version.
Status CheckFfiVersion(XLA_FFI_Handler& handler);

// Gives the type an id unless it has one. `deleter` may be null for a type that is no state.
void RegisterFfiType(std::string_view name, int64_t& id, void (*deleter)(void*));

}  // namespace hlod::pjrt
