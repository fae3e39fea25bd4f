// Operations outside the core expand to the same values.
#include <cmath>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "tests/compiler/passes/lowering.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

struct Case {
  std::string_view hlo;
  std::string_view want;
};

TEST(ExpansionsTest, Reductions) {
  const Case kCases[] = {
      {"x = s32[3,4] parameter(0)  i = s32[] parameter(1)"
       "  r = reduce(x, i), dimensions={1}, to_apply=add",
       "add(broadcast(p1), reduce(p0, 0))"},
      {"x = s32[3,1] parameter(0)  i = s32[] constant(0)"
       "  r = reduce(x, i), dimensions={1}, to_apply=add",
       "reshape(p0)"},
      {R"(sum { a = bf16[] parameter(0)  b = bf16[] parameter(1)  ROOT r = add(a, b) }
          ENTRY e { x = bf16[9] parameter(0)  z = bf16[] constant(0)
                    ROOT r = reduce(x, z), dimensions={0}, to_apply=sum })",
       "convert(reduce(convert(p0), 0))"},
      {R"(both { a = s32[] parameter(0)  b = s8[] parameter(1)  c = s32[] parameter(2)
                 d = s8[] parameter(3)  s = add(a, c)  m = maximum(d, b)  ROOT t = tuple(s, m) }
          ENTRY e { x = s32[9] parameter(0)  y = s8[9] parameter(1)  z = s32[] constant(0)
                    low = s8[] constant(-128)
                    ROOT r = reduce(x, y, z, low), dimensions={0}, to_apply=both })",
       "reduce(p0, 0); reduce(p1, -128)"},
  };
  for (const auto& [hlo, want] : kCases) EXPECT_EQ(LowerAndCompare(hlo), want) << hlo;
}

TEST(ExpansionsTest, DotsTakeOneType) {
  const struct {
    std::string_view lhs, rhs, result, want_operands, want_result;
  } kCases[] = {
      {"bf16", "bf16", "f32", "bf16", "f32"}, {"f16", "bf16", "bf16", "f32", "f32"},
      {"f32", "f32", "bf16", "f32", "f32"},   {"f8e4m3fn", "f8e5m2", "f32", "bf16", "f32"},
      {"s8", "s8", "s32", "s8", "s32"},       {"s8", "u8", "s32", "s8", "s32"},
      {"s4", "s4", "s4", "s8", "s8"},         {"pred", "pred", "pred", "s32", "s32"},
      {"s32", "f32", "f32", "f32", "f32"},    {"s8", "u16", "s32", "s32", "s32"},
  };
  for (const auto& [lhs, rhs, result, want_operands, want_result] : kCases) {
    const std::string hlo = fmt::format(
        "a = {}[3,2,4,5] parameter(0)  b = {}[5,6,2,3] parameter(1)  d = {}[2,4,6] dot(a, b),"
        " lhs_batch_dims={{1}}, rhs_batch_dims={{2}}, lhs_contracting_dims={{3,0}},"
        " rhs_contracting_dims={{0,3}}",
        lhs, rhs, result);
    ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(hlo));
    const Instruction& dot = *FindAll(lowered.module, Opcode::kDot)[0];
    EXPECT_EQ(ToString(dot.operands[0]->shape), fmt::format("{}[2,4,15]", want_operands));
    EXPECT_EQ(Name(dot.type()), want_result);
    ExpectSameResults(ParseWithCombiners(hlo), lowered.module);
  }
}

TEST(ExpansionsTest, Tf32NeedsBothTheConfigAndTheInstruction) {
  const struct {
    std::string_view attributes;
    Precision precision;
    DotAlgorithm want;
  } kCases[] = {
      {"", Precision::kDefault, DotAlgorithm::kTF32},
      {"", Precision::kHighest, DotAlgorithm::kUnset},
      {", operand_precision={high,high}", Precision::kDefault, DotAlgorithm::kTF32},
      {", operand_precision={default,highest}", Precision::kDefault, DotAlgorithm::kUnset},
      {", algorithm=dot_f32_f32_f32", Precision::kDefault, DotAlgorithm::kUnset},
  };
  for (const auto& [attributes, precision, want] : kCases) {
    ASSERT_OK_AND_ASSIGN(
        const Lowered lowered,
        Lower(fmt::format("a = f32[4,4] parameter(0)  d = dot(a, a), "
                          "lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}{}",
                          attributes),
              {.precision = precision}));
    EXPECT_EQ(
        FindAll(lowered.module, Opcode::kDot)[0]->attributes.as<DotAlgorithm>(Attr::kAlgorithm),
        want)
        << attributes;
  }
}

TEST(ExpansionsTest, ATransposedDotSwapsItsOperands) {
  EXPECT_EQ(LowerAndCompare(R"(a = s32[2,4,3] parameter(0)  b = s32[2,5,4] parameter(1)
      d = dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1},
          rhs_contracting_dims={2}
      t = s32[2,5,3] transpose(d), dimensions={0,2,1})"),
            "dot(p1, p0)");
}

TEST(ExpansionsTest, ScattersWithoutCollisionsGoAndStillDrop) {
  const struct {
    std::string_view target, indices, updates, numbers;
    size_t scatters_left;
  } kCases[] = {
      {"x", "s32[2]", "2,3",
       "update_window_dims={0,1}, inserted_window_dims={}, scatter_dims_to_operand_dims={1,0},"
       "index_vector_dim=0",
       0},
      {"x", "u64[1,1]", "5,1",
       "update_window_dims={0}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
       "index_vector_dim=1",
       0},
      {"n", "s8[4,1,1]", "4,1",
       "update_window_dims={}, inserted_window_dims={1}, scatter_dims_to_operand_dims={1},"
       "input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=2",
       0},
      {"n", "u8[5]", "5",
       "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
       "input_batching_dims={1}, scatter_indices_batching_dims={0}, index_vector_dim=1",
       0},
      {"x", "s32[5]", "5",
       "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
       "input_batching_dims={1}, scatter_indices_batching_dims={0}, index_vector_dim=1",
       1},
      {"n", "s32[3]", "3,5",
       "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
       "index_vector_dim=1",
       1},
  };
  for (const auto& [target, indices, updates, numbers, scatters_left] : kCases) {
    const std::string hlo = fmt::format(
        "x = s32[4,5] parameter(0)  n = negate(x)  i = {} parameter(1)  u = s32[{}] parameter(2)"
        "  s = scatter({}, i, u), {}, to_apply=horner",
        indices, updates, target, numbers);
    ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(hlo));
    EXPECT_EQ(FindAll(lowered.module, Opcode::kScatter).size(), scatters_left) << hlo;
    ExpectSameResults(ParseWithCombiners(hlo), lowered.module);
  }
}

TEST(ExpansionsTest, BitcastsFollowTheBytes) {
  for (const std::string_view hlo : {
           "x = f32[2,3] parameter(0)  y = u8[2,3,4] bitcast-convert(x)",
           "x = s16[3,4] parameter(0)  y = f64[3] bitcast-convert(x)",
           "x = s8[3] parameter(0)  y = s4[3,2] bitcast-convert(x)",
           "x = s32[2,3,4] parameter(0)  c = s32[2,3,4]{0,2,1} copy(x)  y = s32[6,4]{0,1} "
           "bitcast(c)"
           "  z = s16[8,6] bitcast(y)",
       }) {
    LowerAndCompare(hlo);
  }
}

TEST(ExpansionsTest, MapsAndCombinersBecomeElementwise) {
  EXPECT_EQ(LowerAndCompare("x = s32[4] parameter(0)  y = s32[4] parameter(1)"
                            "  m = map(x, y), dimensions={0}, to_apply=horner"),
            "add(add(p0, p0), p1)");
  EXPECT_EQ(LowerAndCompare(R"(
      same { ROOT a = s32[] parameter(0) }
      flip { a = s32[] parameter(0)  ROOT n = negate(a) }
      pick { a = s32[] parameter(0)  ROOT c = s32[] conditional(a, a, a), branch_computations={same, flip} }
      ENTRY e { x = s32[9] parameter(0)  ROOT m = map(x), dimensions={0}, to_apply=pick })"),
            "select(compare(p0, broadcast(0)), p0, negate(p0))");
  EXPECT_EQ(LowerAndCompare(R"(
      look { a = s32[] parameter(0)  t = s32[3] constant({5, 6, 7})
             s = dynamic-slice(t, a), dynamic_slice_sizes={1}  ROOT r = s32[] reshape(s) }
      ENTRY e { x = s32[9] parameter(0)  ROOT m = map(x), dimensions={0}, to_apply=look })"),
            "while(tuple(0, p0, broadcast(0))).2");
}

TEST(ExpansionsTest, ScansBecomePrefixesOrLoops) {
  const struct {
    std::string_view step;
    size_t loops;
  } kCases[] = {{"add(x, c)", 0}, {"subtract(x, c)", 1}};
  for (const auto& [step, loops] : kCases) {
    for (const bool is_reverse : {false, true}) {
      const std::string hlo = fmt::format(
          "step {{ x = s32[3] parameter(0)  c = s32[3] parameter(1)  n = {}  ROOT t = tuple(n, n) "
          "}}"
          "ENTRY e {{ x = s32[3,5] parameter(0)  c = s32[3] parameter(1)  ROOT s = (s32[3,5], "
          "s32[3])"
          " scan(x, c), dimensions={{1}}, num_carries=1, is_reverse={}, to_apply=step }}",
          step, is_reverse);
      ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(hlo));
      EXPECT_EQ(FindAll(lowered.module, Opcode::kWhile).size(), loops);
      ExpectSameResults(ParseWithCombiners(hlo), lowered.module);
    }
  }
}

void ExpectLowersToValue(std::string_view hlo, std::string_view want) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(hlo, {.seed = 77}));
  EXPECT_THAT(eval::Evaluate(lowered.module), IsOkAndHolds(LiteralOrDie(want))) << hlo;
}

TEST(ExpansionsTest, CustomCallsThatStandForOperations) {
  const Case kCases[] = {
      {R"(s = u64[] custom-call(), custom_call_target="GetRngSeed")", "(u64[] 77)"},
      // The first known answer of Random123.
      {R"(z = u32[1] constant({0})
          t = (u32[1], u32[1]) custom-call(z, z, z, z), custom_call_target="cu_threefry2x32_ffi")",
       "(u32[1] {1797259609}, u32[1] {2579123966})"},
      {R"(a = f32[2,2] constant({{1, 2}, {3, -4}})  bias = f32[2] constant({10, -60})
          g = (f32[2,2], s8[1]) custom-call(a, a, a, bias), custom_call_target="__cublas$lt$matmul",
              backend_config={"gemm_backend_config":{"alpha_real":2,"beta":1,"epilogue":"BIAS_RELU",
              "dot_dimension_numbers":{"lhs_contracting_dimensions":["1"],
              "rhs_contracting_dimensions":["1"]}}})",
       "(f32[2,2] {{21, 0}, {3, 0}}, s8[1] {0})"},
      {R"(x = f32[1,3,1] constant({{{1}, {-2}, {3}}})  w = f32[1,1,1] constant({{{2}}})
          bias = f32[1] constant({1})
          c = (f32[1,3,1], u8[0]) custom-call(x, w, bias, x), window={size=1}, dim_labels=b0f_0io->b0f,
              custom_call_target="__cudnn$convBiasActivationForward",
              backend_config={"conv_result_scale":3,"side_input_scale":10,"activation_mode":"kRelu"})",
       "(f32[1,3,1] {{{17}, {0}, {49}}}, u8[0] {})"},
  };
  for (const auto& [hlo, want] : kCases) ExpectLowersToValue(hlo, want);
}

TEST(RandomTest, BitGeneratorsGiveTheBitsOfXla) {
  const struct {
    std::string_view algorithm, state, next;
    Dims bits;
  } kCases[] = {
      {"three_fry",
       "u64[2] constant({1, 2})",
       "u64[2] {1, 5}",
       {0x0296e954, 0x802fd53b, 0xed3492d3, 0xdf435003, 0x63b40bd3}},
      {"philox",
       "u64[2] constant({1, 2})",
       "u64[2] {1, 4}",
       {0x7d34a749, 0xa9b8bbe8, 0x7ba423d7, 0x2fb324d9, 0x6cf923fe}},
      {"default",
       "u64[3] constant({1, 2, 3})",
       "u64[3] {1, 4, 3}",
       {0xf045e74a, 0x517630e6, 0x1d8af405, 0xb5e59a96, 0x05545ceb}},
  };
  for (const auto& [algorithm, state, next, bits] : kCases) {
    ExpectLowersToValue(
        fmt::format("s = {}  r = ({}, u32[5]) rng-bit-generator(s), algorithm=rng_{}", state,
                    state.substr(0, 6), algorithm),
        fmt::format("({}, u32[5] {{{}}})", next, Join(bits)));
  }
}

TEST(RandomTest, BitGeneratorsAgreeWithTheEvaluatorOnAllShapes) {
  for (const std::string_view algorithm : {"three_fry", "philox"}) {
    for (const std::string_view bits : {"u32[]", "u32[3,5,3]", "u8[3,4,2]", "u64[3,3]", "s16[7]"}) {
      LowerAndCompare(fmt::format(
          "s = u64[2] parameter(0)  r = (u64[2], {}) rng-bit-generator(s), algorithm=rng_{}", bits,
          algorithm));
    }
  }
}

Literal Draw(std::string_view type, std::string_view distribution, uint64_t seed, int64_t counter) {
  const StatusOr<Lowered> lowered =
      Lower(fmt::format("a = {0}[] constant(-2)  b = {0}[] constant(6)"
                        "  r = {0}[20000] rng(a, b), distribution=rng_{1}",
                        type, distribution),
            {.seed = seed});
  return RunCopies(lowered.value().module, {{}}, counter)[0].elements()[0];
}

TEST(RandomTest, RngHasItsDistribution) {
  const double kUniform = 8 / std::sqrt(12);
  const struct {
    std::string_view type, distribution;
    double mean, deviation;
  } kCases[] = {
      {"f32", "uniform", 2, kUniform}, {"bf16", "uniform", 2, kUniform},
      {"f64", "uniform", 2, kUniform}, {"s8", "uniform", 1.5, std::sqrt(63.0 / 12)},
      {"f32", "normal", -2, 6},        {"f64", "normal", -2, 6},
  };
  for (const auto& [type, distribution, mean, deviation] : kCases) {
    const Literal values = Draw(type, distribution, 1, 0);
    const double count = values.element_count();
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < values.element_count(); ++i) {
      const double value = values.DoubleAt(i);
      ASSERT_TRUE(distribution == "normal" || (value >= -2 && value < 6)) << type << " " << value;
      sum += value;
      squares += (value - mean) * (value - mean);
    }
    const double tolerance = 5 * deviation / std::sqrt(count);
    EXPECT_NEAR(sum / count, mean, tolerance) << type << " " << distribution;
    EXPECT_NEAR(std::sqrt(squares / count), deviation, tolerance) << type << " " << distribution;
  }
}

TEST(RandomTest, RngDependsOnTheSeedAndTheCounter) {
  const Literal first = Draw("f32", "uniform", 1, 0);
  EXPECT_TRUE(Draw("f32", "uniform", 1, 0) == first);
  EXPECT_FALSE(Draw("f32", "uniform", 2, 0) == first);
  EXPECT_FALSE(Draw("f32", "uniform", 1, 5000) == first);
}

}  // namespace
}  // namespace hlod::passes
