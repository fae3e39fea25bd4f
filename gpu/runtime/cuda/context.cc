// Loads the driver, and takes up a GPU's primary context.
#include "gpu/runtime/cuda/context.h"

#include <array>

namespace hlod::cuda {

StatusOr<std::unique_ptr<Context>> Context::Open(int ordinal) {
  ASSIGN_OR_RETURN(const NvidiaLibrary driver,
                   NvidiaLibrary::Open(DriverApi::kSpec, /*cuda_13=*/false));
  std::unique_ptr<Context> context(new Context(driver));
  context->ordinal = ordinal;
  const Status status = context->Start();
  if (status.ok()) return context;
  // Internal would say that the fault is hlod's.
  const ErrorMaker error =
      absl::IsInternal(status) ? FailedPrecondition : ErrorMaker{status.code()};
  return error("cannot use GPU {}: {}", ordinal, Message(status));
}

Status Context::Start() {
  RETURN_IF_ERROR(api.cuInit(0));
  int count = 0;
  RETURN_IF_ERROR(api.cuDeviceGetCount(&count));
  if (ordinal < 0 || ordinal >= count) return Unavailable("the driver sees only {}", count);
  int version = 0;
  RETURN_IF_ERROR(api.cuDriverGetVersion(&version));
  cuda_13 = version >= 13000;

  RETURN_IF_ERROR(api.cuDeviceGet(&device_, ordinal));
  std::array<char, 256> text{};
  RETURN_IF_ERROR(api.cuDeviceGetName(text.data(), text.size() - 1, device_));
  name = text.data();
  int major = 0;
  int minor = 0;
  RETURN_IF_ERROR(
      api.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_));
  RETURN_IF_ERROR(
      api.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device_));
  sm = 10 * major + minor;
  RETURN_IF_ERROR(api.cuDeviceTotalMem_v2(&memory_bytes, device_));
  return api.cuDevicePrimaryCtxRetain(&handle, device_);
}

Context::~Context() {
  if (handle != nullptr) api.cuDevicePrimaryCtxRelease_v2(device_).IgnoreError();
}

// If the push fails, so does the next call, which reports it.
Context::Scope::Scope(const Context& context)
    : context_(context), pushed_(context.api.cuCtxPushCurrent_v2(context.handle).ok()) {}

Context::Scope::~Scope() {
  Handle popped = nullptr;
  if (pushed_) context_.api.cuCtxPopCurrent_v2(&popped).IgnoreError();
}

StatusOr<Kernel> Kernel::Load(const Context& context, std::string_view image,
                              const std::string& name) {
  const DriverApi& api = context.api;
  const std::string aligned_and_terminated(image);
  Kernel kernel;
  RETURN_IF_ERROR(api.cuModuleLoadData(kernel.module_.Receive(api.cuModuleUnload),
                                       aligned_and_terminated.c_str()));
  RETURN_IF_ERROR(api.cuModuleGetFunction(&kernel.function_, kernel.module_.get(), name.c_str()));
  return kernel;
}

}  // namespace hlod::cuda
