// Each row names the steps that a module has to become, and the result is held against the
// evaluator. On the tiny GPU, these sizes take the schedules of full-size programs.
#include <gmock/gmock.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

constexpr std::string_view kReducers = R"(
  add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] add(a, b) }
  max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] maximum(a, b) }
  add8 { a = s8[] parameter(0)  b = s8[] parameter(1)  ROOT r = s8[] add(a, b) }
  argmax {
    a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
    above = pred[] compare(a, b), direction=GT
    level = pred[] compare(a, b), direction=EQ
    first = pred[] compare(i, j), direction=LT
    keep = pred[] or(above, pred[] and(level, first))
    ROOT r = (f32[], s32[]) tuple(f32[] select(keep, a, b), s32[] select(keep, i, j))
  })";

struct Row {
  std::string_view why;
  std::string_view steps;
  std::string_view entry;
  std::string_view callees;
  std::string_view header;
};

std::string Joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
  return text;
}

Module ModuleOf(const Row& row) {
  return ParseOrDie(
      fmt::format("HloModule m{}\n{}\n{}\nENTRY main {{\n zero = f32[] constant(0)\n{}\n}}",
                  row.header, kReducers, row.callees, row.entry));
}

void Check(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    SCOPED_TRACE(row.why);
    const Module module = ModuleOf(row);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
    EXPECT_EQ(Joined(StepKinds(compiled.plan)), row.steps);
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

TEST(SchedulesTest, Elementwise) {
  Check({
      {"vectors and a ragged end", "elementwise",
       "x = bf16[1003] parameter(0)  y = bf16[1003] add(x, x)"},
      {"shorter vectors beside a small array of a wider type", "elementwise", R"(
        x = bf16[29,40] parameter(0)  g = f32[40] parameter(1)
        b = f32[29,40] broadcast(g), dimensions={1}
        y = bf16[29,40] convert(f32[29,40] multiply(f32[29,40] convert(x), b)))"},
      {"data movement is index arithmetic", "elementwise", R"(
        x = f32[6,40] parameter(0)
        p = f32[9,40] pad(x, zero), padding=-1_-1_1x0_0
        r = f32[9,40] reverse(p), dimensions={1}
        s = f32[9,24] slice(p), slice={[0:9], [8:32]}
        c = f32[9,64] concatenate(r, s), dimensions={1}
        y = f32[576] reshape(c))"},
      {"results that read one array share a kernel", "elementwise", R"(
        x = f32[512] parameter(0)
        t = (f32[512], s32[512]) tuple(f32[512] negate(x), s32[512] convert(x)))"},
      {"equal kernels are one launch", "elementwise", R"(
        x = f32[512] parameter(0)  y = f32[512] parameter(1)  z = f32[512] parameter(2)
        t = (f32[512], f32[512], f32[512]) tuple(f32[512] abs(x), f32[512] abs(y), f32[512] abs(z)))"},
      {"a short reduction is unrolled", "elementwise", R"(
        x = f32[300,3] parameter(0)  y = f32[300] reduce(x, zero), dimensions={1}, to_apply=add)"},
  });
}

TEST(SchedulesTest, Transposes) {
  Check({
      {"wide tiles", "transpose", R"(
        x = bf16[2,72,136] parameter(0)  y = bf16[2,136,72] transpose(x), dimensions={0,2,1})"},
      {"ragged tiles, beside an operand with the grain", "transpose", R"(
        x = f64[45,70] parameter(0)  y = f64[70,45] parameter(1)
        t = f64[70,45] transpose(x), dimensions={1,0}  z = f64[70,45] add(y, t))"},
      {"the minor dimension stays", "elementwise", R"(
        x = f32[20,30,16] parameter(0)  y = f32[30,20,16] transpose(x), dimensions={1,0,2})"},
  });
}

std::string Centred(int rows, int columns) {
  return fmt::format(R"(
    x = f32[{0},{1}] parameter(0)
    top = f32[{0}] reduce(x, f32[] constant(-inf)), dimensions={{1}}, to_apply=max
    tops = f32[{0},{1}] broadcast(top), dimensions={{0}}
    d = f32[{0},{1}] subtract(x, tops)
    sum = f32[{0}] reduce(d, zero), dimensions={{1}}, to_apply=add
    sums = f32[{0},{1}] broadcast(sum), dimensions={{0}}
    y = f32[{0},{1}] multiply(d, sums))",
                     rows, columns);
}

TEST(SchedulesTest, RowsStayOnChipAcrossReductions) {
  Check({
      {"several rows to a warp", "rows", Centred(37, 12)},
      {"several warps to a row", "rows", Centred(5, 384)},
      {"in shared memory", "rows", Centred(3, 4096)},
      {"rows that start between vectors", "rows", Centred(5, 2051)},
      {"too long for shared memory", "rows", Centred(2, 60000)},
      {"one short row, updated in place", "rows", Centred(1, 9), "",
       ", input_output_alias={ {}: (0, {}) }"},
  });
}

TEST(SchedulesTest, Reductions) {
  Check({
      {"everything, in two stages", "rows rows", R"(
        x = f32[5003] parameter(0)  y = f32[] reduce(x, zero), dimensions={0}, to_apply=add)"},
      {"columns", "columns", R"(
        x = f32[50,44] parameter(0)  y = f32[44] reduce(x, zero), dimensions={0}, to_apply=add)"},
      {"long columns, in two stages", "columns columns", R"(
        x = f32[701,8] parameter(0)  y = f32[8] reduce(x, zero), dimensions={0}, to_apply=add)"},
      {"columns and what needs their totals", "columns", R"(
        x = f32[3,40,24] parameter(0)  s = f32[3,24] reduce(x, zero), dimensions={1}, to_apply=add
        b = f32[3,40,24] broadcast(s), dimensions={0,2}  y = f32[3,40,24] subtract(x, b))"},
      {"dimensions that are apart", "rows columns", R"(
        x = f32[20,5,33] parameter(0)  y = f32[5] reduce(x, zero), dimensions={0,2}, to_apply=add)"},
      {"a small window is unrolled", "elementwise", R"(
        x = f32[30,40] parameter(0)
        y = f32[30,40] reduce-window(x, zero), window={size=7x7 pad=3_3x3_3}, to_apply=add)"},
      {"the holes in a pooling's gradient are not visited", "elementwise", R"(
        x = f32[5,6] parameter(0)  p = pad(x, zero), padding=8_8_3x10_10_2
        y = reduce-window(p, zero), window={size=9x11}, to_apply=add)"},
      {"a large one takes a thread for each result", "columns", R"(
        x = f32[30,40] parameter(0)
        y = f32[30,40] reduce-window(x, zero), window={size=1x61 pad=0_0x30_30}, to_apply=add)"},
      {"a box is reduced along one side and then the other", "elementwise elementwise", R"(
        x = f32[30,40] parameter(0)
        y = f32[30,40] reduce-window(x, zero), window={size=9x9 pad=4_4x4_4}, to_apply=add)"},
      {"a depthwise convolution needs no library", "elementwise", R"(
        x = f32[2,9,10,16] parameter(0)  w = f32[3,3,1,16] parameter(1)
        y = f32[2,9,10,16] convolution(x, w), window={size=3x3 pad=1_1x1_1},
            dim_labels=b01f_01io->b01f, feature_group_count=16)"},
      {"two values at once", "rows", R"(
        x = f32[7,300] parameter(0)  i = s32[7,300] iota(), iota_dimension=1
        y = (f32[7], s32[7]) reduce(x, i, f32[] constant(-inf), s32[] constant(0)), dimensions={1}, to_apply=argmax)"},
  });
}

TEST(SchedulesTest, ResultsThatShareWorkShareATeam) {
  Check({
      {"the coordinates of points", "rows", R"(
        x = f32[5,300,3] parameter(0)  s = f32[5,3] reduce(x, zero), dimensions={1}, to_apply=add
        b = f32[5,300,3] broadcast(s), dimensions={0,2}  y = f32[5,300,3] subtract(x, b))"},
      {"a sum over pairs", "rows", R"(
        x = f32[260,3] parameter(0)
        a = f32[260,260,3] broadcast(x), dimensions={0,2}
        b = f32[260,260,3] broadcast(x), dimensions={1,2}
        d = f32[260,260,3] subtract(a, b)
        r = f32[260,260] reduce(f32[260,260,3] abs(d), zero), dimensions={2}, to_apply=add
        pull = f32[260,260,3] broadcast(r), dimensions={0,1}
        y = f32[260,3] reduce(f32[260,260,3] multiply(d, pull), zero), dimensions={1}, to_apply=add)"},
      {"distances in many dimensions are not stored", "columns", R"(
        x = f32[96,20] parameter(0)  c = f32[256,20] parameter(1)
        a = f32[96,256,20] broadcast(x), dimensions={0,2}
        b = f32[96,256,20] broadcast(c), dimensions={1,2}
        d = f32[96,256,20] abs(f32[96,256,20] subtract(a, b))
        r = f32[96,256] reduce(d, zero), dimensions={2}, to_apply=add
        y = f32[96] reduce(r, zero), dimensions={1}, to_apply=max)"},
      {"the farthest of the same candidates", "rows", R"(
        x = f32[72] parameter(0)  c = f32[333] parameter(1)
        a = f32[72,333] broadcast(x), dimensions={0}  b = f32[72,333] broadcast(c), dimensions={1}
        i = s32[72,333] iota(), iota_dimension=1
        y = (f32[72], s32[72]) reduce(f32[72,333] multiply(a, b), i, f32[] constant(-inf),
            s32[] constant(0)), dimensions={1}, to_apply=argmax)"},
  });
}

TEST(SchedulesTest, TotalsUpdateDonatedArraysInPlace) {
  constexpr std::string_view kDonate = ", input_output_alias={ {}: (0, {}) }";
  Check({
      {"of rows", "rows", R"(
        p = f32[6] parameter(0)  x = f32[6,200] parameter(1)
        s = f32[6] reduce(x, zero), dimensions={1}, to_apply=add  y = f32[6] subtract(p, s))",
       "", kDonate},
      {"of columns", "columns", R"(
        p = f32[24] parameter(0)  x = f32[40,24] parameter(1)
        s = f32[24] reduce(x, zero), dimensions={0}, to_apply=add  y = f32[24] subtract(p, s))",
       "", kDonate},
      {"but not one that the terms read", "rows copy", R"(
        p = f32[6] parameter(0)  x = f32[6,200] parameter(1)
        b = f32[6,200] broadcast(p), dimensions={0}  d = f32[6,200] multiply(x, b)
        y = f32[6] reduce(d, zero), dimensions={1}, to_apply=add)",
       "", kDonate},
  });
}

// Whichever branch runs, and whether or not the old array is wanted too, inside them or afterwards.
TEST(SchedulesTest, StateStaysInPlaceThroughBranches) {
  constexpr std::string_view kBranches = R"(
    first { x = f32[40,8] parameter(0)  r = slice(x), slice={[3:4],[0:8]}  z = s32[] constant(0)
            y = dynamic-update-slice(x, negate(r), z, z)  ROOT t = tuple(y, r) }
    second { x = f32[40,8] parameter(0)  r = slice(x), slice={[0:1],[0:8]}  ROOT t = tuple(x, r) }
    third { x = f32[40,8] parameter(0)  r = slice(x), slice={[1:2],[0:8]}  z = s32[] constant(0)
            c = f32[2,8] broadcast(f32[] constant(9)), dimensions={}
            y = dynamic-update-slice(x, c, z, z)  ROOT t = tuple(y, r) })";
  for (const bool keeps_old : {false, true}) {
    const std::string entry = fmt::format(R"(
      x = f32[40,8] parameter(0)  i = s32[] parameter(1)
      c = conditional(i, x, x, x), branch_computations={{first, second, third}}
      y = get-tuple-element(c), index=0  r = get-tuple-element(c), index=1
      ROOT all = tuple({}, r))",
                                          keeps_old ? "subtract(y, x)" : "y");
    const Module module = ModuleOf(
        {.entry = entry, .callees = kBranches, .header = ", input_output_alias={ {0}: (0, {}) }"});
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
    const std::string steps = Joined(StepKinds(compiled.plan));
    EXPECT_EQ(steps.starts_with("copy"), keeps_old) << steps;
    EXPECT_THAT(steps.substr(1), testing::Not(testing::HasSubstr("copy")));
    std::vector<Literal> arguments = SmallArguments(module);
    for (const int branch : {0, 1, 2}) {
      arguments[1] = Literal::FromInteger(Type::kS32, branch);
      EXPECT_TRUE(Agrees(module, compiled, arguments)) << steps << ", branch " << branch;
    }
  }
}

TEST(SchedulesTest, ThousandsOfArraysAreJoinedInPieces) {
  std::string entry;
  std::string names = "p0";
  for (int i = 0; i < 4200; ++i) {
    entry += fmt::format("p{0} = f32[{1}] parameter({0}) ", i, 1 + i % 3);
    if (i > 0) names += fmt::format(", p{}", i);
  }
  entry += fmt::format("y = concatenate({}), dimensions={{0}}", names);
  const Module module = ModuleOf({.entry = entry});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_THAT(StepKinds(compiled.plan),
              testing::SizeIs(testing::AllOf(testing::Gt(8), testing::Lt(40))));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(SchedulesTest, BranchesNestHundredsDeep) {
  constexpr int kLevels = 300;
  std::string callees =
      "level0 { ROOT y = negate(f32[4] parameter(0)) }  done { ROOT y = f32[4] parameter(0) }";
  for (int i = 1; i <= kLevels; ++i) {
    callees += fmt::format(R"(
      level{} {{ x = f32[4] parameter(0)  s = slice(x), slice={{[0:1]}}  first = f32[] reshape(s)
        p = compare(first, f32[] constant(100)), direction=LT
        ROOT y = conditional(p, x, x), true_computation=level{}, false_computation=done }})",
                           i, i - 1);
  }
  const std::string entry =
      fmt::format("x = f32[4] parameter(0)  y = call(x), to_apply=level{}", kLevels);
  const Module module = ModuleOf({.entry = entry, .callees = callees});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(SchedulesTest, RowsAndColumnsInOnePass) {
  const Module module = ModuleOf({.entry = R"(
    x = f32[2112,256] parameter(0)
    rows = f32[2112] reduce(x, zero), dimensions={1}, to_apply=add
    b = f32[2112,256] broadcast(rows), dimensions={0}
    d = f32[2112,256] subtract(x, b)
    columns = f32[256] reduce(d, zero), dimensions={0}, to_apply=add
    t = (f32[2112,256], f32[256]) tuple(d, columns))"});
  Target target = H100();
  target.multiprocessors = 16;
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = target}));
  EXPECT_EQ(Joined(StepKinds(compiled.plan)), "rows columns");
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

TEST(SchedulesTest, IntegerProductsAreLaidOutForTheLibrary) {
  Check({
      {"both run along k", "library", R"(
        a = s8[32,128] parameter(0)  b = s8[160,128] parameter(1)
        y = s32[32,160] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1})"},
      {"the second does not, and a kernel spares the copy", "tensor_product", R"(
        a = s8[32,128] parameter(0)  b = s8[128,160] parameter(1)
        y = s32[32,160] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0})"},
      {"a ragged batch", "elementwise elementwise library elementwise", R"(
        a = s8[2,5,130] parameter(0)  b = s8[2,141,130] parameter(1)
        y = s32[2,5,141] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0},
            lhs_contracting_dims={2}, rhs_contracting_dims={2})"},
  });
}

TEST(SchedulesTest, ConvolutionsOfVolumesGoToTheLibrary) {
  constexpr std::string_view kConvolutions[] = {
      R"(x = f32[2,5,6,7,4] parameter(0)  w = f32[3,2,3,2,6] parameter(1)
         y = f32[2,5,3,7,6] convolution(x, w), window={size=3x2x3 stride=1x2x1 pad=1_1x0_0x2_0},
             dim_labels=b012f_012io->b012f, feature_group_count=2)",
      R"(x = f32[2,3,4,3,4] parameter(0)  w = f32[3,2,3,2,6] parameter(1)
         y = f32[2,5,3,5,6] convolution(x, w), window={size=3x2x3 lhs_dilate=2x1x2 pad=1_1x0_0x1_1},
             dim_labels=b012f_012io->b012f, feature_group_count=2)",
      R"(x = f32[2,5,6,7,4] parameter(0)  g = f32[2,5,5,7,3] parameter(1)
         y = f32[3,2,3,4,3] convolution(x, g), window={size=5x5x7 pad=1_1x0_0x1_1},
             dim_labels=f012b_i012o->012bf)"};
  for (const std::string_view entry : kConvolutions) {
    SCOPED_TRACE(entry);
    const Module module = ModuleOf({.entry = entry});
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
    const auto convolves = [](const launch::Step& s) { return s.library().has_convolution(); };
    EXPECT_TRUE(std::ranges::any_of(compiled.plan.steps().steps(), convolves));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

TEST(SchedulesTest, Scatters) {
  constexpr std::string_view kRows =
      "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
      "index_vector_dim=1";
  Check({
      {"an atomic instruction, into a fill", "elementwise elementwise",
       fmt::format(R"(
        i = s32[30,1] parameter(0)  u = f32[30,12] parameter(1)
        x = f32[3,12] broadcast(zero), dimensions={{}}
        y = f32[3,12] scatter(x, i, u), {}, to_apply=add)",
                   kRows)},
      {"compare-and-swap on bytes", "copy elementwise",
       fmt::format(R"(
        i = s32[20,1] parameter(0)  u = s8[20,7] parameter(1)  x = s8[3,7] parameter(2)
        y = s8[3,7] scatter(x, i, u), {}, to_apply=add8)",
                   kRows)},
      {"two arrays at once", "copy copy elementwise locked_scatter",
       fmt::format(R"(
        i = s32[9,1] parameter(0)  u = f32[9,70] parameter(1)  v = s32[9,70] parameter(2)
        x = f32[3,70] parameter(3)  y = s32[3,70] parameter(4)
        z = (f32[3,70], s32[3,70]) scatter(x, y, i, u, v), {}, to_apply=argmax)",
                   kRows)},
  });
}

TEST(SchedulesTest, WideUpdatesThatOverwriteElectTheLast) {
  Check({
      {.why = "complex numbers",
       .steps = "elementwise elementwise elementwise",
       .entry = R"(
         x = c128[6,3] parameter(0)  i = s32[50,1] parameter(1)  u = c128[50,3] parameter(2)
         y = scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0},
             scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=set)",
       .callees = "set { a = c128[] parameter(0)  ROOT b = c128[] parameter(1) }"},
      {.why = "two arrays, in windows that overlap",
       .steps = "elementwise elementwise elementwise",
       .entry = R"(
         x = f32[9] parameter(0)  y = s8[9] parameter(1)  i = s32[20,1] parameter(2)
         u = f32[20,3] parameter(3)  v = s8[20,3] parameter(4)
         z = scatter(x, y, i, u, v), update_window_dims={1}, inserted_window_dims={},
             scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=set)",
       .callees = R"(set { a = f32[] parameter(0)  b = s8[] parameter(1)
                           ROOT t = tuple(f32[] parameter(2), s8[] parameter(3)) })"},
  });
}

TEST(SchedulesTest, UpdatesInPlace) {
  constexpr std::string_view kDonate = ", input_output_alias={ {}: (0, {}) }";
  constexpr std::string_view kUpdate = R"(
    x = f32[9,40] parameter(0)  u = f32[1,40] parameter(1)  i = s32[] parameter(2)
    y = f32[9,40] dynamic-update-slice(x, u, i, i))";
  Check({
      {"a donated array", "elementwise", kUpdate, "", kDonate},
      {"one that the caller keeps", "copy elementwise", kUpdate},
      {"the update is read from the array", "elementwise elementwise", R"(
        x = f32[9,40] parameter(0)  i = s32[] parameter(1)
        u = f32[2,40] slice(x), slice={[1:3], [0:40]}
        y = f32[9,40] dynamic-update-slice(x, u, i, i))",
       "", kDonate},
      {"a result that reads its donor elsewhere", "elementwise copy",
       "x = f32[700] parameter(0)  y = f32[700] reverse(x), dimensions={0}", "", kDonate},
  });
}

// A loop over (counter, a, b) that runs while the counter is below `limit`. Its arrays are too
// large for one block; loops_test.cc has the loops that become one kernel.
std::string Loop(std::string_view limit, std::string_view next) {
  constexpr std::string_view kState = R"(
    s = (s32[], f32[70000], f32[70000]) parameter(0)
    i = s32[] get-tuple-element(s), index=0
    a = f32[70000] get-tuple-element(s), index=1
    b = f32[70000] get-tuple-element(s), index=2
    reversed = f32[70000] reverse(a), dimensions={0}
    most = f32[] reduce(a, f32[] constant(0)), dimensions={0}, to_apply=max
    top = f32[70000] broadcast(most), dimensions={}
    one = f32[1] slice(b), slice={[3:4]})";
  return fmt::format(R"(
    condition {{ {0}  ROOT go = pred[] compare(i, {1}), direction=LT }}
    body {{ {0}  ROOT t = (s32[], f32[70000], f32[70000]) tuple(s32[] add(i, s32[] constant(1)), {2}) }})",
                     kState, limit, next);
}

TEST(SchedulesTest, Loops) {
  constexpr std::string_view kEntry = R"(
    x = f32[70000] parameter(0)  y = f32[70000] parameter(1)
    w = (s32[], f32[70000], f32[70000]) while((s32[], f32[70000], f32[70000]) tuple(s32[] constant(0), x, y)),
        condition=condition, body=body
    a = f32[70000] get-tuple-element(w), index=1
    b = f32[70000] get-tuple-element(w), index=2
    t = (f32[70000], f32[70000]) tuple(a, b))";
  constexpr std::string_view kShifted = "f32[70000] add(b, reversed), b";
  Check({
      {"state in place, and no counter", "copy for(rows rows elementwise) copy", kEntry,
       Loop("s32[] constant(5)", "f32[70000] subtract(a, top), b")},
      {"state that alternates", "copy for(elementwise elementwise) copy", kEntry,
       Loop("s32[] constant(6)", kShifted)},
      {"an odd count", "elementwise for(elementwise elementwise) copy", kEntry,
       Loop("s32[] constant(7)", kShifted)},
      {"a swap", "resident_loop", kEntry, Loop("s32[] constant(5)", "b, a")},
      {"a count that depends on the data",
       "elementwise copy copy while()(rows rows elementwise) copy", kEntry,
       Loop("s32[] convert(f32[] abs(f32[] reshape(one)))", "f32[70000] subtract(a, top), b")},
  });
}

TEST(SchedulesTest, LayersShareTheirKernels) {
  std::string entry = "x0 = f32[32,64] parameter(0)  w = f32[64,64] parameter(1)\n";
  for (int layer = 0; layer < 6; ++layer) {
    entry += fmt::format(R"(
      d{0} = f32[32,64] dot(x{0}, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
      m{0} = f32[32] reduce(d{0}, zero), dimensions={{1}}, to_apply=max
      b{0} = f32[32,64] broadcast(m{0}), dimensions={{0}}
      x{1} = f32[32,64] subtract(d{0}, b{0}))",
                         layer, layer + 1);
  }
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(ModuleOf({.entry = entry})));
  EXPECT_EQ(compiled.plan.launches(), 12);
  EXPECT_EQ(compiled.plan.kernels_size(), 1);
}

TEST(SchedulesTest, LongChainsAreCutIntoKernels) {
  std::string entry = "x0 = s32[8] parameter(0)  y = s32[8] parameter(1)\n";
  for (int i = 0; i < 3000; ++i)
    entry += fmt::format("x{} = s32[8] {}(x{}, y)\n", i + 1, i % 2 == 0 ? "add" : "xor", i);
  const Module module = ModuleOf({.entry = entry});
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  EXPECT_GT(compiled.plan.launches(), 1);
  EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
}

}  // namespace
}  // namespace hlod
