// The mode in which the emulator errs as far as the PTX manual allows, and no further.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <string>

#include <gtest/gtest.h>

#include "gpu/emulator/libraries/library.h"
#include "tests/gpu/emulator/test_kernel.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

// `code` takes each input from %r1 to %r0.
std::vector<float> Apply(const std::string& code, const std::vector<float>& inputs,
                         bool worst_case) {
  const Words words =
      RunKernel({.body = "ld.global.b32 %r1, [%my_in];" + code + "; st.global.b32 [%my_out], %r0;",
                 .threads = static_cast<int>(inputs.size()),
                 .input = MakeWords(inputs.size(),
                                    [&](int i) { return std::bit_cast<uint32_t>(inputs[i]); }),
                 .options = {.worst_case = worst_case}})
          .value();
  std::vector<float> results(words.size());
  std::ranges::transform(words, results.begin(),
                         [](uint32_t word) { return std::bit_cast<float>(word); });
  return results;
}

double Ulps(float got, double truth) {
  return std::bit_cast<int32_t>(got) - std::bit_cast<int32_t>(static_cast<float>(truth));
}
double Relative(float got, double truth) { return got / truth - 1; }
double Absolute(float got, double truth) { return got - truth; }

TEST(WorstCaseTest, AnApproximationReachesItsBoundOnBothSides) {
  const struct {
    std::string code;
    double (*truth)(double);
    double (*error)(float, double);
    double bound;
  } kCases[] = {
      {"div.full.f32 %r0, 0f40400000, %r1", [](double x) { return 3 / x; }, Ulps, 2},
      {"rcp.approx.ftz.f32 %r0, %r1", [](double x) { return 1 / x; }, Ulps, 1},
      {"ex2.approx.f32 %r0, %r1", std::exp2, Ulps, 2},
      {"sqrt.approx.f32 %r0, %r1", std::sqrt, Relative, 0x1p-23},
      {"rsqrt.approx.f32 %r0, %r1", [](double x) { return 1 / std::sqrt(x); }, Relative,
       std::exp2(-22.9)},
      {"tanh.approx.f32 %r0, %r1", std::tanh, Relative, 0x1p-11},
      {"lg2.approx.f32 %r0, %r1", std::log2, Absolute, 0x1p-22},
      {"sin.approx.f32 %r0, %r1", std::sin, Absolute, std::exp2(-20.5)},
      {"cos.approx.f32 %r0, %r1", std::cos, Absolute, std::exp2(-20.5)},
  };
  std::vector<float> inputs(1024);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = 0.51f + i * 0.00143f;
  for (const auto& test : kCases) {
    SCOPED_TRACE(test.code);
    const std::vector<float> results = Apply(test.code, inputs, true);
    std::vector<double> shares(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      shares[i] = test.error(results[i], test.truth(inputs[i])) / test.bound;
    EXPECT_THAT(std::ranges::max(shares), testing::DoubleNear(0.99, 0.010001));
    EXPECT_THAT(std::ranges::min(shares), testing::DoubleNear(-0.99, 0.010001));
    EXPECT_NE(results, Apply(test.code, inputs, false));
  }
}

TEST(WorstCaseTest, WhatTheManualDefinesStays) {
  using Floats = std::vector<float>;
  EXPECT_EQ(Apply("ex2.approx.f32 %r0, %r1", {-INFINITY, 0, INFINITY}, true),
            (Floats{0, 1, INFINITY}));
  EXPECT_EQ(Apply("tanh.approx.f32 %r0, %r1", {-INFINITY, 0, 1e-40f}, true),
            (Floats{-1, 0, 1e-40f}));
  EXPECT_EQ(Apply("ex2.approx.ftz.f32 %r0, %r1", {-2, 5}, true), (Floats{0.25, 32})) << "libdevice";
  EXPECT_EQ(Apply("div.rn.f32 %r0, %r1, 0f40400000", {3, 6}, true), (Floats{1, 2}));
  EXPECT_EQ(Apply("sqrt.rn.f32 %r0, %r1", {4, 9}, true), (Floats{2, 3}));
}

TEST(WorstCaseTest, ATensorCoreTruncatesEverySum) {
  // 2^24 and eight terms of 3, where f32 has only even numbers.
  const std::string code =
      "mov.b32 %r2, 0f3F800000; mov.b32 %r3, 0f4B800000;"
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%r0,%r4,%r5,%r6}, {%r1,%r1,%r1,%r1},"
      "{%r2,%r2}, {%r3,%r3,%r3,%r3}";
  EXPECT_THAT(Apply(code, std::vector(32, 3.0f), false), testing::Each(0x1p24f + 24));
  EXPECT_THAT(Apply(code, std::vector(32, 3.0f), true), testing::Each(0x1p24f + 16));
}

TEST(WorstCaseTest, LibraryProductsTruncateOnlyOnTensorCores) {
  const auto run = [](Type type, bool allow_tf32, emulator::Hardware hardware) {
    const emulator::ProductArithmetic arithmetic(type, allow_tf32, hardware);
    double sum = 0x1p24;
    arithmetic.Add(sum, 3);
    return std::pair(arithmetic.Operand(2047.75), sum - 0x1p24);
  };
  EXPECT_EQ(run(Type::kF32, true, {90, false}), std::pair(2048.0, 3.0));
  EXPECT_EQ(run(Type::kF32, true, {90, true}), std::pair(2047.0, 2.0));
  EXPECT_EQ(run(Type::kBF16, false, {90, true}), std::pair(2047.75, 2.0));
  EXPECT_EQ(run(Type::kF32, false, {90, true}), std::pair(2047.75, 3.0));
  EXPECT_EQ(run(Type::kF32, true, {75, true}), std::pair(2047.75, 3.0));
}

TEST(WorstCaseTest, TheEnvironmentSetsTheDefault) {
  const bool before = EmulatorOptions().worst_case;
  for (const bool wanted : {!before, before}) {
    setenv("HLOD_EMULATOR_WORST_CASE", wanted ? "1" : "0", 1);
    EXPECT_EQ(EmulatorOptions().worst_case, wanted);
  }
}

}  // namespace
}  // namespace hlod
