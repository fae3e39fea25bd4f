// What the table lets the libraries take, and how large their buffers are.
#include "compiler/launch/library_support.h"

#include <functional>

#include <gmock/gmock.h>

#include "compiler/hlo/type.h"

namespace hlod {
namespace {

using launch::Matmul;
using ::testing::ElementsAre;

launch::Matrix MatrixOf(Type type, int64_t batch_stride, int64_t row_stride,
                        int64_t column_stride) {
  launch::Matrix matrix;
  matrix.set_type(static_cast<uint32_t>(type));
  matrix.set_batch_stride(batch_stride);
  matrix.set_row_stride(row_stride);
  matrix.set_column_stride(column_stride);
  return matrix;
}

// Two dense products of 8x16 by 16x24.
Matmul Product(Type operands = Type::kF32, Type result = Type::kF32) {
  Matmul matmul;
  matmul.set_batch(2);
  matmul.set_m(8);
  matmul.set_k(16);
  matmul.set_n(24);
  *matmul.mutable_lhs() = MatrixOf(operands, 128, 16, 1);
  *matmul.mutable_rhs() = MatrixOf(operands, 384, 24, 1);
  *matmul.mutable_result() = MatrixOf(result, 192, 24, 1);
  return matmul;
}

TEST(LibrarySupportTest, MatmulTypes) {
  using enum Type;
  EXPECT_TRUE(LibrarySupports(Product(kF64, kF64), 75));
  EXPECT_TRUE(LibrarySupports(Product(kF16, kF32), 75));
  EXPECT_TRUE(LibrarySupports(Product(kBF16, kBF16), 80));
  EXPECT_FALSE(LibrarySupports(Product(kBF16, kBF16), 75));
  EXPECT_FALSE(LibrarySupports(Product(kF32, kF16), 90));
  EXPECT_FALSE(LibrarySupports(Product(kS8, kS32), 90));
}

TEST(LibrarySupportTest, MatmulOfFp8) {
  using enum Type;
  const auto supports = [](Type lhs, Type rhs, Type result, int sm, bool along_k = true) {
    Matmul matmul;
    matmul.set_batch(1);
    matmul.set_m(32);
    matmul.set_n(32);
    matmul.set_k(32);
    *matmul.mutable_lhs() = MatrixOf(lhs, 0, 32, 1);
    *matmul.mutable_rhs() = along_k ? MatrixOf(rhs, 0, 1, 32) : MatrixOf(rhs, 0, 32, 1);
    *matmul.mutable_result() = MatrixOf(result, 0, 32, 1);
    return LibrarySupports(matmul, sm);
  };
  EXPECT_TRUE(supports(kF8E4M3FN, kF8E4M3FN, kBF16, 89));
  EXPECT_TRUE(supports(kF8E5M2, kF8E4M3FN, kF32, 90));
  EXPECT_FALSE(supports(kF8E4M3FN, kF8E4M3FN, kBF16, 86));
  EXPECT_FALSE(supports(kF8E5M2, kF8E5M2, kF32, 90));
  EXPECT_FALSE(supports(kF8E4M3FN, kBF16, kF32, 90));
  EXPECT_FALSE(supports(kF8E4M3FN, kF8E4M3FN, kF8E4M3FN, 90));
  EXPECT_FALSE(supports(kF8E4M3FN, kF8E4M3FN, kBF16, 90, /*along_k=*/false));
}

TEST(LibrarySupportTest, MatmulStridesAndEpilogues) {
  const auto result = [](int64_t batch, int64_t row, int64_t column) {
    return [=](Matmul& m) { *m.mutable_result() = MatrixOf(Type::kF32, batch, row, column); };
  };
  const auto odd_offset = [](Matmul& m) { m.mutable_lhs()->set_offset(3); };
  const struct {
    const char* what;
    std::function<void(Matmul&)> change;
    bool plain, with_bias;
  } kCases[] = {
      {"dense", [](Matmul&) {}, true, true},
      {"a shared operand", [](Matmul& m) { m.mutable_rhs()->set_batch_stride(0); }, true, true},
      {"results side by side", result(24, 48, 1), true, true},
      {"a column-major result", result(192, 1, 8), true, false},
      {"an odd offset", odd_offset, true, false},
      {"overlapping results", result(24, 24, 1), false, false},
      {"overlapping rows", result(192, 23, 1), false, false},
      {"no unit stride", result(384, 48, 2), false, false},
      {"an empty sum", [](Matmul& m) { m.set_k(0); }, false, false},
      {"too large a batch", [](Matmul& m) { m.set_batch(65536); }, false, false},
      {"2^31 elements", [](Matmul& m) { m.set_m(int64_t{1} << 27); }, false, false},
  };
  for (const auto& [what, change, plain, with_bias] : kCases) {
    Matmul matmul = Product();
    change(matmul);
    EXPECT_EQ(LibrarySupports(matmul, 90), plain) << what;
    matmul.set_has_bias(true);
    EXPECT_EQ(LibrarySupports(matmul, 90), with_bias) << what;
  }
}

TEST(LibrarySupportTest, BufferSizesReachTheLastElement) {
  launch::LibraryCall call;
  *call.mutable_matmul() = Product(Type::kF16, Type::kF16);
  call.mutable_matmul()->mutable_lhs()->set_offset(8);
  call.mutable_matmul()->mutable_rhs()->set_batch_stride(0);
  call.mutable_matmul()->set_has_bias(true);
  EXPECT_THAT(BufferSizes(call).inputs, ElementsAre(528, 768, 48));
  EXPECT_THAT(BufferSizes(call).outputs, ElementsAre(768, 0));
}

}  // namespace
}  // namespace hlod
