// That one piece of code serves several shapes and constants, and is right for each.
#include <set>

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "compiler/launch/estimate.h"
#include "gpu/artifact/container.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

// `entry` has {0}, {1} and {2} for each of the `sizes`. Returns the names of all their kernels.
std::set<std::string> KernelsFor(std::string_view entry, const std::vector<Dims>& sizes,
                                 const Target& target = TinyGpu()) {
  std::set<std::string> names;
  for (Dims size : sizes) {
    size.resize(3);
    const std::string text = fmt::format(fmt::runtime(entry), size[0], size[1], size[2]);
    const Module module = ParseOrDie(
        "add { ROOT r = add(f32[] parameter(0), f32[] parameter(1)) } "
        "ENTRY main { zero = f32[] constant(0) " +
        text + "}");
    const Compiled compiled =
        Compile(module, {.target = target, .config = {.libraries = false}, .assemble = false})
            .value();
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << text;
    for (const launch::Kernel& kernel : compiled.plan.kernels()) names.insert(kernel.name());
  }
  return names;
}

TEST(GeneralFormTest, ElementwiseWorkOfAnySize) {
  EXPECT_THAT(KernelsFor("y = negate(f32[{0}] parameter(0))", {{2}, {33}, {256}, {1001}}, H100()),
              testing::SizeIs(1));
  EXPECT_THAT(KernelsFor("y = negate(f32[{0}] parameter(0))", {{8192}, {8196}, {30000}}),
              testing::SizeIs(1));
}

TEST(GeneralFormTest, AnyConstantOfEachWidth) {
  for (const std::string type : {"bf16", "f32", "f64", "s32", "s64"}) {
    const std::string entry = absl::StrReplaceAll(
        "c = T[64] broadcast(T[] constant({0})), dimensions={{}} y = multiply(c, T[64] "
        "parameter(0))",
        {{"T", type}});
    EXPECT_THAT(KernelsFor(entry, {{80}, {-96}, {1 << 28}}), testing::SizeIs(1)) << type;
  }
  EXPECT_THAT(KernelsFor("y = add(s64[] parameter(0), s64[] constant({0}))",
                         {{int64_t{5} << 40}, {-(int64_t{3} << 33)}}),
              testing::SizeIs(1));
}

TEST(GeneralFormTest, BroadcastsAlongAnyWidth) {
  EXPECT_THAT(KernelsFor(R"(
    x = f32[{0},{1}] parameter(0)
    by_row = f32[{0},{1}] broadcast(f32[{0}] parameter(1)), dimensions={{0}}
    by_column = f32[{0},{1}] broadcast(f32[{1}] parameter(2)), dimensions={{1}}
    y = add(multiply(x, by_row), by_column))",
                         {{128, 64}, {100, 100}, {33, 1028}, {500, 20}}),
              testing::SizeIs(1));
}

TEST(GeneralFormTest, SlicesPadsAndReversalsAtAnyOffset) {
  EXPECT_THAT(KernelsFor(R"(
    part = slice(f32[{0},300] parameter(0)), slice={{[0:{0}], [{1}:{2}]}}
    flipped = reverse(part), dimensions={{1}}
    y = pad(flipped, zero), padding=0_0x100_70)",
                         {{5, 100, 200}, {9, 77, 290}, {3, 150, 183}}, H100()),
              testing::SizeIs(testing::Le(2)));
}

TEST(GeneralFormTest, GathersFromAnyTable) {
  EXPECT_THAT(KernelsFor(R"(
    y = f32[{0},{1}] gather(f32[{2},{1}] parameter(0), s32[{0}] parameter(1)), offset_dims={{1}},
        collapsed_slice_dims={{0}}, start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1,{1}}})",
                         {{100, 96, 70}, {300, 40, 1000}}),
              testing::SizeIs(1));
}

TEST(GeneralFormTest, RowsOfAnyNumberAndLength) {
  constexpr std::string_view kSums =
      "y = reduce(f32[{0},{1}] parameter(0), zero), dimensions={{1}}, to_apply=add";
  EXPECT_THAT(KernelsFor(kSums, {{64, 2048}, {40, 4096}, {33, 3072}}), testing::SizeIs(1));
  EXPECT_THAT(KernelsFor(kSums, {{64, 2052}, {40, 4000}}), testing::SizeIs(1));
  EXPECT_THAT(KernelsFor(kSums, {{255, 120}, {301, 124}}), testing::SizeIs(1));
}

TEST(GeneralFormTest, RowsThatAreAlsoSummedInBandsOfAnyHeight) {
  const std::set<std::string> names = KernelsFor(R"(
    x = f32[{0},256] parameter(0)
    along = reduce(x, zero), dimensions={{1}}, to_apply=add
    spread = f32[{0},256] broadcast(along), dimensions={{0}}
    z = multiply(x, spread)
    across = reduce(z, zero), dimensions={{0}}, to_apply=add
    y = tuple(z, across))",
                                                 {{256}, {384}, {640}});
  EXPECT_THAT(names, testing::Contains(testing::StartsWith("rows")).Times(1));
}

TEST(GeneralFormTest, ColumnsOfAnyNumberAndLength) {
  EXPECT_THAT(
      KernelsFor("y = reduce(f32[{0},{1}] parameter(0), zero), dimensions={{0}}, to_apply=add",
                 {{35, 4100}, {51, 4204}}),
      testing::SizeIs(1));
}

TEST(GeneralFormTest, ColumnsWithAnyShareOfThreadsForEach) {
  EXPECT_THAT(
      KernelsFor("y = reduce(f32[{0},{1}] parameter(0), zero), dimensions={{0}}, to_apply=add",
                 {{13, 300}, {29, 77}, {64, 131}, {203, 90}}, H100()),
      testing::SizeIs(1));
}

TEST(GeneralFormTest, TransposesOfAnyHeightAndWidth) {
  constexpr std::string_view kTranspose =
      "y = transpose(f32[{0},{1},{2}] parameter(0)), dimensions={{0,2,1}}";
  EXPECT_THAT(KernelsFor(kTranspose, {{2, 64, 96}, {3, 45, 70}, {5, 131, 33}}, H100()),
              testing::SizeIs(1));
  EXPECT_THAT(KernelsFor(kTranspose, {{2, 64, 96}, {3, 128, 64}}), testing::SizeIs(1));
  EXPECT_THAT(KernelsFor(kTranspose, {{2, 68, 100}, {3, 132, 44}}), testing::SizeIs(1));
}

TEST(GeneralFormTest, AnyFewRowsTimesAMatrix) {
  EXPECT_THAT(KernelsFor(R"(
    y = f32[{0},1024] dot(bf16[{0},512] parameter(0), bf16[512,1024] parameter(1)),
        lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}})",
                         {{2}, {5}, {7}}),
              testing::SizeIs(1));
}

TEST(GeneralFormTest, AnyNumberOfCopiesInALaunch) {
  std::set<std::string> names;
  for (const int copies : {2, 3, 11}) {
    std::vector<std::string> results(copies);
    for (int i = 0; i < copies; ++i)
      results[i] = fmt::format("negate(f32[{{0}}] parameter({}))", i);
    names.merge(KernelsFor(fmt::format("y = tuple({})", Join(results, ", ")), {{40000}}));
  }
  EXPECT_THAT(names, testing::SizeIs(1));
}

TEST(GeneralFormTest, ProductsOfAnyBatchInBothForms) {
  EXPECT_THAT(KernelsFor(R"(
    y = f32[{0},128,128] dot(bf16[{0},128,256] parameter(0), bf16[{0},256,128] parameter(1)),
        lhs_batch_dims={{0}}, rhs_batch_dims={{0}}, lhs_contracting_dims={{2}},
        rhs_contracting_dims={{1}})",
                         {{2}, {3}}, H100()),
              testing::SizeIs(1));
}

TEST(GeneralFormTest, ThreadsWithoutAPartOfATileStayInsideTheOperands) {
  for (const std::string_view layout : {"{0},{1}", "{1},{0}"}) {
    for (const int64_t k : {1, 2, 3, 4, 12}) {
      const std::string entry = fmt::format(
          "y = f32[{{0}},{{2}}] dot(f32[{}] parameter(0), f32[{{1}},{{2}}] parameter(1)), "
          "lhs_contracting_dims={{{{{}}}}}, rhs_contracting_dims={{{{0}}}}",
          layout, layout[1] == '0' ? 1 : 0);
      for (const Target& target : {H100(), TinyGpu()})
        KernelsFor(entry, {{16, k, 64}, {32, k, 128}, {64, k, 16}, {128, k + 8, 72}}, target);
    }
  }
}

TEST(GeneralFormTest, AnArtifactHoldsSharedCodeOnce) {
  std::string entry = "x = f32[40000] parameter(0)";
  std::vector<std::string> slices;
  for (int i = 1; i <= 20; ++i) {
    entry += fmt::format(" s{} = slice(x), slice={{[{}:{}]}}", i, 1000 * i, 1000 * i + 100 + i);
    slices.push_back(fmt::format("s{}", i));
  }
  const Module module = ParseOrDie(fmt::format("{} y = tuple({})", entry, Join(slices, ", ")));
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
  EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module)));
  EXPECT_EQ(compiled.plan.kernels_size(), 20);
  EXPECT_EQ(DistinctKernels(compiled.plan), 1);
  std::set<uint64_t> places;
  ASSERT_OK_AND_ASSIGN(const std::vector<Section> sections, ReadSections(compiled.artifact));
  for (const Section& section : sections) {
    if (section.kind == SectionKind::kCubin) places.insert(section.offset);
  }
  EXPECT_THAT(places, testing::SizeIs(1));
}

}  // namespace
}  // namespace hlod
