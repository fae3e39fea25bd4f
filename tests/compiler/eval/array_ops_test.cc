// The evaluator's values for operations on whole arrays.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/compiler/eval/evaluation.h"

namespace hlod::eval {
namespace {

constexpr std::string_view kCallees = R"(
add { a = s32[] parameter(0)  b = s32[] parameter(1)  r = add(a, b) }
max { a = s32[] parameter(0)  b = s32[] parameter(1)  r = maximum(a, b) }
subtract { a = s32[] parameter(0)  b = s32[] parameter(1)  r = subtract(a, b) }
later { a = s32[] parameter(0)  b = s32[] parameter(1) }
ge { a = s32[] parameter(0)  b = s32[] parameter(1)  r = compare(a, b), direction=GE }
add_bf16 { a = bf16[] parameter(0)  b = bf16[] parameter(1)  r = add(a, b) }
add_f32 { a = f32[] parameter(0)  b = f32[] parameter(1)  r = add(a, b) }
add_by_reducing {
  a = s32[] parameter(0)  b = s32[] parameter(1)  v = s32[1] reshape(b)
  r = reduce(v, a), dimensions={0}, to_apply=add
}
swap {
  a = s32[] parameter(0)  b = s32[] parameter(1)  c = s32[] parameter(2)  d = s32[] parameter(3)
  r = tuple(b, a)
}
argmax {
  a = s32[] parameter(0)  i = s32[] parameter(1)  b = s32[] parameter(2)  j = s32[] parameter(3)
  keep = compare(a, b), direction=GE  v = select(keep, a, b)  k = select(keep, i, j)
  r = tuple(v, k)
}
less { a = f32[] parameter(0)  b = f32[] parameter(1)  r = compare(a, b), direction=LT }
total_greater {
  a = f32[] parameter(0)  b = f32[] parameter(1)  r = compare(a, b), direction=GT, type=TOTALORDER
}
by_first {
  a = s32[] parameter(0)  b = s32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
  r = compare(a, b), direction=LT
}
by_first_merging {
  a = s32[] parameter(0)  b = s32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
  g = compare(a, b), direction=GE  r = not(g)
})";

TEST(MovementTest, Values) {
  ExpectValues({
      {"a broadcast can transpose",
       "x = s32[2,2] constant({{1,2},{3,4}})  r = s32[2,2] broadcast(x), dimensions={1,0}",
       "s32[2,2] {{1,3},{2,4}}"},
      {"negative padding crops",
       "x = s32[4] constant({1,2,3,4})  z = s32[] constant(0)  r = pad(x, z), padding=-1_-2_1",
       "s32[4] {0,2,0,3}"},
      {"padding of nothing",
       "x = s32[0] constant({})  z = s32[] constant(7)  r = pad(x, z), padding=1_1_3",
       "s32[2] {7,7}"},
      {"slice, reverse and concatenate", R"(x = c64[5] iota(), iota_dimension=0
        a = slice(x), slice={[1:5:3]}  b = reverse(a), dimensions={0}
        r = concatenate(a, b), dimensions={0})",
       "c64[4] {(1,0),(4,0),(4,0),(1,0)}"},
      {"a transpose of several tiles", R"(x = s32[21000] iota(), iota_dimension=0
        y = s32[100,3,70] reshape(x)  t = transpose(y), dimensions={2,1,0}
        r = slice(t), slice={[69:70], [1:2], [63:66]})",
       "s32[1,1,3] {{{13369,13579,13789}}}"},
      {"starts are clamped, and an unsigned one is never negative",
       R"(x = s32[5] iota(), iota_dimension=0
        i = s32[] constant(-1)  u = u64[] constant(18446744073709551615)
        a = dynamic-slice(x, i), dynamic_slice_sizes={2}  b = dynamic-update-slice(x, a, u)
        r = tuple(b, x))",
       "(s32[5] {0,1,2,0,1}, s32[5] {0,1,2,3,4})"},
      {"a bitcast rereads physical bytes",
       "x = s32[2,3]{0,1} constant({{1,2,3},{4,5,6}})  r = s32[6] bitcast(x)",
       "s32[6] {1,4,2,5,3,6}"},
  });
}

TEST(IndexingTest, Values) {
  ExpectValues(
      {
          {"gather clamps",
           R"(x = s32[3,2] constant({{1,2},{3,4},{5,6}})  i = s8[3] constant({-1,1,9})
            r = gather(x, i), offset_dims={0}, collapsed_slice_dims={0}, start_index_map={0},
                index_vector_dim=1, slice_sizes={1,2})",
           "s32[2,3] {{1,3,5},{2,4,6}}"},
          {"gather with a batch",
           R"(x = s32[2,3] constant({{1,2,3},{4,5,6}})  i = s32[2,1] constant({{2},{0}})
            r = gather(x, i), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1},
                operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1,
                slice_sizes={1,1})",
           "s32[2] {3,4}"},
          {"scatter drops a window that is partly outside, and takes (current, update)",
           R"(x = s32[4] constant({9,9,9,9})  i = s32[4,1] constant({{0},{1},{3},{-1}})
            u = s32[4,2] constant({{1,2},{3,4},{5,6},{7,8}})
            r = scatter(x, i, u), update_window_dims={1}, inserted_window_dims={},
                scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=subtract)",
           "s32[4] {8,4,5,9}"},
          {"a variadic scatter", R"(x = s32[2] constant({1,2})  y = s32[2] constant({3,4})
            i = s32[1] constant({1})  u = s32[1] constant({0})
            r = scatter(x, y, i, u, u), update_window_dims={}, inserted_window_dims={0},
                scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=swap)",
           "(s32[2] {1,4}, s32[2] {3,2})"},
      },
      kCallees);
}

TEST(ReduceTest, Values) {
  ExpectValues(
      {
          {"the initial value counts once", R"(x = s32[2,1000] iota(), iota_dimension=1
            c = s32[] constant(5)  r = reduce(x, c), dimensions={1}, to_apply=add)",
           "s32[2] {499505,499505}"},
          {"dimensions apart", R"(x = s32[3,2,4] iota(), iota_dimension=1  c = s32[] constant(0)
            r = reduce(x, c), dimensions={2,0}, to_apply=add)",
           "s32[2] {0,12}"},
          {"no elements",
           "x = s32[0,2] constant({})  c = s32[] constant(5)  r = reduce(x, c), dimensions={0}, "
           "to_apply=add",
           "s32[2] {5,5}"},
          {"a sum is rounded once",
           R"(c = bf16[] constant(1)  x = bf16[1023] broadcast(c), dimensions={}
            r = reduce(x, c), dimensions={0}, to_apply=add_bf16)",
           "bf16[] 1024"},
          {"a sum of negative zeros",
           R"(c = f32[] constant(-0)  x = f32[40] broadcast(c), dimensions={}
            r = reduce(x, c), dimensions={0}, to_apply=add_f32)",
           "f32[] -0"},
          {"the order of elements is kept", R"(i = s32[2,10007] iota(), iota_dimension=1
            c = s32[] constant(5000)  m = s32[2,10007] broadcast(c), dimensions={}  x = remainder(i, m)
            z = s32[] constant(-1)  best = reduce(x, i, z, z), dimensions={1}, to_apply=argmax
            last = reduce(i, z), dimensions={1}, to_apply=later  r = tuple(best, last))",
           "((s32[2] {4999,4999}, s32[2] {4999,4999}), s32[2] {10006,10006})"},
          {"a reducer that is more than scalar arithmetic", R"(x = s32[3] constant({1,2,3})
            c = s32[] constant(0)  r = reduce(x, c), dimensions={0}, to_apply=add_by_reducing)",
           "s32[] 6"},
          {"map",
           "x = s32[2] constant({5,7})  y = s32[2] constant({1,2})  r = map(x, y), dimensions={0}, "
           "to_apply=subtract",
           "s32[2] {4,5}"},
      },
      kCallees);
}

TEST(WindowTest, Values) {
  ExpectValues(
      {
          {"padding and holes are skipped", R"(x = s32[3] constant({1,2,4})  c = s32[] constant(100)
            r = reduce-window(x, c), window={size=3 pad=2_0 lhs_dilate=2}, to_apply=add)",
           "s32[5] {101,101,103,102,106}"},
          {"stride and dilation", R"(x = s32[7] constant({5,0,1,0,9,0,2})  c = s32[] constant(0)
            r = reduce-window(x, c), window={size=2 stride=2 rhs_dilate=2}, to_apply=max)",
           "s32[3] {5,9,9}"},
          {"a reversed scan", R"(x = s32[2,3] constant({{1,2,3},{4,5,6}})  c = s32[] constant(0)
            r = reduce-window(x, c), window={size=1x3 pad=0_0x0_2}, to_apply=add)",
           "s32[2,3] {{6,5,3},{15,11,6}}"},
          {"ties select the earlier element, and overlaps accumulate",
           R"(x = s32[4] constant({1,5,5,2})  s = s32[3] constant({10,20,40})  c = s32[] constant(0)
            r = select-and-scatter(x, s, c), window={size=2}, select=ge, scatter=add)",
           "s32[4] {0,30,40,0}"},
      },
      kCallees);
}

TEST(WindowTest, AScanTakesLinearWork) {
  const Module module =
      ModuleOf(R"(c = s32[] constant(1)  x = s32[100000] broadcast(c), dimensions={}
    z = s32[] constant(0)  s = reduce-window(x, z), window={size=100000 pad=99999_0}, to_apply=add
    r = slice(s), slice={[99999:100000]})",
               kCallees);
  EXPECT_THAT(Evaluate(module, {}, EvalLimits::OfWork(1000000)),
              IsOkAndHolds(LiteralOrDie("s32[1] {100000}")));
}

TEST(WindowTest, InternalOperations) {
  Module module = ModuleOf(R"(x = s32[4] constant({1,2,4,8})  c = s32[] constant(0)
    r = reduce-window(x, c), window={size=2 stride=2}, to_apply=add)",
                           kCallees);
  Instruction& op = *module.entry->root;
  op.operands.pop_back();
  op.opcode = Opcode::kWindows;
  op.shape = ShapeOrDie("s32[2,2]");
  EXPECT_THAT(Evaluate(module), IsOkAndHolds(LiteralOrDie("s32[2,2] {{1,2},{4,8}}")));
  op.opcode = Opcode::kPrefix;
  op.shape = ShapeOrDie("s32[4]");
  op.attributes = Attributes().SetList(Attr::kDimensions, {0}).Set(Attr::kIsReverse, true);
  EXPECT_THAT(Evaluate(module), IsOkAndHolds(LiteralOrDie("s32[4] {15,14,12,8}")));
}

TEST(SortTest, Values) {
  ExpectValues(
      {
          {"equal zeros keep their order",
           "x = f32[4] constant({0,1,-0,-1})  r = sort(x), dimensions={0}, is_stable=true, "
           "to_apply=less",
           "f32[4] {-1,0,-0,1}"},
          {"total order, down columns", R"(x = f32[4,1] constant({{-0},{-nan},{nan},{0}})
            r = sort(x), dimensions={0}, to_apply=total_greater)",
           "f32[4,1] {{nan},{0},{-0},{-nan}}"},
          {"topk gives ties to the lower index",
           "x = f32[5] constant({1,3,nan,3,2})  r = topk(x), k=3, largest=true",
           "(f32[3] {nan,3,3}, s32[3] {2,1,3})"},
          {"the smallest", "x = s4[3] constant({1,-8,7})  r = topk(x), k=2, largest=false",
           "(s4[2] {-8,1}, s32[2] {1,0})"},
      },
      kCallees);
}

TEST(SortTest, RadixAndMergeSortAgreeWithTheStandardLibrary) {
  constexpr int64_t kLength = 777;
  Literal keys = Literal::Uninitialized(Type::kS32, {2, kLength});
  std::mt19937 random(keys.element_count());
  for (int32_t& key : keys.mutable_data<int32_t>())
    key = (static_cast<int>(random() % 200) - 100) * 70001;
  Literal want = Literal::Uninitialized(Type::kS32, keys.dims());
  for (const int64_t start : {int64_t{0}, kLength}) {
    const std::span row = want.mutable_data<int32_t>().subspan(start, kLength);
    std::iota(row.begin(), row.end(), 0);
    std::ranges::sort(row, {}, [&](int32_t i) { return std::pair(keys.IntegerAt(start + i), i); });
  }
  for (const std::string_view comparator : {"by_first", "by_first_merging"}) {
    const Module module = ModuleOf(fmt::format(R"(x = s32[2,777] parameter(0)
      i = s32[2,777] iota(), iota_dimension=1
      s = sort(x, i), dimensions={{1}}, is_stable=true, to_apply={}
      r = get-tuple-element(s), index=1)",
                                               comparator),
                                   kCallees);
    EXPECT_THAT(Evaluate(module, {keys}), IsOkAndHolds(want)) << comparator;
  }
}

TEST(RandomBitsTest, Values) {
  ExpectValues({
      {"Threefry",
       "s = u64[2] constant({1,2})  r = (u64[2], u32[5]) rng-bit-generator(s), "
       "algorithm=rng_three_fry",
       "(u64[2] {1,5}, u32[5] {43444564, 2150618427, 3979645651, 3745730563, 1672743891})"},
      {"Philox with a short state",
       "s = u64[2] constant({1,2})  r = (u64[2], u32[5]) rng-bit-generator(s), "
       "algorithm=rng_default",
       "(u64[2] {1,4}, u32[5] {2100602697, 2847456232, 2074354647, 800269529, 1828267006})"},
      {"Philox, truncated",
       "s = u64[3] constant({1,2,3})  r = (u64[3], u8[5]) rng-bit-generator(s), "
       "algorithm=rng_philox",
       "(u64[3] {1,4,3}, u8[5] {74, 230, 5, 150, 235})"},
      {"Threefry as a call", R"(k = u32[] constant(1)  z = u32[] constant(0)  x = u32[] constant(2)
        r = (u32[], u32[]) custom-call(k, z, x, z), custom_call_target="cu_threefry2x32_ffi")",
       "(u32[] 43444564, u32[] 2150618427)"},
  });
}

}  // namespace
}  // namespace hlod::eval
