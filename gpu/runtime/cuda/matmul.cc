// Matrix products through cuBLASLt.

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "compiler/launch/library_support.h"
#include "gpu/runtime/cuda/libraries.h"

namespace hlod::cuda {
namespace {

using launch::Matmul;

// What NVIDIA advises from sm_90 on. With less, a long sum cannot be split among the processors.
constexpr uint64_t kAmpleWorkspace = 32 << 20;
// The heuristics do not promise that an algorithm will run, so a few are kept in reserve.
constexpr int kAlternatives = 4;

int DataType(Type type) {
  switch (type) {
    case Type::kF16:
      return CUDA_R_16F;
    case Type::kBF16:
      return CUDA_R_16BF;
    case Type::kF64:
      return CUDA_R_64F;
    case Type::kF8E4M3FN:
      return CUDA_R_8F_E4M3;
    case Type::kF8E5M2:
      return CUDA_R_8F_E5M2;
    case Type::kS8:
      return CUDA_R_8I;
    case Type::kS32:
      return CUDA_R_32I;
    default:
      return CUDA_R_32F;
  }
}

uint32_t Epilogue(const Matmul& matmul) {
  const bool bias = matmul.has_bias();
  if (matmul.activation() == Matmul::GELU) {
    return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

template <typename T>
Status Set(const Function<Handle, int, const void*, size_t>& setter, const Owned& object,
           int attribute, T value) {
  return setter(object.get(), attribute, static_cast<const void*>(&value), sizeof(T));
}

template <typename T>
std::pair<const void*, const void*> OneAndZero() {
  static constexpr T kFactors[] = {1, 0};
  return {&kFactors[0], &kFactors[1]};
}

// cuBLASLt computes a column-major D = op(A) op(B). A row-major result is the column-major
// transpose of itself, which is the product of the transposed operands in the other order.
class MatmulCall : public DeviceOperation {
 public:
  MatmulCall(Libraries& libraries, const CublasLtApi& api, Matmul matmul, uint64_t workspace_bytes)
      : libraries_(libraries),
        api_(api),
        matmul_(std::move(matmul)),
        workspace_(workspace_bytes),
        swapped_(OrderOf(matmul_.result(), matmul_.m(), matmul_.n())->row_major) {}

  Status Prepare() {
    ASSIGN_OR_RETURN(a_, Describe(matmul_.lhs(), matmul_.m(), matmul_.k()));
    ASSIGN_OR_RETURN(b_, Describe(matmul_.rhs(), matmul_.k(), matmul_.n()));
    ASSIGN_OR_RETURN(d_, Describe(matmul_.result(), matmul_.m(), matmul_.n()));
    if (swapped_) std::swap(a_, b_);
    RETURN_IF_ERROR(DescribeProduct());
    return ChooseAlgorithms();
  }

  Status Launch(std::span<const DeviceSpan> inputs, std::span<const DeviceSpan> outputs) override {
    const auto [alpha, beta] = SumType() == Type::kF64   ? OneAndZero<double>()
                               : SumType() == Type::kS32 ? OneAndZero<int32_t>()
                                                         : OneAndZero<float>();
    if (HasThirdInput()) RETURN_IF_ERROR(SetThirdInput(inputs[2]));
    void* result = Pointer(outputs[0], d_.offset);
    const DeviceSpan workspace = workspace_.For(outputs[1]);
    Status first_failure;
    for (auto choice = choices_.begin(); choice != choices_.end(); ++choice) {
      const Status status = api_.cublasLtMatmul(
          api_.handle.get(), product_.get(), alpha, Pointer(inputs[swapped_ ? 1 : 0], a_.offset),
          a_.layout.get(), Pointer(inputs[swapped_ ? 0 : 1], b_.offset), b_.layout.get(), beta,
          result, d_.layout.get(), result, d_.layout.get(), &choice->algorithm, Pointer(workspace),
          workspace.bytes, libraries_.stream());
      if (status.ok()) {
        choices_.erase(choices_.begin(), choice);
        return OkStatus();
      }
      first_failure.Update(status);
    }
    return WithHint(first_failure, "compile the module with --no-libraries");
  }

 private:
  struct Operand {
    Owned layout;
    int32_t operation = CUBLAS_OP_N;
    uint64_t offset = 0;     // In bytes.
    uint32_t alignment = 0;  // Of every matrix of the batch.
  };

  Type SumType() const {
    const auto result = static_cast<Type>(matmul_.result().type());
    return ByteWidth(result) < 4 ? Type::kF32 : result;
  }

  StatusOr<Operand> Describe(const launch::Matrix& matrix, int64_t rows, int64_t columns) const {
    const auto type = static_cast<Type>(matrix.type());
    const MatrixOrder order = *OrderOf(matrix, rows, columns);
    const int64_t batch_stride = matmul_.batch() == 1 ? 0 : matrix.batch_stride();
    Operand operand;
    operand.operation = order.row_major == swapped_ ? CUBLAS_OP_N : CUBLAS_OP_T;
    operand.offset = matrix.offset() * ByteWidth(type);
    operand.alignment =
        std::gcd(kLibraryAlignment, std::gcd(matrix.offset(), batch_stride) * ByteWidth(type));
    if (order.row_major) std::swap(rows, columns);
    RETURN_IF_ERROR(
        api_.cublasLtMatrixLayoutCreate(operand.layout.Receive(api_.cublasLtMatrixLayoutDestroy),
                                        DataType(type), rows, columns, order.leading_dimension));
    if (matmul_.batch() > 1) {
      const auto& setter = api_.cublasLtMatrixLayoutSetAttribute;
      RETURN_IF_ERROR(Set<int32_t>(setter, operand.layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                   matmul_.batch()));
      RETURN_IF_ERROR(Set<int64_t>(setter, operand.layout,
                                   CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride));
    }
    return operand;
  }

  Status DescribeProduct() {
    const bool tf32 = matmul_.allow_tf32() && static_cast<Type>(matmul_.lhs().type()) == Type::kF32;
    const int compute = SumType() == Type::kF64   ? CUBLAS_COMPUTE_64F
                        : SumType() == Type::kS32 ? CUBLAS_COMPUTE_32I
                        : tf32                    ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
    RETURN_IF_ERROR(api_.cublasLtMatmulDescCreate(product_.Receive(api_.cublasLtMatmulDescDestroy),
                                                  compute, DataType(SumType())));
    const auto& setter = api_.cublasLtMatmulDescSetAttribute;
    RETURN_IF_ERROR(Set(setter, product_, CUBLASLT_MATMUL_DESC_TRANSA, a_.operation));
    RETURN_IF_ERROR(Set(setter, product_, CUBLASLT_MATMUL_DESC_TRANSB, b_.operation));
    RETURN_IF_ERROR(Set(setter, product_, CUBLASLT_MATMUL_DESC_EPILOGUE, Epilogue(matmul_)));
    // The heuristics read the alignment of the bias from its address, and nothing else.
    return HasThirdInput() ? SetThirdInput({.address = kLibraryAlignment}) : OkStatus();
  }

  bool HasThirdInput() const { return matmul_.has_bias() || TakesScale(matmul_); }

  Status SetThirdInput(DeviceSpan input) {
    return Set(api_.cublasLtMatmulDescSetAttribute, product_,
               matmul_.has_bias() ? CUBLASLT_MATMUL_DESC_BIAS_POINTER
                                  : CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
               input.address);
  }

  // The fastest algorithms that need no more workspace than `room`.
  StatusOr<std::vector<MatmulChoice>> Heuristics(uint64_t room) const {
    Owned preference;
    RETURN_IF_ERROR(api_.cublasLtMatmulPreferenceCreate(
        preference.Receive(api_.cublasLtMatmulPreferenceDestroy)));
    const auto& setter = api_.cublasLtMatmulPreferenceSetAttribute;
    RETURN_IF_ERROR(Set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, room));
    const bool narrow = ByteWidth(static_cast<Type>(matmul_.result().type())) < 4;
    const std::pair<int, uint32_t> limits[] = {
        // Partial sums are not rounded to a narrow result type.
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         narrow ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_MASK},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a_.alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_.alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, d_.alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d_.alignment}};
    for (const auto& [attribute, value] : limits) {
      RETURN_IF_ERROR(Set(setter, preference, attribute, value));
    }
    int found = 0;
    std::vector<MatmulChoice> choices(kAlternatives);
    RETURN_IF_ERROR(api_.cublasLtMatmulAlgoGetHeuristic(
        api_.handle.get(), product_.get(), a_.layout.get(), b_.layout.get(), d_.layout.get(),
        d_.layout.get(), preference.get(), kAlternatives, choices.data(), &found));
    choices.resize(found);
    std::erase_if(choices, [](const MatmulChoice& choice) { return choice.status != 0; });
    return choices;
  }

  // The first that gets its workspace decides how much there is: it cannot grow at a launch, since
  // graphs hold its address.
  Status ChooseAlgorithms() {
    uint64_t granted = workspace_.usable_bytes();
    std::vector<uint64_t> rooms = {granted};
    if (libraries_.sm() >= 90 && granted < kAmpleWorkspace) rooms = {kAmpleWorkspace, granted};
    Status status;
    for (const uint64_t room : rooms) {
      const StatusOr<std::vector<MatmulChoice>> choices = Heuristics(room);
      status.Update(choices.status());
      for (const MatmulChoice& choice : choices.value_or(std::vector<MatmulChoice>())) {
        if (choices_.empty()) {
          const Status reserved = workspace_.Reserve(libraries_, choice.workspace_bytes);
          status.Update(reserved);
          if (reserved.ok()) granted = std::max(granted, choice.workspace_bytes);
        }
        if (choice.workspace_bytes <= granted) choices_.push_back(choice);
      }
    }
    if (!choices_.empty()) return OkStatus();
    if (absl::IsResourceExhausted(status)) return status;
    return WithHint(Unimplemented("cuBLASLt has no algorithm for {} products of {}x{} by {}x{}{}{}",
                                  matmul_.batch(), matmul_.m(), matmul_.k(), matmul_.k(),
                                  matmul_.n(), status.ok() ? "" : ": ", Message(status)),
                    "compile the module with --no-libraries");
  }

  Libraries& libraries_;
  const CublasLtApi& api_;
  const Matmul matmul_;
  Workspace workspace_;
  const bool swapped_;
  Operand a_;
  Operand b_;
  Operand d_;
  Owned product_;
  std::vector<MatmulChoice> choices_;  // The first is the one to use.
};

}  // namespace

Prepared PrepareMatmul(Libraries& libraries, const Matmul& matmul, uint64_t workspace_bytes) {
  ASSIGN_OR_RETURN(const CublasLtApi* api, libraries.Get<CublasLtApi>());
  auto call = std::make_unique<MatmulCall>(libraries, *api, matmul, workspace_bytes);
  RETURN_IF_ERROR(call->Prepare());
  return call;
}

}  // namespace hlod::cuda
