// The device around the kernels: memory, counters, sampling and the matrix product.
#include <string>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "compiler/hlo/type.h"
#include "gpu/emulator/emulator.h"
#include "tests/gpu/emulator/test_kernel.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

emulator::Traffic TrafficOf(const std::string& body) {
  LaunchReport report;
  EXPECT_OK(RunKernel({.body = body,
                       .input = Iota(1024),
                       .options = {.on_launch = [&](const LaunchReport& r) { report = r; }}}));
  return report.traffic;
}

TEST(DeviceTest, CountsGlobalTraffic) {
  const emulator::Traffic traffic = TrafficOf(
      "ld.global.b32 %r0, [%my_in+4]; ld.global.b32 %r0, [%in];"
      "xor.b32 %r1, %t, 21; mad.wide.u32 %rd0, %r1, 64, %in; ld.global.b64 %rd0, [%rd0];"
      "st.global.b32 [%my_out], %r0;");
  EXPECT_EQ(traffic.global_requests, 4);
  EXPECT_EQ(traffic.global_sectors, 5 + 1 + 32 + 4);
  EXPECT_EQ(traffic.global_bytes_read, 128 + 128 + 256);
  EXPECT_EQ(traffic.global_bytes_written, 128);
}

TEST(DeviceTest, CountsBankConflicts) {
  const struct {
    int stride;
    std::string store;
    int conflicts;
  } kCases[] = {
      {1, "b8 [%r0], 0", 0},
      {4, "b32 [%r0], 0", 0},
      {8, "b32 [%r0], 0", 1},
      {128, "b32 [%r0], 0", 31},
      {124, "b32 [%r0], 0", 0},
      {8, "b64 [%r0], 0", 0},
      {16, "v4.b32 [%r0], {%t,%t,%t,%t}", 0},
      {64, "v4.b32 [%r0], {%t,%t,%t,%t}", 12},
  };
  for (const auto& [stride, store, conflicts] : kCases) {
    const std::string body =
        fmt::format("mad.lo.u32 %r0, %t, {}, %tile; st.shared.{};", stride, store);
    EXPECT_EQ(TrafficOf(body).bank_conflicts, conflicts) << body;
  }
}

TEST(DeviceTest, RunsSampledBlocksOfAHugeLaunch) {
  LaunchReport report;
  const auto device = CreateEmulator({.sample_blocks = EvenlySpacedBlocks(3),
                                      .on_launch = [&](const LaunchReport& r) { report = r; }});
  launch::Kernel kernel;
  kernel.set_name("k");
  kernel.set_blocks(1 << 22);
  kernel.set_threads(1024);
  const std::string ptx =
      PtxOf({"ld.global.b32 %r0, [%my_in]; add.u32 %r0, %r0, %i;"
             "st.global.b32 [%my_out], %r0;"});
  ASSERT_OK_AND_ASSIGN(const auto operation, device->LoadKernel(kernel, 90, ptx, ""));
  ASSERT_OK_AND_ASSIGN(const DeviceSpan buffer, device->Allocate(uint64_t{16} << 30));
  ASSERT_OK(device->Fill(buffer, 0));
  ASSERT_OK(operation->Launch({&buffer, 1}, {&buffer, 1}));
  EXPECT_THAT(ReadScalar<uint32_t>(*device, buffer.Slice(buffer.bytes - 4, 4)), IsOkAndHolds(~0u));
  EXPECT_EQ(report.blocks, 1 << 22);
  EXPECT_EQ(report.blocks_run, 3);
  EXPECT_EQ(report.traffic.global_bytes_written, 3 * 4096);
}

TEST(DeviceTest, KnowsWhichBytesAreDefined) {
  const auto device = CreateEmulator();
  ASSERT_OK_AND_ASSIGN(const DeviceSpan memory, device->Allocate(8));
  const DeviceSpan first = memory.Slice(0, 4);
  const DeviceSpan second = memory.Slice(4, 4);
  ASSERT_OK(device->Fill(first, 1));
  ASSERT_OK(device->Copy(second, first));
  EXPECT_THAT(ReadScalar<uint32_t>(*device, second), IsOkAndHolds(0x01010101));
  device->Discard(first.Slice(3, 1));
  ASSERT_OK(device->Copy(second, first));
  EXPECT_THAT(ReadScalar<uint32_t>(*device, second),
              StatusIs(StatusCode::kInternal, HasSubstr("uninitialised: byte 3")));
  EXPECT_THAT(device->Copy(first, memory.Slice(2, 4)),
              StatusIs(StatusCode::kInternal, "the two sides of a copy overlap"));
  device->Free(memory);
  EXPECT_THAT(device->Fill(first, 0),
              StatusIs(StatusCode::kInternal, HasSubstr("not within an allocation")));
}

class MatmulTest : public testing::Test {
 protected:
  using Floats = std::vector<float>;

  // Row-major, in f32.
  launch::Matmul& Describe(int batch, int m, int n, int k) {
    launch::Matmul& matmul = *call_.mutable_matmul();
    matmul.set_batch(batch);
    matmul.set_m(m);
    matmul.set_n(n);
    matmul.set_k(k);
    for (auto [matrix, rows, columns] :
         {std::tuple(matmul.mutable_lhs(), m, k), std::tuple(matmul.mutable_rhs(), k, n),
          std::tuple(matmul.mutable_result(), m, n)}) {
      matrix->set_type(static_cast<uint32_t>(Type::kF32));
      matrix->set_batch_stride(rows * columns);
      matrix->set_row_stride(columns);
      matrix->set_column_stride(1);
    }
    return matmul;
  }

  StatusOr<Floats> Run(const std::vector<Floats>& operands, int sm = 80) {
    const auto device = CreateEmulator();
    ASSIGN_OR_RETURN(const auto operation, device->PrepareLibraryCall(call_, sm, 0));
    std::vector<DeviceSpan> inputs;
    for (const Floats& operand : operands) {
      ASSIGN_OR_RETURN(inputs.emplace_back(), device->Allocate(4 * operand.size()));
      RETURN_IF_ERROR(device->CopyToDevice(
          inputs.back(), {reinterpret_cast<const char*>(operand.data()), inputs.back().bytes}));
    }
    Floats result(call_.matmul().batch() * call_.matmul().m() * call_.matmul().n());
    ASSIGN_OR_RETURN(const DeviceSpan output, device->Allocate(4 * result.size()));
    RETURN_IF_ERROR(operation->Launch(inputs, std::vector{output, DeviceSpan{}}));
    RETURN_IF_ERROR(
        device->CopyToHost({reinterpret_cast<char*>(result.data()), output.bytes}, output));
    return result;
  }

 private:
  launch::LibraryCall call_;
};

TEST_F(MatmulTest, FollowsTheStrides) {
  launch::Matrix& rhs = *Describe(2, 1, 2, 2).mutable_rhs();
  rhs.set_offset(1);
  rhs.set_batch_stride(0);
  rhs.set_row_stride(1);
  rhs.set_column_stride(2);
  EXPECT_THAT(Run({{1, 2, 3, 4}, {99, 1, 10, 100, 1000}}),
              IsOkAndHolds(ElementsAre(21, 2100, 43, 4300)));
}

TEST_F(MatmulTest, UsesTf32OnlyWhereAllowedAndPresent) {
  const float nearly_one = 1 + 0x1p-12f;
  launch::Matmul& matmul = Describe(1, 1, 1, 1);
  EXPECT_THAT(Run({{nearly_one}, {1}}), IsOkAndHolds(ElementsAre(nearly_one)));
  matmul.set_allow_tf32(true);
  EXPECT_THAT(Run({{nearly_one}, {1}}), IsOkAndHolds(ElementsAre(1)));
  EXPECT_THAT(Run({{nearly_one}, {1}}, 75), IsOkAndHolds(ElementsAre(nearly_one)));
}

TEST_F(MatmulTest, AppliesEpilogues) {
  launch::Matmul& matmul = Describe(1, 2, 4, 4);
  matmul.set_has_bias(true);
  const std::vector<Floats> operands = {{1, 0, 0, 0, 0, 0, 0, 0}, Floats(16, 1), {-2, -1, 0, 1}};
  EXPECT_THAT(Run(operands), IsOkAndHolds(ElementsAre(-1, 0, 1, 2, -2, -1, 0, 1)));
  matmul.set_activation(launch::Matmul::GELU);
  ASSERT_OK_AND_ASSIGN(const Floats result, Run(operands));
  EXPECT_THAT(result[0], FloatNear(-0.158808f, 1e-6f));
  EXPECT_THAT(result[3], FloatNear(1.954598f, 1e-6f));
}

TEST_F(MatmulTest, RefusesWhatTheLibraryWould) {
  launch::Matmul& matmul = Describe(1, 2, 2, 2);
  EXPECT_THAT(
      Run({Floats(4), Floats(3)}),
      StatusIs(StatusCode::kInternal, "cuBLASLt matmul: input 1 has 12 bytes, but needs 16"));
  matmul.mutable_lhs()->set_column_stride(2);
  EXPECT_THAT(Run({Floats(8), Floats(4)}),
              StatusIs(StatusCode::kInternal, HasSubstr("not in the table of supported calls")));
}

}  // namespace
}  // namespace hlod
