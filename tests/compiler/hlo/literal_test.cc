// Literals round, share their bytes and take layouts.
#include "compiler/hlo/literal.h"

#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "tests/util/hlo.h"

namespace hlod {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(TypeTest, EveryNarrowFloatSurvivesARoundTrip) {
  for (int number = 0; number < 64; ++number) {
    const std::optional<Type> type = TypeFromNumber(number);
    if (!type) continue;
    EXPECT_EQ(TypeFromName(Name(*type)), type);
    if (!IsFloat(*type) || BitWidth(*type) > 16) continue;
    for (uint64_t bits = 0; bits >> BitWidth(*type) == 0; ++bits) {
      const double value = DecodeFloat(*type, bits);
      if (!std::isnan(value)) ASSERT_EQ(EncodeFloat(*type, value), bits) << Name(*type);
    }
  }
}

TEST(TypeTest, EncodingRoundsToEvenAndOverflowsAsTheTypeCan) {
  const struct {
    Type type;
    double value;
    uint64_t bits;
  } cases[] = {
      {Type::kF16, 65519, 0x7BFF},       {Type::kF16, 65520, 0x7C00},
      {Type::kF16, 0x1p-25, 0},          {Type::kF16, 0x1.8p-24, 2},
      {Type::kBF16, 257, 0x4380},        {Type::kBF16, 259, 0x4382},
      {Type::kF8E4M3FN, 464, 0x7E},      {Type::kF8E4M3FN, 465, 0x7F},
      {Type::kF8E4M3FNUZ, -0.0, 0},      {Type::kF8E4M3FNUZ, kInfinity, 0x80},
      {Type::kF4E2M1FN, -kInfinity, 15}, {Type::kF4E2M1FN, 2.5, 4},
      {Type::kF8E8M0FNU, 3, 129},        {Type::kF8E8M0FNU, -1, 0xFF},
  };
  for (const auto& [type, value, bits] : cases) {
    EXPECT_EQ(EncodeFloat(type, value), bits) << Name(type) << " " << value;
  }
}

TEST(LiteralTest, ScalarsConvertAsConvertDoes) {
  EXPECT_EQ(Literal::FromDouble(Type::kS4, -100).IntegerAt(0), -8);
  EXPECT_EQ(Literal::FromDouble(Type::kS64, 1e30).IntegerAt(0), INT64_MAX);
  EXPECT_EQ(Literal::FromDouble(Type::kU8, -3).IntegerAt(0), 0);
  EXPECT_EQ(Literal::FromDouble(Type::kPred, std::nan("")).IntegerAt(0), 1);
  EXPECT_EQ(Literal::FromInteger(Type::kS4, -1).bytes(), "\x0F");
  EXPECT_EQ(Literal::FromInteger(Type::kC64, 2), LiteralOrDie("c64[] (2, 0)"));
  // Going through a double would lose the last bit, and then round the tie down.
  EXPECT_EQ(Literal::FromInteger(Type::kF32, (1LL << 60) + (1LL << 36) + 1).DoubleAt(0),
            0x1.000002p60);
}

TEST(LiteralTest, CopiesShareBytesUntilOneIsWritten) {
  const Literal original = LiteralOrDie("s32[2] {7, 7}");
  Literal copy = original;
  EXPECT_TRUE(original.is_shared());
  copy.mutable_data<int32_t>()[1] = 8;
  EXPECT_TRUE(original.IsSplat());
  EXPECT_FALSE(copy.IsSplat());
}

TEST(LiteralTest, LayoutsReorderBytes) {
  const Literal array = LiteralOrDie("u8[2,3] {{1, 2, 3}, {4, 5, 6}}");
  EXPECT_EQ(BytesInLayout(array, Dims{0, 1}), "\1\4\2\5\3\6");
  EXPECT_EQ(FromBytesInLayout(Type::kU8, {2, 3}, Dims{0, 1}, "\1\4\2\5\3\6"), array);
}

}  // namespace
}  // namespace hlod
