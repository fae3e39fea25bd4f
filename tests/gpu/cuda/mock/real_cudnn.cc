// Loads the real cuDNN, and binds the functions that the mock passes on to it.
#include "tests/gpu/cuda/mock/real_cudnn.h"

#include <string_view>

#include <dlfcn.h>
#include <gnu/libc-version.h>

namespace hlod::mock {
namespace {

constexpr std::string_view kH100 = R"({
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": 132, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "totalGlobalMem": 85029158912, "l2CacheSize": 52428800,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "warpSize": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]
})";

template <typename Function>
void Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
}

}  // namespace

StatusOr<RealCudnn> RealCudnn::Load(const std::string& path) {
  // In a namespace of its own, its parts call each other and not the mock.
  // But there, before glibc 2.34, a library that it looks for in vain ends the process.
  void* library = strverscmp(gnu_get_libc_version(), "2.34") >= 0
                      ? dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_LAZY)
                      : dlopen(path.c_str(), RTLD_LAZY | RTLD_DEEPBIND);
  if (library == nullptr) return Unavailable("cannot load cuDNN: {}", dlerror());
  RealCudnn real;
  Find(library, "cudnnBackendCreateDescriptor", real.create);
  Find(library, "cudnnBackendDestroyDescriptor", real.destroy);
  Find(library, "cudnnBackendSetAttribute", real.set);
  Find(library, "cudnnBackendGetAttribute", real.get);
  Find(library, "cudnnBackendFinalize", real.finalize);
  if (real.create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &real.h100) != CUDNN_STATUS_SUCCESS ||
      real.set(real.h100, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kH100.size(),
               kH100.data()) != CUDNN_STATUS_SUCCESS ||
      real.finalize(real.h100) != CUDNN_STATUS_SUCCESS) {
    return FailedPrecondition("{} does not take a device's properties", path);
  }
  return real;
}

}  // namespace hlod::mock
