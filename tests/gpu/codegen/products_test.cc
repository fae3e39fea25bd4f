// Matrix products and convolutions at default precision. `$T` in a module stands for its type.
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "compiler/eval/elements/conversion.h"
#include "support/format.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using Kinds = std::vector<std::string>;
using launch::Matmul;

constexpr std::string_view kTypes[] = {"bf16", "f16", "f32"};

Module ModuleOf(std::string text, std::string_view type) {
  for (size_t at = text.find("$T"); at != std::string::npos; at = text.find("$T", at))
    text.replace(at, 2, type);
  return ParseOrDie(text);
}

std::vector<Literal> Converted(std::vector<Literal> arrays, Type type) {
  for (Literal& array : arrays) array = eval::Convert(array, type);
  return arrays;
}

// Against an evaluation in f64, the error may be twice the evaluator's. For f32 the evaluator gets
// arguments that have passed through f16, which keeps as many bits as TF32.
void ExpectAccurate(const std::string& text, std::string_view type, const Compiled& compiled) {
  const Module module = ModuleOf(text, type);
  const std::vector<Literal> arguments = NormalArguments(module);
  const std::vector<Literal> rounded =
      type == "f32" ? Converted(Converted(arguments, Type::kF16), Type::kF32) : arguments;
  ASSERT_OK_AND_ASSIGN(const auto exact,
                       EvaluateLeaves(ModuleOf(text, "f64"), Converted(arguments, Type::kF64)));
  ASSERT_OK_AND_ASSIGN(const auto reference, EvaluateLeaves(module, rounded));
  ASSERT_OK_AND_ASSIGN(const auto got, Emulate(compiled, arguments));
  for (size_t i = 0; i < exact.size(); ++i)
    EXPECT_LE(RelativeError(got[i], exact[i]), 2 * RelativeError(reference[i], exact[i]));
}

CompileOptions Tiny(bool libraries) {
  CompileOptions options{.target = TinyGpu(), .assemble = false};
  options.config.libraries = libraries;
  return options;
}

struct Case {
  std::string_view why;
  std::string hlo;
  Kinds steps;
};

void ExpectStepsAndResults(const std::vector<Case>& cases, const CompileOptions& options) {
  for (const auto& [why, hlo, steps] : cases) {
    for (const std::string_view type : kTypes) {
      SCOPED_TRACE(fmt::format("{} in {}", why, type));
      const Module module = ModuleOf(hlo, type);
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
      EXPECT_EQ(StepKinds(compiled.plan), steps);
      EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
      ExpectAccurate(hlo, type, compiled);
    }
  }
}

// `layout` has a T for each operand that is stored transposed, and an N for each that is not.
std::string Dot(int64_t m, int64_t n, int64_t k, std::string_view layout = "NN") {
  const bool left = layout[0] == 'T';
  const bool right = layout[1] == 'T';
  return fmt::format(
      "x = $T[{},{}] parameter(0)  w = $T[{},{}] parameter(1)\n"
      "dot = $T[{},{}] dot(x, w), lhs_contracting_dims={{{}}}, rhs_contracting_dims={{{}}}\n",
      left ? k : m, left ? m : k, right ? n : k, right ? k : n, m, n, left ? 0 : 1, right ? 1 : 0);
}

constexpr char kFusedOperands[] = R"(
  x = $T[2,70,40] parameter(0)  w = $T[2,37,24] parameter(1)
  one = $T[] constant(1)  ones = $T[2,70,40] broadcast(one), dimensions={}
  shifted = $T[2,70,40] add(x, ones)
  padded = $T[2,40,24] pad(w, one), padding=0_0x1_2x0_0
  dot = $T[2,70,24] dot(shifted, padded), lhs_batch_dims={0}, rhs_batch_dims={0},
      lhs_contracting_dims={2}, rhs_contracting_dims={1})";

constexpr char kSharedOperand[] = R"(
  x = $T[4,64] parameter(0)
  wq = $T[64,128] parameter(1)  wk = $T[64,64] parameter(2)  wv = $T[64,64] parameter(3)
  q = $T[4,128] dot(x, wq), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  k = $T[4,64] dot(x, wk), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  v = $T[4,64] dot(x, wv), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  all = $T[4,384] concatenate(q, k, v, q), dimensions={1})";

TEST(ProductsTest, TensorCoresTakeEveryOrientationAndRaggedEdges) {
  const Kinds one = {"tensor_product"};
  ExpectStepsAndResults({{"whole tiles", Dot(128, 256, 96), one},
                         {"ragged vectors", Dot(136, 72, 88, "TN"), one},
                         {"ragged elements", Dot(131, 67, 45, "NT"), one},
                         {"both transposed", Dot(40, 136, 72, "TT"), one},
                         {"one turn", Dot(24, 20, 9), one},
                         {"fused operands", kFusedOperands, one},
                         {"split along k", Dot(24, 24, 2000), {"tensor_product", "elementwise"}}},
                        Tiny(/*libraries=*/false));
}

TEST(ProductsTest, SkinnyProductsAreGeneratedEvenWithLibraries) {
  const Kinds one = {"skinny_product"};
  ExpectStepsAndResults({{"few rows", Dot(4, 256, 128), one},
                         {"few rows, transposed weights", Dot(4, 200, 136, "NT"), one},
                         {"few columns", Dot(200, 10, 96), one},
                         {"few columns, transposed", Dot(197, 16, 131, "TT"), one},
                         {"split along k", Dot(3, 30, 300), {"skinny_product", "elementwise"}},
                         {"shared operand", kSharedOperand, {"skinny_product", "elementwise"}},
                         {"too many rows", Dot(17, 256, 256), {"library"}}},
                        Tiny(/*libraries=*/true));
}

std::string WithAddend(int64_t m, int64_t n, int64_t k, std::string_view more = "") {
  return Dot(m, n, k) +
         fmt::format("c = $T[{},{}] parameter(2)  sum = add(dot, c)  {}", m, n, more);
}

TEST(ProductsTest, GeneratedProductsTakeEpilogues) {
  const Kinds tiled = {"tensor_product"};
  ExpectStepsAndResults(
      {{"few terms", WithAddend(250, 190, 40), tiled},
       {"in place",
        "HloModule m, input_output_alias={ {}: (2, {}) }\nENTRY e {\n" + WithAddend(200, 248, 40) +
            "}",
        tiled},
       {"skinny", WithAddend(4, 200, 72, "y = maximum(sum, c)"), {"skinny_product"}},
       {"several results", WithAddend(4, 200, 72, "both = tuple(dot, sum)"), {"skinny_product"}},
       {"a result that is read elsewhere",
        Dot(4, 200, 72) + "r = $T[4,200] reverse(dot), dimensions={1}  sum = add(dot, r)",
        {"skinny_product", "elementwise"}},
       {"too little to save", WithAddend(24, 40, 72), {"library", "elementwise"}}},
      Tiny(/*libraries=*/true));
}

TEST(ProductsTest, DotsThatWaitForEachOtherAreNotMerged) {
  const Module module = ModuleOf(R"(
    x = $T[4,64] parameter(0)  w = $T[64,64] parameter(1)
    first = $T[4,64] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    spread = $T[16,4,64] broadcast(first), dimensions={1,2}
    derived = $T[64,64] reshape(spread)
    second = $T[4,64] dot(x, derived), lhs_contracting_dims={1}, rhs_contracting_dims={0})",
                                 "bf16");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny(/*libraries=*/true)));
  EXPECT_EQ(StepKinds(compiled.plan), Kinds(2, "skinny_product"));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(ProductsTest, PrecisionAndArchitectureDecideWhetherTensorCoresAreUsed) {
  const struct {
    std::string_view type;
    int sm;
    Precision precision;
    int64_t m;
    std::string step;
  } cases[] = {
      {"f32", 90, Precision::kHighest, 70, "product"},
      {"f32", 90, Precision::kHighest, 4, "product"},
      {"f64", 90, Precision::kDefault, 70, "product"},
      {"f16", 75, Precision::kDefault, 70, "product"},
      {"bf16", 75, Precision::kDefault, 4, "product"},
      {"f32", 90, Precision::kDefault, 1, "columns"},
      {"bf16", 90, Precision::kDefault, 1, "skinny_product"},
      {"bf16", 90, Precision::kHighest, 70, "tensor_product"},
      {"f32", 80, Precision::kDefault, 70, "tensor_product"},
      {"f32", 120, Precision::kDefault, 70, "tensor_product"},
      {"f16", 120, Precision::kDefault, 70, "tensor_product"},
      {"f32", 120, Precision::kDefault, 4, "skinny_product"},
      {"bf16", 120, Precision::kDefault, 4, "skinny_product"},
  };
  for (const auto& [type, sm, precision, m, step] : cases) {
    SCOPED_TRACE(fmt::format("{} rows of {} for sm_{}", m, type, sm));
    CompileOptions options = Tiny(/*libraries=*/false);
    options.assemble = true;
    options.target.sm = sm;
    options.config.precision = precision;
    const Module module = ModuleOf(Dot(m, 168, 72), type);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
    EXPECT_EQ(StepKinds(compiled.plan), Kinds{step});
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

constexpr char kForward[] = R"(
  x = $T[2,13,13,8] parameter(0)  w = $T[3,3,8,24] parameter(1)
  y = $T[2,7,7,24] convolution(x, w), window={size=3x3 stride=2x2 pad=1_1x1_1},
      dim_labels=b01f_01io->b01f)";
constexpr char kDataGradient[] = R"(
  dy = $T[2,7,7,24] parameter(0)  w = $T[3,3,8,24] parameter(1)
  flipped = $T[3,3,8,24] reverse(w), dimensions={0,1}
  dx = $T[2,13,13,8] convolution(dy, flipped), window={size=3x3 pad=1_1x1_1 lhs_dilate=2x2},
      dim_labels=b01f_01oi->b01f)";
constexpr char kFilterGradient[] = R"(
  x = $T[2,13,13,8] parameter(0)  dy = $T[2,7,7,24] parameter(1)
  dw = $T[3,3,8,24] convolution(x, dy), window={size=7x7 pad=1_1x1_1 rhs_dilate=2x2},
      dim_labels=f01b_i01o->01bf)";

TEST(ProductsTest, ConvolutionsWithoutLibraries) {
  ExpectStepsAndResults({{"forward", kForward, {"tensor_product"}},
                         {"data gradient", kDataGradient, {"skinny_product"}},
                         {"filter gradient", kFilterGradient, {"tensor_product", "elementwise"}}},
                        Tiny(/*libraries=*/false));
}

TEST(ProductsTest, ConvolutionsWithLibraries) {
  ExpectStepsAndResults({{"forward", kForward, {"transpose", "library"}},
                         {"data gradient", kDataGradient, {"transpose", "library"}},
                         {"filter gradient", kFilterGradient, {"library", "transpose"}}},
                        Tiny(/*libraries=*/true));
}

TEST(ProductsTest, AnImageThatIsCopiedAnywayGetsAWholeVectorOfFeatures) {
  const Module module = ModuleOf(R"(
    x = $T[2,8,8,3] parameter(0)  w = $T[3,3,3,8] parameter(1)
    y = $T[2,4,4,8] convolution(x, w), window={size=3x3 stride=2x2 pad=0_1x0_1},
        dim_labels=b01f_01io->b01f
    dy = $T[2,4,4,8] parameter(2)
    dw = $T[3,3,3,8] convolution(x, dy), window={size=4x4 pad=0_1x0_1 rhs_dilate=2x2},
        dim_labels=f01b_i01o->01bf
    both = tuple(y, dw))",
                                 "bf16");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny(/*libraries=*/true)));
  Dims features;
  for (const launch::Step& step : compiled.plan.steps().steps()) {
    if (step.has_library()) features.push_back(step.library().convolution().input_features());
  }
  EXPECT_EQ(features, (Dims{8, 8}));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(ProductsTest, RandomShapesAgreeExactly) {
  constexpr std::string_view kLayouts[] = {"NN", "NT", "TN", "TT"};
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed)
  const auto extent = [&]() -> int64_t {
    const int64_t multiple = engine() % 3 == 0 ? 8 : 1;
    return RoundUp(1 + engine() % (engine() % 3 == 0 ? 20 : 200), multiple);
  };
  for (int i = 0; i < 30; ++i) {
    const int64_t m = extent();
    const int64_t n = extent();
    const int64_t k = extent() * (1 + i % 2);
    std::string hlo = Dot(m, n, k, kLayouts[engine() % std::size(kLayouts)]);
    if (i % 5 == 0) hlo += fmt::format("c = $T[{},{}] parameter(2)  y = maximum(dot, c)", m, n);
    const Module module = ModuleOf(hlo, kTypes[i % std::size(kTypes)]);
    CompileOptions options = Tiny(/*libraries=*/i % 7 < 2);
    options.target.multiprocessors = 1 + engine() % 16;
    options.target.max_threads_per_block = 64 << engine() % 3;
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << i << ": " << hlo;
  }
}

TEST(ProductsTest, FullSizeKernelsAreCoalescedAndFreeOfConflictsAndSpills) {
  const std::string modules[] = {
      Dot(2048, 2048, 128),
      Dot(2048, 2048, 64) + "c = $T[2048,2048] parameter(2)  sum = add(dot, c)",
      Dot(2048, 2048, 128, "TT"),
      Dot(4096, 4096, 512),
      Dot(32, 32768, 512),
      Dot(32768, 32, 512, "TT"),
      Dot(4, 32768, 1024),
      Dot(4, 32768, 1024, "NT"),
      Dot(16, 32768, 1024, "NT")};
  CompileOptions options;
  options.config.libraries = false;
  for (const std::string& hlo : modules) {
    for (const std::string_view type : {"bf16", "f32"}) {
      SCOPED_TRACE(fmt::format("{} in {}", hlo, type));
      const Module module = ModuleOf(hlo, type);
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
      ASSERT_EQ(compiled.resources.size(), 1);
      EXPECT_EQ(compiled.resources[0].stack_bytes, 0);
      std::vector<Literal> arguments;
      arguments.reserve(module.parameter_shapes.size());
      for (const Shape& shape : module.parameter_shapes)
        arguments.push_back(Literal::Uninitialized(shape.type, shape.dims));
      emulator::Traffic traffic;
      const EmulatorOptions sampled{
          .sample_blocks = EvenlySpacedBlocks(2),
          .on_launch = [&](const LaunchReport& report) { traffic = report.traffic; }};
      ASSERT_THAT(Emulate(compiled, arguments, sampled), IsOk());
      EXPECT_EQ(32 * traffic.global_sectors,
                traffic.global_bytes_read + traffic.global_bytes_written);
      EXPECT_EQ(traffic.bank_conflicts, 0);
    }
  }
}

constexpr char kBias[] = R"(
  b = $T[40] parameter(2)  rows = $T[24,40] broadcast(b), dimensions={1}
  h = $T[24,40] add(rows, dot)
)";

std::string Splat(std::string_view name, double value) {
  return fmt::format(
      "{0}0 = $T[] constant({1})  {0} = $T[24,40] broadcast({0}0), dimensions={{}}\n", name, value);
}

std::string GeluByTanh(double cubic = 0.044715) {
  return Splat("c", cubic) + Splat("s", 0.7978845608) + Splat("one", 1) + Splat("half", 0.5) + R"(
    square = multiply(h, h)  cube = multiply(square, h)  small = multiply(cube, c)
    sum = add(h, small)  inner = multiply(sum, s)  t = tanh(inner)
    shifted = add(t, one)  gate = multiply(shifted, half)  y = multiply(h, gate)
  )";
}

std::string GeluByHorner() {
  return Splat("c", 0.0356774081) + Splat("s", 0.7978845608) + Splat("half", 0.5) + R"(
    scaled = multiply(c, h)  square = multiply(scaled, h)  slope = add(square, s)
    inner = multiply(h, slope)  t = tanh(inner)  halved = multiply(half, h)
    gated = multiply(halved, t)  y = add(gated, halved)
  )";
}

std::string GeluByLogistic() {
  return Splat("c", 0.0713548163) + Splat("s", 1.5957691216) + R"(
    scaled = multiply(c, h)  square = multiply(scaled, h)  slope = add(square, s)
    inner = multiply(h, slope)  gate = logistic(inner)  y = multiply(gate, h)
  )";
}

TEST(ProductsTest, EpiloguesJoinTheLibraryCallWhereThatSavesAKernel) {
  const std::string dot = Dot(24, 40, 32);
  const std::string biased = dot + kBias;
  const struct {
    std::string_view why;
    std::string hlo;
    bool has_bias;
    Matmul::Activation activation;
    size_t steps;
  } cases[] = {
      {"bias", biased, true, Matmul::NONE, 1},
      {"GELU", biased + GeluByTanh(), true, Matmul::GELU, 1},
      {"GELU spelt otherwise", biased + GeluByHorner(), true, Matmul::GELU, 1},
      {"GELU with an exact tail", biased + GeluByLogistic(), false, Matmul::NONE, 2},
      {"GELU without a bias", dot + "h = $T[24,40] reshape(dot)\n" + GeluByTanh(), false,
       Matmul::GELU, 1},
      {"not quite GELU", biased + GeluByTanh(0.046), false, Matmul::NONE, 2},
      {"GELU whose argument is kept", biased + GeluByTanh() + "both = tuple(h, y)", true,
       Matmul::NONE, 2},
      {"GELU whose tanh is kept", biased + GeluByTanh() + "both = tuple(t, y)", false, Matmul::NONE,
       2},
      {"ReLU, which must keep NaN", biased + Splat("zero", 0) + "y = maximum(h, zero)", false,
       Matmul::NONE, 2},
      {"a product that is kept", biased + "both = tuple(dot, h)", false, Matmul::NONE, 2},
      {"a bias for each row",
       Dot(40, 40, 32) + "b = $T[40] parameter(2)  columns = $T[40,40] broadcast(b), "
                         "dimensions={0}  h = add(dot, columns)",
       false, Matmul::NONE, 2},
      {"rows that are not aligned", Dot(24, 40, 33) + kBias, false, Matmul::NONE, 2},
  };
  for (const auto& [why, hlo, has_bias, activation, steps] : cases) {
    for (const std::string_view type : kTypes) {
      SCOPED_TRACE(fmt::format("{} in {}", why, type));
      ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                           Compile(ModuleOf(hlo, type), Tiny(/*libraries=*/true)));
      ASSERT_EQ(StepKinds(compiled.plan).size(), steps);
      const Matmul& call = compiled.plan.steps().steps(0).library().matmul();
      EXPECT_EQ(call.has_bias(), has_bias);
      EXPECT_EQ(call.activation(), activation);
      ExpectAccurate(hlo, type, compiled);
    }
  }
}

TEST(ProductsTest, HighestPrecisionAllowsOnlyExactEpilogues) {
  CompileOptions options = Tiny(/*libraries=*/true);
  options.config.precision = Precision::kHighest;
  const std::string biased = Dot(24, 40, 32) + kBias;
  const auto steps = [&](const std::string& hlo, std::string_view type) {
    return StepKinds(Compile(ModuleOf(hlo, type), options)->plan);
  };
  EXPECT_EQ(steps(biased, "f32"), Kinds{"library"});
  EXPECT_EQ(steps(biased, "bf16"), (Kinds{"library", "elementwise"}));
  EXPECT_EQ(steps(biased + GeluByTanh(), "f32"), (Kinds{"library", "elementwise"}));
}

TEST(ProductsTest, LargeLibraryProductsGetAlignedRows) {
  const struct {
    std::string hlo;
    Dims called;
    Kinds steps;
  } cases[] = {
      {Dot(257, 259, 256, "NT"), {257, 264, 256}, {"elementwise", "library", "elementwise"}},
      {Dot(257, 256, 259), {257, 256, 264}, {"elementwise", "elementwise", "library"}},
      {Dot(257, 256, 259, "TN"), {264, 256, 259}, {"elementwise", "library", "elementwise"}},
      {Dot(256, 256, 259, "TN"), {256, 256, 259}, {"library"}},
      {Dot(33, 259, 259), {33, 259, 259}, {"library"}},
  };
  for (const auto& [hlo, called, steps] : cases) {
    SCOPED_TRACE(hlo);
    const Module module = ModuleOf(hlo, "bf16");
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny(/*libraries=*/true)));
    EXPECT_EQ(StepKinds(compiled.plan), steps);
    for (const launch::Step& step : compiled.plan.steps().steps()) {
      if (!step.has_library()) continue;
      const Matmul& call = step.library().matmul();
      EXPECT_EQ((Dims{call.m(), call.n(), call.k()}), called);
    }
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

TEST(ProductsTest, TransposesAroundALibraryCallCostNoTransposingKernel) {
  const std::string batched = R"(
    x = $T[3,24,32] parameter(0)  w = $T[3,32,40] parameter(1)
    dot = $T[3,24,40] dot(x, w), lhs_batch_dims={0}, rhs_batch_dims={0},
        lhs_contracting_dims={2}, rhs_contracting_dims={1}
  )";
  ExpectStepsAndResults({{"batch between rows and columns",
                          batched + "t = $T[24,3,40] transpose(dot), dimensions={1,0,2}",
                          {"library"}},
                         {"column-major matrices side by side",
                          batched + "t = $T[40,3,24] transpose(dot), dimensions={2,0,1}",
                          {"library"}},
                         {"batch last, which no stride can give",
                          batched + "t = $T[24,40,3] transpose(dot), dimensions={1,2,0}",
                          {"library", "elementwise"}},
                         {"an operand computed from a transpose",
                          R"(x = $T[24,32] parameter(0)  w = $T[40,32] parameter(1)
           t = $T[32,40] transpose(w), dimensions={1,0}  negated = negate(t)
           dot = $T[24,40] dot(x, negated), lhs_contracting_dims={1}, rhs_contracting_dims={0})",
                          {"elementwise", "library"}},
                         {"an operand whose batch has two strides",
                          R"(x = $T[2,2,24,16] parameter(0)  w = $T[2,40,2,16] parameter(1)
           dot = $T[2,2,24,40] dot(x, w), lhs_batch_dims={0,1}, rhs_batch_dims={0,2},
               lhs_contracting_dims={3}, rhs_contracting_dims={3})",
                          {"elementwise", "library"}}},
                        Tiny(/*libraries=*/true));
}

}  // namespace
}  // namespace hlod
