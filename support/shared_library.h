// Libraries that are loaded when they are needed, so that hlod builds and starts without them.
#pragma once

#include <string>

#include <dlfcn.h>

#include "support/status.h"

namespace hlod {

// It stays loaded for the life of the process: libraries leave threads and destructors behind.
class SharedLibrary {
 public:
  // What the process has linked.
  SharedLibrary() = default;

  // The error is Unavailable, in the dynamic linker's words.
  static StatusOr<SharedLibrary> Open(const std::string& file) {
    void* handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle == nullptr) return Unavailable("{}", dlerror());
    return SharedLibrary(handle);
  }

  // Null if the library lacks it.
  template <typename Function = void>
  Function* Find(const std::string& name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, name.c_str()));
  }

  // For a function that the caller cannot do without.
  template <typename Function>
  Status Bind(const std::string& name, Function*& function) const {
    function = Find<Function>(name);
    return function != nullptr ? OkStatus() : Unavailable("it is too old to have {}", name);
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_ = RTLD_DEFAULT;
};

}  // namespace hlod
