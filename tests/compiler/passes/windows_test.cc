// Lowered windows and convolutions keep their values.
#include <random>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "tests/compiler/passes/lowering.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

// A window over two dimensions, with every kind of stride, padding and dilation.
struct RandomWindow {
  RandomWindow(std::mt19937& random, int64_t largest) {
    const auto between = [&](int64_t low, int64_t high) {
      return low + static_cast<int64_t>(random() % (high - low + 1));
    };
    Dims stride, base, dilation;
    std::string padding;
    while (input.size() < 2) {
      const int64_t n = between(1, largest + 4), k = between(1, largest), step = between(1, 3);
      const int64_t spread = between(0, 4) / 4 + 1, gap = between(0, 4) / 4 + 1;
      const int64_t low = between(-1, 3), high = between(-1, 3);
      const int64_t room = (n - 1) * spread + low + high - (k - 1) * gap;
      if (room < 0) continue;
      padding += fmt::format("{}{}_{}", input.empty() ? "" : "x", low, high);
      input.push_back(n), size.push_back(k), stride.push_back(step);
      base.push_back(spread), dilation.push_back(gap), positions.push_back(room / step + 1);
    }
    text = fmt::format("size={} stride={} pad={} lhs_dilate={} rhs_dilate={}", Join(size, "x"),
                       Join(stride, "x"), padding, Join(base, "x"), Join(dilation, "x"));
  }

  Dims input, size, positions;
  std::string text;
};

TEST(WindowsTest, ReduceWindowSkipsPaddingAndCountsTheInitOnce) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 90 && !HasFailure(); ++i) {
    const RandomWindow window(random, 4);
    const std::string_view reducer = std::array{"add", "max", "horner"}[i % 3];
    LowerAndCompare(
        fmt::format("x = s32[{}] parameter(0)  init = s32[] parameter(1)"
                    "  r = reduce-window(x, init), window={{{}}}, to_apply={}",
                    Join(window.input), window.text, reducer));
  }
}

TEST(WindowsTest, WindowsOverHolesVisitOnlyElements) {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed)
  const auto from = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  for (int i = 0; i < 150 && !HasFailure(); ++i) {
    const std::string padding = fmt::format("{}_{}_{}x{}_{}_{}", from(-1, 6), from(3, 6),
                                            from(1, 4), from(0, 6), from(-1, 6), from(0, 3));
    const std::string window =
        fmt::format("size={}x{} stride=1x{}", from(1, 7), from(1, 5), i % 5 == 0 ? 2 : 1);
    // The last two fill with something other than the identity, which has to count.
    const auto [reducer, filler, init] =
        std::array<std::array<std::string_view, 3>, 4>{{{"add", "0", "0"},
                                                        {"max", "-2147483648", "-2147483648"},
                                                        {"add", "1", "1"},
                                                        {"max", "0", "-2147483648"}}}[i % 4];
    LowerAndCompare(
        fmt::format("x = s32[4,6] parameter(0)  p = pad(x, s32[] constant({})), padding={}"
                    "  r = reduce-window(p, s32[] constant({})), window={{{}}}, to_apply={}",
                    filler, padding, init, window, reducer));
  }
}

TEST(WindowsTest, WindowsThatOverlapShareTheirLines) {
  const auto lowered = [](std::string_view window, std::string_view reducer) {
    return LowerAndCompare(
        fmt::format("x = s32[30,26] parameter(0)  i = s32[] parameter(1)"
                    "  r = reduce-window(x, i), window={{{}}}, to_apply={}",
                    window, reducer));
  };
  const auto is_split = [](std::string_view text) {
    return text.find("windows(") != text.rfind("windows(");
  };
  for (const std::string_view reducer : {"add", "max"}) {
    EXPECT_TRUE(is_split(lowered("size=11x13 pad=5_5x6_6", reducer)));
    EXPECT_TRUE(is_split(lowered("size=13x17 pad=9_-1x0_12 stride=1x2 rhs_dilate=2x1", reducer)));
    EXPECT_FALSE(is_split(lowered("size=10x13 stride=10x13", reducer)));
  }
  EXPECT_FALSE(is_split(lowered("size=11x13", "horner")));
}

TEST(WindowsTest, RunningReductionsBecomePrefixes) {
  const struct {
    std::string_view init, window, reducer, want;
  } kCases[] = {
      {"constant(0)", "size=1x6 pad=0_0x5_0", "add", "prefix(p0)"},
      {"constant(0)", "size=1x9 pad=0_0x0_8", "add", "prefix(p0)"},
      {"parameter(1)", "size=3x1 pad=2_0x0_0", "add", "add(broadcast(p1), prefix(p0))"},
      {"constant(0)", "size=1x5 pad=0_0x4_0", "add", "reduce(windows(pad(p0, 0)), 0)"},
      {"constant(1)", "size=1x6 pad=0_0x5_0", "larger",
       "select(compare(broadcast(1), prefix(p0)), broadcast(1), prefix(p0))"},
  };
  for (const auto& [init, window, reducer, want] : kCases) {
    EXPECT_EQ(LowerAndCompare(fmt::format("x = s32[3,6] parameter(0)  i = s32[] {}"
                                          "  r = reduce-window(x, i), window={{{}}}, to_apply={}",
                                          init, window, reducer)),
              want);
  }
}

TEST(WindowsTest, SelectAndScatterKeepsTiesAndOrder) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 120 && !HasFailure(); ++i) {
    const RandomWindow window(random, i % 4 < 2 ? 3 : 9);
    LowerAndCompare(fmt::format(
        "x = s32[{}] parameter(0)  s = s32[{}] parameter(1)  init = s32[] parameter(2)"
        "  r = select-and-scatter(x, s, init), window={{{}}}, select=ge, scatter={}",
        Join(window.input), Join(window.positions), window.text, i % 2 ? "add" : "horner"));
  }
}

TEST(WindowsTest, ConvolutionsBecomeDots) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    const RandomWindow window(random, 3);
    const int features = i % 3 == 1 ? 2 : 1;
    const int batches = i % 3 == 2 ? 2 : 1;
    const auto [n, k] = std::pair(window.input, window.size);
    LowerAndCompare(fmt::format(
        "x = s32[{},4,{},{}] parameter(0)  w = s32[6,{},3,{}] parameter(1)"
        "  r = convolution(x, w), window={{{} rhs_reversal={}x0}}, dim_labels=0bf1_o1i0->f01b,"
        "      feature_group_count={}, batch_group_count={}",
        n[0], 3 * features, n[1], k[1], k[0], window.text, i % 2, features, batches));
  }
}

// The gradients' calls are linear maps, whose adjoint is the forward convolution:
// sum(conv(x, w) * g) == sum(x * input_gradient(g, w)) == sum(w * filter_gradient(x, g)).
TEST(WindowsTest, CudnnGradientsAreAdjointToTheConvolution) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 40 && !HasFailure(); ++i) {
    const RandomWindow window(random, 3);
    const int groups = 1 + i % 2;
    const std::string x = fmt::format("s32[2,{},{}]", Join(window.input), 3 * groups);
    const std::string w = fmt::format("s32[4,{},3]", Join(window.size));
    const std::string g = fmt::format("s32[2,4,{}]", Join(window.positions));
    const std::string attributes = fmt::format(
        "window={{{} rhs_reversal=0x{}}}, dim_labels=b01f_o01i->bf01, "
        "feature_group_count={}",
        window.text, i / 2 % 2, groups);
    const auto total = [&](std::string_view value, std::string_view partner) {
      return fmt::format(
          "x = {} parameter(0)  w = {} parameter(1)  g = {} parameter(2)  {}  m = multiply(v, {})"
          "  zero = s32[] constant(0)  r = reduce(m, zero), dimensions={{0,1,2,3}}, to_apply=add",
          x, w, g, value, partner);
    };
    const auto call = [&](std::string_view shape, std::string_view operands,
                          std::string_view target) {
      return fmt::format(
          "c = ({}, u8[0]) custom-call({}), {}, custom_call_target=\"__cudnn${}\""
          "  v = get-tuple-element(c), index=0",
          shape, operands, attributes, target);
    };
    const Module forward = ParseWithCombiners(total("v = convolution(x, w), " + attributes, "g"));
    for (const std::string& hlo : {total(call(g, "x, w", "convForward"), "g"),
                                   total(call(x, "g, w", "convBackwardInput"), "x"),
                                   total(call(w, "x, g", "convBackwardFilter"), "w")}) {
      ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(hlo));
      ExpectSameResults(forward, lowered.module);
    }
  }
}

}  // namespace
}  // namespace hlod::passes
