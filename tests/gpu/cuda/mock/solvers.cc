// The routines of cuFFT, cuBLAS, cuSOLVER and cuSPARSE. Each rebuilds a descriptor from its
// arguments, for the emulator to run.

#include <algorithm>

#include <cublas_v2.h>
#include <cufft.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include "compiler/hlo/type.h"
#include "tests/gpu/cuda/mock/gpu.h"

using hlod::Gpu;
using hlod::Type;
using hlod::launch::Fft;
using hlod::launch::LibraryCall;
using hlod::launch::Solver;

namespace {

constexpr int kWorkspaceElements = 1000;

struct Session {
  cudaStream_t stream = nullptr;
  LibraryCall call;
};

// Every library's success is 0.
struct Success {
  template <typename Enum>
  operator Enum() const {  // NOLINT(google-explicit-constructor)
    return Enum{};
  }
};

template <typename Handle>
Success Create(Handle* handle) {
  *handle = reinterpret_cast<Handle>(Gpu().New<Session>());
  return {};
}
Success Destroy(const void* handle) {
  Gpu().Delete(handle);
  return {};
}
Success SetStream(const void* handle, cudaStream_t stream) {
  Gpu().Get<Session>(handle).stream = stream;
  return {};
}
Success Ask(int* elements) {
  *elements = kWorkspaceElements;
  return {};
}
template <typename T>
void CheckWorkspace(const T* workspace, int elements = kWorkspaceElements) {
  RULE(elements == kWorkspaceElements);
  RULE(Gpu().SpanAt(workspace).bytes >= sizeof(T) * elements);
}

template <typename T>
bool IsOne(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value == 1;
  } else {
    return value.x == 1 && value.y == 0;
  }
}

// For one dense matrix of m by n.
template <typename T>
Solver Describe(Solver::Routine routine, int m, int n, int leading_dimension, int k = 0) {
  const Type type = std::is_same_v<T, float>       ? Type::kF32
                    : std::is_same_v<T, double>    ? Type::kF64
                    : std::is_same_v<T, cuComplex> ? Type::kC64
                                                   : Type::kC128;
  RULE(leading_dimension == m);
  Solver solver;
  solver.set_routine(routine);
  solver.set_type(static_cast<uint32_t>(type));
  solver.set_batch(1);
  solver.set_m(m);
  solver.set_n(n);
  solver.set_k(k);
  return solver;
}

// For cuSOLVER's untyped interface.
Solver DescribeSquare(Solver::Routine routine, cudaDataType type, int n, int leading_dimension) {
  const auto describe = type == CUDA_R_32F   ? Describe<float>
                        : type == CUDA_R_64F ? Describe<double>
                        : type == CUDA_C_32F ? Describe<cuComplex>
                                             : Describe<cuDoubleComplex>;
  return describe(routine, n, n, leading_dimension, 0);
}

Solver With(Solver solver, cublasFillMode_t fill) {
  solver.set_lower(fill == CUBLAS_FILL_MODE_LOWER);
  return solver;
}

Solver With(Solver solver, cublasSideMode_t side, cublasOperation_t operation, int lda) {
  RULE(lda == (side == CUBLAS_SIDE_LEFT ? solver.m() : solver.n()));
  solver.set_left_side(side == CUBLAS_SIDE_LEFT);
  solver.set_transpose(operation == CUBLAS_OP_T   ? Solver::TRANSPOSE
                       : operation == CUBLAS_OP_C ? Solver::ADJOINT
                                                  : Solver::NONE);
  return solver;
}

Success Run(const void* handle, const Solver& solver, const std::vector<const void*>& inputs,
            const std::vector<const void*>& outputs) {
  LibraryCall call;
  *call.mutable_solver() = solver;
  Gpu().Enqueue(Gpu().Get<Session>(handle).stream, call, inputs, outputs);
  return {};
}

// An element of an array of pointers in device memory.
template <typename T>
T* Element(T* const* table, int i) {
  return *hlod::ReadScalar<T*>(*Gpu().emulator, Gpu().SpanAt(static_cast<const void*>(table + i)));
}

// cuFFT's handles are integers.
std::vector<Session*> fft_plans;

Success Transform(cufftHandle plan, Type real_type, Fft::Kind kind,
                  const std::vector<const void*>& inputs, const std::vector<const void*>& outputs) {
  Session& session = Gpu().Get<Session>(fft_plans.at(plan));
  RULE(session.call.fft().kind() == (kind == Fft::INVERSE ? Fft::FORWARD : kind));
  RULE(static_cast<Type>(session.call.fft().real_type()) == real_type);
  LibraryCall call = session.call;
  call.mutable_fft()->set_kind(kind);
  Gpu().Enqueue(session.stream, call, inputs, outputs);
  return {};
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

cufftResult cufftPlanMany(cufftHandle* plan, int rank, int* n, int* in_embedding, int, int,
                          int* out_embedding, int, int, cufftType type, int batch) {
  RULE(in_embedding == nullptr && out_embedding == nullptr);
  *plan = static_cast<int>(fft_plans.size());
  Fft& fft = *fft_plans.emplace_back(Gpu().New<Session>())->call.mutable_fft();
  fft.set_kind(type == CUFFT_R2C || type == CUFFT_D2Z   ? Fft::REAL_TO_COMPLEX
               : type == CUFFT_C2R || type == CUFFT_Z2D ? Fft::COMPLEX_TO_REAL
                                                        : Fft::FORWARD);
  const bool is_double = type == CUFFT_D2Z || type == CUFFT_Z2D || type == CUFFT_Z2Z;
  fft.set_real_type(static_cast<uint32_t>(is_double ? Type::kF64 : Type::kF32));
  fft.set_batch(batch);
  fft.mutable_length()->Add(n, n + rank);
  return CUFFT_SUCCESS;
}
cufftResult cufftDestroy(cufftHandle plan) { return Destroy(fft_plans.at(plan)); }
cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return SetStream(fft_plans.at(plan), stream);
}
cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* in, cufftComplex* out, int direction) {
  return Transform(plan, Type::kF32, direction == CUFFT_FORWARD ? Fft::FORWARD : Fft::INVERSE, {in},
                   {out});
}
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* in, cufftComplex* out) {
  return Transform(plan, Type::kF32, Fft::REAL_TO_COMPLEX, {in}, {out});
}
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* in, cufftReal* out) {
  return Transform(plan, Type::kF32, Fft::COMPLEX_TO_REAL, {}, {out, in});
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleComplex* out,
                         int direction) {
  return Transform(plan, Type::kF64, direction == CUFFT_FORWARD ? Fft::FORWARD : Fft::INVERSE, {in},
                   {out});
}
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* in, cufftDoubleComplex* out) {
  return Transform(plan, Type::kF64, Fft::REAL_TO_COMPLEX, {in}, {out});
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleReal* out) {
  return Transform(plan, Type::kF64, Fft::COMPLEX_TO_REAL, {}, {out, in});
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return Create(handle); }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return Destroy(handle); }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return SetStream(handle, stream);
}
cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) { return Create(handle); }
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) { return Destroy(handle); }
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return SetStream(handle, stream);
}
cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t* info) { return Create(info); }
cusolverStatus_t cusolverDnDestroyGesvdjInfo(gesvdjInfo_t info) { return Destroy(info); }

cusolverStatus_t cusolverDnCreateSyevjInfo(syevjInfo_t* info) { return Create(info); }
cusolverStatus_t cusolverDnDestroySyevjInfo(syevjInfo_t info) { return Destroy(info); }
cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* params) { return Create(params); }
cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t params) { return Destroy(params); }
cusolverStatus_t cusolverGetVersion(int* version) {
  *version = Gpu().cusolver_version;
  return Success();
}
cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t, cusolverDnParams_t,
                                                   cusolverEigMode_t, cublasFillMode_t, int64_t n,
                                                   cudaDataType, const void*, int64_t lda,
                                                   cudaDataType, const void*, cudaDataType,
                                                   size_t* device_bytes, size_t* host_bytes,
                                                   int64_t batch) {
  RULE(Gpu().cusolver_version >= 11701);
  RULE(batch >= 1 && n * lda * batch <= INT32_MAX);
  *device_bytes = Gpu().eigenvector_workspace_bytes * batch;
  *host_bytes = kWorkspaceElements;
  Gpu().counts["largest batch of eigenproblems"] =
      std::max<int>(Gpu().counts["largest batch of eigenproblems"], batch);
  return Success();
}
cusolverStatus_t cusolverDnXsyevBatched(cusolverDnHandle_t handle, cusolverDnParams_t,
                                        cusolverEigMode_t mode, cublasFillMode_t fill, int64_t n,
                                        cudaDataType a_type, void* a, int64_t lda,
                                        cudaDataType values_type, void* values,
                                        cudaDataType compute_type, void* work, size_t device_bytes,
                                        void* host_work, size_t host_bytes, int* info,
                                        int64_t batch) {
  const bool is_double = a_type == CUDA_R_64F || a_type == CUDA_C_64F;
  RULE(compute_type == a_type && values_type == (is_double ? CUDA_R_64F : CUDA_R_32F));
  RULE(host_work != nullptr && host_bytes >= kWorkspaceElements);
  RULE(device_bytes >= Gpu().eigenvector_workspace_bytes * batch);
  RULE(Gpu().SpanAt(work).bytes >= device_bytes);
  ++Gpu().counts["batched eigenvector calls"];
  Solver solver = With(DescribeSquare(Solver::SYEVD, a_type, n, lda), fill);
  solver.set_batch(batch);
  solver.set_compute_vectors(mode == CUSOLVER_EIG_MODE_VECTOR);
  return Run(handle, solver, {}, {a, values, info});
}
cusolverStatus_t cusolverDnXgeev_bufferSize(cusolverDnHandle_t, cusolverDnParams_t,
                                            cusolverEigMode_t, cusolverEigMode_t, int64_t,
                                            cudaDataType, const void*, int64_t, cudaDataType,
                                            const void*, cudaDataType, const void*, int64_t,
                                            cudaDataType, const void*, int64_t, cudaDataType,
                                            size_t* device_bytes, size_t* host_bytes) {
  *device_bytes = sizeof(float) * kWorkspaceElements;
  *host_bytes = kWorkspaceElements;
  return Success();
}
cusolverStatus_t cusolverDnXgeev(cusolverDnHandle_t handle, cusolverDnParams_t,
                                 cusolverEigMode_t left_mode, cusolverEigMode_t right_mode,
                                 int64_t n, cudaDataType a_type, void* a, int64_t lda,
                                 cudaDataType values_type, void* values, cudaDataType, void*,
                                 int64_t, cudaDataType right_type, void* right, int64_t ldvr,
                                 cudaDataType compute_type, void* work, size_t device_bytes,
                                 void* host_work, size_t host_bytes, int* info) {
  RULE(left_mode == CUSOLVER_EIG_MODE_NOVECTOR);
  const bool is_double = a_type == CUDA_R_64F || a_type == CUDA_C_64F;
  RULE(right_type == a_type && compute_type == a_type);
  RULE(values_type == (is_double ? CUDA_C_64F : CUDA_C_32F) && ldvr == n);
  RULE(host_work != nullptr && host_bytes == kWorkspaceElements);
  CheckWorkspace(static_cast<float*>(work), device_bytes / sizeof(float));
  Solver solver = DescribeSquare(Solver::GEEV, a_type, n, lda);
  solver.set_compute_vectors(right_mode == CUSOLVER_EIG_MODE_VECTOR);
  return Run(handle, solver, {}, {a, values, right, info});
}
cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) { return Create(handle); }
cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) { return Destroy(handle); }
cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  return SetStream(handle, stream);
}
#define NAME(library, routine) HLOD_PASTE(HLOD_PASTE(library, LETTER), routine)

#define T float
#define Real float
#define LETTER S
#define EITHER(library, real, complex) NAME(library, real)
#include "tests/gpu/cuda/mock/solver_routines.inc"

#define T double
#define Real double
#define LETTER D
#define EITHER(library, real, complex) NAME(library, real)
#include "tests/gpu/cuda/mock/solver_routines.inc"  // NOLINT(readability-duplicate-include)

#define T cuComplex
#define Real float
#define LETTER C
#define EITHER(library, real, complex) NAME(library, complex)
#include "tests/gpu/cuda/mock/solver_routines.inc"  // NOLINT(readability-duplicate-include)

#define T cuDoubleComplex
#define Real double
#define LETTER Z
#define EITHER(library, real, complex) NAME(library, complex)
#include "tests/gpu/cuda/mock/solver_routines.inc"  // NOLINT(readability-duplicate-include)

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
