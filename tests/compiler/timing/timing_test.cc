// The model of time against what has been measured on an H100, and how it adds up a plan.
#include <gmock/gmock.h>

#include "compiler/hlo/canonical.h"
#include "compiler/plan/plan.h"
#include "tests/util/hlo.h"

namespace hlod {
namespace {

using launch::Estimate;

launch::Plan PlanOf(std::string_view entry, std::string_view target = "sm_90",
                    std::string_view computations = "") {
  const Module module = ParseOrDie(fmt::format(R"(
    add {{ ROOT r = add(f32[] parameter(0), f32[] parameter(1)) }}
    max {{ ROOT r = maximum(f32[] parameter(0), f32[] parameter(1)) }}
    {} ENTRY main {{ {} }})",
                                               computations, entry));
  return plan::MakePlan(Canonicalize(module), {}, *ParseTarget(target)).value().launch;
}

Estimate EstimateOf(std::string_view entry, std::string_view target = "sm_90") {
  return PlanOf(entry, target).estimate();
}

std::string Product(std::string_view type, int m, int n, int k) {
  return fmt::format(
      "y = {0}[{1},{2}] dot({0}[{1},{3}] parameter(0), {0}[{3},{2}] parameter(1)), "
      "lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}",
      type, m, n, k);
}

// XLA's kernels and cuBLAS, where hlod's plan is of the same kind. Erring low would flatter hlod,
// and so is given less room.
TEST(TimingTest, AgreesWithTimesMeasuredOnAnH100) {
  const std::string x = "x = f32[16384,4096] parameter(0) zero = f32[] constant(0) ";
  const std::string wide = "x = f32[16384,8192] parameter(0) zero = f32[] constant(0) ";
  const std::tuple<std::string, double, Estimate::Limit> measured[] = {
      {x + "y = negate(x)", 180, Estimate::MEMORY},
      {x + "y = f32[4096,16384] transpose(x), dimensions={1,0}", 189, Estimate::MEMORY},
      {wide + "y = reduce(x, zero), dimensions={0}, to_apply=add", 186, Estimate::MEMORY},
      {wide + "y = reduce(multiply(x, x), zero), dimensions={0,1}, to_apply=add", 179,
       Estimate::MEMORY},
      {x + R"(top = reduce(x, f32[] constant(-inf)), dimensions={1}, to_apply=max
              tops = f32[16384,4096] broadcast(top), dimensions={0}
              e = exponential(subtract(x, tops))
              sum = reduce(e, zero), dimensions={1}, to_apply=add
              sums = f32[16384,4096] broadcast(sum), dimensions={0}
              y = divide(e, sums))",
       188, Estimate::MEMORY},
      {Product("bf16", 8192, 3072, 768), 61, Estimate::TENSOR_CORES},
      {Product("f32", 8192, 2048, 2048), 202, Estimate::TENSOR_CORES},
  };
  for (const auto& [entry, us, limit] : measured) {
    const Estimate estimate = EstimateOf(entry);
    EXPECT_GE(estimate.us(), 0.98 * us) << entry;
    EXPECT_LE(estimate.us(), 1.15 * us) << entry;
    EXPECT_LE(estimate.floor_us(), us) << entry;
    EXPECT_EQ(estimate.limit(), limit) << entry;
  }
}

TEST(TimingTest, ATinyKernelTakesALaunch) {
  const Estimate estimate = EstimateOf("y = negate(f32[4] parameter(0))");
  EXPECT_GE(estimate.us(), 1.04);
  EXPECT_LT(estimate.us(), 2);
  EXPECT_EQ(estimate.limit(), Estimate::LAUNCHES);
}

TEST(TimingTest, EveryTargetHasItsOwnRates) {
  const std::string copy = "y = negate(f32[67108864] parameter(0))";
  const std::string doubles = "y = sine(tanh(f64[33554432] parameter(0)))";
  for (const Target& target : KnownTargets()) {
    const Estimate estimate = EstimateOf(copy, target.name());
    EXPECT_EQ(estimate.limit(), Estimate::MEMORY) << target.name();
    EXPECT_LT(estimate.us(), 1.2 * estimate.floor_us()) << target.name();
  }
  EXPECT_GT(EstimateOf(copy, "sm_89").us(), 3 * EstimateOf(copy).us());
  EXPECT_GT(EstimateOf(doubles, "sm_89").us(), 15 * EstimateOf(doubles).us());
}

TEST(TimingTest, AnElementFromEachSectorCostsTheWholeSector) {
  const Estimate dense = EstimateOf("y = slice(f32[134217728] parameter(0)), slice={[0:16777216]}");
  const Estimate sparse =
      EstimateOf("y = slice(f32[134217728] parameter(0)), slice={[0:134217728:8]}");
  EXPECT_NEAR(sparse.floor_us(), dense.floor_us(), 0.1);
  EXPECT_NEAR(sparse.us() / dense.us(), 4.5, 0.5);
}

TEST(TimingTest, RandomLoadsFromALargeTableMissTheCache) {
  const auto gather = [](int64_t size) {
    return EstimateOf(fmt::format(R"(
      y = f32[16777216] gather(f32[{}] parameter(0), s32[16777216] parameter(1)), offset_dims={{}},
          collapsed_slice_dims={{0}}, start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1}})",
                                  size));
  };
  EXPECT_EQ(gather(1 << 20).limit(), Estimate::CACHE);
  EXPECT_EQ(gather(1 << 28).limit(), Estimate::MEMORY);
  EXPECT_GT(gather(1 << 28).us(), 1.5 * gather(1 << 20).us());
}

// A stencil, whose rows meet, so that its loop stays launches.
launch::Plan LoopOf(int64_t elements, std::string_view limit) {
  const std::string state = fmt::format(R"(
    s = (s32[], s32[], f32[{}]) parameter(0)
    i = get-tuple-element(s), index=0  n = get-tuple-element(s), index=1)",
                                        elements);
  return PlanOf(fmt::format(R"(
    loop = while(tuple(s32[] constant(0), s32[] parameter(0), f32[{}] parameter(1))),
           condition=more, body=body
    y = get-tuple-element(loop), index=2)",
                            elements),
                "sm_90",
                fmt::format(R"(
    more {{ {0} ROOT c = compare(i, {1}), direction=LT }}
    body {{ {0} x = get-tuple-element(s), index=2  r = reverse(x), dimensions={{0}}
            ROOT t = tuple(add(i, s32[] constant(1)), n, add(x, r)) }})",
                            state, limit));
}

const launch::Step& TheLoop(const launch::Plan& plan) {
  return *std::ranges::find_if(plan.steps().steps(), &launch::Step::has_loop);
}

TEST(TimingTest, ALoopCountsItsTripsAndFindsASmallStateInTheCache) {
  const auto us_for_each_mib = [](int64_t elements) {
    const launch::Plan plan = LoopOf(elements, "s32[] constant(1000)");
    const launch::Step& loop = TheLoop(plan);
    double trip = 0;
    for (const launch::Step& step : loop.loop().body().steps()) trip += step.estimate().us();
    EXPECT_NEAR(loop.estimate().us(), trip * loop.loop().trip_count(), 1);
    EXPECT_GE(plan.estimate().us(), loop.estimate().us());
    return loop.estimate().floor_us() / (elements >> 18);
  };
  EXPECT_LT(us_for_each_mib(1 << 21), 0.7 * us_for_each_mib(1 << 25));
}

TEST(TimingTest, ALoopThatDependsOnDataCountsOneTripAndItsWaits) {
  const launch::Plan plan = LoopOf(1 << 20, "n");
  EXPECT_FALSE(TheLoop(plan).loop().has_trip_count());
  EXPECT_GT(TheLoop(plan).estimate().us(), 20);
  EXPECT_LT(TheLoop(plan).estimate().us(), 50);
}

}  // namespace
}  // namespace hlod
