// How a Status leaves through the C interface.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include <absl/functional/function_ref.h>

#include "hlod/hlod.h"
#include "support/status.h"

namespace hlod::api {

// The body of a C function. No exception gets past it.
hlod_error* Guarded(absl::FunctionRef<Status()> body) noexcept;

// Takes over what a handler returned.
Status ToStatus(hlod_error* error);

// Fails on the first of the named arguments that is null.
Status Required(std::initializer_list<std::pair<std::string_view, const void*>> arguments);

// Checks a place for a function's output, and clears it for the case of failure.
template <typename T>
Status ClearOutput(std::string_view name, T* output) {
  RETURN_IF_ERROR(Required({{name, output}}));
  *output = {};
  return OkStatus();
}

}  // namespace hlod::api
