// The driver's devices and contexts.

#include "tests/gpu/cuda/mock/driver.h"

#include <cstring>

using hlod::Gpu;
using hlod::MockGpu;
using namespace hlod::mock;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

CUresult cuInit(unsigned) {
  MAY_FAIL(cuInit);
  return MockGpu::current->sm == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(code) \
  if (error == (code)) return Give(name, #code)
  NAME(CUDA_ERROR_NO_DEVICE);
  NAME(CUDA_ERROR_OUT_OF_MEMORY);
  NAME(CUDA_ERROR_INVALID_VALUE);
  NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
  NAME(CUDA_ERROR_INVALID_IMAGE);
  NAME(CUDA_ERROR_NOT_SUPPORTED);
  NAME(CUDA_ERROR_DEVICE_UNAVAILABLE);
  NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
#undef NAME
  *name = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}
CUresult cuDriverGetVersion(int* version) { return Give(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return Give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal == 0 ? Give(device, 0) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "Mock GPU", size);
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  return Give(bytes, MockGpu::current->memory_bytes);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int sm = MockGpu::current->sm;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return Give(value, sm / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return Give(value, sm % 10);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  MAY_FAIL(cuDevicePrimaryCtxRetain);
  ++MockGpu::current->context_references;
  return Give(context, &primary_context);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  --MockGpu::current->context_references;
  return CUDA_SUCCESS;
}
// A thread has the mock to itself for as long as the context is current on it.
CUresult cuCtxPushCurrent(CUcontext context) {
  RULE(context == &primary_context);
  MockGpu::current->mutex.lock();
  ++MockGpu::current->context_depth;
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  --Gpu().context_depth;
  MockGpu::current->mutex.unlock();
  return Give(context, &primary_context);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
