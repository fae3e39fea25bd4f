// A library step must leave the same bytes whether the emulator runs its descriptor, or the CUDA
// device turns it into calls that the mock reads as NVIDIA's manuals do. No artifact holds a call
// outside the table of supported calls, so the tests named EveryXInTheTable try every type and kind
// there is, and run all that the table takes: what is added to it is run on the mock, or fails
// here.

#include <random>
#include <set>

#include <gmock/gmock.h>

#include "compiler/hlo/literal.h"
#include "compiler/launch/library_support.h"
#include "gpu/runtime/cuda/cuda_device.h"
#include "tests/gpu/cuda/mock/gpu.h"
#include "tests/gpu/cuda/mock/real_cudnn.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using launch::LibraryCall;
using launch::Solver;

constexpr auto kF32 = static_cast<uint32_t>(Type::kF32);
constexpr int64_t kWorkspace = 1024;

std::vector<uint32_t> EveryType() {
  std::vector<uint32_t> types;
  for (uint32_t number = 0; number <= UINT8_MAX; ++number) {
    if (TypeFromNumber(number)) types.push_back(number);
  }
  return types;
}

// Small integers keep sums exact in any order. Every fifth is larger, which makes 4x4 matrices
// positive definite.
std::string Values(Type type, int64_t bytes, std::mt19937& random) {
  std::string values;
  for (int i = 0; std::ssize(values) < bytes; ++i) {
    values += Literal::FromDouble(type, i % 16 % 5 == 0 ? 16 : random() % 5 - 2.0).bytes();
  }
  return values.substr(0, bytes);
}

// What a call's operands are made of.
Type RealTypeOf(const LibraryCall& call) {
  return RealPart(static_cast<Type>(call.has_matmul()        ? call.matmul().lhs().type()
                                    : call.has_convolution() ? call.convolution().type()
                                    : call.has_fft()         ? call.fft().real_type()
                                                             : call.solver().type()));
}

// The contents of the outputs that stay defined.
StatusOr<std::vector<std::string>> Run(Device& device, const LibraryCall& call) {
  LibraryBufferSizes sizes = BufferSizes(call);
  const bool has_workspace = sizes.outputs.back() == 0;
  if (has_workspace) sizes.outputs.back() = kWorkspace;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Allocation> memory;
  std::vector<DeviceSpan> spans;
  for (const int64_t bytes : Concat(sizes.inputs, sizes.outputs)) {
    // No better aligned than is promised.
    ASSIGN_OR_RETURN(memory.emplace_back(), Allocation::Create(device, bytes + kLibraryAlignment));
    spans.push_back(memory.back().span().Slice(kLibraryAlignment, bytes));
    RETURN_IF_ERROR(device.CopyToDevice(spans.back(), Values(RealTypeOf(call), bytes, random)));
  }
  ASSIGN_OR_RETURN(const auto operation, device.PrepareLibraryCall(call, 90, kWorkspace));
  std::span<const DeviceSpan> outputs = std::span(spans).subspan(sizes.inputs.size());
  RETURN_IF_ERROR(operation->Launch(std::span(spans).first(sizes.inputs.size()), outputs));
  std::vector<std::string> contents;
  if (!call.has_solver()) outputs = outputs.first(1);
  if (call.has_solver() && !call.solver().compute_vectors()) outputs = outputs.subspan(1, 1);
  for (const DeviceSpan output : outputs) {
    RETURN_IF_ERROR(device.CopyToHost(contents.emplace_back(output.bytes, '\0'), output));
  }
  return contents;
}

class CudaLibrariesTest : public testing::Test {
 protected:
  void ExpectSameAsEmulator(const LibraryCall& call) {
    SCOPED_TRACE(LibraryCallName(call));
    ASSERT_OK_AND_ASSIGN(const auto want, hlod::Run(*CreateEmulator(), call));
    EXPECT_THAT(hlod::Run(*device_, call), IsOkAndHolds(want));
    EXPECT_EQ(gpu_.counts["work on the default stream"], 0);
  }

  // Runs the call, if the table takes it.
  void Try(const LibraryCall& call) {
    if (!LibrarySupports(call, 90)) return;
    ++tried_;
    ExpectSameAsEmulator(call);
  }

  int tried_ = 0;
  MockGpu gpu_;
  std::unique_ptr<CudaDevice> device_ = *CudaDevice::Open();
};

launch::Matrix MatrixOf(int64_t rows, int64_t columns, bool row_major, int64_t gap) {
  const int64_t leading = (row_major ? columns : rows) + gap;
  launch::Matrix matrix;
  matrix.set_type(kF32);
  matrix.set_offset(gap);
  matrix.set_row_stride(row_major ? leading : 1);
  matrix.set_column_stride(row_major ? 1 : leading);
  matrix.set_batch_stride(leading * (row_major ? rows : columns) + 2 * gap);
  return matrix;
}

LibraryCall MatmulOf(int64_t m, int64_t k, int64_t n, int orders, int64_t gap) {
  LibraryCall call;
  launch::Matmul& matmul = *call.mutable_matmul();
  matmul.set_batch(2);
  matmul.set_m(m);
  matmul.set_k(k);
  matmul.set_n(n);
  *matmul.mutable_lhs() = MatrixOf(m, k, (orders & 1) != 0, gap);
  *matmul.mutable_rhs() = MatrixOf(k, n, (orders & 2) != 0, 2 * gap);
  *matmul.mutable_result() = MatrixOf(m, n, (orders & 4) != 0, gap);
  return call;
}

TEST_F(CudaLibrariesTest, MatmulsOfEveryOrder) {
  for (int orders = 0; orders < 8; ++orders) {
    for (const auto [m, k, n] : {std::tuple{2, 3, 5}, {1, 3, 2}, {3, 1, 2}, {2, 3, 1}}) {
      SCOPED_TRACE(fmt::format("{}x{}x{}, orders {}", m, k, n, orders));
      ExpectSameAsEmulator(MatmulOf(m, k, n, orders, /*gap=*/orders % 3));
    }
  }
  EXPECT_EQ(gpu_.counts["TF32 products"], 0);
}

TEST_F(CudaLibrariesTest, MatmulWithEpilogueAndSharedOperand) {
  LibraryCall call = MatmulOf(3, 4, 8, /*orders=*/7, /*gap=*/4);
  call.mutable_matmul()->mutable_rhs()->set_batch_stride(0);
  call.mutable_matmul()->set_has_bias(true);
  call.mutable_matmul()->set_activation(launch::Matmul::GELU);
  call.mutable_matmul()->set_allow_tf32(true);
  ExpectSameAsEmulator(call);
  EXPECT_EQ(gpu_.counts["TF32 products"], 1);
}

TEST_F(CudaLibrariesTest, EveryMatmulInTheTable) {
  // Sizes and orders that suit the epilogues and the integer kernels too.
  LibraryCall call = MatmulOf(16, 32, 48, /*orders=*/5, /*gap=*/0);
  launch::Matmul& matmul = *call.mutable_matmul();
  for (const uint32_t operands : EveryType()) {
    matmul.mutable_lhs()->set_type(operands);
    matmul.mutable_rhs()->set_type(operands);
    for (const uint32_t result : EveryType()) {
      matmul.mutable_result()->set_type(result);
      for (int variant = 0; variant < 4 * launch::Matmul::Activation_ARRAYSIZE; ++variant) {
        SCOPED_TRACE(fmt::format("type {} to type {}, variant {}", operands, result, variant));
        matmul.set_allow_tf32(variant % 2 != 0);
        matmul.set_has_bias(variant / 2 % 2 != 0);
        matmul.set_activation(static_cast<launch::Matmul::Activation>(variant / 4));
        Try(call);
      }
    }
  }
  // Ten pairs of types, of which three take three epilogues; each with and without TF32.
  EXPECT_EQ(tried_, (10 + 3 * 3) * 2);
}

TEST_F(CudaLibrariesTest, MatmulsGetMoreWorkspaceThanTheirStepHas) {
  const LibraryCall call = MatmulOf(2, 3, 5, /*orders=*/7, /*gap=*/0);
  for (const uint64_t bytes : {kWorkspace - 256, kWorkspace, int64_t{32} << 20}) {
    gpu_.matmul_workspace_bytes = bytes;
    ExpectSameAsEmulator(call);
  }
  EXPECT_EQ(gpu_.counts["fastest products"], 3);
}

TEST_F(CudaLibrariesTest, AMatmulTakesTheNextAlgorithmWhenOneFails) {
  const LibraryCall call = MatmulOf(2, 3, 5, /*orders=*/7, /*gap=*/0);
  gpu_.broken_matmul_algorithms = 2;
  ExpectSameAsEmulator(call);
  EXPECT_EQ(gpu_.counts["failed products"], 2);
  gpu_.broken_matmul_algorithms = 3;
  EXPECT_THAT(hlod::Run(*device_, call),
              StatusIs(StatusCode::kInternal, "cublasLtMatmul failed with status 15"));

  // There is no room for the fastest one's workspace.
  gpu_.broken_matmul_algorithms = 0;
  gpu_.matmul_workspace_bytes = 2 << 20;
  gpu_.memory_bytes = 1 << 20;
  ExpectSameAsEmulator(call);
  EXPECT_EQ(gpu_.counts["fastest products"], 0);
}

TEST_F(CudaLibrariesTest, OnlyTheCallsOfOneProgramShareAWorkspace) {
  std::vector<std::unique_ptr<DeviceOperation>> calls;
  const auto sizes_after_preparing = [&](uint64_t bytes) {
    gpu_.matmul_workspace_bytes = bytes;
    calls.push_back(*device_->PrepareLibraryCall(MatmulOf(2, 3, 5, 7, 0), 90, kWorkspace));
    std::multiset<uint64_t> sizes;
    for (const auto& [address, span] : gpu_.allocations) sizes.insert(span.bytes);
    return sizes;
  };
  EXPECT_THAT(sizes_after_preparing(512), testing::IsEmpty());
  EXPECT_THAT(sizes_after_preparing(2000), testing::ElementsAre(2000));
  EXPECT_THAT(sizes_after_preparing(5000), testing::ElementsAre(5000));
  EXPECT_THAT(sizes_after_preparing(3000), testing::ElementsAre(5000));
  device_->BeginProgram();
  EXPECT_THAT(sizes_after_preparing(3000), testing::ElementsAre(3000, 5000));
  calls.clear();
  EXPECT_THAT(gpu_.allocations, testing::IsEmpty());
}

TEST_F(CudaLibrariesTest, UploadsABatchsAddressesOnlyWhenTheyChange) {
  LibraryCall call;
  Solver& solver = *call.mutable_solver();
  solver.set_routine(Solver::POTRF);
  solver.set_type(kF32);
  solver.set_batch(2);
  solver.set_m(1);
  solver.set_n(1);
  ASSERT_OK_AND_ASSIGN(const Allocation memory, Allocation::Create(*device_, 48));
  ASSERT_OK(device_->Fill(memory.span(), 0));
  ASSERT_OK_AND_ASSIGN(const auto operation, device_->PrepareLibraryCall(call, 90, 0));
  for (const auto [offset, uploads] : {std::pair{0, 1}, {0, 1}, {16, 2}, {0, 3}}) {
    const DeviceSpan outputs[] = {memory.span().Slice(offset, 8), memory.span().Slice(32, 8)};
    ASSERT_OK(operation->Launch({}, outputs));
    EXPECT_EQ(gpu_.counts["writes by the host"], uploads);
  }
}

// Each of `dimensions` is an input's size, a window, a stride, a padding and a dilation.
LibraryCall ConvolutionOf(int64_t batch, int64_t features, int64_t filters, int64_t groups,
                          std::initializer_list<std::array<int64_t, 5>> dimensions) {
  LibraryCall call;
  launch::Convolution& convolution = *call.mutable_convolution();
  convolution.set_type(kF32);
  convolution.set_batch(batch);
  convolution.set_input_features(features);
  convolution.set_output_features(filters);
  convolution.set_groups(groups);
  for (const auto [size, window, stride, padding, dilation] : dimensions) {
    launch::Convolution::Dimension& d = *convolution.add_dimensions();
    d.set_input_size(size);
    d.set_window(window);
    d.set_output_size((size + 2 * padding - (window - 1) * dilation - 1) / stride + 1);
    d.set_stride(stride);
    d.set_padding(padding);
    d.set_dilation(dilation);
  }
  return call;
}

LibraryCall SmallConvolution() {
  return ConvolutionOf(2, 4, 6, 2, {{7, 3, 2, 1, 1}, {5, 2, 1, 0, 2}});
}

constexpr launch::Convolution::Kind kKinds[] = {launch::Convolution::FORWARD,
                                                launch::Convolution::DATA_GRADIENT,
                                                launch::Convolution::FILTER_GRADIENT};

TEST_F(CudaLibrariesTest, ConvolutionsUseTensorCoresOnlyWithTf32) {
  LibraryCall call = SmallConvolution();
  launch::Convolution& convolution = *call.mutable_convolution();
  for (const launch::Convolution::Kind kind : kKinds) {
    convolution.set_kind(kind);
    convolution.set_allow_tf32(kind == launch::Convolution::FORWARD);
    ExpectSameAsEmulator(call);
  }
  EXPECT_EQ(gpu_.counts["TF32 convolutions"], 1);
  EXPECT_EQ(gpu_.counts["f32 convolutions"], 2);
}

TEST_F(CudaLibrariesTest, EveryConvolutionInTheTable) {
  LibraryCall call = ConvolutionOf(2, 4, 6, 2, {});
  launch::Convolution& convolution = *call.mutable_convolution();
  for (int rank = 1; rank <= 4; ++rank) {
    *convolution.add_dimensions() = SmallConvolution().convolution().dimensions(rank % 2);
    for (const uint32_t type : EveryType()) {
      for (int variant = 0; variant < 2 * launch::Convolution::Kind_ARRAYSIZE; ++variant) {
        SCOPED_TRACE(fmt::format("rank {}, type {}, variant {}", rank, type, variant));
        convolution.set_type(type);
        convolution.set_allow_tf32(variant % 2 != 0);
        convolution.set_kind(static_cast<launch::Convolution::Kind>(variant / 2));
        Try(call);
      }
    }
  }
  EXPECT_EQ(tried_, 2 * 3 * 6);  // Ranks, types and variants.
}

TEST_F(CudaLibrariesTest, AConvolutionPassesOverAWorkspaceThatIsTooLarge) {
  LibraryCall call = SmallConvolution();
  call.mutable_convolution()->set_allow_tf32(true);
  gpu_.convolution_workspace_bytes = 257 << 20;
  ExpectSameAsEmulator(call);
  gpu_.convolution_workspace_bytes = 8 << 20;
  gpu_.memory_bytes = 4 << 20;
  ExpectSameAsEmulator(call);
  EXPECT_EQ(gpu_.counts["f32 convolutions"], 2);
  gpu_.memory_bytes = 1 << 19;
  EXPECT_EQ(hlod::Run(*device_, call).status().code(), StatusCode::kResourceExhausted);
}

// NVIDIA's library judges the descriptors and offers the engines, as it would on an H100.
class RealCudnnTest : public CudaLibrariesTest {
 protected:
  void SetUp() override {
    static const StatusOr<mock::RealCudnn> cudnn = mock::RealCudnn::Load(CUDNN);
    ASSERT_OK(cudnn);
    gpu_.real_cudnn = &*cudnn;
  }
};

TEST_F(RealCudnnTest, WithoutTf32AConvolutionAvoidsTensorCores) {
  LibraryCall call = SmallConvolution();
  for (const launch::Convolution::Kind kind : kKinds) {
    call.mutable_convolution()->set_kind(kind);
    ExpectSameAsEmulator(call);
  }
  EXPECT_EQ(gpu_.counts["f32 convolutions"], 3);
}

TEST_F(RealCudnnTest, HasAnEngineForWhatTheTableAllows) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto upto = [&](int64_t limit) -> int64_t { return 1 + random() % limit; };
  const auto dimension = [&] {
    return std::array<int64_t, 5>{12 + upto(20), upto(5), upto(3), upto(3) - 1, upto(2)};
  };
  int supported = 0;
  for (int trial = 0; trial < 48; ++trial) {
    const int64_t groups = upto(3);
    LibraryCall call = ConvolutionOf(upto(4), groups * upto(17), groups * upto(17), groups,
                                     {dimension(), dimension(), dimension()});
    launch::Convolution& convolution = *call.mutable_convolution();
    if (upto(3) != 1) convolution.mutable_dimensions()->RemoveLast();
    convolution.set_kind(kKinds[trial % 3]);
    convolution.set_type(static_cast<uint32_t>(
        std::array{Type::kF32, Type::kF32, Type::kF16, Type::kBF16}[trial % 4]));
    convolution.set_allow_tf32(trial % 4 == 1);
    if (!LibrarySupports(call, 90)) continue;
    ++supported;
    EXPECT_OK(device_->PrepareLibraryCall(call, 90, kWorkspace)) << trial;
  }
  EXPECT_GT(supported, 24);
}

// As in a WaveNet, a spectrogram, a long filter and an atrous pyramid, and at the table's limit.
TEST_F(RealCudnnTest, HasAnEngineForLongWindows) {
  gpu_.memory_bytes = uint64_t{80} << 30;
  constexpr std::array<int64_t, 5> kNone = {1, 1, 1, 0, 1};
  for (LibraryCall call :
       {ConvolutionOf(2, 32, 64, 1, {kNone, {16384, 3, 1, 512, 512}}),
        ConvolutionOf(2, 1, 514, 1, {kNone, {65536, 1024, 256, 512, 1}}),
        ConvolutionOf(2, 6, 6, 3, {kNone, {16384, 8192, 1, 4096, 1}}),
        ConvolutionOf(1, 8, 8, 1, {{40000, 3, 8192, 0, 8192}, {300, 257, 1, 0, 1}}),
        ConvolutionOf(1, 8, 8, 1, {{4, 2, 1, 0, 1}, kNone, {999, 2, 1, 300, 300}})}) {
    for (int variant = 0; variant < 6; ++variant) {
      call.mutable_convolution()->set_kind(kKinds[variant % 3]);
      call.mutable_convolution()->set_type(variant < 3 ? kF32 : static_cast<uint32_t>(Type::kBF16));
      ASSERT_TRUE(LibrarySupports(call, 90));
      EXPECT_OK(device_->PrepareLibraryCall(call, 90, kWorkspace))
          << call.convolution().output_features() << " filters, variant " << variant;
    }
  }
}

// For the gradients of ResNet's first layer, its first engines want about 1 GiB.
TEST_F(RealCudnnTest, TheWorkspaceIsCapped) {
  gpu_.memory_bytes = uint64_t{80} << 30;
  LibraryCall call = ConvolutionOf(256, 4, 64, 1, {{224, 7, 2, 3, 1}, {224, 7, 2, 3, 1}});
  call.mutable_convolution()->set_allow_tf32(true);
  for (const launch::Convolution::Kind kind : std::span(kKinds).last(2)) {
    call.mutable_convolution()->set_kind(kind);
    gpu_.counts.clear();
    ASSERT_OK_AND_ASSIGN(const auto operation, device_->PrepareLibraryCall(call, 90, kWorkspace));
    EXPECT_GT(gpu_.counts["MiB of the largest convolution plan"], 256);
    for (const auto& [address, span] : gpu_.allocations) EXPECT_LE(span.bytes, 256 << 20);
  }
}

TEST_F(CudaLibrariesTest, EveryFftInTheTable) {
  LibraryCall call;
  call.mutable_fft()->set_batch(2);
  for (const int64_t length : {3, 4, 5, 2}) {
    call.mutable_fft()->add_length(length);
    for (int kind = 0; kind < launch::Fft::Kind_ARRAYSIZE; ++kind) {
      call.mutable_fft()->set_kind(static_cast<launch::Fft::Kind>(kind));
      for (const uint32_t type : EveryType()) {
        call.mutable_fft()->set_real_type(type);
        Try(call);
      }
    }
  }
  EXPECT_EQ(tried_, 3 * 4 * 2);  // Ranks, kinds and types.
}

// The first four variants cover the flags. The fifth is a batch too large for the batched Jacobi
// routines, and the last two want no vectors.
LibraryCall SolverOf(Solver::Routine routine, int variant) {
  const bool is_spectral = routine == Solver::SYEVD || routine == Solver::GEEV ||
                           routine == Solver::GESVD || routine == Solver::GESVDJ;
  const bool square = routine == Solver::POTRF || routine == Solver::SYEVD ||
                      routine == Solver::GEEV || variant == 3;
  LibraryCall call;
  Solver& solver = *call.mutable_solver();
  solver.set_routine(routine);
  solver.set_batch(variant == 4 ? 2 : variant % 2 + 1);
  solver.set_m(variant == 4 ? 33 : 4);
  solver.set_n(square ? solver.m() : 3);
  solver.set_k(2);
  solver.set_lower(variant < 2);
  solver.set_left_side(variant % 3 == 0);
  solver.set_unit_diagonal(variant == 1);
  solver.set_transpose(static_cast<Solver::Transpose>(variant % 3));
  solver.set_compute_vectors(variant < 5 || !is_spectral);
  solver.set_full_matrices(variant < 2);
  return call;
}

TEST_F(CudaLibrariesTest, EverySolverInTheTable) {
  constexpr int kVariants = 7;
  for (int routine = 0; routine < Solver::Routine_ARRAYSIZE; ++routine) {
    for (int variant = 0; variant < kVariants; ++variant) {
      LibraryCall call = SolverOf(static_cast<Solver::Routine>(routine), variant);
      for (const uint32_t type : EveryType()) {
        SCOPED_TRACE(fmt::format("type {}, variant {}", type, variant));
        call.mutable_solver()->set_type(type);
        Try(call);
      }
    }
  }
  EXPECT_EQ(tried_, Solver::Routine_ARRAYSIZE * kVariants * 4);  // Of four types.
  // Three variants are small batches, of which one SVD is neither full nor square.
  EXPECT_EQ(gpu_.counts["batched Jacobi calls"], (3 + 2) * 4);
  EXPECT_EQ(gpu_.counts["batched eigenvector calls"], 4);
}

LibraryCall EigenproblemsOf(int64_t batch, int64_t order) {
  LibraryCall call = SolverOf(Solver::SYEVD, 0);
  call.mutable_solver()->set_type(kF32);
  call.mutable_solver()->set_batch(batch);
  call.mutable_solver()->set_m(order);
  call.mutable_solver()->set_n(order);
  return call;
}

TEST_F(CudaLibrariesTest, EigenproblemsAreBatchedOnlyWhereCusolverGetsThemRight) {
  for (const auto [version, calls] : {std::pair{11604, 0}, {11701, 0}, {11703, 1}}) {
    gpu_.cusolver_version = version;
    ExpectSameAsEmulator(EigenproblemsOf(3, 33));
    EXPECT_EQ(gpu_.counts["batched eigenvector calls"], calls);
  }
}

TEST_F(CudaLibrariesTest, ManyEigenproblemsRunInPieces) {
  for (const auto [order, most] : {std::pair{33, 16384}, {200, INT32_MAX / (200 * 200 * 4)}}) {
    gpu_.counts.clear();
    ASSERT_OK(device_->PrepareLibraryCall(EigenproblemsOf(40000, order), 90, 0));
    EXPECT_EQ(gpu_.counts["largest batch of eigenproblems"], most);
  }
  gpu_.eigenvector_workspace_bytes = 171 << 20;  // Two of these are allowed.
  ExpectSameAsEmulator(EigenproblemsOf(5, 33));
  EXPECT_EQ(gpu_.counts["batched eigenvector calls"], 3);
}

}  // namespace
}  // namespace hlod
