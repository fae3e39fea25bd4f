// Control flow, effects, limits and the constant service.
#include <string>

#include "compiler/eval/constant_service.h"
#include "compiler/hlo/builder.h"
#include "tests/compiler/eval/evaluation.h"

namespace hlod::eval {
namespace {

using testing::HasSubstr;

constexpr std::string_view kCallees = R"(
add { a = s32[] parameter(0)  b = s32[] parameter(1)  r = add(a, b) }
negate { a = s32[] parameter(0)  r = negate(a) }
twice { a = s32[] parameter(0)  r = add(a, a) }
always { a = s32[] parameter(0)  r = pred[] constant(true) }
running { x = s32[] parameter(0)  c = s32[] parameter(1)  s = add(x, c)  r = tuple(c, s) }
below {
  s = (s32[], s32[100000]) parameter(0)  i = get-tuple-element(s), index=0
  n = s32[] constant(1000)  r = compare(i, n), direction=LT
}
fill {
  s = (s32[], s32[100000]) parameter(0)  x = get-tuple-element(s), index=1
  i = get-tuple-element(s), index=0  v = s32[1] reshape(i)  y = dynamic-update-slice(x, v, i)
  one = s32[] constant(1)  j = add(i, one)  r = tuple(j, y)
})";

TEST(EvaluatorTest, ControlFlow) {
  ExpectValues(
      {
          {"an index out of range takes the last branch", R"(i = s32[] constant(-3)
            r = conditional(i, i, i), branch_computations={negate, twice})",
           "s32[] -6"},
          {"true takes the first", R"(p = pred[] constant(true)  i = s32[] constant(3)
            r = conditional(p, i, i), true_computation=negate, false_computation=twice)",
           "s32[] -3"},
          {"call, fusion and barrier", R"(i = s32[] constant(3)  a = call(i), to_apply=twice
            b = s32[] fusion(a), kind=kLoop, calls=negate  r = opt-barrier(b))",
           "s32[] -6"},
          {"asynchronous pairs", R"(i = s32[] constant(3)
            s = ((s32[]), s32[], u32[]) async-start(i), calls=twice  d = s32[] async-done(s)
            c = (s32[], s32[], u32[]) copy-start(d)  r = s32[] copy-done(c))",
           "s32[] 6"},
          {"scan", R"(x = s32[3] constant({1,2,4})  z = s32[] constant(0)
            r = (s32[3], s32[]) scan(x, z), dimensions={0}, num_carries=1, is_reverse=true, to_apply=running)",
           "(s32[3] {6,4,0}, s32[] 7)"},
          {"one replica", R"(x = s32[1] constant({3})  a = all-reduce(x), to_apply=add
            g = s32[1] all-gather(a), dimensions={0}  p = collective-permute(x), source_target_pairs={}
            i = u32[] replica-id()  r = tuple(g, p, i))",
           "(s32[1] {3}, s32[1] {0}, u32[] 0)"},
          {"custom calls without outside code", R"(x = f32[2] constant({1,2})
            s = f32[2] custom-call(x), custom_call_target="Sharding"
            r = f32[2] negate(s))",
           "f32[2] {-1, -2}"},
          {"an rng that the result does not use", R"(z = f32[] constant(0)
            n = f32[] rng(z, z), distribution=rng_normal  t = tuple(n, z)  r = get-tuple-element(t), index=1)",
           "f32[] 0"},
      },
      kCallees);
}

TEST(EvaluatorTest, LoopStateIsUpdatedInPlace) {
  const Module module =
      ModuleOf(R"(z = s32[] constant(0)  x = s32[100000] broadcast(z), dimensions={}
    s = tuple(z, x)  w = while(s), condition=below, body=fill  y = get-tuple-element(w), index=1
    r = slice(y), slice={[998:1001]})",
               kCallees);
  EXPECT_THAT(Evaluate(module, {}, {.bytes = 500000, .work = 200000}),
              IsOkAndHolds(LiteralOrDie("s32[3] {998,999,0}")));
}

TEST(EvaluatorTest, ALongChainNeedsNeitherStackNorItsDeadValues) {
  Module module = ModuleOf("x = s32[100] iota(), iota_dimension=0");
  const Literal want = *Evaluate(module);
  Builder builder(module, *module.entry);
  for (int i = 0; i < 100000; ++i) module.entry->root = builder.Reverse(module.entry->root, {0});
  EXPECT_THAT(Evaluate(module, {}, {.bytes = 800}), IsOkAndHolds(want));
}

TEST(EvaluatorTest, CallsNestAThousandDeep) {
  std::string callees = "f0 { x = s32[] parameter(0) }\n";
  for (int i = 1; i < 999; ++i) {
    callees +=
        fmt::format("f{} {{ x = s32[] parameter(0)  r = call(x), to_apply=f{} }}\n", i, i - 1);
  }
  ExpectValues({{"identity", "x = s32[] constant(4)  r = call(x), to_apply=f998", "s32[] 4"}},
               callees);
}

TEST(EvaluatorTest, EachLimitIsNamed) {
  const std::string_view forever =
      "i = s32[] constant(1)  r = while(i), condition=always, body=negate";
  const struct {
    std::string_view body;
    EvalLimits limits;
    std::string_view message;
  } cases[] = {
      {"r = f32[1000000,1000000] iota(), iota_dimension=0",
       {},
       "in `r`: the evaluation needs 4000000000000 bytes, above its memory limit of 4294967296"},
      {forever, {.seconds = 0.01}, "the evaluation exceeds its time limit of 0.01 s"},
      {forever, EvalLimits::OfWork(1000),
       "the evaluation exceeds its work limit of 1000 operations"},
      {R"(x = s32[1] constant({1})  z = s32[] constant(0)
          r = reduce-window(x, z), window={size=1000000000000001 pad=500000000000000_500000000000000},
              to_apply=add)",
       {},
       "in `r`: the evaluation exceeds its time limit of 60 s"},
  };
  for (const auto& [body, limits, message] : cases) {
    EXPECT_THAT(Evaluate(ModuleOf(body, kCallees), {}, limits),
                StatusIs(StatusCode::kResourceExhausted, HasSubstr(std::string(message))));
  }
}

TEST(EvaluatorTest, OneInstruction) {
  const Module module = ModuleOf("x = s32[] parameter(0)  i = u32[] replica-id()  r = negate(x)");
  EXPECT_THAT(EvaluateInstruction(*module.entry->root, {LiteralOrDie("s32[] 2")}),
              IsOkAndHolds(LiteralOrDie("s32[] -2")));
  EXPECT_THAT(EvaluateInstruction(*module.entry->root, {LiteralOrDie("f32[] 2")}),
              StatusIs(StatusCode::kInvalidArgument, "argument 0 is f32[], but `x` is s32[]"));
  EXPECT_THAT(EvaluateInstruction(*module.entry->instructions[1], {}),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("another replica")));
}

TEST(ConstantServiceTest, RefusesWhatIsNotAConstant) {
  const struct {
    std::string_view body;
    std::string_view message;
    ConstantRequest request = {};
  } cases[] = {
      {"x = s32[] parameter(0)", "in `x`: a computation with parameters is not a constant"},
      {"x = s32[] parameter(0)",
       "the parameters hold 1 arrays, but 0 were given",
       {.inputs = std::vector<Literal>()}},
      {"x = s32[<=1] parameter(0)",
       "input 0 is s32[2], but the module takes s32[<=1]",
       {.inputs = std::vector{LiteralOrDie("s32[2] {1,2}")}}},
      {"x = s32[1] constant({1})",
       "the output layout {0,1} does not fit the result, s32[1]",
       {.output_layout = Dims{0, 1}}},
      {"z = f32[] constant(0)  n = f32[] rng(z, z), distribution=rng_normal  r = negate(n)",
       "in `n`: the result is not a constant: it depends on random numbers from `rng`"},
      {"t = token[] after-all()  i = (f32[], token[]) infeed(t)  r = get-tuple-element(i), index=0",
       "in `i`: the result is not a constant: it depends on data from an infeed"},
      {"x = s32[] constant(1)  a = all-reduce(x), replica_groups={{0,1}}, to_apply=add",
       "in `a`: the result is not a constant: it depends on another replica"},
      {"x = s32[] constant(1)  a = (s32[], s32[]) all-to-all(x, x), replica_groups={}",
       "in `a`: the result is not a constant: it depends on another replica"},
      {"x = s32[20] constant({...})", "in `x`: the dump left out the data of this constant"},
  };
  for (const auto& [body, message, request] : cases) {
    EXPECT_THAT(ComputeConstant(ModuleOf(body, kCallees), request).status(),
                StatusIs(StatusCode::kInvalidArgument, std::string(message)));
  }
}

TEST(ConstantServiceTest, RefusesWhatItCannotRun) {
  EXPECT_THAT(ComputeConstant(Module()).status(),
              StatusIs(StatusCode::kInvalidArgument, "the request holds no computation"));
  Module bare = ModuleOf("x = s32[] constant(1)");
  bare.has_program_shape = false;
  EXPECT_THAT(ComputeConstant(std::move(bare)).status(),
              StatusIs(StatusCode::kInvalidArgument, "the module has no program shape"));
  EXPECT_THAT(
      ComputeConstant(ModuleOf(R"(r = f32[] custom-call(), custom_call_target="mine")")).status(),
      StatusIs(StatusCode::kUnimplemented,
               "in `r`: the custom call `mine` needs code that hlod does not have"));
}

TEST(ConstantServiceTest, CropsDynamicResultsAndLaysThemOut) {
  ASSERT_OK_AND_ASSIGN(
      const ConstantResult result,
      ComputeConstant(ModuleOf("x = s32[2,<=4] parameter(0)  r = s32[2,<=4] negate(x)"),
                      {.inputs = std::vector{LiteralOrDie("s32[2,1] {{1},{2}}")},
                       .output_layout = Dims{0, 1}}));
  EXPECT_EQ(result.value, LiteralOrDie("s32[2,1] {{-1},{-2}}"));
  EXPECT_EQ(result.shape, ShapeOrDie("s32[2,1]{0,1}"));
}

TEST(ConstantServiceTest, TheTailOfADynamicArrayDoesNotCount) {
  ASSERT_OK_AND_ASSIGN(const ConstantResult result, ComputeConstant(ModuleOf(R"(
    x = s32[4] constant({1,2,4,8})  n = s32[] constant(3)  z = s32[] constant(0)
    d = s32[<=4] set-dimension-size(x, n), dimensions={0}
    s = reduce(d, z), dimensions={0}, to_apply=add  r = tuple(d, s))",
                                                                             kCallees)));
  EXPECT_EQ(result.value, LiteralOrDie("(s32[3] {1,2,4}, s32[] 7)"));
}

}  // namespace
}  // namespace hlod::eval
