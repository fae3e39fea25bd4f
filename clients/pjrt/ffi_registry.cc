// The handlers by target, and the C functions that add handlers and types.
#include "clients/pjrt/ffi_registry.h"

#include <map>
#include <mutex>
#include <utility>

#include "clients/pjrt/callbacks.h"
#include "clients/pjrt/ffi_api.h"

namespace hlod::pjrt {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, XLA_FFI_Handler_Bundle> handlers;
};

// Programs may still run while the process exits.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

}  // namespace

void RegisterFfiHandler(std::string target, const XLA_FFI_Handler_Bundle& stages) {
  const std::scoped_lock lock(TheRegistry().mutex);
  TheRegistry().handlers[std::move(target)] = stages;
}

std::optional<XLA_FFI_Handler_Bundle> FindFfiHandler(const std::string& target) {
  const std::scoped_lock lock(TheRegistry().mutex);
  const auto found = TheRegistry().handlers.find(target);
  if (found == TheRegistry().handlers.end()) return std::nullopt;
  return found->second;
}

std::set<std::string> ServedTargetsIn(std::string_view program) {
  std::set<std::string> targets;
  const auto consider = [&](std::string_view target) {
    if (program.find(target) != program.npos) targets.emplace(target);
  };
  for (const std::string_view target : kCallbackTargets) consider(target);
  const std::scoped_lock lock(TheRegistry().mutex);
  for (const auto& [target, stages] : TheRegistry().handlers) consider(target);
  return targets;
}

// Any stage may be null. A handler of XLA's untyped interface has none.
extern "C" void hlod_pjrt_register_handler(const char* target, XLA_FFI_Handler* instantiate,
                                           XLA_FFI_Handler* prepare, XLA_FFI_Handler* initialize,
                                           XLA_FFI_Handler* execute) {
  RegisterFfiHandler(target, {instantiate, prepare, initialize, execute});
}

extern "C" void hlod_pjrt_register_type(const char* name, XLA_FFI_TypeId* id,
                                        const XLA_FFI_TypeInfo* info) {
  RegisterFfiType(name, id->type_id, info != nullptr ? info->deleter : nullptr);
}

}  // namespace hlod::pjrt
