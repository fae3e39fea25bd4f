// What the parts of the mock driver share.
#pragma once

#include <type_traits>
#include <utility>

#include <cuda.h>

#include "tests/gpu/cuda/mock/gpu.h"

// Returns what the function was told to fail with, if anything.
#define MAY_FAIL(function)                                                         \
  if (const auto& all = hlod::MockGpu::current->failures; all.contains(#function)) \
  return static_cast<CUresult>(all.at(#function))

struct CUctx_st {};
struct CUstream_st {
  CUgraph capturing = nullptr;
  bool spoiled = false;
};

namespace hlod::mock {

inline CUctx_st primary_context;

template <typename T>
CUresult Give(T* place, std::type_identity_t<T> value) {
  *place = std::move(value);
  return CUDA_SUCCESS;
}

inline CUresult Count(const char* what) {
  ++MockGpu::current->counts[what];
  return CUDA_SUCCESS;
}

inline CUresult Destroy(const void* handle) {
  Gpu().Delete(handle);
  return CUDA_SUCCESS;
}

inline CUresult Enqueue(CUstream stream, MockGpu::Task task) {
  Gpu().Enqueue(stream, std::move(task));
  return CUDA_SUCCESS;
}

inline bool IsCapturing(CUstream stream) {
  return stream != nullptr && Gpu().Get<CUstream_st>(stream).capturing != nullptr;
}

// In streams.cc.
void AwaitStream(CUstream stream);
void AwaitAllStreams();

// In graphs.cc.
void AppendToCapture(CUgraph graph, MockGpu::Task task);
void SetCondition(CUgraphConditionalHandle handle, bool value);

// In kernels.cc. The task holds a copy of the parameters.
MockGpu::Task KernelTask(const CUDA_KERNEL_NODE_PARAMS& launch);
// Only such a kernel may start early.
bool WaitsForTheOneBefore(CUfunction function);

}  // namespace hlod::mock
