// What the parts of the CUDA device share: the driver, the GPU's context and the current stream.
#pragma once

#include <memory>
#include <string>

#include "gpu/runtime/cuda/driver_api.h"
#include "gpu/runtime/device.h"

namespace hlod::cuda {

// It uses the GPU's primary context, as the CUDA runtime does, so memory and streams can be shared
// with the rest of the process.
class Context {
 public:
  // As CudaDevice::Open.
  static StatusOr<std::unique_ptr<Context>> Open(int ordinal);
  ~Context();

  // Makes the context current on this thread, and restores the caller's afterwards.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    const Context& context_;
    bool pushed_;
  };

  const DriverApi api;
  Handle handle = nullptr;
  int ordinal = 0;
  std::string name;
  int sm = 0;
  size_t memory_bytes = 0;
  bool cuda_13 = false;
  Handle stream = nullptr;  // Where work goes now: the device's stream, or one that is capturing.

 private:
  explicit Context(const NvidiaLibrary& driver) : api{driver} {}

  Status Start();

  int device_ = 0;
};

// A kernel in a module of its own.
class Kernel {
 public:
  // `image` is a cubin or PTX.
  static StatusOr<Kernel> Load(const Context& context, std::string_view image,
                               const std::string& name);

  Handle function() const { return function_; }

 private:
  Owned module_;
  Handle function_ = nullptr;
};

// A device address, as the libraries take it.
inline void* Pointer(DeviceSpan span, uint64_t offset = 0) {
  return reinterpret_cast<void*>(span.address + offset);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace hlod::cuda
