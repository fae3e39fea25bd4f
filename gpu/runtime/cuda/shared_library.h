// Loads NVIDIA's libraries at run time, so that hlod builds and starts without them.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "support/status.h"

namespace hlod::cuda {

struct LibrarySpec {
  const char* title;
  const char* probe;  // A function that it always has.
  const char* cuda_13_file;
  const char* cuda_12_file;
  const char* error_namer = nullptr;  // Its function from a status code to a name, if it has one.
};

// A library stays loaded for the life of the process, as NVIDIA's expect.
class SharedLibrary {
 public:
  // Prefers a copy that the process has linked. CUDA 13's libraries need a driver of that version.
  // One that is absent is Unavailable, and one that does not load is FailedPrecondition.
  static StatusOr<SharedLibrary> Open(const LibrarySpec& spec, bool cuda_13);

  void* Find(const char* function) const;
  Status Missing(std::string_view function) const;
  Status Failure(std::string_view function, int code) const;

 private:
  SharedLibrary(const LibrarySpec& spec, void* handle) : spec_(&spec), handle_(handle) {}

  const LibrarySpec* spec_;
  void* handle_;
};

// A function that returns 0 or an error code. If the library lacks it, calling it is the error.
template <typename... Args>
class Function {
 public:
  Function(const SharedLibrary& library, const char* name)
      : library_(library),
        name_(name),
        pointer_(reinterpret_cast<int (*)(Args...)>(library.Find(name))) {}

  Status operator()(Args... args) const {
    if (pointer_ == nullptr) return library_.Missing(name_);
    const int code = pointer_(args...);
    return code == 0 ? OkStatus() : library_.Failure(name_, code);
  }

  // For a function of which one code is an answer, and no failure.
  bool Answers(int code, Args... args) const {
    return pointer_ != nullptr && pointer_(args...) == code;
  }

 private:
  SharedLibrary library_;
  const char* name_;
  int (*pointer_)(Args...);
};

// Any of the libraries' opaque handles.
using Handle = void*;

// A handle, and the function that destroys it:
//   Owned stream;
//   RETURN_IF_ERROR(api.cuStreamCreate(stream.Receive(api.cuStreamDestroy_v2), 0));
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (handle_ != nullptr) (*destroy_)(handle_).IgnoreError();
  }

  Handle* Receive(const Function<Handle>& destroy) {
    *this = Owned();
    destroy_ = &destroy;
    return &handle_;
  }
  Handle get() const { return handle_; }

 private:
  Handle handle_ = nullptr;
  const Function<Handle>* destroy_ = nullptr;
};

}  // namespace hlod::cuda

// For the tables of driver_api.h and library_api.h.
#define HLOD_DECLARE_CONSTANT(name, value) inline constexpr int name = value;
#define HLOD_DECLARE_FUNCTION(name, ...) Function<__VA_ARGS__> name{library, #name};
