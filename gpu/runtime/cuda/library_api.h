// The parts of NVIDIA's libraries that hlod uses, under NVIDIA's names. A test holds these tables
// against the toolkit's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "compiler/hlo/type.h"
#include "gpu/runtime/cuda/shared_library.h"

#define HLOD_BLAS_CONSTANTS(C)                      \
  C(CUDA_R_32F, 0)                                  \
  C(CUDA_R_64F, 1)                                  \
  C(CUDA_R_16F, 2)                                  \
  C(CUDA_C_32F, 4)                                  \
  C(CUDA_C_64F, 5)                                  \
  C(CUDA_R_8I, 3)                                   \
  C(CUDA_R_32I, 10)                                 \
  C(CUDA_R_8F_E4M3, 28)                             \
  C(CUDA_R_8F_E5M2, 29)                             \
  C(CUDA_R_16BF, 14)                                \
  C(CUBLAS_OP_N, 0)                                 \
  C(CUBLAS_OP_T, 1)                                 \
  C(CUBLAS_OP_C, 2)                                 \
  C(CUBLAS_FILL_MODE_LOWER, 0)                      \
  C(CUBLAS_FILL_MODE_UPPER, 1)                      \
  C(CUBLAS_SIDE_LEFT, 0)                            \
  C(CUBLAS_SIDE_RIGHT, 1)                           \
  C(CUBLAS_DIAG_NON_UNIT, 0)                        \
  C(CUBLAS_DIAG_UNIT, 1)                            \
  C(CUBLAS_COMPUTE_32F, 68)                         \
  C(CUBLAS_COMPUTE_64F, 70)                         \
  C(CUBLAS_COMPUTE_32I, 72)                         \
  C(CUBLAS_COMPUTE_32F_FAST_TF32, 77)               \
  C(CUBLASLT_MATMUL_DESC_TRANSA, 3)                 \
  C(CUBLASLT_MATMUL_DESC_TRANSB, 4)                 \
  C(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)               \
  C(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)           \
  C(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 17)       \
  C(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)          \
  C(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  C(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)    \
  C(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)  \
  C(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)  \
  C(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)  \
  C(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)  \
  C(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)  \
  C(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)      \
  C(CUBLASLT_REDUCTION_SCHEME_MASK, 7)              \
  C(CUBLASLT_EPILOGUE_DEFAULT, 1)                   \
  C(CUBLASLT_EPILOGUE_BIAS, 4)                      \
  C(CUBLASLT_EPILOGUE_GELU, 32)                     \
  C(CUBLASLT_EPILOGUE_GELU_BIAS, 36)                \
  C(CUSOLVER_EIG_MODE_NOVECTOR, 0)                  \
  C(CUSOLVER_EIG_MODE_VECTOR, 1)                    \
  C(CUFFT_C2C, 0x29)                                \
  C(CUFFT_R2C, 0x2a)                                \
  C(CUFFT_C2R, 0x2c)                                \
  C(CUFFT_Z2Z, 0x69)                                \
  C(CUFFT_D2Z, 0x6a)                                \
  C(CUFFT_Z2D, 0x6c)                                \
  C(CUFFT_FORWARD, -1)                              \
  C(CUFFT_INVERSE, 1)

#define HLOD_CUDNN_CONSTANTS(C)                                         \
  C(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100)                              \
  C(CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101)                              \
  C(CUDNN_ATTR_CONVOLUTION_DILATIONS, 102)                              \
  C(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103)                         \
  C(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104)                          \
  C(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105)                           \
  C(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                           \
  C(CUDNN_ATTR_ENGINECFG_ENGINE, 300)                                   \
  C(CUDNN_ATTR_ENGINEHEUR_MODE, 200)                                    \
  C(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                         \
  C(CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                                 \
  C(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                             \
  C(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                       \
  C(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                              \
  C(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                      \
  C(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                              \
  C(CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                                 \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706)               \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707)                \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708)           \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710)                  \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711)                  \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709)                   \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712)             \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713)              \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714)         \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715)                \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717)                \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716)                 \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                 \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)            \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                    \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                    \
  C(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                    \
  C(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)                              \
  C(CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                                   \
  C(CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                                  \
  C(CUDNN_ATTR_TENSOR_STRIDES, 903)                                     \
  C(CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                                   \
  C(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                        \
  C(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                           \
  C(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)                            \
  C(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1)                            \
  C(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                              \
  C(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                             \
  C(CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                                 \
  C(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                         \
  C(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                        \
  C(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)   \
  C(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
  C(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)         \
  C(CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                                \
  C(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                          \
  C(CUDNN_CROSS_CORRELATION, 1)                                         \
  C(CUDNN_DATA_BFLOAT16, 9)                                             \
  C(CUDNN_DATA_FLOAT, 0)                                                \
  C(CUDNN_DATA_HALF, 2)                                                 \
  C(CUDNN_HEUR_MODE_A, 3)                                               \
  C(CUDNN_HEUR_MODE_FALLBACK, 2)                                        \
  C(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                        \
  C(CUDNN_NUMERICAL_NOTE_FFT, 3)                                        \
  C(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)                \
  C(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0)                                \
  C(CUDNN_NUMERICAL_NOTE_TYPE_COUNT, 10)                                \
  C(CUDNN_NUMERICAL_NOTE_WINOGRAD, 5)                                   \
  C(CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                                  \
  C(CUDNN_TYPE_CONVOLUTION_MODE, 7)                                     \
  C(CUDNN_TYPE_DATA_TYPE, 1)                                            \
  C(CUDNN_TYPE_FLOAT, 4)                                                \
  C(CUDNN_TYPE_HANDLE, 0)                                               \
  C(CUDNN_TYPE_HEUR_MODE, 8)                                            \
  C(CUDNN_TYPE_INT64, 3)                                                \
  C(CUDNN_TYPE_NUMERICAL_NOTE, 11)                                      \
  C(CUDNN_TYPE_VOID_PTR, 6)

#define HLOD_CUBLASLT_FUNCTIONS(F)                                                               \
  F(cublasLtCreate, Handle*)                                                                     \
  F(cublasLtDestroy, Handle)                                                                     \
  F(cublasLtMatrixLayoutCreate, Handle*, int, uint64_t, uint64_t, int64_t)                       \
  F(cublasLtMatrixLayoutSetAttribute, Handle, int, const void*, size_t)                          \
  F(cublasLtMatrixLayoutDestroy, Handle)                                                         \
  F(cublasLtMatmulDescCreate, Handle*, int, int)                                                 \
  F(cublasLtMatmulDescSetAttribute, Handle, int, const void*, size_t)                            \
  F(cublasLtMatmulDescDestroy, Handle)                                                           \
  F(cublasLtMatmulPreferenceCreate, Handle*)                                                     \
  F(cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, size_t)                      \
  F(cublasLtMatmulPreferenceDestroy, Handle)                                                     \
  F(cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, \
    MatmulChoice*, int*)                                                                         \
  F(cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle,       \
    const void*, const void*, Handle, void*, Handle, const MatmulAlgorithm*, void*, size_t,      \
    Handle)

#define HLOD_CUDNN_FUNCTIONS(F)                                           \
  F(cudnnCreate, Handle*)                                                 \
  F(cudnnDestroy, Handle)                                                 \
  F(cudnnSetStream, Handle, Handle)                                       \
  F(cudnnBackendCreateDescriptor, int, Handle*)                           \
  F(cudnnBackendDestroyDescriptor, Handle)                                \
  F(cudnnBackendSetAttribute, Handle, int, int, int64_t, const void*)     \
  F(cudnnBackendGetAttribute, Handle, int, int, int64_t, int64_t*, void*) \
  F(cudnnBackendFinalize, Handle)                                         \
  F(cudnnBackendExecute, Handle, Handle, Handle)

#define HLOD_CUFFT_FUNCTIONS(F)                                               \
  F(cufftPlanMany, int*, int, int*, int*, int, int, int*, int, int, int, int) \
  F(cufftDestroy, int)                                                        \
  F(cufftSetStream, int, Handle)                                              \
  F(cufftExecC2C, int, void*, void*, int)                                     \
  F(cufftExecZ2Z, int, void*, void*, int)                                     \
  F(cufftExecR2C, int, void*, void*)                                          \
  F(cufftExecD2Z, int, void*, void*)                                          \
  F(cufftExecC2R, int, void*, void*)                                          \
  F(cufftExecZ2D, int, void*, void*)

// A row T(prefix, real, complex, ...) stands for four functions, one for each element type: the
// prefix, then S or D and `real`, or C or Z and `complex`.
#define HLOD_CUBLAS_FUNCTIONS(F, T)                                                                \
  F(cublasCreate_v2, Handle*)                                                                      \
  F(cublasDestroy_v2, Handle)                                                                      \
  F(cublasSetStream_v2, Handle, Handle)                                                            \
  T(cublas, trsm_v2, trsm_v2, Handle, int, int, int, int, int, int, const void*, const void*, int, \
    void*, int)                                                                                    \
  T(cublas, trsmBatched, trsmBatched, Handle, int, int, int, int, int, int, const void*,           \
    const void*, int, const void*, int, int)                                                       \
  T(cublas, geqrfBatched, geqrfBatched, Handle, int, int, const void*, int, const void*, int*,     \
    int)                                                                                           \
  T(cublas, getrfBatched, getrfBatched, Handle, int, const void*, int, void*, void*, int)

#define HLOD_CUSOLVER_FUNCTIONS(F, T)                                                              \
  F(cusolverDnCreate, Handle*)                                                                     \
  F(cusolverDnDestroy, Handle)                                                                     \
  F(cusolverDnSetStream, Handle, Handle)                                                           \
  F(cusolverDnCreateGesvdjInfo, Handle*)                                                           \
  F(cusolverDnDestroyGesvdjInfo, Handle)                                                           \
  F(cusolverDnCreateSyevjInfo, Handle*)                                                            \
  F(cusolverDnDestroySyevjInfo, Handle)                                                            \
  F(cusolverDnCreateParams, Handle*)                                                               \
  F(cusolverDnDestroyParams, Handle)                                                               \
  F(cusolverGetVersion, int*)                                                                      \
  F(cusolverDnXsyevBatched_bufferSize, Handle, Handle, int, int, int64_t, int, const void*,        \
    int64_t, int, const void*, int, size_t*, size_t*, int64_t)                                     \
  F(cusolverDnXsyevBatched, Handle, Handle, int, int, int64_t, int, void*, int64_t, int, void*,    \
    int, void*, size_t, void*, size_t, void*, int64_t)                                             \
  F(cusolverDnXgeev_bufferSize, Handle, Handle, int, int, int64_t, int, const void*, int64_t, int, \
    const void*, int, const void*, int64_t, int, const void*, int64_t, int, size_t*, size_t*)      \
  F(cusolverDnXgeev, Handle, Handle, int, int, int64_t, int, void*, int64_t, int, void*, int,      \
    void*, int64_t, int, void*, int64_t, int, void*, size_t, void*, size_t, void*)                 \
  T(cusolverDn, potrf_bufferSize, potrf_bufferSize, Handle, int, int, void*, int, int*)            \
  T(cusolverDn, potrf, potrf, Handle, int, int, void*, int, void*, int, void*)                     \
  T(cusolverDn, potrfBatched, potrfBatched, Handle, int, int, void*, int, void*, int)              \
  T(cusolverDn, getrf_bufferSize, getrf_bufferSize, Handle, int, int, void*, int, int*)            \
  T(cusolverDn, getrf, getrf, Handle, int, int, void*, int, void*, void*, void*)                   \
  T(cusolverDn, geqrf_bufferSize, geqrf_bufferSize, Handle, int, int, void*, int, int*)            \
  T(cusolverDn, geqrf, geqrf, Handle, int, int, void*, int, void*, void*, int, void*)              \
  T(cusolverDn, orgqr_bufferSize, ungqr_bufferSize, Handle, int, int, int, const void*, int,       \
    const void*, int*)                                                                             \
  T(cusolverDn, orgqr, ungqr, Handle, int, int, int, void*, int, const void*, void*, int, void*)   \
  T(cusolverDn, ormqr_bufferSize, unmqr_bufferSize, Handle, int, int, int, int, int, const void*,  \
    int, const void*, const void*, int, int*)                                                      \
  T(cusolverDn, ormqr, unmqr, Handle, int, int, int, int, int, const void*, int, const void*,      \
    void*, int, void*, int, void*)                                                                 \
  T(cusolverDn, syevd_bufferSize, heevd_bufferSize, Handle, int, int, int, const void*, int,       \
    const void*, int*)                                                                             \
  T(cusolverDn, syevd, heevd, Handle, int, int, int, void*, int, void*, void*, int, void*)         \
  T(cusolverDn, syevjBatched_bufferSize, heevjBatched_bufferSize, Handle, int, int, int,           \
    const void*, int, const void*, int*, Handle, int)                                              \
  T(cusolverDn, syevjBatched, heevjBatched, Handle, int, int, int, void*, int, void*, void*, int,  \
    void*, Handle, int)                                                                            \
  T(cusolverDn, gesvdjBatched_bufferSize, gesvdjBatched_bufferSize, Handle, int, int, int,         \
    const void*, int, const void*, const void*, int, const void*, int, int*, Handle, int)          \
  T(cusolverDn, gesvdjBatched, gesvdjBatched, Handle, int, int, int, void*, int, void*, void*,     \
    int, void*, int, void*, int, void*, Handle, int)                                               \
  T(cusolverDn, gesvdj_bufferSize, gesvdj_bufferSize, Handle, int, int, int, int, const void*,     \
    int, const void*, const void*, int, const void*, int, int*, Handle)                            \
  T(cusolverDn, gesvdj, gesvdj, Handle, int, int, int, int, void*, int, void*, void*, int, void*,  \
    int, void*, int, void*, Handle)                                                                \
  T(cusolverDn, gesvd_bufferSize, gesvd_bufferSize, Handle, int, int, int*)                        \
  T(cusolverDn, gesvd, gesvd, Handle, signed char, signed char, int, int, void*, int, void*,       \
    void*, int, void*, int, void*, int, void*, void*)

#define HLOD_CUSPARSE_FUNCTIONS(F, T)                                                            \
  F(cusparseCreate, Handle*)                                                                     \
  F(cusparseDestroy, Handle)                                                                     \
  F(cusparseSetStream, Handle, Handle)                                                           \
  T(cusparse, gtsv2_bufferSizeExt, gtsv2_bufferSizeExt, Handle, int, int, const void*,           \
    const void*, const void*, const void*, int, size_t*)                                         \
  T(cusparse, gtsv2, gtsv2, Handle, int, int, const void*, const void*, const void*, void*, int, \
    void*)

#define HLOD_DECLARE_TYPED_FUNCTION(prefix, real, complex, ...)    \
  TypedFunction<__VA_ARGS__> real{{library, #prefix "S" #real},    \
                                  {library, #prefix "D" #real},    \
                                  {library, #prefix "C" #complex}, \
                                  {library, #prefix "Z" #complex}};

namespace hlod::cuda {

HLOD_BLAS_CONSTANTS(HLOD_DECLARE_CONSTANT)
HLOD_CUDNN_CONSTANTS(HLOD_DECLARE_CONSTANT)

template <typename... Args>
struct TypedFunction {
  const Function<Args...>& operator[](Type type) const {
    if (type == Type::kF32) return f32;
    if (type == Type::kF64) return f64;
    return type == Type::kC64 ? c64 : c128;
  }

  Function<Args...> f32, f64, c64, c128;
};

// cublasLtMatmulAlgo_t and cublasLtMatmulHeuristicResult_t.
using MatmulAlgorithm = std::array<uint64_t, 8>;
struct MatmulChoice {
  MatmulAlgorithm algorithm{};
  size_t workspace_bytes = 0;
  int status = 0;
  float waves = 0;
  std::array<int, 4> reserved{};
};

// In each of these, Start creates the handle that the library's functions take first.

struct CublasLtApi {
  static constexpr LibrarySpec kSpec = {"cuBLASLt", "cublasLtCreate", "libcublasLt.so.13",
                                        "libcublasLt.so.12", "cublasLtGetStatusName"};
  Status Start() { return cublasLtCreate(handle.Receive(cublasLtDestroy)); }

  NvidiaLibrary library;
  HLOD_CUBLASLT_FUNCTIONS(HLOD_DECLARE_FUNCTION)
  Owned handle;
};

struct CudnnApi {
  static constexpr LibrarySpec kSpec = {"cuDNN", "cudnnCreate", "libcudnn.so.9", "libcudnn.so.9",
                                        "cudnnGetErrorString"};
  Status Start() { return cudnnCreate(handle.Receive(cudnnDestroy)); }

  NvidiaLibrary library;
  HLOD_CUDNN_FUNCTIONS(HLOD_DECLARE_FUNCTION)
  Owned handle;
};

struct CufftApi {
  static constexpr LibrarySpec kSpec = {"cuFFT", "cufftPlanMany", "libcufft.so.12",
                                        "libcufft.so.11"};
  static Status Start() { return OkStatus(); }

  NvidiaLibrary library;
  HLOD_CUFFT_FUNCTIONS(HLOD_DECLARE_FUNCTION)
};

struct CublasApi {
  static constexpr LibrarySpec kSpec = {"cuBLAS", "cublasCreate_v2", "libcublas.so.13",
                                        "libcublas.so.12", "cublasGetStatusName"};
  Status Start() { return cublasCreate_v2(handle.Receive(cublasDestroy_v2)); }

  NvidiaLibrary library;
  HLOD_CUBLAS_FUNCTIONS(HLOD_DECLARE_FUNCTION, HLOD_DECLARE_TYPED_FUNCTION)
  Owned handle;
};

struct CusolverApi {
  static constexpr LibrarySpec kSpec = {"cuSOLVER", "cusolverDnCreate", "libcusolver.so.12",
                                        "libcusolver.so.11"};
  Status Start() { return cusolverDnCreate(handle.Receive(cusolverDnDestroy)); }

  NvidiaLibrary library;
  HLOD_CUSOLVER_FUNCTIONS(HLOD_DECLARE_FUNCTION, HLOD_DECLARE_TYPED_FUNCTION)
  Owned handle;
};

struct CusparseApi {
  static constexpr LibrarySpec kSpec = {"cuSPARSE", "cusparseCreate", "libcusparse.so.12",
                                        "libcusparse.so.12", "cusparseGetErrorName"};
  Status Start() { return cusparseCreate(handle.Receive(cusparseDestroy)); }

  NvidiaLibrary library;
  HLOD_CUSPARSE_FUNCTIONS(HLOD_DECLARE_FUNCTION, HLOD_DECLARE_TYPED_FUNCTION)
  Owned handle;
};

}  // namespace hlod::cuda
