// Attention in a differentiated scan, whose forward loop stacks its weights for the backward loop.
#include <string>

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"

namespace hlod {
namespace {

// Each of three layers adds attention to its input, from keys of its own and with a window that
// grows. The second loop goes back over what the first has stacked, which is not the queries.
constexpr char kScans[] = R"(
  HloModule m
  sum { ROOT c = add(f32[] parameter(0), f32[] parameter(1)) }
  max { ROOT c = maximum(f32[] parameter(0), f32[] parameter(1)) }
  goes_on {
    state = $STATE parameter(0)
    i = get-tuple-element(state), index=0
    ROOT c = compare(i, s32[] constant(3)), direction=LT
  }
  layer {
    state = $STATE parameter(0)
    i = get-tuple-element(state), index=0
    q = get-tuple-element(state), index=1
    keys = get-tuple-element(state), index=2
    es = get-tuple-element(state), index=3
    totals = get-tuple-element(state), index=4
    ws = get-tuple-element(state), index=5
    o = s32[] constant(0)
    one = bf16[1,2,$N,16] dynamic-slice(keys, i, o, o, o), dynamic_slice_sizes={1,2,$N,16}
    k = bf16[2,$N,16] reshape(one)
    s = f32[2,$N,$N] dot(q, k), lhs_batch_dims={0}, lhs_contracting_dims={2},
        rhs_batch_dims={0}, rhs_contracting_dims={2}
    row = s32[2,$N,$N] iota(), iota_dimension=1
    key = s32[2,$N,$N] iota(), iota_dimension=2
    reach = s32[2,$N,$N] broadcast(multiply(i, s32[] constant(20))), dimensions={}
    keep = compare(add(row, reach), key), direction=GE
    scale = f32[2,$N,$N] broadcast(f32[] constant(0.125)), dimensions={}
    fill = f32[2,$N,$N] broadcast(f32[] constant(-1e30)), dimensions={}
    x = select(keep, multiply(s, scale), fill)
    highest = reduce(x, f32[] constant(-inf)), dimensions={2}, to_apply=max
    maxima = f32[2,$N,$N] broadcast(highest), dimensions={0,1}
    e = exponential(subtract(x, maxima))
    total = reduce(e, f32[] constant(0)), dimensions={2}, to_apply=sum
    divisors = f32[2,$N,$N] broadcast(total), dimensions={0,1}
    w = bf16[2,$N,$N] convert(divide(e, divisors))
    out = dot(w, k), lhs_batch_dims={0}, lhs_contracting_dims={2},
        rhs_batch_dims={0}, rhs_contracting_dims={1}
    ROOT next = tuple(add(i, s32[] constant(1)), add(q, out), keys,
                      dynamic-update-slice(es, f32[1,2,$N,$N] reshape(e), i, o, o, o),
                      dynamic-update-slice(totals, f32[1,2,$N] reshape(total), i, o, o),
                      dynamic-update-slice(ws, bf16[1,2,$N,$N] reshape(w), i, o, o, o))
  }
  goes_back {
    state = $STATE parameter(0)
    i = get-tuple-element(state), index=0
    ROOT c = compare(i, s32[] constant(3)), direction=LT
  }
  gradient {
    state = $STATE parameter(0)
    n = get-tuple-element(state), index=0
    g = get-tuple-element(state), index=1
    keys = get-tuple-element(state), index=2
    es = get-tuple-element(state), index=3
    totals = get-tuple-element(state), index=4
    ws = get-tuple-element(state), index=5
    i = subtract(s32[] constant(2), n)
    o = s32[] constant(0)
    one_k = bf16[1,2,$N,16] dynamic-slice(keys, i, o, o, o), dynamic_slice_sizes={1,2,$N,16}
    one_e = f32[1,2,$N,$N] dynamic-slice(es, i, o, o, o), dynamic_slice_sizes={1,2,$N,$N}
    one_total = f32[1,2,$N] dynamic-slice(totals, $PLACE, o, o), dynamic_slice_sizes={1,2,$N}
    one_w = bf16[1,2,$N,$N] dynamic-slice(ws, i, o, o, o), dynamic_slice_sizes={1,2,$N,$N}
    k = bf16[2,$N,16] reshape(one_k)
    e = f32[2,$N,$N] reshape(one_e)
    w = bf16[2,$N,$N] reshape(one_w)
    divisors = f32[2,$N,$N] broadcast(f32[2,$N] reshape(one_total)), dimensions={0,1}
    dp = f32[2,$N,$N] dot(g, k), lhs_batch_dims={0}, lhs_contracting_dims={2},
        rhs_batch_dims={0}, rhs_contracting_dims={2}
    scale = f32[2,$N,$N] broadcast(f32[] constant(0.03125)), dimensions={}
    ds = bf16[2,$N,$N] convert(multiply(multiply(divide(dp, divisors), e), scale))
    dq = dot(ds, k), lhs_batch_dims={0}, lhs_contracting_dims={2},
        rhs_batch_dims={0}, rhs_contracting_dims={1}
    dv = dot(w, g), lhs_batch_dims={0}, lhs_contracting_dims={1},
        rhs_batch_dims={0}, rhs_contracting_dims={1}
    ROOT next = tuple(add(n, s32[] constant(1)), add(dq, dv), keys, es, totals, ws)
  }
  ENTRY main {
    q = bf16[2,$N,16] parameter(0)
    keys = bf16[3,2,$N,16] parameter(1)
    o = s32[] constant(0)
    es = f32[3,2,$N,$N] broadcast(f32[] constant(0)), dimensions={}
    totals = f32[3,2,$N] broadcast(f32[] constant(0)), dimensions={}
    ws = bf16[3,2,$N,$N] broadcast(bf16[] constant(0)), dimensions={}
    forward = $STATE while(tuple(o, q, keys, es, totals, ws)), condition=goes_on, body=layer
    out = get-tuple-element(forward), index=1
    all_es = get-tuple-element(forward), index=3
    all_totals = get-tuple-element(forward), index=4
    all_ws = get-tuple-element(forward), index=5
    backward = $STATE while(tuple(o, out, keys, all_es, all_totals, all_ws)),
        condition=goes_back, body=gradient
    ROOT result = get-tuple-element(backward), index=1
  })";

// `place` is the layer whose totals the backward loop reads.
Module Scans(int positions, const char* place = "i") {
  constexpr char kState[] =
      "(s32[], bf16[2,$N,16], bf16[3,2,$N,16], f32[3,2,$N,$N], f32[3,2,$N], bf16[3,2,$N,$N])";
  const std::string text = absl::StrReplaceAll(kScans, {{"$STATE", kState}, {"$PLACE", place}});
  return ParseOrDie(absl::StrReplaceAll(text, {{"$N", std::to_string(positions)}}));
}

TEST(AttentionLoopsTest, TheBackwardLoopComputesTheWeightsAgain) {
  const Module module = Scans(70);
  const Compiled compiled = Compile(module, {.target = TinyGpu(), .assemble = false}).value();
  EXPECT_THAT(StepKinds(compiled.plan),
              testing::Contains(testing::HasSubstr("attention")).Times(2));
  EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), 0.02));
}

TEST(AttentionLoopsTest, KeepsApartWhatIsReadFromDifferentLayers) {
  const Module module = Scans(70, "n");
  const Compiled compiled = Compile(module, {.target = TinyGpu(), .assemble = false}).value();
  EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), 0.02));
}

TEST(AttentionLoopsTest, NoWeightsAreStoredUnlessAttentionStaysUnfused) {
  constexpr int64_t kPositions = 2048;
  const auto temp_bytes = [](Precision precision) {
    const CompileOptions options = {.config = {.precision = precision}, .assemble = false};
    return Compile(Scans(kPositions), options).value().plan.temp_bytes();
  };
  EXPECT_LT(temp_bytes(Precision::kDefault), kPositions * kPositions);
  EXPECT_GT(temp_bytes(Precision::kHighest), 3 * 2 * 6 * kPositions * kPositions);
}

}  // namespace
}  // namespace hlod
