// The rewrites that only the default precision allows, on arguments that are huge, tiny or not
// finite. Attention has its own tests. `$T` in a module stands for its type.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <regex>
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

using ::testing::HasSubstr;
using Arrays = std::vector<Literal>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Type kTypes[] = {Type::kBF16, Type::kF16, Type::kF32};
const CompileOptions kTiny = {.target = TinyGpu(), .assemble = false};

std::string Replaced(std::string_view text, const char* pattern, std::string_view by) {
  return std::regex_replace(std::string(text), std::regex(pattern), std::string(by));
}

Module ModuleOf(std::string_view text, Type type) {
  return ParseOrDie(Replaced(text, "[$]T", Name(type)));
}

struct Draw {
  int exponent = 0;  // Magnitudes lie within a factor of 2^spread of 2^exponent.
  int spread = 2;
  double special = 0;  // The share of infinities, NaNs and zeros.
};

// Ordinary numbers; those whose products are near each end of the type's range; and non-finite
// ones.
std::vector<Draw> DrawsFor(Type type) {
  const int half = Info(type).exponent_bias / 2;
  return {{}, {.exponent = half - 5}, {.exponent = 3 - half}, {.special = 0.002}};
}

Arrays Arguments(const Module& module, Draw draw) {
  constexpr double kSpecial[] = {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN(),
                                 0};
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  const auto uniform = [&] { return random() * 0x1p-32; };
  Arrays arguments;
  for (const Shape& shape : module.parameter_shapes) {
    Literal array = Literal::Uninitialized(Type::kF64, shape.dims);
    for (double& x : array.mutable_data<double>()) {
      x = std::exp2(draw.exponent + draw.spread * (2 * uniform() - 1));
      if (random() % 2 == 0) x = -x;
      if (uniform() < draw.special) x = kSpecial[random() % 4];
    }
    arguments.push_back(eval::Convert(array, shape.type));
  }
  return arguments;
}

// Where the module and its evaluation in f64 agree on an infinity or a NaN, that is the result.
// Where both are finite so is the result, and in norm it may be twice as far from f64 as the
// module is, plus `roundings` of the type.
void ExpectFaithful(std::string_view text, Type type, const Compiled& compiled, Draw draw,
                    double roundings) {
  SCOPED_TRACE(fmt::format("around 2^{}, {} special", draw.exponent, draw.special));
  const Module module = ModuleOf(text, type);
  const Arrays arguments = Arguments(module, draw);
  const Module wide = ModuleOf(Replaced(text, "f32", "f64"), Type::kF64);
  Arrays widened = arguments;
  for (Literal& array : widened) array = eval::Convert(array, Type::kF64);
  ASSERT_OK_AND_ASSIGN(const Arrays exact, EvaluateLeaves(wide, widened));
  ASSERT_OK_AND_ASSIGN(const Arrays written, EvaluateLeaves(module, arguments));
  ASSERT_OK_AND_ASSIGN(const Arrays results, Emulate(compiled, arguments));
  for (size_t leaf = 0; leaf < exact.size(); ++leaf) {
    double size = 0;
    double own_error = 0;
    double error = 0;
    for (int64_t i = 0; i < exact[leaf].element_count(); ++i) {
      const double want = exact[leaf].DoubleAt(i);
      const double own = written[leaf].DoubleAt(i);
      const double got = results[leaf].DoubleAt(i);
      if (std::isfinite(want) && std::isfinite(own)) {
        size = std::hypot(size, want);
        own_error = std::hypot(own_error, own - want);
        error = std::hypot(error, got - want);
      } else if (want == own || (std::isnan(want) && std::isnan(own))) {
        ASSERT_THAT(got, ::testing::NanSensitiveDoubleEq(want)) << "element " << i;
      }
    }
    if (draw.special == 0) EXPECT_GT(size, 0);
    EXPECT_LE(error, 2 * own_error + roundings * std::ldexp(size, -Info(type).mantissa_bits));
  }
}

// `f32_roundings` is for f32 alone, where TF32 is coarser than the type.
void ExpectFaithful(std::string_view text, double f32_roundings = 2) {
  for (const Type type : kTypes) {
    SCOPED_TRACE(Name(type));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(ModuleOf(text, type), kTiny));
    for (const Draw draw : DrawsFor(type))
      ExpectFaithful(text, type, compiled, draw, type == Type::kF32 ? f32_roundings : 1);
  }
}
constexpr double kTf32 = 1 << 13;

// The module's own results, on arguments from all over the type's range.
void ExpectExact(std::string_view text) {
  constexpr double kButForNanBits = std::numeric_limits<double>::denorm_min();
  for (const Type type : kTypes) {
    SCOPED_TRACE(Name(type));
    const Module module = ModuleOf(text, type);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, kTiny));
    for (const Draw draw : {Draw{}, Draw{.spread = Info(type).exponent_bias / 2, .special = 0.02}})
      EXPECT_TRUE(Agrees(module, compiled, Arguments(module, draw), kButForNanBits));
  }
}

std::string OnVectors(std::string_view body, std::string_view callees = "") {
  return fmt::format(R"({} ENTRY main {{
      x = $T[600] parameter(0)  y = $T[600] parameter(1)  z = $T[600] parameter(2)
      one = $T[600] broadcast($T[] constant(1)), dimensions={{}}
      {}
    }})",
                     callees, body);
}

TEST(DefaultPrecisionTest, ElementwiseShortcutsStayNearF64) {
  for (const std::string_view body : {
           "p = multiply(x, y)  r = add(p, z)",
           "p = multiply(x, y)  r = subtract(one, p)",
           "p = multiply(x, y)  q = multiply(z, z)  r = subtract(p, q)",
           "s = add(x, y)  p = multiply(s, z)  r = divide(p, y)",
           "a = abs(x)  s = sqrt(a)  t = rsqrt(a)  r = tuple(s, t)",
           "a = abs(x)  l = log(a)  e = exponential(l)",
           "g = logistic(y)  t = tanh(z)  r = tuple(g, t)",
       }) {
    SCOPED_TRACE(body);
    ExpectFaithful(OnVectors(body), 4);
  }
}

TEST(DefaultPrecisionTest, PolynomialsAndBiasesAreStillContracted) {
  for (const std::string_view addend : {"one", "z"}) {
    const std::string text = OnVectors(fmt::format("p = multiply(x, y)  r = add(p, {})", addend));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(ModuleOf(text, Type::kF32), kTiny));
    EXPECT_THAT(compiled.ptx[0], HasSubstr("fma.rn.f32"));
  }
}

// `twin` equals x, which the compiler cannot know.
TEST(DefaultPrecisionTest, EqualProductsCancel) {
  for (const std::string_view body : {
           "p = multiply(x, x)  q = multiply(twin, twin)  d = subtract(p, q)  r = abs(d)",
           "p = multiply(x, y)  n = negate(y)  q = multiply(n, twin)  r = add(p, q)",
           "p = multiply(x, y)  q = multiply(twin, y)  n = negate(q)  r = add(n, p)",
           "p = multiply(x, y)  q = multiply(twin, y)  d = subtract(p, q)  r = tuple(d, q)",
           "p = multiply(x, y)  q = multiply(twin, y)  m = maximum(q, q)  r = subtract(m, p)",
           "p = multiply(x, y)  q = multiply(twin, y)  b = opt-barrier(q)  r = subtract(p, b)",
           "p = add(x, y)  q = add(twin, y)  d = subtract(p, q)  r = tuple(d, q)",
       }) {
    SCOPED_TRACE(body);
    const std::string text = OnVectors(fmt::format("twin = maximum(x, x)  {}", body));
    for (const Type type : kTypes) {
      const Module module = ModuleOf(text, type);
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, kTiny));
      for (Draw draw : DrawsFor(type)) {
        draw.special = 0;
        ASSERT_OK_AND_ASSIGN(const Arrays results, Emulate(compiled, Arguments(module, draw)));
        for (int64_t i = 0; i < results[0].element_count(); ++i)
          ASSERT_EQ(results[0].DoubleAt(i), 0) << Name(type);
      }
    }
  }
}

TEST(DefaultPrecisionTest, AProductCancelsItsFoldedTwin) {
  const Module module = ParseOrDie(R"(
    x = f32[] parameter(0)  radius = f32[] constant(0.1)
    outer = multiply(radius, radius)  inner = multiply(x, x)  r = subtract(outer, inner))");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, kTiny));
  EXPECT_TRUE(Agrees(module, compiled, {LiteralOrDie("f32[] 0.1")}));
}

TEST(DefaultPrecisionTest, BarriersKeepRounding) {
  ExpectExact(
      OnVectors("s = add(x, y)  b = opt-barrier(s)  d = subtract(b, x)  r = subtract(y, d)"));
  ExpectExact(OnVectors("p = multiply(x, y)  b = opt-barrier(p)  r = add(b, z)"));
  ExpectExact(OnVectors("r = $T[600] map(x, y, z), dimensions={0}, to_apply=f", R"(
    f {
      a = $T[] parameter(0)  b = $T[] parameter(1)  c = $T[] parameter(2)
      p = multiply(a, b)  held = opt-barrier(p)  ROOT r = add(held, c)
    })"));
}

TEST(DefaultPrecisionTest, WhatDecidesSomethingIsExact) {
  constexpr std::string_view kCallees = R"(
    more {
      s = (s32[], $T[600], $T[600], $T[600]) parameter(0)
      i = get-tuple-element(s), index=0  ROOT go = compare(i, s32[] constant(3)), direction=LT
    }
    shift {
      s = (s32[], $T[600], $T[600], $T[600]) parameter(0)
      i = get-tuple-element(s), index=0  a = get-tuple-element(s), index=1
      b = get-tuple-element(s), index=2  j = add(i, s32[] constant(1))
      q = divide(a, b)  p = multiply(q, b)  ROOT t = tuple(j, p, b, a)
    }
    divides {
      s = ($T[600], $T[600]) parameter(0)
      a = get-tuple-element(s), index=0  b = get-tuple-element(s), index=1
      q = divide(a, b)  ROOT p = multiply(q, b)
    }
    rounds { a = $T[600] parameter(0)  ROOT r = floor(a) }
    keeps { ROOT a = $T[600] parameter(0) }
    larger { a = $T[] parameter(0)  b = $T[] parameter(1)  ROOT r = maximum(a, b) })";
  for (const std::string_view body : {
           "q = divide(x, y)  p = multiply(q, y)  r = compare(p, x), direction=EQ",
           "p = multiply(x, y)  s = add(p, z)  r = floor(s)",
           "q = divide(x, y)  b = opt-barrier(q)  f = floor(b)  r = tuple(f, b)",
           "q = divide(x, y)  m = $T[60,10] reshape(q)"
           "  most = $T[60] reduce(m, $T[] constant(-inf)), dimensions={1}, to_apply=larger"
           "  f = floor(most)  r = tuple(f, most)",
           "s = tuple(s32[] constant(0), x, y, z)"
           "  w = (s32[], $T[600], $T[600], $T[600]) while(s), condition=more, body=shift"
           "  v = get-tuple-element(w), index=3  f = floor(v)  r = tuple(f, v)",
           "t = tuple(x, y)"
           "  v = $T[600] conditional(yes, t, z), true_computation=divides, false_computation=keeps"
           "  f = floor(v)  r = tuple(f, v)",
           "q = divide(x, y)"
           "  f = $T[600] conditional(yes, q, z), true_computation=rounds, false_computation=keeps"
           "  r = tuple(f, q)",
       }) {
    SCOPED_TRACE(body);
    ExpectExact(OnVectors(fmt::format("first = slice(x), slice={{[0:1]}}  f0 = $T[] reshape(first)"
                                      "  yes = compare(f0, $T[] constant(7)), direction=NE  {}",
                                      body),
                          kCallees));
  }
}

// Eight iterations that add `term`, made from layers a and b and a weight w, to a total.
std::string Accumulation(std::string_view total, int rows, std::string_view term) {
  const std::string state =
      fmt::format("(s32[], {0}, $T[8,{1},16], $T[8,{1},16], $T[16,16])", total, rows);
  return fmt::format(R"(
    more {{
      s = {0} parameter(0)
      i = get-tuple-element(s), index=0  ROOT go = compare(i, s32[] constant(8)), direction=LT
    }}
    step {{
      s = {0} parameter(0)
      i = get-tuple-element(s), index=0  total = get-tuple-element(s), index=1
      as = get-tuple-element(s), index=2  bs = get-tuple-element(s), index=3
      w = get-tuple-element(s), index=4  zero = s32[] constant(0)
      a3 = dynamic-slice(as, i, zero, zero), dynamic_slice_sizes={{1,{2},16}}
      b3 = dynamic-slice(bs, i, zero, zero), dynamic_slice_sizes={{1,{2},16}}
      a = $T[{2},16] reshape(a3)  b = $T[{2},16] reshape(b3)
      {3}
      sum = add(total, term)  j = add(i, s32[] constant(1))  ROOT t = tuple(j, sum, as, bs, w)
    }}
    ENTRY main {{
      as = $T[8,{2},16] parameter(0)  bs = $T[8,{2},16] parameter(1)  w = $T[16,16] parameter(2)
      start = {1} parameter(3)  s = tuple(s32[] constant(0), start, as, bs, w)
      last = {0} while(s), condition=more, body=step
      ROOT r = get-tuple-element(last), index=1
    }})",
                     state, total, rows, term);
}

TEST(DefaultPrecisionTest, ProductsThatLeaveALoopKeepTheirArithmetic) {
  constexpr std::string_view kOverRows = "lhs_contracting_dims={0}, rhs_contracting_dims={0}";
  constexpr std::string_view kByWeight = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";
  ExpectFaithful(Accumulation("$T[16,16]", 12, fmt::format("term = dot(a, b), {}", kOverRows)),
                 kTf32);
  ExpectFaithful(
      Accumulation("f32[16,16]", 12, fmt::format("term = f32[16,16] dot(a, b), {}", kOverRows)),
      kTf32);
  // No TF32 for an outer product, nor for one with a vector.
  ExpectFaithful(Accumulation("$T[16,16]", 1, fmt::format("term = dot(a, b), {}", kOverRows)));
  ExpectFaithful(
      Accumulation("$T[1,16]", 1, fmt::format("p = dot(a, w), {}  term = abs(p)", kByWeight)));
}

// Each product fits f16, and their total does not.
TEST(DefaultPrecisionTest, ATotalIsSummedInItsOwnType) {
  const std::string text = Accumulation("f32[16,16]", 12, R"(
    c = abs(a)  d = abs(b)  p = dot(c, d), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    term = f32[16,16] convert(p))");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(ModuleOf(text, Type::kF16), kTiny));
  ExpectFaithful(text, Type::kF16, compiled, {.exponent = 5, .spread = 1}, 0);
}

std::string Layer(int rows, std::string_view rest) {
  return fmt::format(R"(
    x = $T[{0},64] parameter(0)  w = $T[64,128] parameter(1)
    dot = $T[{0},128] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
    {1})",
                     rows, rest);
}

// The GELU of h, with `argument` for the h that multiplies the gate.
std::string Gelu(std::string_view argument) {
  return Layer(24, fmt::format(R"(
    b = $T[128] parameter(2)  rows = $T[24,128] broadcast(b), dimensions={{1}}  h = add(dot, rows)
    c = $T[24,128] broadcast($T[] constant(0.044715)), dimensions={{}}
    s = $T[24,128] broadcast($T[] constant(0.7978845608)), dimensions={{}}
    one = $T[24,128] broadcast($T[] constant(1)), dimensions={{}}
    half = $T[24,128] broadcast($T[] constant(0.5)), dimensions={{}}
    square = multiply(h, h)  cube = multiply(square, h)  small = multiply(cube, c)
    sum = add(h, small)  inner = multiply(sum, s)  t = tanh(inner)
    shifted = add(t, one)  gate = multiply(shifted, half)  {}  y = multiply(argument, gate))",
                               argument));
}

TEST(DefaultPrecisionTest, TensorCoresMergedProductsAndEpiloguesStayNearF64) {
  ExpectFaithful(Layer(24, ""), kTf32);
  ExpectFaithful(Layer(1, ""));
  ExpectFaithful(Layer(4, R"(
    v = $T[64,128] parameter(2)  u = $T[64,128] parameter(3)
    second = dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    third = dot(x, u), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    r = tuple(dot, second, third))"),
                 kTf32);
  ExpectFaithful(Gelu("argument = copy(h)"), kTf32);
}

TEST(DefaultPrecisionTest, AProductAtTheHighestPrecisionIsNotMergedWithOthers) {
  const std::string text = Layer(4, R"(
    v = $T[64,128] parameter(2)
    exact = dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0},
        operand_precision={highest,highest}
    r = tuple(dot, exact))");
  const Module module = ModuleOf(text, Type::kF32);
  const Arrays arguments = Arguments(module, {});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, kTiny));
  ASSERT_OK_AND_ASSIGN(const Arrays got, Emulate(compiled, arguments));
  ASSERT_OK_AND_ASSIGN(const Arrays want, EvaluateLeaves(module, arguments));
  EXPECT_LE(RelativeError(got[1], want[1]), 1e-6);
}

TEST(DefaultPrecisionTest, WhatIsGeluOnlyOnPaperIsComputedAsWritten) {
  for (const std::string_view argument : {
           "more = add(h, square)  argument = subtract(more, square)",
           "big = $T[24,128] broadcast($T[] constant(4096)), dimensions={}"
           "  up = multiply(h, big)  argument = divide(up, big)",
       }) {
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(ModuleOf(Gelu(argument), Type::kF16), kTiny));
    EXPECT_EQ(compiled.plan.steps().steps(0).library().matmul().activation(), launch::Matmul::NONE);
  }
}

// Operands are quarters, or small integers, so that every sum is exact and truncating them shows.
TEST(ProductTypesTest, OnlyTheSumIsConvertedToTheResult) {
  constexpr std::string_view kProducts[] = {
      "dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
      "convolution(x, w), dim_labels=bf_io->bf",
      "ragged-dot(x, ws, s32[1] constant({4})), lhs_contracting_dims={1}, "
      "rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
      "scaled-dot(x, w, f32[1,2] constant({{0.5, 3}}), f32[] constant(1)), "
      "lhs_contracting_dims={1}, rhs_contracting_dims={0}"};
  const std::array<std::string_view, 3> kCases[] = {
      {"f32", "f32", "s32"},  {"bf16", "f16", "s8"},  {"f64", "s32", "s64"}, {"f32", "s8", "bf16"},
      {"s16", "s16", "bf16"}, {"f16", "f16", "pred"}, {"s8", "s8", "pred"},  {"f32", "c64", "f32"},
      {"c64", "c64", "s32"},  {"c128", "f32", "c64"}};
  for (const std::string_view product : kProducts) {
    for (const auto& [lhs, rhs, result] : kCases) {
      if (product.starts_with("scaled") && (lhs[0] == 'c' || rhs[0] == 'c')) continue;
      SCOPED_TRACE(fmt::format("{} x {} -> {} {}", lhs, rhs, result, product));
      const Module module = ParseOrDie(fmt::format(
          "x = {0}[5,12] parameter(0)  w = {1}[12,9] parameter(1)  ws = {1}[1,12,9] reshape(w)"
          "  r = {2}[5,9] {3}",
          lhs, rhs, result, product));
      std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
      Arrays arguments;
      for (const Shape& shape : module.parameter_shapes) {
        Literal parts = Literal::Uninitialized(Type::kF64, Concat(shape.dims, Dims{2}));
        const double reach = result == "pred" ? 2 : BitWidth(shape.type) > 8 ? 400 : 100;
        for (double& x : parts.mutable_data<double>())
          x = std::round(reach * (random() * 0x1p-31 - 1)) / (IsInteger(shape.type) ? 1 : 4);
        arguments.push_back(eval::Convert(parts.Reinterpret(Type::kC128, shape.dims), shape.type));
      }
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, kTiny));
      EXPECT_TRUE(Agrees(module, compiled, arguments));
    }
  }
}

TEST(ProductTypesTest, RaggedGroupsDoNotSeeEachOthersNans) {
  for (const std::string_view product : {
           "w = f32[4,3,6] parameter(1)  r = f32[9,6] ragged-dot(x, w, sizes), "
           "lhs_contracting_dims={1}, rhs_contracting_dims={0}, lhs_ragged_dims={0}, "
           "rhs_group_dims={1}",
           "w = f32[6,9] parameter(1)  r = f32[3,4,6] ragged-dot(x, w, sizes), "
           "lhs_contracting_dims={0}, rhs_contracting_dims={1}, lhs_ragged_dims={0}",
       }) {
    SCOPED_TRACE(product);
    const Module module = ParseOrDie(fmt::format(
        "x = f32[9,4] parameter(0)  sizes = s32[3] constant({{3, -1, 4}})  {}", product));
    CompileOptions options = kTiny;
    options.config.precision = Precision::kHighest;
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, options));
    for (const double special : {0.0, 0.1})
      EXPECT_TRUE(Agrees(module, compiled, Arguments(module, {.special = special}), 1e-6));
  }
}

}  // namespace
}  // namespace hlod
