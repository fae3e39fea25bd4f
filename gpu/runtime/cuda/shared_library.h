// Loads NVIDIA's libraries at run time, so that hlod builds and starts without them.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "support/shared_library.h"
#include "support/status.h"

namespace hlod::cuda {

struct LibrarySpec {
  const char* title;
  const char* probe;  // A function that it always has.
  const char* cuda_13_file;
  const char* cuda_12_file;
  const char* error_namer = nullptr;  // Its function from a status code to a name, if it has one.
};

class NvidiaLibrary {
 public:
  // Prefers a copy that the process has linked. CUDA 13's libraries need a driver of that version.
  // One that is absent is Unavailable, and one that does not load is FailedPrecondition.
  static StatusOr<NvidiaLibrary> Open(const LibrarySpec& spec, bool cuda_13);

  template <typename Signature>
  Signature* Find(const char* function) const {
    return library_.Find<Signature>(function);
  }
  Status Missing(std::string_view function) const;
  Status Failure(std::string_view function, int code) const;

 private:
  NvidiaLibrary(const LibrarySpec& spec, SharedLibrary library) : spec_(&spec), library_(library) {}

  const LibrarySpec* spec_;
  SharedLibrary library_;
};

// A function that returns 0 or an error code. If the library lacks it, calling it is the error.
template <typename... Args>
class Function {
 public:
  Function(const NvidiaLibrary& library, const char* name)
      : library_(library), name_(name), pointer_(library.Find<int(Args...)>(name)) {}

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
  NvidiaLibrary library_;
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
