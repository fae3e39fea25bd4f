// The part of the CUDA driver's interface that hlod uses, under NVIDIA's names. A test holds these
// tables against the toolkit's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gpu/runtime/cuda/shared_library.h"

#define HLOD_DRIVER_CONSTANTS(C)                              \
  C(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)         \
  C(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)         \
  C(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)       \
  C(CU_EVENT_BLOCKING_SYNC, 1)                                \
  C(CUDA_ERROR_NOT_READY, 600)                                \
  C(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                         \
  C(CU_MEM_LOCATION_TYPE_DEVICE, 1)                           \
  C(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                     \
  C(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                  \
  C(CU_EVENT_DISABLE_TIMING, 2)                               \
  C(CU_STREAM_CAPTURE_STATUS_NONE, 0)                         \
  C(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
  C(CU_STREAM_NON_BLOCKING, 1)                                \
  C(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                        \
  C(CU_MEMORYTYPE_DEVICE, 2)                                  \
  C(CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)                 \
  C(CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 1)                \
  C(CU_GRAPH_NODE_TYPE_CONDITIONAL, 13)                       \
  C(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                        \
  C(CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                        \
  C(CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                         \
  C(CU_TENSOR_MAP_SWIZZLE_32B, 1)                             \
  C(CU_TENSOR_MAP_SWIZZLE_64B, 2)                             \
  C(CU_TENSOR_MAP_SWIZZLE_128B, 3)                            \
  C(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                    \
  C(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                     \
  C(CU_GRAPH_COND_TYPE_IF, 0)                                 \
  C(CU_GRAPH_COND_TYPE_WHILE, 1)

// The last three came with CUDA 12.3, and serve only conditional nodes and early launch in graphs.
#define HLOD_DRIVER_FUNCTIONS(F)                                                                \
  F(cuInit, unsigned)                                                                           \
  F(cuDriverGetVersion, int*)                                                                   \
  F(cuDeviceGetCount, int*)                                                                     \
  F(cuDeviceTotalMem_v2, size_t*, int)                                                          \
  F(cuDeviceGet, int*, int)                                                                     \
  F(cuDeviceGetName, char*, int, int)                                                           \
  F(cuDeviceGetAttribute, int*, int, int)                                                       \
  F(cuDevicePrimaryCtxRetain, Handle*, int)                                                     \
  F(cuDevicePrimaryCtxRelease_v2, int)                                                          \
  F(cuCtxPushCurrent_v2, Handle)                                                                \
  F(cuCtxPopCurrent_v2, Handle*)                                                                \
  F(cuMemAlloc_v2, uint64_t*, size_t)                                                           \
  F(cuMemFree_v2, uint64_t)                                                                     \
  F(cuMemAllocHost_v2, void**, size_t)                                                          \
  F(cuMemFreeHost, void*)                                                                       \
  F(cuMemPoolCreate, Handle*, const PoolProperties*)                                            \
  F(cuMemPoolDestroy, Handle)                                                                   \
  F(cuMemPoolSetAttribute, Handle, int, void*)                                                  \
  F(cuMemPoolGetAttribute, Handle, int, void*)                                                  \
  F(cuMemPoolTrimTo, Handle, size_t)                                                            \
  F(cuMemAllocFromPoolAsync, uint64_t*, size_t, Handle, Handle)                                 \
  F(cuMemFreeAsync, uint64_t, Handle)                                                           \
  F(cuMemcpyHtoDAsync_v2, uint64_t, const void*, size_t, Handle)                                \
  F(cuMemcpyDtoHAsync_v2, void*, uint64_t, size_t, Handle)                                      \
  F(cuMemcpyDtoDAsync_v2, uint64_t, uint64_t, size_t, Handle)                                   \
  F(cuMemsetD8Async, uint64_t, unsigned char, size_t, Handle)                                   \
  F(cuModuleLoadData, Handle*, const void*)                                                     \
  F(cuModuleUnload, Handle)                                                                     \
  F(cuModuleGetFunction, Handle*, Handle, const char*)                                          \
  F(cuFuncSetAttribute, Handle, int, int)                                                       \
  F(cuLaunchKernelEx, const LaunchConfig*, Handle, void**, void**)                              \
  F(cuTensorMapEncodeTiled, TensorMap*, int, unsigned, void*, const uint64_t*, const uint64_t*, \
    const unsigned*, const unsigned*, int, int, int, int)                                       \
  F(cuStreamCreate, Handle*, unsigned)                                                          \
  F(cuStreamDestroy_v2, Handle)                                                                 \
  F(cuStreamSynchronize, Handle)                                                                \
  F(cuStreamWaitEvent, Handle, Handle, unsigned)                                                \
  F(cuStreamIsCapturing, Handle, int*)                                                          \
  F(cuEventCreate, Handle*, unsigned)                                                           \
  F(cuEventDestroy_v2, Handle)                                                                  \
  F(cuEventRecord, Handle, Handle)                                                              \
  F(cuEventQuery, Handle)                                                                       \
  F(cuEventSynchronize, Handle)                                                                 \
  F(cuEventElapsedTime, float*, Handle, Handle)                                                 \
  F(cuStreamBeginCapture_v2, Handle, int)                                                       \
  F(cuStreamEndCapture, Handle, Handle*)                                                        \
  F(cuGraphCreate, Handle*, unsigned)                                                           \
  F(cuGraphAddKernelNode_v2, Handle*, Handle, const Handle*, size_t, const KernelNode*)         \
  F(cuGraphAddMemcpyNode, Handle*, Handle, const Handle*, size_t, const CopyNode*, Handle)      \
  F(cuGraphAddChildGraphNode, Handle*, Handle, const Handle*, size_t, Handle)                   \
  F(cuGraphExecKernelNodeSetParams_v2, Handle, Handle, const KernelNode*)                       \
  F(cuGraphExecMemcpyNodeSetParams, Handle, Handle, const CopyNode*, Handle)                    \
  F(cuGraphExecChildGraphNodeSetParams, Handle, Handle, Handle)                                 \
  F(cuGraphDestroy, Handle)                                                                     \
  F(cuGraphInstantiateWithFlags, Handle*, Handle, uint64_t)                                     \
  F(cuGraphExecDestroy, Handle)                                                                 \
  F(cuGraphLaunch, Handle, Handle)                                                              \
  F(cuGraphConditionalHandleCreate, uint64_t*, Handle, Handle, unsigned, unsigned)              \
  F(cuGraphAddNode_v2, Handle*, Handle, const Handle*, const Edge*, size_t, ConditionalNode*)   \
  F(cuGraphAddDependencies_v2, Handle, const Handle*, const Handle*, const Edge*, size_t)

namespace hlod::cuda {

HLOD_DRIVER_CONSTANTS(HLOD_DECLARE_CONSTANT)

// CUmemPoolProps.
struct PoolProperties {
  int allocation_type = CU_MEM_ALLOCATION_TYPE_PINNED;
  int handle_types = 0;
  int location_type = CU_MEM_LOCATION_TYPE_DEVICE;
  int ordinal = 0;
  std::array<uint64_t, 9> unused{};
};

// CUlaunchAttribute, whose value is an int.
struct LaunchAttribute {
  int id = 0;
  alignas(8) int value = 0;
  std::array<int, 15> padding{};
};

// Seven fields that the next two structures share.
struct LaunchShape {
  std::array<unsigned, 3> blocks = {1, 1, 1};
  std::array<unsigned, 3> threads = {1, 1, 1};
  unsigned shared_bytes = 0;
};

// CUlaunchConfig.
struct LaunchConfig {
  LaunchShape shape;
  Handle stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Handle function = nullptr;
  LaunchShape shape;
  void** parameters = nullptr;
  std::array<Handle, 3> unused{};
};

// CUtensorMap.
struct alignas(128) TensorMap {
  std::array<uint64_t, 16> opaque{};
};

// CUDA_MEMCPY3D, for one row of device memory.
struct CopyNode {
  struct Side {
    std::array<size_t, 4> origin{};
    int memory_type = CU_MEMORYTYPE_DEVICE;
    const void* host = nullptr;
    uint64_t address = 0;
    std::array<uint64_t, 4> unused{};
  };

  Side from;
  Side to;
  size_t bytes = 0;
  size_t height = 1;
  size_t depth = 1;
};

// CUgraphEdgeData.
struct Edge {
  uint8_t from_port = 0;
  uint8_t to_port = 0;
  uint8_t type = 0;
  std::array<uint8_t, 5> reserved{};
};

// CUgraphNodeParams, with the `conditional` member of its union.
struct ConditionalNode {
  int node_type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  std::array<int, 3> reserved{};
  uint64_t condition = 0;
  int type = 0;
  unsigned body_count = 1;
  Handle* bodies = nullptr;  // The driver sets it.
  Handle context = nullptr;
  std::array<uint64_t, 26> padding{};
};

struct DriverApi {
  static constexpr LibrarySpec kSpec = {"the CUDA driver", "cuInit", "libcuda.so.1", "libcuda.so.1",
                                        "cuGetErrorName"};
  NvidiaLibrary library;
  HLOD_DRIVER_FUNCTIONS(HLOD_DECLARE_FUNCTION)
};

}  // namespace hlod::cuda
