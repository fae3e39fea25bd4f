// Holds hlod's tables of NVIDIA's constants and functions against NVIDIA's headers.

#include <cstddef>
#include <type_traits>

#include <gtest/gtest.h>

#include "gpu/runtime/cuda/driver_api.h"
#include "gpu/runtime/cuda/library_api.h"

// These come last, because they turn some of the names above into macros.
// clang-format off
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn_graph.h>
#include <cufft.h>
#include <cusolverDn.h>
#include <cusparse.h>
// clang-format on

namespace {

using hlod::cuda::ConditionalNode;
using hlod::cuda::CopyNode;
using hlod::cuda::Edge;
using hlod::cuda::Handle;
using hlod::cuda::KernelNode;
using hlod::cuda::LaunchAttribute;
using hlod::cuda::LaunchConfig;
using hlod::cuda::MatmulAlgorithm;
using hlod::cuda::MatmulChoice;
using hlod::cuda::PoolProperties;
using hlod::cuda::TensorMap;

// Whether a value of one type can be passed for the other.
template <typename Ours, typename Theirs>
constexpr bool Agree() {
  if constexpr (std::is_void_v<Ours>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return Agree<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <typename... Ours>
struct Parameters {
  template <typename Result, typename... Theirs>
  static constexpr bool Match(Result (*)(Theirs...)) {
    return Agree<int, Result>() && (Agree<Ours, Theirs>() && ...);
  }
};

static_assert(!Agree<int, size_t>() && !Agree<int*, size_t*>() && !Agree<uint64_t, void*>());

#define CHECK_CONSTANT(name, value) EXPECT_EQ(static_cast<int>(name), value) << #name;
#define CHECK_FUNCTION(name, ...) \
  EXPECT_TRUE((Parameters<__VA_ARGS__>::Match(decltype (&(name))()))) << #name;
#define CHECK_TYPED_FUNCTION(prefix, real, complex, ...) \
  CHECK_FUNCTION(prefix##S##real, __VA_ARGS__)           \
  CHECK_FUNCTION(prefix##D##real, __VA_ARGS__)           \
  CHECK_FUNCTION(prefix##C##complex, __VA_ARGS__)        \
  CHECK_FUNCTION(prefix##Z##complex, __VA_ARGS__)

TEST(ApiTest, ConstantsHaveNvidiasValues) {
  HLOD_DRIVER_CONSTANTS(CHECK_CONSTANT);
  HLOD_BLAS_CONSTANTS(CHECK_CONSTANT);
  HLOD_CUDNN_CONSTANTS(CHECK_CONSTANT);
}

TEST(ApiTest, FunctionsHaveNvidiasParameters) {
  HLOD_DRIVER_FUNCTIONS(CHECK_FUNCTION);
  HLOD_CUBLASLT_FUNCTIONS(CHECK_FUNCTION);
  HLOD_CUDNN_FUNCTIONS(CHECK_FUNCTION);
  HLOD_CUFFT_FUNCTIONS(CHECK_FUNCTION);
  HLOD_CUBLAS_FUNCTIONS(CHECK_FUNCTION, CHECK_TYPED_FUNCTION);
  HLOD_CUSOLVER_FUNCTIONS(CHECK_FUNCTION, CHECK_TYPED_FUNCTION);
  HLOD_CUSPARSE_FUNCTIONS(CHECK_FUNCTION, CHECK_TYPED_FUNCTION);
}

TEST(ApiTest, StructuresHaveNvidiasLayout) {
  EXPECT_GE(alignof(TensorMap), alignof(CUtensorMap));
  EXPECT_EQ(offsetof(ConditionalNode, condition), offsetof(CUgraphNodeParams, conditional.handle));
  EXPECT_EQ(offsetof(ConditionalNode, type), offsetof(CUgraphNodeParams, conditional.type));
  EXPECT_EQ(offsetof(ConditionalNode, body_count), offsetof(CUgraphNodeParams, conditional.size));
  EXPECT_EQ(offsetof(ConditionalNode, bodies),
            offsetof(CUgraphNodeParams, conditional.phGraph_out));
  EXPECT_EQ(offsetof(ConditionalNode, context), offsetof(CUgraphNodeParams, conditional.ctx));
  EXPECT_EQ(offsetof(KernelNode, shape.blocks), offsetof(CUDA_KERNEL_NODE_PARAMS, gridDimX));
  EXPECT_EQ(offsetof(KernelNode, shape.threads), offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
  EXPECT_EQ(offsetof(KernelNode, shape.shared_bytes),
            offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes));
  EXPECT_EQ(offsetof(KernelNode, parameters), offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
  EXPECT_EQ(offsetof(CopyNode, from.memory_type), offsetof(CUDA_MEMCPY3D, srcMemoryType));
  EXPECT_EQ(offsetof(CopyNode, from.address), offsetof(CUDA_MEMCPY3D, srcDevice));
  EXPECT_EQ(offsetof(CopyNode, to.memory_type), offsetof(CUDA_MEMCPY3D, dstMemoryType));
  EXPECT_EQ(offsetof(CopyNode, to.address), offsetof(CUDA_MEMCPY3D, dstDevice));
  EXPECT_EQ(offsetof(CopyNode, bytes), offsetof(CUDA_MEMCPY3D, WidthInBytes));
  EXPECT_EQ(offsetof(CopyNode, depth), offsetof(CUDA_MEMCPY3D, Depth));
  EXPECT_EQ(offsetof(Edge, from_port), offsetof(CUgraphEdgeData, from_port));
  EXPECT_EQ(offsetof(Edge, type), offsetof(CUgraphEdgeData, type));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(PoolProperties, location_type), offsetof(CUmemPoolProps, location.type));
  EXPECT_EQ(offsetof(PoolProperties, ordinal), offsetof(CUmemPoolProps, location.id));
  EXPECT_EQ(offsetof(MatmulChoice, status), offsetof(cublasLtMatmulHeuristicResult_t, state));
}

}  // namespace
