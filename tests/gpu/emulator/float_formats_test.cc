// The emulator rounds to each format as IEEE 754 says.
#include "gpu/emulator/ptx/float_formats.h"

#include <bit>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace hlod::emulator {
namespace {

// Around every value of the format and every midpoint between two.
void CheckRounding(FloatFormat format, float (*widen)(uint32_t), uint32_t (*round)(float)) {
  for (uint32_t bits = 0; bits < format.largest(); ++bits) {
    const float low = widen(bits);
    const float middle = low + (widen(bits + 1) - low) / 2;
    ASSERT_EQ(low, Decode(format, bits));
    const std::pair<float, uint32_t> cases[] = {{low, bits},
                                                {std::nextafter(middle, 0.0f), bits},
                                                {middle, bits + bits % 2},
                                                {std::nextafter(middle, INFINITY), bits + 1}};
    for (const auto& [value, want] : cases) {
      ASSERT_EQ(round(-value), want | 0x8000) << value;
      ASSERT_EQ(Encode(format, Rounding::kNearestEven, value), want) << value;
    }
    ASSERT_EQ(Encode(format, Rounding::kZero, middle), bits);
    ASSERT_EQ(Encode(format, Rounding::kDown, -middle), (bits + 1) | 0x8000);
  }
}

TEST(FloatFormatsTest, RoundsToF16) { CheckRounding(kF16, FromF16, ToF16); }

TEST(FloatFormatsTest, RoundsToBF16) { CheckRounding(kBF16, FromBF16, ToBF16); }

TEST(FloatFormatsTest, RoundsToF32AsTheHostDoes) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 20000; ++i) {
    const double value = std::ldexp(static_cast<int64_t>(random()), random() % 320 - 230);
    ASSERT_EQ(Encode(kF32, Rounding::kNearestEven, value),
              std::bit_cast<uint32_t>(static_cast<float>(value)));
  }
}

}  // namespace
}  // namespace hlod::emulator
