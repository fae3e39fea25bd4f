// mma, ldmatrix and cp.async. The layouts here are the PTX manual's formulas, element by element.
#include <bit>
#include <string>

#include <gtest/gtest.h>

#include "gpu/emulator/ptx/float_formats.h"
#include "tests/gpu/emulator/test_kernel.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::ContainsRegex;

float A(int row, int column) { return (row * 7 + column * column) % 11 - 5; }
float B(int row, int column) { return (row * 3 + column * 5 + row * column) % 7 - 3; }
float C(int row, int column) { return row * 8 + column; }

// The f32 accumulators of A × B + C, four for each lane.
Words Product(int depth) {
  return MakeWords(128, [=](int word) {
    const int lane = word / 4;
    const int i = word % 4;
    const int row = (lane >> 2) + (i < 2 ? 0 : 8);
    const int column = lane % 4 * 2 + (i & 1);
    float sum = C(row, column);
    for (int k = 0; k < depth; ++k) sum += A(row, k) * B(k, column);
    return std::bit_cast<uint32_t>(sum);
  });
}

// Each lane gets A in %r0 to %r3, B in %r4 and %r5, and C in %r8 to %r11, which it then stores.
StatusOr<Words> Multiply(const std::string& code, const std::function<uint32_t(int, int)>& a,
                         const std::function<uint32_t(int, int)>& b) {
  const Words c = Product(0);
  return RunKernel({.body = "mad.wide.u32 %rd0, %t, 48, %in;"
                            "ld.global.v4.b32 {%r0,%r1,%r2,%r3}, [%rd0];"
                            "ld.global.v2.b32 {%r4,%r5}, [%rd0+16];"
                            "ld.global.v4.b32 {%r8,%r9,%r10,%r11}, [%rd0+32];" +
                            code +
                            "mad.wide.u32 %rd0, %t, 16, %out;"
                            "st.global.v4.b32 [%rd0], {%r8,%r9,%r10,%r11};",
                    .input = MakeWords(32 * 12,
                                       [&](int word) {
                                         const int lane = word / 12;
                                         const int r = word % 12;
                                         return r < 4   ? a(lane, r)
                                                : r < 8 ? b(lane, r - 4)
                                                        : c[lane * 4 + r - 8];
                                       }),
                    .output_bytes = 512});
}

StatusOr<Words> MultiplyHalves(const std::string& code, uint32_t (*round)(float)) {
  const auto a = [=](int lane, int i) {
    const int row = (lane >> 2) + (i < 2 || (4 <= i && i < 6) ? 0 : 8);
    return round(A(row, lane % 4 * 2 + (i & 1) + (i < 4 ? 0 : 8)));
  };
  const auto b = [=](int lane, int i) {
    return round(B(lane % 4 * 2 + (i & 1) + (i < 2 ? 0 : 8), lane >> 2));
  };
  return Multiply(
      code, [=](int lane, int r) { return a(lane, 2 * r) | a(lane, 2 * r + 1) << 16; },
      [=](int lane, int r) { return b(lane, 2 * r) | b(lane, 2 * r + 1) << 16; });
}

std::string Mma(const std::string& shape, const std::string& type, const std::string& factors) {
  return "mma.sync.aligned." + shape + ".row.col.f32." + type + "." + type +
         ".f32 {%r8,%r9,%r10,%r11}, " + factors + ", {%r8,%r9,%r10,%r11};";
}

TEST(TensorCoreTest, MultipliesHalves) {
  for (const auto& [type, round] :
       {std::pair("f16", &emulator::ToF16), std::pair("bf16", &emulator::ToBF16)}) {
    EXPECT_THAT(MultiplyHalves(Mma("m16n8k16", type, "{%r0,%r1,%r2,%r3}, {%r4,%r5}"), round),
                IsOkAndHolds(Product(16)));
    EXPECT_THAT(MultiplyHalves(Mma("m16n8k8", type, "{%r0,%r1}, {%r4}"), round),
                IsOkAndHolds(Product(8)));
  }
}

TEST(TensorCoreTest, AccumulatesInF16) {
  EXPECT_THAT(MultiplyHalves("cvt.rn.f16x2.f32 %r6, %r9, %r8; cvt.rn.f16x2.f32 %r7, %r11, %r10;"
                             "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r6,%r7},"
                             "{%r0,%r1,%r2,%r3}, {%r4,%r5}, {%r6,%r7};"
                             "mov.b32 {%h0,%h1}, %r6; mov.b32 {%h2,%h3}, %r7;"
                             "cvt.f32.f16 %r8, %h0; cvt.f32.f16 %r9, %h1;"
                             "cvt.f32.f16 %r10, %h2; cvt.f32.f16 %r11, %h3;",
                             emulator::ToF16),
              IsOkAndHolds(Product(16)));
}

TEST(TensorCoreTest, MultipliesTf32AndIgnoresTheLowBits) {
  const auto a = [](int lane, int i) {
    const int row = (lane >> 2) + (i == 0 || i == 2 ? 0 : 8);
    return std::bit_cast<uint32_t>(A(row, lane % 4 + (i < 2 ? 0 : 4))) | 0x1fff;
  };
  const auto b = [](int lane, int i) {
    return std::bit_cast<uint32_t>(B(lane % 4 + (i == 0 ? 0 : 4), lane >> 2));
  };
  EXPECT_THAT(Multiply(Mma("m16n8k8", "tf32", "{%r0,%r1,%r2,%r3}, {%r4,%r5}"), a, b),
              IsOkAndHolds(Product(8)));
}

// Runs `code` with 16-bit elements 0 to 255 in shared memory, %r8 the address of row number %t of
// eight elements, and returns each lane's %r0 to %r3.
StatusOr<Words> WithRows(const std::string& code) {
  return RunKernel({.body = "mad.lo.u32 %r8, %t, 16, %tile; mad.wide.u32 %rd0, %t, 16, %in;"
                            "cp.async.cg.shared.global [%r8], [%rd0], 16; cp.async.wait_all;"
                            "bar.warp.sync -1; mov.b64 {%r0,%r1}, 0; mov.b64 {%r2,%r3}, 0;" +
                            code +
                            "mad.wide.u32 %rd0, %t, 16, %out;"
                            "st.global.v4.b32 [%rd0], {%r0,%r1,%r2,%r3};",
                    .input = MakeWords(128, [](int i) { return 2 * i | (2 * i + 1) << 16; }),
                    .output_bytes = 512});
}

Words Fragments(int matrices, bool transposed) {
  return MakeWords(128, [=](int word) {
    const int lane = word / 4;
    const int matrix = word % 4;
    const auto element = [&](int i) {
      const int row = lane / 4;
      const int column = lane % 4 * 2 + i;
      return 64 * matrix + (transposed ? 8 * column + row : 8 * row + column);
    };
    return matrix < matrices ? element(0) | element(1) << 16 : 0;
  });
}

TEST(TensorCoreTest, MovesMatrices) {
  const std::string load = "ldmatrix.sync.aligned.m8n8";
  EXPECT_THAT(WithRows(load + ".x4.shared.b16 {%r0,%r1,%r2,%r3}, [%r8];"),
              IsOkAndHolds(Fragments(4, false)));
  EXPECT_THAT(WithRows(load + ".x2.trans.shared.b16 {%r0,%r1}, [%r8];"),
              IsOkAndHolds(Fragments(2, true)));
  EXPECT_THAT(WithRows(load + ".x1.shared.b16 {%r4}, [%r8];"
                              "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r4;"),
              IsOkAndHolds(Fragments(1, true)));
  EXPECT_THAT(WithRows(load + ".x2.shared.b16 {%r4,%r5}, [%r8];" +
                       "stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%r8+512], {%r4,%r5};" +
                       "bar.warp.sync -1;" + load + ".x2.shared.b16 {%r0,%r1}, [%r8+512];"),
              IsOkAndHolds(Fragments(2, true)));
}

TEST(TensorCoreTest, NeedsAWholeWarp) {
  EXPECT_THAT(RunKernel({.body = "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;", .threads = 16}),
              StatusIs(StatusCode::kInternal, ContainsRegex("needs all 32 lanes, but has 0xffff")));
}

TEST(AsyncCopyTest, FillsWithZerosWhatItDoesNotRead) {
  // Lanes 4 and up read nothing, from beyond the input.
  EXPECT_THAT(RunKernel({.body = "sub.s32 %r1, 4, %t; max.s32 %r1, %r1, 0;"
                                 "cp.async.ca.shared.global [%my_tile], [%my_in], 4, %r1;"
                                 "cp.async.wait_all; ld.shared.b32 %r0, [%my_tile];"
                                 "st.global.b32 [%my_out], %r0;",
                         .threads = 6,
                         .input = Words(4, 0x44332211)}),
              IsOkAndHolds(Words{0x44332211, 0x332211, 0x2211, 0x11, 0, 0}));
}

TEST(AsyncCopyTest, DataArrivesOnlyWithTheWait) {
  const auto read_after_two_groups = [](const std::string& code) {
    return RunKernel({.body = "cp.async.ca.shared.global [%my_tile], [%my_in], 4;"
                              "cp.async.commit_group;"
                              "cp.async.ca.shared.global [%my_tile+128], [%my_in], 4;"
                              "cp.async.commit_group;" +
                              code + "st.global.b32 [%my_out], %r0;",
                      .input = Iota(32)});
  };
  EXPECT_THAT(read_after_two_groups("cp.async.wait_group 1; ld.shared.b32 %r0, [%my_tile];"),
              IsOkAndHolds(Iota(32)));
  EXPECT_THAT(read_after_two_groups("cp.async.wait_group 1; ld.shared.b32 %r0, [%my_tile+128];"),
              StatusIs(StatusCode::kInternal, ContainsRegex("a cp.async has not been waited for")));
  EXPECT_THAT(
      read_after_two_groups("bar.sync 0; cp.async.wait_group 0; ld.shared.b32 %r0, [tile];"),
      StatusIs(StatusCode::kInternal, ContainsRegex("a race")));
}

}  // namespace
}  // namespace hlod
