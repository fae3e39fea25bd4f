// Products beyond the plain dot: computed operands, bytes, operands in parts, groups, small
// matrices and other combiners.
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "support/format.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using Kinds = std::vector<std::string>;
using testing::Contains;
using testing::Not;

CompileOptions Tiny(bool libraries = true, Precision precision = Precision::kDefault) {
  CompileOptions options{.target = TinyGpu(), .assemble = false};
  options.config.libraries = libraries;
  options.config.precision = precision;
  return options;
}

// Runs it on whole numbers, and returns its steps.
Kinds Checked(const std::string& hlo, const CompileOptions& options = Tiny()) {
  const Module module = ParseOrDie(hlo);
  const StatusOr<Compiled> compiled = Compile(module, options);
  if (!compiled.ok()) return {compiled.status().ToString()};
  EXPECT_TRUE(Agrees(module, *compiled, SmallArguments(module))) << hlo;
  return StepKinds(compiled->plan);
}

constexpr char kDims[] = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";

// Each makes `w`, a bf16[$K,$N].
constexpr std::string_view kWeights[] = {
    "q = f32[$K,$N] parameter(1)  w = bf16[$K,$N] convert(q)",
    R"(q = s8[$K,$N] parameter(1)  s = bf16[$N] parameter(2)  wide = bf16[$K,$N] convert(q)
       scales = bf16[$K,$N] broadcast(s), dimensions={1}  w = multiply(wide, scales))",
    R"(q = f8e4m3fn[$N,$K] parameter(1)  wide = bf16[$N,$K] convert(q)
       w = bf16[$K,$N] transpose(wide), dimensions={1,0})",
    R"(q = s4[$G,32,$N] parameter(1)  s = bf16[$G,$N] parameter(2)  wide = bf16[$G,32,$N] convert(q)
       scales = bf16[$G,32,$N] broadcast(s), dimensions={0,2}  groups = multiply(wide, scales)
       w = bf16[$K,$N] reshape(groups))",
    R"(stack = bf16[3,$K,$N] parameter(1)  i = s32[] parameter(2)  zero = s32[] constant(0)
       layer = bf16[1,$K,$N] dynamic-slice(stack, i, zero, zero), dynamic_slice_sizes={1,$K,$N}
       w = bf16[$K,$N] reshape(layer))"};

std::string TimesWeights(std::string_view weights, int64_t m, int64_t n, int64_t k) {
  std::string text = fmt::format("x = bf16[{},$K] parameter(0)  {}  y = bf16[{},$N] dot(x, w), {}",
                                 m, weights, m, kDims);
  for (const auto& [name, value] : {std::pair("$K", k), {"$N", n}, {"$G", k / 32}}) {
    for (size_t at = text.find(name); at != std::string::npos; at = text.find(name, at))
      text.replace(at, 2, std::to_string(value));
  }
  return text;
}

TEST(ProductKindsTest, FewRowsReadWeightsWhereTheyLie) {
  for (const std::string_view weights : kWeights) {
    for (const int64_t m : {17, 50})
      EXPECT_EQ(Checked(TimesWeights(weights, m, 504, 288)), Kinds{"tensor_product"}) << weights;
  }
}

TEST(ProductKindsTest, ManyRowsRepayACopyForTheLibrary) {
  for (const std::string_view weights : {kWeights[1], kWeights[4]}) {
    for (const int64_t m : {128, 8192}) {
      ASSERT_OK_AND_ASSIGN(
          const Compiled compiled,
          Compile(ParseOrDie(TimesWeights(weights, m, 8192, 4096)), {.assemble = false}));
      EXPECT_EQ(std::ranges::count(StepKinds(compiled.plan), "library"), m == 128 ? 0 : 1)
          << m << weights;
    }
  }
}

TEST(ProductKindsTest, GatheredRowsAndTransposedBytesAreReadInWholeSectors) {
  for (
      const std::string_view operands :
      {R"(table = bf16[64,256] parameter(0)  rows = s32[128,1] parameter(1)  w = bf16[256,128] parameter(2)
           x = bf16[128,256] gather(table, rows), offset_dims={1}, collapsed_slice_dims={0},
               start_index_map={0}, index_vector_dim=1, slice_sizes={1,256}  y = f32)",
       "x = u8[128,256] parameter(0)  w = s8[256,512] parameter(1)  y = s32"}) {
    const Module module = ParseOrDie(fmt::format("{}[128,{}] dot(x, w), {}", operands,
                                                 operands.ends_with("f32") ? 128 : 512, kDims));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny(/*libraries=*/false)));
    ASSERT_EQ(StepKinds(compiled.plan), Kinds{"tensor_product"});
    emulator::Traffic traffic;
    ASSERT_THAT(
        Emulate(compiled, SmallArguments(module),
                {.on_launch = [&](const LaunchReport& report) { traffic = report.traffic; }}),
        IsOk());
    EXPECT_LE(32 * traffic.global_sectors,
              1.05 * (traffic.global_bytes_read + traffic.global_bytes_written));
    EXPECT_EQ(traffic.bank_conflicts, 0);
  }
}

TEST(ProductKindsTest, WorkBetweenTwoKernelsIsDoneOnceAndNotForEachTile) {
  const Module module = ParseOrDie(fmt::format(R"(
    x = f32[128,40] parameter(0)  v = f32[40,48] parameter(1)  w = f32[48,130] parameter(2)
    first = f32[128,48] dot(x, v), {0}
    h = tanh(first)  y = f32[128,130] dot(h, w), {0})",
                                               kDims));
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny(/*libraries=*/false)));
  ASSERT_EQ(StepKinds(compiled.plan), Kinds(2, "tensor_product"));
  EXPECT_THAT(compiled.plan.kernels(0).operations(), Contains("f32 tanh"));
}

TEST(ProductKindsTest, LongSumsTakeWideTiles) {
  CompileOptions options = Tiny(/*libraries=*/false);
  options.target.multiprocessors = 1;
  for (const auto& [type, result] : {std::pair("bf16", "f32"), {"s8", "s32"}}) {
    const Module module =
        ParseOrDie(fmt::format("x = {0}[120,520] parameter(0)  w = {0}[520,760] parameter(1)  y = "
                               "{1}[120,760] dot(x, w), {2}",
                               type, result, kDims));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
    const launch::Kernel& kernel = compiled.plan.kernels(0);
    EXPECT_EQ((kernel.has_portable() ? kernel.portable() : kernel).blocks(), 3);
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

std::vector<Literal> RandomBytes(const Module& module) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<Literal> arguments = SmallArguments(module);
  for (Literal& array : arguments) {
    std::string bytes(array.bytes());
    for (char& byte : bytes) byte = static_cast<char>(random());
    array = Literal::FromBytes(array.type(), array.shape().dims, bytes);
  }
  return arguments;
}

// `layout` has a T for each operand that is stored transposed.
std::string Dot(std::array<std::string_view, 3> types, int64_t m, int64_t n, int64_t k,
                std::string_view layout) {
  const bool left = layout[0] == 'T';
  const bool right = layout[1] == 'T';
  return fmt::format(
      "x = {}[{},{}] parameter(0)  w = {}[{},{}] parameter(1)\n"
      "y = {}[{},{}] dot(x, w), lhs_contracting_dims={{{}}}, rhs_contracting_dims={{{}}}",
      types[0], left ? k : m, left ? m : k, types[1], right ? n : k, right ? k : n, types[2], m, n,
      left ? 0 : 1, right ? 1 : 0);
}

TEST(ProductKindsTest, TensorCoresTakeBytesOfEitherSignInAnyLayout) {
  for (const std::string& hlo :
       {Dot({"u8", "s8", "s32"}, 130, 136, 272, "NN"), Dot({"s8", "u8", "s32"}, 20, 200, 300, "TT"),
        Dot({"u8", "u8", "u32"}, 61, 59, 45, "TN"), Dot({"s8", "s8", "s32"}, 4, 256, 256, "NN"),
        Dot({"s8", "s8", "s8"}, 24, 24, 64, "NT")}) {
    SCOPED_TRACE(hlo);
    const Module module = ParseOrDie(hlo);
    CompileOptions options = Tiny(/*libraries=*/false);
    options.assemble = true;
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
    EXPECT_EQ(StepKinds(compiled.plan)[0], "tensor_product");
    EXPECT_TRUE(Agrees(module, compiled, RandomBytes(module)));
  }
  EXPECT_EQ(Checked(Dot({"s8", "s8", "s32"}, 128, 128, 128, "NT")), Kinds{"library"});
}

TEST(ProductKindsTest, Fp8GoesToTheLibraryWithItsScale) {
  const std::string dot = Dot({"f8e4m3fn", "f8e5m2", "f32"}, 64, 128, 128, "NT");
  const std::string scaled = dot + R"(
    s = f32[] parameter(2)  spread = f32[64,128] broadcast(s), dimensions={}
    scaled = multiply(y, spread)  narrow = bf16[64,128] convert(scaled))";
  EXPECT_EQ(Checked(dot), Kinds{"library"});
  EXPECT_EQ(Checked(scaled), Kinds{"library"});
  EXPECT_EQ(Checked(R"(
    x = f8e4m3fn[64,128] parameter(0)  w = f8e4m3fn[128,128] parameter(1)
    a = bf16[] parameter(2)  b = bf16[] parameter(3)
    as = bf16[64,128] broadcast(a), dimensions={}  bs = bf16[128,128] broadcast(b), dimensions={}
    left = multiply(bf16[64,128] convert(x), as)  right = multiply(bs, bf16[128,128] convert(w))
    y = bf16[64,128] dot(left, right), lhs_contracting_dims={1}, rhs_contracting_dims={1})"),
            (Kinds{"elementwise", "library"}));

  const auto takes_fp8 = [](const std::string& hlo, const CompileOptions& options) {
    Checked(hlo, options);
    const launch::Plan plan = Compile(ParseOrDie(hlo), options)->plan;
    return std::ranges::any_of(plan.steps().steps(), [](const launch::Step& step) {
      return step.has_library() &&
             ByteWidth(static_cast<Type>(step.library().matmul().lhs().type())) == 1;
    });
  };
  CompileOptions ampere = Tiny();
  ampere.target.sm = 80;
  EXPECT_TRUE(takes_fp8(Dot({"f8e4m3fn", "f8e4m3fn", "bf16"}, 500, 510, 500, "NN"), Tiny()));
  EXPECT_FALSE(takes_fp8(Dot({"f8e5m2", "f8e5m2", "f32"}, 64, 128, 128, "NT"), Tiny()));
  EXPECT_FALSE(takes_fp8(scaled, Tiny(/*libraries=*/true, Precision::kHighest)));
  EXPECT_FALSE(takes_fp8(scaled, ampere));
  EXPECT_FALSE(takes_fp8(R"(
    x = f8e4m3fn[128,128] parameter(0)  a = f32[] parameter(1)
    as = f32[128,128] broadcast(a), dimensions={}  wide = multiply(f32[128,128] convert(x), as)
    y = f32[128,128] dot(wide, wide), lhs_contracting_dims={1}, rhs_contracting_dims={1},
        operand_precision={highest,highest})",
                         Tiny()));
}

TEST(ProductKindsTest, OperandsInPartsKeepTheirBitsAndTheirInfinities) {
  for (const auto& [algorithm, depth, error] : {std::tuple("dot_bf16_bf16_f32_x3", 3 * 128, 1e-5),
                                                {"dot_bf16_bf16_f32_x6", 6 * 128, 3e-7},
                                                {"dot_tf32_tf32_f32_x3", 3 * 128, 5e-7}}) {
    SCOPED_TRACE(algorithm);
    const Module module = ParseOrDie(fmt::format(
        "{}, algorithm={}",
        Dot({"f32", "f32", "f32"}, 768, 768, 128, depth > 3 * 128 ? "TT" : "NN"), algorithm));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny()));
    EXPECT_EQ(compiled.plan.steps().steps().rbegin()->library().matmul().k(), depth);
    std::vector<Literal> arguments = NormalArguments(module);
    arguments[0].mutable_data<float>()[0] = std::numeric_limits<float>::infinity();
    arguments[0].mutable_data<float>()[200] = std::nanf("");
    arguments[1].mutable_data<float>()[0] = 1;
    EXPECT_TRUE(Agrees(module, compiled, arguments, error));
  }
  // Memory bounds this one.
  EXPECT_EQ(
      Checked(Dot({"f32", "f32", "f32"}, 24, 256, 256, "NN") + ", algorithm=dot_bf16_bf16_f32_x3"),
      Kinds{"library"});
}

TEST(ProductKindsTest, RaggedDotsAreOneKernel) {
  // A ragged dot, the gradient of its lhs, and that of its rhs.
  constexpr std::string_view kProducts[] = {
      "w = {0}[{1},40,72] parameter(1)  y = {0}[150,72] ragged-dot(x, w, sizes), "
      "lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}, lhs_ragged_dims={{0}}, "
      "rhs_group_dims={{0}}"
      "  z = negate(y)",
      "w = {0}[{1},24,40] parameter(1)  y = {0}[150,24] ragged-dot(x, w, sizes), "
      "lhs_contracting_dims={{1}}, rhs_contracting_dims={{2}}, lhs_ragged_dims={{0}}, "
      "rhs_group_dims={{0}}",
      "w = {0}[150,24] parameter(1)  y = {0}[{1},40,24] ragged-dot(x, w, sizes), "
      "lhs_contracting_dims={{0}}, rhs_contracting_dims={{0}}, lhs_ragged_dims={{0}}"};
  Dims many(35, 3);
  many[33] = 40;
  const Dims lists[] = {{150}, {64, 0, 1, 70}, {0, -5, 100, 1 << 30, 7}, many};
  for (const std::string_view product : kProducts) {
    for (const Dims& sizes : lists) {
      for (const std::string_view type : {"bf16", "f32", "f64"}) {
        SCOPED_TRACE(fmt::format("{} {} {}", type, Join(sizes), product));
        const Module module =
            ParseOrDie(fmt::format("x = {}[150,40] parameter(0)  sizes = s64[{}] parameter(2)  ",
                                   type, sizes.size()) +
                       fmt::format(fmt::runtime(product), type, sizes.size()));
        ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny()));
        EXPECT_EQ(StepKinds(compiled.plan), Kinds{type == "f64" ? "product" : "tensor_product"});
        std::vector<Literal> arguments = SmallArguments(module);
        std::ranges::copy(sizes, arguments[2].mutable_data<int64_t>().begin());
        EXPECT_TRUE(Agrees(module, compiled, arguments));
      }
    }
  }
}

TEST(ProductKindsTest, RaggedDotsWithMoreDimensions) {
  for (const std::string_view product :
       {"f32[2,9,3,5] ragged-dot(x, f32[2,3,4,5] parameter(1), each), lhs_batch_dims={0}, "
        "rhs_batch_dims={0}, lhs_contracting_dims={3}, rhs_contracting_dims={2}, "
        "lhs_ragged_dims={1}, rhs_group_dims={1}",
        "f32[2,9,3,5] ragged-dot(x, f32[4,5,3] parameter(1), each), lhs_contracting_dims={3}, "
        "rhs_contracting_dims={0}, lhs_ragged_dims={1}, rhs_group_dims={2}",
        "f32[3,2,4,5] ragged-dot(x, f32[3,2,9,5] parameter(1), each), lhs_batch_dims={0}, "
        "rhs_batch_dims={1}, lhs_contracting_dims={1,2}, rhs_contracting_dims={2,0}, "
        "lhs_ragged_dims={1}",
        "bf16[3,3,4,5] ragged-dot(x, f32[9,2,5] parameter(1), each), lhs_contracting_dims={0,1}, "
        "rhs_contracting_dims={1,0}, lhs_ragged_dims={1}"}) {
    const std::string hlo = fmt::format(
        "x = f32[2,9,3,4] parameter(0)  each = u8[2,3] constant({{{{2, 0, 6}}, {{5, 9, 1}}}})  y = "
        "{}",
        product);
    EXPECT_THAT(Checked(hlo), Contains("product")) << product;
  }
}

TEST(ProductKindsTest, SmallMatricesShareBlocks) {
  const struct {
    std::string_view type;
    int64_t batch, m, n, k;
    bool transposed;
  } cases[] = {{"bf16", 203, 16, 16, 16, false},
               {"f32", 151, 10, 9, 13, false},
               {"f16", 100, 12, 16, 40, true},
               {"s32", 70, 3, 50, 20, true}};
  for (const auto& [type, batch, m, n, k, transposed] : cases) {
    const std::string hlo = fmt::format(
        "x = {0}[{1},{2},{4}] parameter(0)  w = {0}[{1},{5},{6}] parameter(1)\n"
        "y = {0}[{1},{2},{3}] dot(x, w), lhs_batch_dims={{0}}, rhs_batch_dims={{0}}, "
        "lhs_contracting_dims={{2}}, rhs_contracting_dims={{{7}}}",
        type, batch, m, n, k, transposed ? n : k, transposed ? k : n, transposed ? 2 : 1);
    SCOPED_TRACE(hlo);
    const Module module = ParseOrDie(hlo);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny(/*libraries=*/false)));
    ASSERT_EQ(StepKinds(compiled.plan), Kinds{"product"});
    EXPECT_LE(compiled.plan.kernels(0).blocks(), CeilDiv(batch, 8));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

std::string WithReducers(std::string_view body) {
  return fmt::format(R"(HloModule m
    add {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] add(a, b) }}
    least {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] minimum(a, b) }}
    best {{
      a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
      same = compare(a, b), direction=EQ  first = compare(i, j), direction=LT
      more = compare(a, b), direction=GT  keeps = or(more, and(same, first))
      ROOT r = tuple(select(keeps, a, b), select(keeps, i, j))
    }}
    ENTRY e {{ zero = f32[] constant(0)  top = f32[] constant(inf)  {} }})",
                     body);
}

TEST(ProductKindsTest, ReductionsOverPairsTakeTiles) {
  const std::string_view bodies[] = {
      // Distances, with an epilogue.
      R"(x = f32[130,48] parameter(0)  y = f32[70,48] parameter(1)
         xs = f32[130,70,48] broadcast(x), dimensions={0,2}  ys = f32[130,70,48] broadcast(y), dimensions={1,2}
         d = f32[130,70] reduce(abs(subtract(xs, ys)), zero), dimensions={2}, to_apply=add
         r = negate(d))",
      // Min-plus, whose last tile along k is not full.
      R"(x = f32[2,70,37] parameter(0)  y = f32[2,37,67] parameter(1)
         xs = f32[2,70,37,67] broadcast(x), dimensions={0,1,2}  ys = f32[2,70,37,67] broadcast(y), dimensions={0,2,3}
         r = f32[2,70,67] reduce(add(xs, ys), top), dimensions={2}, to_apply=least)",
      // Several arrays on one side, weights, a mask of the pairs, and two dimensions of terms.
      R"(x = bf16[90,5,8] parameter(0)  valid = pred[5,8,90] parameter(1)  y = f32[100,5,8] parameter(2)
         w = f32[8] parameter(3)  pairs = f32[100,90] parameter(4)
         xs = f32[100,5,90,8] broadcast(f32[90,5,8] convert(x)), dimensions={2,1,3}
         vs = pred[100,5,90,8] broadcast(valid), dimensions={1,3,2}
         ys = f32[100,5,90,8] broadcast(y), dimensions={0,1,3}  ws = f32[100,5,90,8] broadcast(w), dimensions={3}
         ps = f32[100,5,90,8] broadcast(pairs), dimensions={0,2}
         r = f32[100,90] reduce(select(vs, multiply(maximum(xs, ys), ws), ps), zero), dimensions={1,3}, to_apply=add)",
      // A step of Viterbi's algorithm, for a batch.
      R"(x = f32[96,70] parameter(0)  y = f32[70,70] parameter(1)  none = s32[] constant(-1)
         xs = f32[96,70,70] broadcast(x), dimensions={0,1}  ys = f32[96,70,70] broadcast(y), dimensions={1,2}
         from = s32[96,70,70] iota(), iota_dimension=1
         r = (f32[96,70], s32[96,70]) reduce(add(xs, ys), from, negate(top), none), dimensions={1}, to_apply=best)"};
  for (const std::string_view body : bodies)
    EXPECT_EQ(Checked(WithReducers(body)), Kinds{"product"}) << body;

  // A small table of long sums, whose last piece is padded.
  EXPECT_EQ(Checked(WithReducers(R"(
    x = f32[20,1100] parameter(0)  y = f32[1100,17] parameter(1)
    xs = f32[20,1100,17] broadcast(x), dimensions={0,1}  ys = f32[20,1100,17] broadcast(y), dimensions={1,2}
    r = f32[20,17] reduce(add(abs(xs), abs(ys)), top), dimensions={1}, to_apply=least)")),
            (Kinds{"product", "elementwise"}));
  EXPECT_THAT(Checked(WithReducers(R"(
    x = f32[130,48] parameter(0)  whole = f32[130,70,48] parameter(1)
    xs = f32[130,70,48] broadcast(x), dimensions={0,2}
    r = f32[130,70] reduce(subtract(xs, whole), zero), dimensions={2}, to_apply=add)")),
              Not(Contains("product")));
}

}  // namespace
}  // namespace hlod
