// How arrays, donations and feeds cross a program's boundary.
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/passes/core.h"
#include "support/diagnostic.h"
#include "tests/compiler/passes/lowering.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

TEST(EntryTest, ArraysArriveAndLeaveInTheirLayouts) {
  ASSERT_OK_AND_ASSIGN(
      const Lowered lowered,
      Lower("t = (token[], (s32[2,3]{0,1})) parameter(0)"
            "  i = get-tuple-element(t), index=1  x = get-tuple-element(i), index=0"
            "  y = s32[2,3]{1,0} copy(x)  r = (s32[2,3], s32[2,3]) tuple(y, y)",
            {.result_layouts = {{1, {0, 1}}}}));
  EXPECT_EQ(lowered.plan.result_shape(), "(s32[2,3], s32[2,3])");
  EXPECT_THAT(lowered.plan.results(1).array().minor_to_major(), testing::ElementsAre(0, 1));
  EXPECT_THAT(eval::Evaluate(lowered.module, {LiteralOrDie("s32[3,2] {{1, 4}, {2, 5}, {3, 6}}")}),
              IsOkAndHolds(LiteralOrDie(
                  "(s32[2,3] {{1, 2, 3}, {4, 5, 6}}, s32[3,2] {{1, 4}, {2, 5}, {3, 6}})")));
}

TEST(EntryTest, ADynamicArrayTakesTwoSlots) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered,
                       Lower("x = s32[<=4] parameter(0)  y = s32[] parameter(1)"
                             "  n = s32[<=4] negate(x)  r = (s32[<=4], s32[]) tuple(n, y)"));
  EXPECT_EQ(lowered.plan.parameters(1).slot(), 2);
  EXPECT_EQ(lowered.plan.results(1).slot(), 2);
  EXPECT_THAT(lowered.plan.results(0).dynamic_dims(), testing::ElementsAre(0));
  EXPECT_EQ(ToString(lowered.module.result_shape), "(s32[4], s32[1], s32[])");
}

TEST(EntryTest, DonorsPreferResultsOfTheirOwnShape) {
  ASSERT_OK_AND_ASSIGN(
      const Lowered lowered,
      Lower(
          R"(HloModule m, input_output_alias={ {3}: (3, {}, may-alias) }, buffer_donor={ (0, {}), (1, {}), (2, {}) }
      ENTRY e {
        a = u32[4] parameter(0)  b = f32[4] parameter(1)  c = f32[9] parameter(2)
        d = f32[4] parameter(3)  i = s32[4] convert(a)  h = f16[4] convert(b)
        ROOT t = tuple(b, i, h, d)
      })"));
  EXPECT_EQ(lowered.module.donations, (std::vector<Donation>{{0, 1}, {1, 0}, {3, 3}}));
  EXPECT_EQ(lowered.plan.results(0).donor_slot(), 1);
  EXPECT_FALSE(lowered.plan.results(2).has_donor_slot());
}

TEST(EntryTest, FeedsCarryPhysicalArrays) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(R"(
      order = token[] after-all()  in = (s32[2,3]{0,1}, token[]) infeed(order), infeed_config="q"
      x = get-tuple-element(in), index=0  next = get-tuple-element(in), index=1
      out = token[] outfeed(x, next), outfeed_shape=s32[2,3]{1,0}
      last = token[] outfeed(x, out), outfeed_shape=s32[2,3]{0,1})"));
  const Instruction& infeed = *FindAll(lowered.module, Opcode::kInfeed)[0];
  EXPECT_EQ(ToString(infeed.shape), "((s32[3,2]), token[])");
  EXPECT_EQ(infeed.attributes.bytes(Attr::kFeedConfig), "q");
  EXPECT_EQ(infeed.attributes.shapes(Attr::kOperandLayouts)[0], ShapeOrDie("(s32[2,3]{0,1})"));
  EXPECT_EQ(Sketch(*FindAll(lowered.module, Opcode::kOutfeed)[0]),
            "outfeed(tuple(transpose(infeed(after-all).0.0)), after-all)");
  const Instruction& last = *FindAll(lowered.module, Opcode::kOutfeed)[1];
  EXPECT_EQ(Sketch(*last.operands[0]), "tuple(infeed(after-all).0.0)");
  EXPECT_EQ(last.attributes.shapes(Attr::kOperandLayouts)[0], ShapeOrDie("(s32[2,3]{0,1})"));
}

TEST(EntryTest, WhatPassesMakeKeepsItsSource) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered,
                       Lower("x = f32[2,3] parameter(0)  bytes = u8[2,3,4] bitcast-convert(x)"));
  const Instruction& shift = *FindAll(lowered.module, Opcode::kShiftRightLogical)[0];
  EXPECT_EQ(shift.name(), "bytes");
  EXPECT_EQ(shift.origin, 1);
}

TEST(RefusalsTest, NameTheCause) {
  constexpr std::string_view kMatrix = "x = f32[2,3] parameter(0)";
  const struct {
    std::string_view hlo;
    ModuleConfig config;
    StatusCode code;
    std::string_view message;
  } kCases[] = {
      {kMatrix,
       {.parameter_layouts = {{0, {0, 0}}}},
       StatusCode::kInvalidArgument,
       "layout {0,0} does not fit parameter 0, which is f32[2,3]"},
      {kMatrix,
       {.result_layouts = {{1, {0, 1}}}},
       StatusCode::kInvalidArgument,
       "a layout is given for result 1, but the module has 1 result arrays"},
      {"x = f32[2,3]{1,0:T(8,128)} parameter(0)",
       {},
       StatusCode::kUnimplemented,
       "parameter 0 has the unsupported layout f32[2,3]{1,0:T(8,128)}"},
      {R"(c = f32[] custom-call(), custom_call_target="mine")",
       {},
       StatusCode::kUnimplemented,
       "in `c`: the custom call `mine` needs code from outside the module"},
      {R"(x = f32[3] parameter(0)
          c = (f32[3], f32[3]) custom-call(x, x, x, x), custom_call_target="cu_threefry2x32_ffi")",
       {},
       StatusCode::kInvalidArgument,
       "in `c`: ThreeFry takes four u32 arrays of equal dimensions"},
      {R"(c = f32[3] custom-call(), custom_call_target="__cublas$gemm")",
       {},
       StatusCode::kInvalidArgument,
       "in `c`: `__cublas$gemm` takes two arrays or more, and gives one or more"},
      {"x = f32[] parameter(0)  t = token[] after-all()"
       "  s = (f32[], u32[], token[]) send(x, t), channel_id=1  d = token[] send-done(s), "
       "channel_id=1",
       {},
       StatusCode::kUnimplemented,
       "in `s`: `send` is not supported"},
  };
  for (const auto& [hlo, config, code, message] : kCases) {
    EXPECT_THAT(Lower(hlo, config), StatusIs(code, std::string(message))) << hlo;
  }
}

TEST(EntryTest, TokensHaveTheirPlacesAndAHandledCallIsOfTheCore) {
  ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(R"(
    x = f32[2] parameter(0)  t = token[] parameter(1)
    c = (token[], f32[2], token[]) custom-call(t, x), custom_call_target="mine",
        output_to_operand_aliasing={{1}: (1, {})})",
                                                    {.handlers = {"mine"}}));
  EXPECT_THAT(lowered.plan.parameter_tokens(), testing::ElementsAre(1));
  EXPECT_THAT(lowered.plan.result_tokens(), testing::ElementsAre(0, 2));
}

TEST(EntryTest, SaysWhatToDoAboutAPallasKernel) {
  const Status status =
      Lower(R"(c = f32[] custom-call(), custom_call_target="mosaic_gpu_v2")").status();
  EXPECT_THAT(Message(status), testing::HasSubstr("`mosaic_gpu_v2`"));
  EXPECT_THAT(HintOf(status), testing::HasSubstr("it is a Pallas kernel"));
}

TEST(VerifyCoreTest, AComplexArrayIsConvertedOnlyToCopyIt) {
  const auto verify = [](std::string_view type) {
    return VerifyCore(ParseOrDie(fmt::format(
        "x = c64[2] parameter(0)  y = {0}[2] convert(x)  t = ({0}[2]) tuple(y)", type)));
  };
  EXPECT_OK(verify("c64"));
  EXPECT_THAT(verify("c128"), StatusIs(StatusCode::kInternal,
                                       "in `y`: the core requires that arithmetic is not complex"));
}

TEST(VerifyCoreTest, NamesTheRuleThatIsBroken) {
  const struct {
    std::string_view instruction, rule;
  } kCases[] = {
      {"copy(x)", "no `copy` is left"},
      {"f32[2,2]{0,1} negate(x)", "shapes are static and row-major"},
      {"dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
       "a dot is [B,M,K] x [B,K,N], or x [B,G,K,N] for groups of rows"},
      {"f32[2,2] broadcast(x), dimensions={1,0}", "a broadcast has ascending dimensions"},
  };
  for (const auto& [instruction, rule] : kCases) {
    EXPECT_THAT(
        VerifyCore(ParseOrDie(fmt::format(
            "x = f32[2,2] parameter(0)  y = {}  t = (f32[2,2]) tuple(y)", instruction))),
        StatusIs(StatusCode::kInternal, fmt::format("in `y`: the core requires that {}", rule)));
  }
}

}  // namespace
}  // namespace hlod::passes
