// What lies beyond a dynamic size never reaches a result.
#include "compiler/rewrite/dynamic_sizes.h"

#include <string>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/verifier.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::eval {
namespace {

// `v` is {1, 2, 4} and `m` is {{1, 2}, {3, 4}}. Their tails would show in any result.
Module WithDynamicOperands(std::string_view body) {
  return ParseOrDie(R"(
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    greater { a = f32[] parameter(0)  b = f32[] parameter(1)
              ROOT c = pred[] compare(a, b), direction=GT }
    same { ROOT a = f32[<=5] parameter(0) }
    shorten { a = f32[<=5] parameter(0)
              n = s32[] get-dimension-size(a), dimensions={0}
              one = s32[] constant(1)
              less = s32[] subtract(n, one)
              ROOT b = f32[<=5] set-dimension-size(a, less), dimensions={0} }
    long { a = f32[<=5] parameter(0)
           n = s32[] get-dimension-size(a), dimensions={0}
           two = s32[] constant(2)
           ROOT c = pred[] compare(n, two), direction=GT }
    ENTRY main {
      zero = f32[] constant(0)  nine = f32[] constant(9)
      one = s32[] constant(1)  two = s32[] constant(2)  three = s32[] constant(3)
      full = f32[5] constant({1, 2, 4, 100, nan})
      v = f32[<=5] set-dimension-size(full, three), dimensions={0}
      grid = f32[2,3] constant({{1, 2, nan}, {3, 4, nan}})
      m = f32[2,<=3] set-dimension-size(grid, two), dimensions={1}
      all_ids = s32[3] constant({4, 0, 1})
      ids = s32[<=3] set-dimension-size(all_ids, two), dimensions={0}
      )" + std::string(body) +
                    "}");
}

// The result, cropped to its sizes.
StatusOr<Literal> Resolve(Module module) {
  RETURN_IF_ERROR(InferDynamicResult(module));
  RETURN_IF_ERROR(RemoveDynamicDimensions(module));
  RETURN_IF_ERROR(Verify(module));
  ASSIGN_OR_RETURN(Literal result, Evaluate(module));
  if (result.shape().is_array()) return result;
  const Literal& data = result.elements()[0];
  const auto sizes = result.elements()[1].data<int32_t>();
  Builder b(module, *module.entry);
  const Instruction* crop =
      b.Slice(b.Constant(data), Dims(sizes.size(), 0), Dims(sizes.begin(), sizes.end()));
  return crop->operands.empty() ? data : EvaluateInstruction(*crop, {data});
}

TEST(DynamicSizesTest, TailsNeverReachAResult) {
  const struct {
    std::string_view body, want;
  } cases[] = {
      {"r = s32[] get-dimension-size(v), dimensions={0}", "s32[] 3"},
      {"r = s32[] get-dimension-size(m), dimensions={0}", "s32[] 2"},
      {"n = s32[] negate(one)  r = f32[<=5] set-dimension-size(v, n), dimensions={0}", "f32[0] {}"},
      {"r = f32[5] add(full, v)", "f32[3] {2, 4, 8}"},
      {"r = f32[<=3,2] transpose(m), dimensions={1,0}", "f32[2,2] {{1, 3}, {2, 4}}"},
      {"r = f32[1,<=5] broadcast(v), dimensions={1}", "f32[1,3] {{1, 2, 4}}"},
      {"r = f32[<=6] reshape(m)", "f32[4] {1, 2, 3, 4}"},
      {"r = f32[1,<=5,1] reshape(v)", "f32[1,3,1] {{{1}, {2}, {4}}}"},
      {"f = f32[<=6] reshape(m)  r = f32[2,<=3] reshape(f)", "f32[2,2] {{1, 2}, {3, 4}}"},
      {"r = f32[<=3,<=2] dynamic-reshape(m, two, two)", "f32[2,2] {{1, 2}, {3, 4}}"},
      {"r = f32[<=2] slice(v), slice={[1:5:2]}", "f32[1] {2}"},
      {"r = f32[<=11] pad(v, nine), padding=1_1_1", "f32[7] {9, 1, 9, 2, 9, 4, 9}"},
      {"r = f32[<=10] concatenate(v, v), dimensions={0}", "f32[6] {1, 2, 4, 1, 2, 4}"},
      {"r = f32[2,<=3] reverse(m), dimensions={0,1}", "f32[2,2] {{4, 3}, {2, 1}}"},
      {"r = f32[1] dynamic-slice(v, three), dynamic_slice_sizes={1}", "f32[1] {4}"},
      {"r = f32[1,<=3] dynamic-slice(m, one, one), dynamic_slice_sizes={1,3}", "f32[1,2] {{3, 4}}"},
      {"z = f32[5] broadcast(zero), dimensions={}  r = f32[5] dynamic-update-slice(z, v, one)",
       "f32[5] {0, 1, 2, 4, 0}"},
      {"r = f32[<=3] gather(v, ids), offset_dims={}, collapsed_slice_dims={0}, "
       "start_index_map={0}, index_vector_dim=1, slice_sizes={1}",
       "f32[2] {4, 1}"},
      {"z = f32[5] broadcast(zero), dimensions={}  u = f32[3] broadcast(nine), dimensions={} "
       "r = f32[5] scatter(z, ids, u), update_window_dims={}, inserted_window_dims={0}, "
       "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum",
       "f32[5] {9, 0, 0, 0, 9}"},
      {"r = f32[] reduce(v, zero), dimensions={0}, to_apply=sum", "f32[] 7"},
      {"r = f32[<=3] reduce(m, zero), dimensions={0}, to_apply=sum", "f32[2] {4, 6}"},
      {"r = f32[<=3] reduce-window(v, zero), window={size=2 stride=2 pad=0_1}, to_apply=sum",
       "f32[2] {3, 4}"},
      {"r = f32[2,2] dot(m, grid), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
       "f32[2,2] {{5, 11}, {11, 25}}"},
      {"x = f32[1,<=5,1] reshape(v)  k = f32[2,1,1] broadcast(nine), dimensions={} "
       "r = f32[1,<=5,1] convolution(x, k), window={size=2 pad=0_1}, dim_labels=b0f_0io->b0f",
       "f32[1,3,1] {{{27}, {54}, {36}}}"},
      {"r = f32[<=5] sort(v), dimensions={0}, to_apply=greater", "f32[3] {4, 2, 1}"},
      {"t = tuple(m, one, v)  r = f32[<=5] get-tuple-element(t), index=2", "f32[3] {1, 2, 4}"},
      {"r = f32[<=5] call(v), to_apply=shorten", "f32[2] {1, 2}"},
      {"r = f32[<=5] while(full), condition=long, body=shorten", "f32[2] {1, 2}"},
      {"c = f32[<=5] conditional(one, v, full), branch_computations={shorten, same} "
       "r = s32[] get-dimension-size(c), dimensions={0}",
       "s32[] 5"},
      {R"(r = f32[<=5] custom-call(full, two), custom_call_target="SliceToDynamic")",
       "f32[2] {1, 2}"},
      {R"(p = (f32[5], s32[]) custom-call(v), custom_call_target="PadToStatic"
          r = f32[5] get-tuple-element(p), index=0)",
       "f32[5] {1, 2, 4, 0, 0}"},
  };
  for (const auto& [body, want] : cases) {
    EXPECT_THAT(Resolve(WithDynamicOperands(body)), IsOkAndHolds(LiteralOrDie(want))) << body;
  }
}

TEST(DynamicSizesTest, TheEntryTakesAndGivesSizes) {
  Module module = ParseOrDie(
      "x = s32[<=3] parameter(0)  y = s32[] parameter(1)  n = s32[<=3] negate(x)  r = tuple(n, y)");
  module.donations = {{1, 1}};
  ASSERT_OK(RemoveDynamicDimensions(module));
  ASSERT_OK(Verify(module));
  EXPECT_EQ(module.donations[0], (Donation{2, 2}));
  EXPECT_THAT(
      Evaluate(module, {LiteralOrDie("(s32[3] {1, 2, 3}, s32[1] {7})"), LiteralOrDie("s32[] 5")}),
      IsOkAndHolds(LiteralOrDie("((s32[3] {-1, -2, -3}, s32[1] {3}), s32[] 5)")));
}

TEST(DynamicSizesTest, RefusesWhatItCannotDo) {
  const struct {
    std::string_view body;
    StatusCode code;
    std::string_view message;
  } cases[] = {
      {"r = f32[?] negate(full)", StatusCode::kUnimplemented,
       "in `r`: f32[?] has an unbounded dimension"},
      {"r = f32[2] dynamic-slice(v, one), dynamic_slice_sizes={2}", StatusCode::kUnimplemented,
       "in `r`: `dynamic-slice` does not support a part of a dynamic dimension"},
      {"r = c64[3] fft(v), fft_type=RFFT, fft_length={5}", StatusCode::kUnimplemented,
       "in `r`: `fft` does not support dynamic dimensions"},
      {R"(r = f32[<=5] custom-call(full), custom_call_target="SliceToDynamic")",
       StatusCode::kInvalidArgument,
       "in `r`: `SliceToDynamic` must take (f32[5], s32[]) and give f32[5]"},
  };
  for (const auto& [body, code, message] : cases) {
    EXPECT_THAT(Resolve(WithDynamicOperands(body)), StatusIs(code, std::string(message))) << body;
  }
}

}  // namespace
}  // namespace hlod::eval
