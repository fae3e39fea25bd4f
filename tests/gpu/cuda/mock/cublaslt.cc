// cuBLASLt, read as its manual defines it: D = epilogue(op(A) op(B)), column-major.

#include <bit>
#include <cstring>

#include <cublasLt.h>

#include "compiler/hlo/type.h"
#include "tests/gpu/cuda/mock/gpu.h"

using hlod::Gpu;
using hlod::Type;
using hlod::launch::Matmul;

namespace {

// Any of the library's descriptors.
struct Object {
  std::map<int, uint64_t> attributes;
  uint64_t rows = 0;
  uint64_t columns = 0;
  int64_t leading_dimension = 0;
  cudaDataType type = CUDA_R_32F;
};

Object& Get(const void* handle) { return Gpu().Get<Object>(handle); }

template <typename Handle>
cublasStatus_t Create(Handle* handle, Object object = {}) {
  *handle = reinterpret_cast<Handle>(&(*Gpu().New<Object>() = std::move(object)));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t Destroy(const void* handle) {
  Gpu().Delete(handle);
  return CUBLAS_STATUS_SUCCESS;
}

// The library refuses a value of another size than the attribute's.
cublasStatus_t Set(const void* handle, int attribute, const void* value, size_t size, bool wide) {
  RULE(size == (wide ? 8 : 4));
  std::memcpy(&Get(handle).attributes[attribute], value, size);
  return CUBLAS_STATUS_SUCCESS;
}

Type TypeOf(cudaDataType type) {
  return std::map<cudaDataType, Type>{
      {CUDA_R_16F, Type::kF16},          {CUDA_R_16BF, Type::kBF16},     {CUDA_R_32F, Type::kF32},
      {CUDA_R_64F, Type::kF64},          {CUDA_R_8I, Type::kS8},         {CUDA_R_32I, Type::kS32},
      {CUDA_R_8F_E4M3, Type::kF8E4M3FN}, {CUDA_R_8F_E5M2, Type::kF8E5M2}}
      .at(type);
}

// The transpose of op(matrix), whose address the heuristics were promised to have this alignment.
hlod::launch::Matrix Transposed(const void* data, Object& layout, bool op_transposes,
                                uint64_t alignment) {
  const Type type = TypeOf(layout.type);
  hlod::launch::Matrix matrix;
  matrix.set_type(static_cast<uint32_t>(type));
  matrix.set_row_stride(op_transposes ? 1 : layout.leading_dimension);
  matrix.set_column_stride(op_transposes ? layout.leading_dimension : 1);
  matrix.set_batch_stride(layout.attributes[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET]);
  RULE(reinterpret_cast<uint64_t>(data) % alignment == 0);
  RULE(matrix.batch_stride() * ByteWidth(type) % alignment == 0);
  return matrix;
}

// The rows and columns of op(matrix).
std::pair<uint64_t, uint64_t> SizeOf(const Object& layout, bool op_transposes) {
  if (op_transposes) return {layout.columns, layout.rows};
  return {layout.rows, layout.columns};
}

bool IsFp8(cudaDataType type) { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }

// The manual's tables of types.
bool TakesTypes(uint64_t compute, cudaDataType in, cudaDataType other, cudaDataType out) {
  if (IsFp8(in) && IsFp8(other)) {
    return compute == CUBLAS_COMPUTE_32F && (in == CUDA_R_8F_E4M3 || other == CUDA_R_8F_E4M3) &&
           (out == CUDA_R_16F || out == CUDA_R_16BF || out == CUDA_R_32F);
  }
  if (in != other) return false;
  if (compute == CUBLAS_COMPUTE_32I) return in == CUDA_R_8I && out == CUDA_R_32I;
  if (compute == CUBLAS_COMPUTE_64F) return in == CUDA_R_64F && out == in;
  if (in == CUDA_R_32F) return out == in;
  return compute == CUBLAS_COMPUTE_32F && (in == CUDA_R_16F || in == CUDA_R_16BF) &&
         (out == in || out == CUDA_R_32F);
}

double Factor(const void* value, cudaDataType type) {
  if (type == CUDA_R_32I) return *static_cast<const int32_t*>(value);
  if (type == CUDA_R_64F) return *static_cast<const double*>(value);
  return *static_cast<const float*>(value);
}

// What the mock keeps in an algorithm.
enum Field : uint8_t { kAlignmentA, kAlignmentB, kAlignmentD, kWorkspace, kRank };
constexpr int kAlgorithms = 3;
constexpr int kComputeType = -1;  // Among a product's attributes.

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return Create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  RULE(leading >= rows);
  return Create(layout, {{{CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}}, rows, columns, leading, type});
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t size) {
  return Set(layout, attribute, value, size,
             attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  RULE(scale == (compute == CUBLAS_COMPUTE_32I   ? CUDA_R_32I
                 : compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F
                                                 : CUDA_R_32F));
  ++Gpu().counts[compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? "TF32 products" : "f32 products"];
  return Create(product, {.attributes = {{kComputeType, compute}}, .type = scale});
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t size) {
  return Set(product, attribute, value, size,
             attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER ||
                 attribute == CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return Destroy(product); }

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Create(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t size) {
  return Set(preference, attribute, value, size,
             attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy(preference);
}

// An algorithm remembers the preferences, and relies on all of them. Only the fastest needs a
// workspace.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  std::map<int, uint64_t>& limits = Get(preference).attributes;
  // No way of adding partial sums rounds them below f32.
  RULE(ByteWidth(TypeOf(Get(d).type)) >= 4 ||
       limits.at(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) ==
           CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  *count = 0;
  for (uint64_t rank = 0; rank < kAlgorithms && *count < room; ++rank) {
    const uint64_t workspace_bytes = rank == 0 ? Gpu().matmul_workspace_bytes : 0;
    if (workspace_bytes > limits.at(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)) continue;
    results[(*count)++] = {
        .algo = {{limits.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                  limits.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                  limits.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES), workspace_bytes, rank}},
        .workspaceSize = workspace_bytes};
  }
  return CUBLAS_STATUS_SUCCESS;
}

// The emulator's bias runs along a row, so it computes the transpose: D' = op(B)' op(A)'.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void*,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  if (algorithm->data[kRank] < Gpu().broken_matmul_algorithms) {
    ++Gpu().counts["failed products"];
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  ++Gpu().counts[algorithm->data[kRank] == 0 ? "fastest products" : "slower products"];
  RULE(Factor(alpha, Get(product).type) == 1 && Factor(beta, Get(product).type) == 0);
  RULE(reinterpret_cast<uint64_t>(workspace) % 256 == 0);
  RULE(workspace_bytes >= algorithm->data[kWorkspace]);
  RULE(Gpu().SpanAt(workspace).bytes >= workspace_bytes);
  std::map<int, uint64_t>& settings = Get(product).attributes;
  const bool transposes_a = settings[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T;
  const bool transposes_b = settings[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T;
  RULE(TakesTypes(settings[kComputeType], Get(a_layout).type, Get(b_layout).type,
                  Get(d_layout).type));
  // The kernels for bytes exist for only one of the four ways to lay the operands out.
  RULE(ByteWidth(TypeOf(Get(a_layout).type)) > 1 || (transposes_a && !transposes_b));
  const uint64_t scale = settings[CUBLASLT_MATMUL_DESC_A_SCALE_POINTER];
  RULE((scale != 0) == IsFp8(Get(a_layout).type));
  const auto [rows, depth] = SizeOf(Get(a_layout), transposes_a);
  const uint64_t columns = Get(d_layout).columns;
  RULE(rows == Get(d_layout).rows);
  RULE(SizeOf(Get(b_layout), transposes_b) == std::pair(depth, columns));

  hlod::launch::LibraryCall call;
  Matmul& matmul = *call.mutable_matmul();
  matmul.set_batch(Get(d_layout).attributes[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT]);
  matmul.set_m(columns);
  matmul.set_n(rows);
  matmul.set_k(depth);
  *matmul.mutable_lhs() = Transposed(b, Get(b_layout), transposes_b, algorithm->data[kAlignmentB]);
  *matmul.mutable_rhs() = Transposed(a, Get(a_layout), transposes_a, algorithm->data[kAlignmentA]);
  *matmul.mutable_result() = Transposed(d, Get(d_layout), false, algorithm->data[kAlignmentD]);
  matmul.set_allow_tf32(settings[kComputeType] == CUBLAS_COMPUTE_32F_FAST_TF32);
  const uint64_t epilogue = settings[CUBLASLT_MATMUL_DESC_EPILOGUE];
  matmul.set_has_bias((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0);
  RULE((epilogue & ~CUBLASLT_EPILOGUE_GELU_BIAS) == 0 || epilogue == CUBLASLT_EPILOGUE_DEFAULT);
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) matmul.set_activation(Matmul::GELU);
  std::vector<const void*> inputs = {b, a};
  if (matmul.has_bias()) {
    inputs.push_back(std::bit_cast<const void*>(settings[CUBLASLT_MATMUL_DESC_BIAS_POINTER]));
  }
  if (scale != 0) inputs.push_back(std::bit_cast<const void*>(scale));
  Gpu().Enqueue(stream, call, inputs, {d});
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
