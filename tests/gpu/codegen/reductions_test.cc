// Reductions whose arrays do not simply lie along their terms or their results: sliding windows,
// filters, transposed operands and odd rows.
#include <random>
#include <set>

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

constexpr std::string_view kReducers = R"(
  add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] add(a, b) }
  max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] maximum(a, b) }
  min8 { a = s8[] parameter(0)  b = s8[] parameter(1)  ROOT r = s8[] minimum(a, b) })";

Module ModuleOf(std::string_view entry) {
  return ParseOrDie(fmt::format("HloModule m\n{}\nENTRY main {{\n zero = f32[] constant(0)\n{}\n}}",
                                kReducers, entry));
}

// `most_sector_bytes` bounds the sectors that warps ask for, for each byte that they use.
void Check(std::string_view steps, std::string_view entry, double most_sector_bytes = 0) {
  SCOPED_TRACE(entry);
  const Module module = ModuleOf(entry);
  ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                       Compile(module, {.target = TinyGpu(), .assemble = false}));
  EXPECT_EQ(fmt::format("{}", fmt::join(StepKinds(compiled.plan), " ")), steps);
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  if (most_sector_bytes == 0) return;
  int64_t bytes = 0;
  int64_t sectors = 0;
  const auto count = [&](const LaunchReport& report) {
    bytes += report.traffic.global_bytes_read + report.traffic.global_bytes_written;
    sectors += report.traffic.global_sectors;
  };
  ASSERT_THAT(Emulate(compiled, SmallArguments(module), {.on_launch = count}), IsOk());
  EXPECT_LE(32 * sectors, most_sector_bytes * bytes);
}

TEST(WindowsTest, SlideAlongAnyDimension) {
  Check("window", R"(x = f32[3,1001] parameter(0)
    y = reduce-window(x, zero), window={size=1x31 pad=0_0x15_15}, to_apply=add)",
        1.3);
  Check("window", R"(x = f32[2,70,37] parameter(0)
    y = reduce-window(x, f32[] constant(-inf)), window={size=1x30x1}, to_apply=max)");
  Check("window", R"(x = s8[400,3] parameter(0)
    y = reduce-window(x, s8[] constant(127)), window={size=130x1 pad=129_-3x0_0}, to_apply=min8)");
  Check("window window", R"(x = f32[40,520] parameter(0)
    y = reduce-window(x, zero), window={size=31x31 pad=15_15x15_15}, to_apply=add)",
        1.3);
}

TEST(WindowsTest, TakeInWhatComesBeforeAndAfter) {
  Check("window", R"(x = bf16[2,700] parameter(0)  r = reverse(x), dimensions={1}
    wide = f32[2,700] convert(r)
    s = reduce-window(abs(wide), zero), window={size=1x41 pad=0_0x20_20}, to_apply=add
    y = subtract(s, f32[2,700] convert(x)))");
}

TEST(WindowsTest, PaddingKeepsTheSignOfZero) {
  Check("window",
        R"(x = f32[900] parameter(0)  z = f32[900] broadcast(f32[] constant(-0)), dimensions={}
    s = reduce-window(multiply(abs(x), z), f32[] constant(-0)), window={size=40 pad=20_19}, to_apply=add
    y = s32[900] bitcast-convert(s))");
}

TEST(WindowsTest, ThoseThatDoNotOverlapAreColumns) {
  Check("columns", R"(x = f32[3,7,14,32] parameter(0)
    y = reduce-window(x, zero), window={size=1x7x7x1 stride=1x7x7x1}, to_apply=add)",
        1);
}

TEST(FiltersTest, NeedNoLibrary) {
  Check("window", R"(x = f32[1,1,2000] parameter(0)  w = f32[1,1,101] parameter(1)
    r = reverse(w), dimensions={2}
    y = f32[1,1,2000] convolution(x, r), window={size=101 pad=50_50},
        dim_labels=bf0_oi0->bf0)");
  Check("window", R"(x = bf16[3,1,777] parameter(0)  w = bf16[1,1,64] parameter(1)
    y = f32[3,1,840] convolution(x, w), window={size=64 pad=63_63 rhs_reversal=1},
        dim_labels=bf0_oi0->bf0)");
  Check("window", R"(x = s32[2,230,12] parameter(0)  w = s32[63,1,12] parameter(1)
    y = s32[2,230,12] convolution(x, w), window={size=63 pad=62_0}, dim_labels=b0f_0io->b0f,
        feature_group_count=12)");
  Check("window", R"(x = f32[1,2,164,23] parameter(0)  w = f32[2,1,45,1] parameter(1)
    y = f32[1,2,120,23] convolution(x, w), window={size=45x1}, dim_labels=bf01_oi01->bf01,
        feature_group_count=2)");
  Check("window", R"(x = f32[1,2,900] parameter(0)  w = f32[6,1,40] parameter(1)
    y = f32[1,6,861] convolution(x, w), window={size=40}, dim_labels=bf0_oi0->bf0,
        feature_group_count=2)");
  Check("window", R"(x = f32[1,1,14,301] parameter(0)  w = f32[1,1,5,21] parameter(1)
    y = f32[1,1,7,301] convolution(x, w), window={size=5x21 stride=2x1 pad=2_2x10_10},
        dim_labels=bf01_oi01->bf01)");
  Check("elementwise", R"(x = f32[2,20,1,21] parameter(0)  w = f32[3,1,2,1] parameter(1)
    y = f32[10,2,1,19] convolution(x, w), window={size=3x2 stride=2x1 pad=1_1x0_0 rhs_dilate=1x2},
        dim_labels=b0f1_0i1o->0bf1)");
}

TEST(TransposedOperandsTest, AreReadInWholeSectors) {
  constexpr std::string_view kProducts =
      R"(x = f32[64,256] parameter(0)  y = f32[256,64] parameter(1)
    t = transpose(y), dimensions={1,0}  p = multiply(x, t))";
  Check("columns", fmt::format("{} s = reduce(p, zero), dimensions={{1}}, to_apply=add", kProducts),
        1.05);
  Check("columns", fmt::format("{} s = reduce(p, zero), dimensions={{0}}, to_apply=add", kProducts),
        1.05);
  Check("columns rows",
        fmt::format("{} s = reduce(p, zero), dimensions={{0,1}}, to_apply=add", kProducts), 1.05);
  Check("columns", R"(x = bf16[72,264] parameter(0)  y = bf16[264,72] parameter(1)
    t = transpose(y), dimensions={1,0}  p = f32[72,264] convert(add(x, t))
    s = reduce(p, f32[] constant(-inf)), dimensions={1}, to_apply=max)");
}

TEST(TransposedOperandsTest, OfDotsThatAreReductions) {
  Check("columns columns", R"(x = f32[2048,16] parameter(0)  y = f32[2048] parameter(1)
    z = f32[16] dot(x, y), lhs_contracting_dims={0}, rhs_contracting_dims={0})",
        1.2);
  Check("columns rows", R"(x = f32[64,128] parameter(0)  y = f32[128,64] parameter(1)
    z = f32[] dot(x, y), lhs_contracting_dims={0,1}, rhs_contracting_dims={1,0})",
        1.05);
}

TEST(TransposedOperandsTest, GroupsOfFeaturesAreReducedAsTheyLie) {
  Check("columns transpose", R"(x = f32[2,8,8,32] parameter(0)
    t = transpose(x), dimensions={0,3,1,2}  g = f32[2,8,256] reshape(t)
    s = reduce(abs(g), zero), dimensions={2}, to_apply=add
    b = f32[2,8,256] broadcast(s), dimensions={0,1}  y = subtract(g, b))",
        1.1);
  Check("rows", R"(x = f32[3,5,6,40] parameter(0)  t = transpose(x), dimensions={0,3,2,1}
    s = reduce(negate(t), zero), dimensions={1}, to_apply=add  y = transpose(s), dimensions={0,2,1})");
}

TEST(TransposedOperandsTest, WorkBetweenConvolutionsStaysInTheLibrarysOrder) {
  Check("transpose elementwise library columns library transpose", R"(
    x = f32[2,16,4,8] parameter(0)  w = f32[16,16,1,3] parameter(1)
    c = convolution(x, w), window={size=1x3 pad=0_0x1_1}, dim_labels=bf01_oi01->bf01
    top = reduce(c, f32[] constant(-inf)), dimensions={2,3}, to_apply=max
    tops = f32[2,16,4,8] broadcast(top), dimensions={0,1}
    y = convolution(subtract(c, tops), w), window={size=1x3 pad=0_0x1_1}, dim_labels=bf01_oi01->bf01)");
}

TEST(RandomShapesTest, OfTransposesReshapesAndWindows) {
  std::mt19937_64 engine(5);  // NOLINT(bugprone-random-generator-seed)
  const auto from = [&](int64_t low, int64_t high) -> int64_t {
    return low + engine() % (high - low + 1);
  };
  const auto listed = [](const Dims& dims) { return fmt::format("{}", fmt::join(dims, ",")); };
  std::set<std::string> schedules;
  for (int trial = 0; trial < 60; ++trial) {
    const Dims dims = {from(1, 3), 2 * from(1, 6), 4 * from(1, 9), from(1, 14)};
    Dims order = Iota(4);
    for (int i = 3; i > 0; --i) std::swap(order[i], order[from(0, i)]);
    const Dims turned = Pick(dims, order);
    const Dims grouped = {turned[0], turned[1] * turned[2], turned[3]};
    std::string entry = fmt::format(R"(x = f32[{}] parameter(0)  other = f32[{}] parameter(1)
      t = transpose(x), dimensions={{{}}}  g = f32[{}] reshape({}))",
                                    listed(dims), listed(turned), listed(order), listed(grouped),
                                    trial % 3 == 0 ? "add(t, other)" : "abs(t)");
    if (trial % 2 == 0) {
      const Dims reduced = trial % 4 == 0 ? Dims{from(0, 2)} : OtherDims(3, Dims{from(0, 2)});
      entry += fmt::format(R"(
        s = reduce(g, zero), dimensions={{{}}}, to_apply=add
        b = f32[{}] broadcast(s), dimensions={{{}}}  y = tuple(s, subtract(g, b)))",
                           listed(reduced), listed(grouped), listed(OtherDims(3, reduced)));
    } else {
      const int64_t size = from(13, 70);
      entry += fmt::format(
          " y = reduce-window(g, zero), window={{size=1x{}x1 pad=0_0x{}_{}x0_0}}, to_apply=add",
          size, from(0, size), size - 1);
    }
    const Module module = ModuleOf(entry);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module, {.target = TinyGpu(), .assemble = false}));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << entry;
    for (const std::string& kind : StepKinds(compiled.plan)) schedules.insert(kind);
  }
  EXPECT_THAT(schedules, testing::IsSupersetOf({"rows", "columns", "window", "transpose"}));
}

TEST(OddRowsTest, KeepTheirElementsInRegisters) {
  for (const int length : {19, 49, 197, 411}) {
    Check("rows", fmt::format(R"(x = bf16[21,{0}] parameter(0)  w = f32[21,{0}] convert(x)
      top = reduce(w, f32[] constant(-inf)), dimensions={{1}}, to_apply=max
      tops = f32[21,{0}] broadcast(top), dimensions={{0}}  y = bf16[21,{0}] convert(subtract(w, tops)))",
                              length));
  }
}

}  // namespace
}  // namespace hlod
