// What HLO can say in a second way means what the first way does.
#include <gtest/gtest.h>

#include "compiler/eval/constant_service.h"
#include "tests/compiler/formats/reading.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using testing::HasSubstr;

StatusOr<Literal> Compute(std::string_view root) {
  ASSIGN_OR_RETURN(Module module, Read(fmt::format(R"(
      sum_in_tuple {{ a = s32[] parameter(0)  b = s32[] parameter(1)  s = add(a, b)  t = tuple(s) }}
      add_rows {{ a = s32[3] parameter(0)  b = s32[3] parameter(1)  s = add(a, b) }}
      negate_row {{ a = s32[3] parameter(0)  n = negate(a) }}
      ENTRY main {{
        x = s32[2,3] constant({{{{1, 2, 3}}, {{4, 5, 6}}}})
        row = s32[3] constant({{10, 20, 30}})
        zero = s32[] constant(0)
        {}
      }})",
                                                   root)));
  ASSIGN_OR_RETURN(eval::ConstantResult result, eval::ComputeConstant(std::move(module)));
  return std::move(result.value);
}

TEST(RespellTest, IndexVectorsBecomeScalars) {
  EXPECT_THAT(ReadKey(R"(
      x = f32[4,4] parameter(0)  u = f32[1,2] parameter(1)  v = s32[2] parameter(2)
      r = f32[4,4] dynamic-update-slice(x, u, v))"),
              IsOkAndHolds(KeyOf(ParseOrDie(R"(
      x = f32[4,4] parameter(0)  u = f32[1,2] parameter(1)  v = s32[2] parameter(2)
      a = s32[1] slice(v), slice={[0:1]}  i = s32[] reshape(a)
      b = s32[1] slice(v), slice={[1:2]}  j = s32[] reshape(b)
      r = f32[4,4] dynamic-update-slice(x, u, i, j))"))));
}

TEST(RespellTest, OldCustomCallsGetTodaysNames) {
  const auto call = [](std::string_view target) {
    return fmt::format(
        R"(x = f32[2] parameter(0)  r = f32[2] custom-call(x), custom_call_target="{}")", target);
  };
  for (const auto& [old_target, target] :
       {std::pair{"ProductOfElementaryHouseholderReflectors", "cusolver_orgqr_ffi"},
        {"Qr", "cusolver_geqrf_ffi"},
        {"cu_threefry2x32", "cu_threefry2x32_ffi"},
        {"cuda_threefry2x32", "cu_threefry2x32_ffi"},
        {"cublas_getrf_batched", "cusolver_getrf_ffi"}}) {
    EXPECT_THAT(ReadKey(call(old_target)), IsOkAndHolds(KeyOf(ParseOrDie(call(target)))));
  }
}

TEST(RespellTest, KeepsTheMeaning) {
  const struct {
    std::string_view root, want;
  } kCases[] = {
      {"r = s32[2,3] shuffle(x), dimensions={1,0}, mode=rotate, shifts={-4,1}",
       "s32[2,3] {{6, 4, 5}, {3, 1, 2}}"},
      {"r = s32[2,3] shuffle(x), dimensions={1}, mode=rotate, shifts={3}",
       "s32[2,3] {{1, 2, 3}, {4, 5, 6}}"},
      {R"(a = bf16[4] constant({-0, inf, -nan, 1})  b = bf16[4] constant({0, -nan, nan, 2})
          r = pred[4] compare(a, b), direction=LT, order=WEAK)",
       "pred[4] {0, 1, 0, 1}"},
      {"p = pred[2,2] constant({{1, 0}, {1, 1}})  r = s16[2] bitcast-convert(p)",
       "s16[2] {1, 257}"},
      {"p = pred[8] constant({1, 0, 0, 0, 0, 0, 0, 1})  r = u8[] bitcast-convert(p)", "u8[] 129"},
      {"w = u16[] constant(256)  r = pred[2] bitcast-convert(w)", "pred[2] {0, 1}"},
      {"w = u4[] constant(6)  r = pred[4] bitcast-convert(w)", "pred[4] {0, 1, 1, 0}"},
      {"r = (s32[2]) reduce(x, zero), dimensions={1}, to_apply=sum_in_tuple", "(s32[2] {6, 15})"},
      {"r = s32[1,3] reduce-window(x, zero), window={size=2x1}, to_apply=sum_in_tuple",
       "s32[1,3] {{5, 7, 9}}"},
      {R"(r = s32[2,3] scatter(x, zero, row), update_window_dims={0}, inserted_window_dims={0},
          scatter_dims_to_operand_dims={0}, index_vector_dim=0, to_apply=sum_in_tuple)",
       "s32[2,3] {{11, 22, 33}, {4, 5, 6}}"},
      {"r = s32[3] scan(x, row), dimensions={0}, num_carries=1, to_apply=add_rows",
       "s32[3] {15, 27, 39}"},
      {"r = s32[2,3] scan(x), dimensions={0}, num_carries=0, to_apply=negate_row",
       "s32[2,3] {{-1, -2, -3}, {-4, -5, -6}}"},
      {R"(a = f32[4] constant({3, 9, 1, 9})
          r = (f32[2], s32[2]) custom-call(a), custom_call_target="TopK")",
       "(f32[2] {9, 9}, s32[2] {1, 3})"},
      {R"(a = f32[2,2] constant({{1, 2}, {2, 2}})
          r = (f32[2,2], s32[2], s32[], s8[3]) custom-call(a), custom_call_target="cusolver_getrf")",
       "(f32[2,2] {{2, 2}, {0.5, 1}}, s32[2] {2, 2}, s32[] 0, s8[3] {0, 0, 0})"},
  };
  for (const auto& [root, want] : kCases) {
    EXPECT_THAT(Compute(root), IsOkAndHolds(LiteralOrDie(want))) << root;
  }
}

TEST(RespellTest, AnAccurateFunctionIsRoundedFromDoublePrecision) {
  const std::string key = KeyOf(ParseOrDie(
      "x = f32[4] parameter(0)  w = f64[4] convert(x)  t = tanh(w)  r = f32[4] convert(t)"));
  const auto key_with = [](std::string_view accuracy) {
    return ReadKey(
        fmt::format("x = f32[4] parameter(0)  r = f32[4] tanh(x), result_accuracy={}", accuracy));
  };
  EXPECT_THAT(key_with("{mode=highest}"), IsOkAndHolds(key));
  EXPECT_THAT(key_with("{tolerance={atol=0,rtol=0,ulps=1}}"), IsOkAndHolds(key));
  EXPECT_THAT(key_with("{tolerance={atol=1e-6}}"), IsOkAndHolds(key));
  EXPECT_THAT(key_with("{mode=default}"),
              IsOkAndHolds(KeyOf(ParseOrDie("x = f32[4] parameter(0)  r = tanh(x)"))));
  EXPECT_THAT(key_with("{tolerance={atol=1e-9,rtol=1e-9}}"),
              StatusIs(StatusCode::kUnimplemented, HasSubstr("cannot be held to this")));
}

TEST(RespellTest, StillChecksTheDeclaredShape) {
  for (const std::string_view root :
       {"r = s32[3,2] shuffle(x), dimensions={0}, mode=rotate, shifts={1}",
        "r = s32[2,3] shuffle(x), dimensions={2}, mode=rotate, shifts={1}",
        "r = s32[2,3] shuffle(x), dimensions={0}, mode=rotate", "r = pred[2,3] bitcast-convert(x)",
        "r = (s32[3]) reduce(x, zero), dimensions={1}, to_apply=sum_in_tuple",
        R"(r = s32[2] custom-call(row), custom_call_target="TopK")",
        R"(r = (s32[4], s32[4]) custom-call(row), custom_call_target="TopK")",
        "r = s32[2] scan(x, row), dimensions={0}, num_carries=1, to_apply=add_rows"}) {
    EXPECT_EQ(Compute(root).status().code(), StatusCode::kInvalidArgument) << root;
  }
}

TEST(RespellTest, WhatIsValidButUnsupportedIsUnimplemented) {
  for (const std::string_view root :
       {"r = s32[2,3] shuffle(x), dimensions={0}, mode=permute",
        "r = s32[2,2] dot-general(x, x, row), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
        "r = s32[2,3] convolution(x, x, row), sparsity_config={lhs={sparsity=1x4}}",
        R"(r = b(s32[3]) custom-call(row), custom_call_target="Pin")"}) {
    EXPECT_EQ(Compute(root).status().code(), StatusCode::kUnimplemented) << root;
  }
}

}  // namespace
}  // namespace hlod::formats
