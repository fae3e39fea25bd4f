// Each row names the steps that a loop has to become, and the result is held against the evaluator.
// The emulator's checks for races stand behind the proof that rows are independent.
#include <gmock/gmock.h>

#include "compiler/hlo/canonical.h"
#include "compiler/passes/pipeline.h"
#include "compiler/rewrite/trip_count.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::HasSubstr;
using testing::Not;

// A loop over a counter `i` and the arrays `a` and `b`, which are the module's parameters.
struct Row {
  std::string_view why;
  std::string_view steps;
  std::string_view a;
  std::string_view b;
  std::string_view body;  // It defines `c` and `d`, the next values of `a` and `b`.
  std::string_view condition = "go = pred[] compare(i, s32[] constant(6)), direction=LT";
  std::string_view callees;
};

Module ModuleOf(const Row& row) {
  const std::string state = fmt::format(R"(
    s = (s32[], {}, {}) parameter(0)
    i = get-tuple-element(s), index=0  a = get-tuple-element(s), index=1
    b = get-tuple-element(s), index=2
    zero = f32[] constant(0)  origin = s32[] constant(0))",
                                        row.a, row.b);
  return ParseOrDie(fmt::format(R"(HloModule m
    add {{ x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT r = add(x, y) }}
    max {{ x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT r = maximum(x, y) }}
    {0}
    condition {{ {1}  {2} }}
    body {{ {1}  {3}  j = add(i, s32[] constant(1))  ROOT t = tuple(j, c, d) }}
    ENTRY main {{
      a = {4} parameter(0)  b = {5} parameter(1)  s = tuple(s32[] constant(0), a, b)
      w = (s32[], {4}, {5}) while(s), condition=condition, body=body
      c = get-tuple-element(w), index=1  d = get-tuple-element(w), index=2
      ROOT t = tuple(c, d)
    }})",
                                row.callees, state, row.condition, row.body, row.a, row.b));
}

std::string StepsOf(const Compiled& compiled) {
  std::string text;
  for (const std::string& kind : StepKinds(compiled.plan)) text += (text.empty() ? "" : " ") + kind;
  return text;
}

// The steps are those on the tiny GPU. A real one divides the same work differently.
void Check(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    SCOPED_TRACE(row.why);
    const Module module = ModuleOf(row);
    ASSERT_OK_AND_ASSIGN(const Compiled tiny, Compile(module, {.target = TinyGpu()}));
    EXPECT_EQ(StepsOf(tiny), row.steps);
    EXPECT_TRUE(Agrees(module, tiny, SmallArguments(module)));
    ASSERT_OK_AND_ASSIGN(const Compiled real, Compile(module, {.assemble = false}));
    EXPECT_TRUE(Agrees(module, real, SmallArguments(module)));
  }
}

TEST(LoopsTest, IndependentRowsAreOneKernel) {
  Check({
      {"elements", "resident_loop", "f32[1003]", "f32[1003]", "c = add(a, b)  d = subtract(a, b)"},
      {"a swap of bytes", "resident_loop", "s8[70]", "s8[70]", "c = copy(b)  d = add(a, a)"},
      {"rows of three", "resident_loop", "f32[500,3]", "f32[500,3]", R"(
        p = slice(a), slice={[0:500], [1:3]}  q = slice(b), slice={[0:500], [0:1]}
        c = concatenate(p, q), dimensions={1}  d = add(a, b))"},
      {"columns of three", "resident_loop", "f32[3,500]", "f32[3,500]",
       "r = reverse(a), dimensions={0}  c = add(r, b)  d = negate(r)"},
      {"neighbours in a row", "resident_loop", "f32[30,70]", "f32[30,70]",
       "p = pad(a, zero), padding=0_0x1_-1  c = add(p, b)  d = reverse(b), dimensions={1}"},
      {"reductions along both sides of a matrix", "resident_loop", "f32[6,40,33]", "f32[6,33]", R"(
        wide = f32[6,40,33] broadcast(b), dimensions={0,2}  sum = add(a, wide)
        top = reduce(sum, zero), dimensions={2}, to_apply=max
        tall = f32[6,40,33] broadcast(top), dimensions={0,1}  c = subtract(sum, tall)
        d = reduce(c, zero), dimensions={1}, to_apply=max)"},
      {"rows that warps share", "resident_loop", "f32[4,700]", "f32[4]", R"(
        d = reduce(a, zero), dimensions={1}, to_apply=max
        wide = f32[4,700] broadcast(b), dimensions={0}  c = subtract(a, wide))"},
      {"a stack that is read and written by the counter", "resident_loop", "f32[1,300]",
       "f32[6,300]", R"(
        x = dynamic-slice(b, i, origin), dynamic_slice_sizes={1,300}
        c = add(a, x)  d = dynamic-update-slice(b, c, i, origin))"},
      {"a small product", "resident_loop copy", "s32[10,24]", "s32[24,24]",
       "c = dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}  d = copy(b)"},
      {"one row that fits a block", "resident_loop", "f32[20,20]", "f32[20,20]",
       "r = transpose(a), dimensions={1,0}  c = add(r, b)  d = reverse(a), dimensions={0,1}"},
  });
}

TEST(LoopsTest, ControlFlowInside) {
  Check({
      {.why = "a nested loop",
       .steps = "resident_loop",
       .a = "f32[40,20]",
       .b = "f32[40,20]",
       .body = R"(
         u = tuple(origin, a)  w = (s32[], f32[40,20]) while(u), condition=thrice, body=turn
         e = get-tuple-element(w), index=1  c = add(e, b)  d = negate(a))",
       .callees = R"(
         thrice { s = (s32[], f32[40,20]) parameter(0)  k = get-tuple-element(s), index=0
                  ROOT go = compare(k, s32[] constant(3)), direction=LT }
         turn { s = (s32[], f32[40,20]) parameter(0)  k = get-tuple-element(s), index=0
                x = get-tuple-element(s), index=1  y = reverse(x), dimensions={1}
                l = add(k, s32[] constant(1))  ROOT t = tuple(l, y) })"},
      {.why = "a branch on the counter",
       .steps = "resident_loop",
       .a = "f32[40,20]",
       .b = "f32[40,20]",
       .body = "c = f32[40,20] conditional(i, a, b, a), branch_computations={flip, twice, negated}"
               "  d = add(a, b)",
       .callees = R"(
         flip { x = f32[40,20] parameter(0)  ROOT y = reverse(x), dimensions={1} }
         twice { x = f32[40,20] parameter(0)  ROOT y = add(x, x) }
         negated { x = f32[40,20] parameter(0)  ROOT y = negate(x) })"},
      {.why = "a branch that updates one row of a stack, which is copied once, not being donated",
       .steps = "copy resident_loop",
       .a = "f32[1,300]",
       .b = "f32[6,300]",
       .body = R"(
         u = tuple(b, a, i)  odd = and(i, s32[] constant(1))  c = add(a, a)
         r = (f32[6,300]) conditional(odd, u, u), branch_computations={keep, put}
         d = get-tuple-element(r), index=0)",
       .callees = R"(
         keep { u = (f32[6,300], f32[1,300], s32[]) parameter(0)
                x = get-tuple-element(u), index=0  ROOT t = tuple(x) }
         put { u = (f32[6,300], f32[1,300], s32[]) parameter(0)  x = get-tuple-element(u), index=0
               v = get-tuple-element(u), index=1  k = get-tuple-element(u), index=2
               y = dynamic-update-slice(x, v, k, s32[] constant(0))  ROOT t = tuple(y) })"},
  });
}

TEST(LoopsTest, CountsThatDependOnTheData) {
  Check({
      {"one row", "rows resident_loop", "f32[50]", "f32[50]",
       "e = abs(b)  c = add(a, e)  d = reverse(b), dimensions={0}",
       "m = reduce(a, zero), dimensions={0}, to_apply=add"
       "  go = compare(m, f32[] constant(500)), direction=LT"},
  });
}

// As vmap makes it, with `update` for the rows that go on.
Module EachRowUntilLarge(std::string_view update) {
  constexpr std::string_view kFlags = R"(
    s = (f32[3000,40]) parameter(0)  x = get-tuple-element(s), index=0
    sum = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=add
    limit = f32[3000] broadcast(f32[] constant(90)), dimensions={}
    flags = compare(sum, limit), direction=LT)";
  return ParseOrDie(fmt::format(R"(HloModule m
    add {{ x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT r = add(x, y) }}
    or {{ x = pred[] parameter(0)  y = pred[] parameter(1)  ROOT r = or(x, y) }}
    any {{ {0}  ROOT go = reduce(flags, pred[] constant(false)), dimensions={{0}}, to_apply=or }}
    body {{
      {0}  wide = pred[3000,40] broadcast(flags), dimensions={{0}}
      one = f32[3000,40] broadcast(f32[] constant(1)), dimensions={{}}
      {1}  ROOT t = tuple(next)
    }}
    ENTRY main {{
      x = f32[3000,40] parameter(0)  s = tuple(x)
      ROOT w = (f32[3000,40]) while(s), condition=any, body=body
    }})",
                                kFlags, update));
}

TEST(LoopsTest, RowsStopByThemselvesOnlyIfTheyWouldStayAsTheyAre) {
  const struct {
    std::string_view update;
    bool is_one_kernel;
  } kCases[] = {
      {"y = add(x, one)  next = select(wide, y, x)", true},
      {"next = add(x, one)", false},
      {"y = add(x, one)  z = abs(x)  next = select(wide, y, z)", false},
      {"r = reverse(x), dimensions={0}  m = maximum(r, x)  y = add(m, one)"
       "  next = select(wide, y, x)",
       false},
  };
  for (const auto& [update, is_one_kernel] : kCases) {
    SCOPED_TRACE(update);
    const Module module = EachRowUntilLarge(update);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
    EXPECT_EQ(StepsOf(compiled).find("while") == std::string::npos, is_one_kernel);
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

TEST(LoopsTest, RowsThatTouchOthersStayLaunches) {
  constexpr std::string_view kBodies[] = {
      "c = reverse(a), dimensions={0,1}",
      "c = transpose(a), dimensions={1,0}",
      "p = pad(a, zero), padding=1_-1x1_-1  c = add(p, a)",
      "f = f32[90000] reshape(a)  p = pad(f, zero), padding=1_-1  c = f32[300,300] reshape(p)",
      R"(m = reduce(a, zero), dimensions={0,1}, to_apply=max
         w = f32[300,300] broadcast(m), dimensions={}  c = subtract(a, w))",
      R"(x = dynamic-slice(a, i, i), dynamic_slice_sizes={1,1}  m = f32[] reshape(x)
         w = f32[300,300] broadcast(m), dimensions={}  c = subtract(a, w))",
  };
  for (const std::string_view body : kBodies) {
    SCOPED_TRACE(body);
    const std::string whole = fmt::format("{}  d = copy(b)", body);
    const Module module = ModuleOf({.a = "f32[300,300]", .b = "f32[]", .body = whole});
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
    EXPECT_THAT(StepsOf(compiled), Not(HasSubstr("resident_loop")));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

// The dots and the loops of the core, callees first.
std::string Outline(const Module& module) {
  Module core = Canonicalize(module);
  launch::Plan plan;
  EXPECT_OK(passes::LowerToCore(core, {}, TinyGpu(), plan));
  std::string text;
  for (const auto& computation : core.computations) {
    for (const auto& x : computation->instructions) {
      if (x->opcode == Opcode::kWhile) text += fmt::format("for {}; ", *TripCount(*x));
      if (x->opcode != Opcode::kDot) continue;
      text += fmt::format("{}x{}x{}; ", x->dims()[1], x->operands[0]->dims()[2], x->dims()[2]);
    }
  }
  return text;
}

// An RNN's steps, and a running total of products as in its gradient.
TEST(LoopsTest, ProductsLeaveTheLoopInStretchesThatFit) {
  constexpr std::string_view kModule = R"(HloModule m
    more {{
      s = (s32[], s32[8,16], s32[32,16], s32[{0},8,16], s32[32,16]) parameter(0)
      i = get-tuple-element(s), index=0  ROOT go = compare(i, s32[] constant({0})), direction=LT
    }}
    step {{
      s = (s32[], s32[8,16], s32[32,16], s32[{0},8,16], s32[32,16]) parameter(0)
      i = get-tuple-element(s), index=0  h = get-tuple-element(s), index=1
      total = get-tuple-element(s), index=2  xs = get-tuple-element(s), index=3
      w = get-tuple-element(s), index=4  zero = s32[] constant(0)
      layer = dynamic-slice(xs, i, zero, zero), dynamic_slice_sizes={{1,8,16}}
      x = s32[8,16] reshape(layer)  both = concatenate(x, h), dimensions={{1}}
      next = dot(both, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
      j = add(i, s32[] constant(1))  {1}  sum = add(total, term)
      ROOT t = tuple(j, next, sum, xs, w)
    }}
    ENTRY main {{
      h = s32[8,16] parameter(0)  w = s32[32,16] parameter(1)  xs = s32[{0},8,16] parameter(2)
      s = tuple(s32[] constant(0), h, w, xs, w)
      ROOT r = (s32[], s32[8,16], s32[32,16], s32[{0},8,16], s32[32,16]) while(s),
          condition=more, body=step
    }})";
  constexpr std::string_view kProduct =
      "term = dot(both, next), lhs_contracting_dims={0}, rhs_contracting_dims={0}";
  const struct {
    int trips;
    std::string_view term;
    std::string_view outline;
  } kCases[] = {
      {6, kProduct, "8x32x16; for 6; 32x48x16; "},
      {24, kProduct, "8x32x16; for 8; 32x64x16; for 3; "},
      {23, kProduct, "8x32x16; 32x8x16; for 23; "},
      {24, "term = negate(w)", "8x16x16; 96x16x16; for 12; for 2; "},
  };
  for (const auto& [trips, term, outline] : kCases) {
    SCOPED_TRACE(trips);
    const Module module = ParseOrDie(fmt::format(kModule, trips, term));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
    EXPECT_EQ(Outline(module), outline);
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

TEST(LoopsTest, AStackIsNotFilledIfEveryLayerIsOverwritten) {
  constexpr std::string_view kWrite = "c = add(a, a)  d = dynamic-update-slice(b, c, k, origin)";
  const struct {
    std::string_view layer;
    std::string_view steps;
  } kCases[] = {
      {"k = copy(i)", "resident_loop"},
      {"k = subtract(s32[] constant(5), i)", "resident_loop"},
      {"k = subtract(s32[] constant(4), i)", "copy resident_loop"},
      {"k = add(i, i)", "copy resident_loop"},
  };
  for (const auto& [layer, steps] : kCases) {
    const std::string body = fmt::format("{}  {}", layer, kWrite);
    Check({{layer, steps, "f32[1,10000]", "f32[6,10000]", body}});
  }
}

TEST(LoopsTest, LaterLayersArePrefetched) {
  const Module module = ModuleOf(
      {.a = "f32[1,50]",
       .b = "f32[40,50]",
       .body = "k = subtract(s32[] constant(39), i)  d = copy(b)"
               "  x = dynamic-slice(b, k, origin), dynamic_slice_sizes={1,50}  c = add(a, x)",
       .condition = "go = pred[] compare(i, s32[] constant(40)), direction=LT"});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
  EXPECT_THAT(compiled.ptx[0], HasSubstr("prefetch.global"));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(LoopsTest, StateStaysInRegisters) {
  const Module module =
      ModuleOf({.a = "f32[100000,2]",
                .b = "f32[100000,2]",
                .body = "r = reverse(a), dimensions={1}  c = add(r, b)  d = negate(a)"});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
  ASSERT_EQ(StepsOf(compiled), "resident_loop");
  EXPECT_THAT(compiled.ptx[0], Not(HasSubstr(".shared")));
  EXPECT_THAT(compiled.ptx[0], Not(HasSubstr("bar.sync")));
  EXPECT_EQ(compiled.plan.temp_bytes(), 0);
  EXPECT_EQ(compiled.plan.bytes_moved(), 4 * 800000);
}

TEST(LoopsTest, NarrowAtomicsDoNotShareAWordWithAnotherBand) {
  const Module module = ModuleOf(
      {.a = "u16[16,31]",
       .b = "u16[16,31]",
       .body = R"(
    u = u16[2,31] iota(), iota_dimension=1
    c = u16[16,31] reshape(b)
    d = u16[16,31] scatter(a, s32[1,2] constant({{10, 9}}), u), update_window_dims={1},
        inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=0,
        to_apply=least)",
       .callees =
           "least { x = u16[] parameter(0)  y = u16[] parameter(1)  ROOT r = minimum(x, y) }"});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

}  // namespace
}  // namespace hlod
