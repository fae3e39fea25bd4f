// The code that serves custom calls in this process. The Python package hands over what `jax.ffi`
// is given, through the C functions that this file's source exports.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include <xla/ffi/api/c_api.h>

namespace hlod::pjrt {

// A later one for the same target takes its place in the programs that have not run yet.
void RegisterFfiHandler(std::string target, const XLA_FFI_Handler_Bundle& stages);
std::optional<XLA_FFI_Handler_Bundle> FindFfiHandler(const std::string& target);

// The targets that can be served and whose names occur in the program, in any format. Leaving out
// the others keeps them out of its key.
std::set<std::string> ServedTargetsIn(std::string_view program);

}  // namespace hlod::pjrt
