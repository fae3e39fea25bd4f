// Each way in which colliding updates are applied: that it is chosen, and that it is right.
#include <cstring>
#include <random>

#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kElements =
    "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
    "index_vector_dim=1";
constexpr std::string_view kRows =
    "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
    "index_vector_dim=1";

struct Scatter {
  std::string_view type;
  std::string_view combiner;  // Of `a` and `b`.
  std::string_view totals;
  std::string_view indices;
  std::string_view updates;
  std::string_view numbers;
};

Module ModuleOf(const Scatter& s) {
  return ParseOrDie(fmt::format(R"(
    combine {{ a = {0}[] parameter(0)  b = {0}[] parameter(1)  ROOT r = {1} }}
    ENTRY main {{
      x = {0}[{2}] parameter(0)  i = {3} parameter(1)  u = {0}[{4}] parameter(2)
      y = scatter(x, i, u), {5}, to_apply=combine
    }})",
                                s.type, s.combiner, s.totals, s.indices, s.updates, s.numbers));
}

std::string PtxOf(const Compiled& compiled) { return absl::StrJoin(compiled.ptx, ""); }

// `array`, with each element drawn from the bit patterns.
Literal Drawn(const Literal& array, const std::vector<uint64_t>& patterns, std::mt19937& random) {
  std::string bytes(array.bytes());
  const size_t width = ByteWidth(array.type());
  for (size_t at = 0; at < bytes.size(); at += width)
    std::memcpy(&bytes[at], &patterns[random() % patterns.size()], width);
  return Literal::FromBytes(array.type(), array.shape().dims, bytes);
}

// Indices from -1 to `rows`, of which those two are out of bounds.
Literal DrawnIndices(const Literal& indices, int64_t rows, std::mt19937& random) {
  std::vector<uint64_t> patterns;
  for (int64_t i = -1; i <= rows; ++i) patterns.push_back(i);
  return Drawn(indices, patterns, random);
}

TEST(ScattersTest, ManyUpdatesOfFewTotalsMeetInSharedMemory) {
  const Scatter kCases[] = {
      {"s32", "add(a, b)", "5", "s32[3000]", "3000", kElements},
      {"f32", "add(a, b)", "5", "s32[3001]", "3001", kElements},
      {"bf16", "maximum(a, b)", "70", "u8[2402]", "2402", kElements},
      {"f64", "minimum(a, b)", "3,3", "s32[700]", "700,3", kRows},
      {"u32", "multiply(a, b)", "2,40", "s64[90]", "90,40", kRows},
      {"pred", "xor(a, b)", "4", "s32[900]", "900", kElements},
      {"f32", "maximum(a, b)", "3,4", "u8[1,2101]", "3,2101",
       "update_window_dims={0}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
       "index_vector_dim=0"},
      {"s8", "add(a, b)", "3,2,2", "s64[4000,2,2]", "4000,2",
       "update_window_dims={}, inserted_window_dims={0,2}, scatter_dims_to_operand_dims={2,0},"
       "input_batching_dims={1}, scatter_indices_batching_dims={1}, index_vector_dim=2"},
      // The totals of all groups would not fit.
      {"s32", "add(a, b)", "2,3,30", "s32[2,3,600]", "2,3,600",
       "update_window_dims={}, inserted_window_dims={2}, scatter_dims_to_operand_dims={2},"
       "input_batching_dims={0,1}, scatter_indices_batching_dims={0,1}, index_vector_dim=3"},
  };
  Target target = TinyGpu();
  target.shared_bytes_per_block = 640;
  for (const Scatter& scatter : kCases) {
    SCOPED_TRACE(fmt::format("{} {}", scatter.type, scatter.combiner));
    const Module module = ModuleOf(scatter);
    for (const Target& gpu : {target, TinyGpu()}) {
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = gpu}));
      EXPECT_THAT(StepKinds(compiled.plan), Contains("bins"));
      std::vector<Literal> arguments = SmallArguments(module);
      std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
      if (scatter.totals.ends_with('0')) arguments[1] = DrawnIndices(arguments[1], 70, random);
      // No index reaches the last total, whose sign has to stay.
      if (scatter.type == "f32" && scatter.totals == "5")
        arguments[0] = LiteralOrDie("f32[5] {1, 2, 3, 4, -0}");
      EXPECT_TRUE(Agrees(module, compiled, arguments));
    }
  }
}

TEST(ScattersTest, RowsTakeTheWidestInstructionThatFits) {
  const std::pair<Scatter, std::string_view> kCases[] = {
      {{"f32", "add(a, b)", "300,8", "s32[601]", "601,8", kRows}, "red.global.add.v4.f32"},
      {{"f32", "add(a, b)", "300,6", "s32[701]", "701,6", kRows}, "red.global.add.v2.f32"},
      {{"f32", "add(a, b)", "300,7", "s32[601]", "601,7", kRows}, "red.global.add.f32"},
      {{"bf16", "add(a, b)", "300,8", "s32[601]", "601,8", kRows}, "add.noftz.v4.bf16x2"},
      {{"f16", "add(a, b)", "300,10", "s32[501]", "501,10", kRows}, "add.noftz.f16x2"},
      {{"bf16", "minimum(a, b)", "60,8", "s32[601]", "601,8", kRows}, "red.global.min.s32"},
      {{"u8", "add(a, b)", "60,8", "s32[601]", "601,8", kRows}, "red.global.add.u32"},
      {{"s64", "xor(a, b)", "300,8", "s32[601]", "601,8", kRows}, "red.global.xor.b64"},
  };
  for (const auto& [scatter, instruction] : kCases) {
    const Module module = ModuleOf(scatter);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
    EXPECT_THAT(PtxOf(compiled), HasSubstr(instruction));
    std::vector<Literal> arguments = SmallArguments(module);
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    arguments[1] = DrawnIndices(arguments[1], 300, random);
    EXPECT_TRUE(Agrees(module, compiled, arguments)) << instruction;
  }
}

// Rows with one index are equal, so that it does not matter which comes last.
TEST(ScattersTest, RowsThatOverwriteGoInVectors) {
  for (const auto& [type, store] :
       {std::pair("s8", "v2.b32"), {"bf16", "v4.b32"}, {"f64", "v2.b64"}}) {
    const Module module = ParseOrDie(fmt::format(R"(
      set {{ a = {0}[] parameter(0)  ROOT b = {0}[] parameter(1) }}
      ENTRY main {{
        x = {0}[5,16] parameter(0)  i = s32[301] parameter(1)  v = {0}[5,16] parameter(2)
        u = gather(v, i), offset_dims={{1}}, collapsed_slice_dims={{0}}, start_index_map={{0}},
            index_vector_dim=1, slice_sizes={{1,16}}
        y = scatter(x, i, u), {1}, to_apply=set
      }})",
                                                 type, kRows));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
    EXPECT_THAT(PtxOf(compiled), HasSubstr(fmt::format("st.relaxed.gpu.global.{}", store)));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << type;
  }
}

// Every element is a multiple of the least subnormal, or takes only zeros.
TEST(ScattersTest, SumsKeepSubnormals) {
  for (const Scatter& scatter : {Scatter{"f32", "add(a, b)", "30", "s32[40]", "40", kElements},
                                 {"f32", "add(a, b)", "300,8", "s32[601]", "601,8", kRows},
                                 {"f32", "add(a, b)", "30", "s32[999]", "999", kElements}}) {
    const Module module = ModuleOf(scatter);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
    std::vector<Literal> arguments = SmallArguments(module);
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    for (const int i : {0, 2}) arguments[i] = Drawn(arguments[i], {0, 1, 2, 0x80000000}, random);
    arguments[1] = DrawnIndices(arguments[1], 30, random);
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> got, Emulate(compiled, arguments));
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> want, EvaluateLeaves(module, arguments));
    EXPECT_EQ(got[0], want[0]) << scatter.updates;
  }
}

// NaNs of both signs, in the array and among the updates, with zeros, subnormals and infinities.
TEST(ScattersTest, ExtremesOfFloatsNeedNoLoop) {
  const std::vector<uint64_t> kF32 = {0, 1, 0x3F800000, 0x40000000, 0x7F800000, 0x7FC00001};
  const std::vector<uint64_t> kF64 = {
      0, 1, 0x3FFULL << 52, 1ULL << 62, 0x7FFULL << 52, 0xFFFULL << 51};
  for (const std::string_view type : {"f32", "f64"}) {
    std::vector<uint64_t> patterns;
    for (const uint64_t bits : type == "f32" ? kF32 : kF64)
      patterns.insert(patterns.end(), {bits, bits | uint64_t{1} << (type == "f32" ? 31 : 63)});
    for (const std::string_view combiner : {"maximum(a, b)", "minimum(b, a)"}) {
      // In the last two, most updates are out of bounds, or every total would be a NaN.
      for (const auto& [scatter, rows] :
           {std::pair(Scatter{type, combiner, "400,8", "s32[601]", "601,8", kRows}, 400),
            {Scatter{type, combiner, "60,8", "s32[601]", "601,8", kRows}, 300},
            {Scatter{type, combiner, "200", "s32[3300]", "3300", kElements}, 2000}}) {
        const Module module = ModuleOf(scatter);
        ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
        EXPECT_EQ(std::ranges::count(StepKinds(compiled.plan), "bins"), rows == 2000 ? 1 : 0);
        EXPECT_EQ(PtxOf(compiled).find("ld.relaxed") != std::string::npos, rows == 400);
        EXPECT_THAT(PtxOf(compiled), Not(HasSubstr(".cas.")));
        std::vector<Literal> arguments = SmallArguments(module);
        std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
        for (const int i : {0, 2}) arguments[i] = Drawn(arguments[i], patterns, random);
        arguments[1] = DrawnIndices(arguments[1], rows, random);
        ASSERT_OK_AND_ASSIGN(const std::vector<Literal> got, Emulate(compiled, arguments));
        ASSERT_OK_AND_ASSIGN(const std::vector<Literal> want, EvaluateLeaves(module, arguments));
        int wrong = 0;
        for (int64_t i = 0; i < want[0].shape().element_count(); ++i) {
          const double a = got[0].DoubleAt(i);
          const double b = want[0].DoubleAt(i);
          wrong += std::isnan(b) ? !std::isnan(a) : a != b || std::signbit(a) != std::signbit(b);
        }
        EXPECT_EQ(wrong, 0) << type << ' ' << combiner << ' ' << scatter.totals;
      }
    }
  }
}

// A running total and count that depend on each other, which an update out of turn would spoil.
TEST(ScattersTest, SeveralArraysAreUpdatedUnderLocks) {
  for (const int rows : {3, 5000}) {
    const Module module = ParseOrDie(fmt::format(R"(
      both {{
        total = s32[] parameter(0)  count = f32[] parameter(1)
        u = s32[] parameter(2)  v = f32[] parameter(3)
        ROOT t = tuple(add(total, add(u, s32[] convert(count))), add(count, f32[] constant(1)))
      }}
      ENTRY main {{
        x = s32[{0},3] parameter(0)  y = f32[{0},3] parameter(1)  i = s32[150] parameter(2)
        u = s32[150,3] parameter(3)  v = f32[150,3] parameter(4)
        z = scatter(x, y, i, u, v), {1}, to_apply=both
      }})",
                                                 rows, kRows));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.target = TinyGpu()}));
    EXPECT_THAT(StepKinds(compiled.plan), Contains("locked_scatter"));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

// `next` is made from the donated `table`, and from `sum`, a scatter into zeros.
Module UpdateOfTable(std::string_view type, std::string_view next) {
  return ParseOrDie(fmt::format(R"(HloModule m, input_output_alias={{ {{}}: (0, {{}}) }}
    add {{ a = {0}[] parameter(0)  b = {0}[] parameter(1)  ROOT r = add(a, b) }}
    ENTRY main {{
      table = {0}[500,8] parameter(0)  i = s32[20] parameter(1)  u = {0}[20,8] parameter(2)
      r = {0}[] parameter(3)  rate = {0}[500,8] broadcast(r), dimensions={{}}
      zeros = {0}[500,8] broadcast({0}[] constant(0)), dimensions={{}}
      huge = f32[500,8] broadcast(f32[] constant(inf)), dimensions={{}}
      sum = scatter(zeros, i, u), {1}, to_apply=add
      twice = scatter(sum, negate(i), u), {1}, to_apply=add
      other = scatter(zeros, negate(i), u), {1}, to_apply=add
      ROOT next = {2}
    }})",
                                type, kRows, next));
}

TEST(ScattersTest, ASumIntoZerosGoesStraightIntoItsTable) {
  const struct {
    std::string_view type, next;
    Precision precision;
    bool is_direct;
  } kCases[] = {
      {"f32", "subtract(table, multiply(rate, sum))", Precision::kDefault, true},
      {"f64", "add(negate(multiply(sum, rate)), table)", Precision::kDefault, true},
      {"s32", "subtract(table, multiply(rate, sum))", Precision::kHighest, true},
      {"f32", "add(table, sum)", Precision::kHighest, false},
      {"f32", "add(table, twice)", Precision::kDefault, true},
      {"f32", "subtract(table, multiply(add(sum, other), rate))", Precision::kDefault, true},
      {"f32", "add(twice, sum)", Precision::kDefault, false},
      {"bf16", "subtract(table, multiply(rate, sum))", Precision::kDefault, true},
      {"f32", "subtract(sum, table)", Precision::kDefault, false},
      {"s32", "add(table, divide(sum, rate))", Precision::kDefault, false},
      {"f32", "add(table, multiply(sum, sum))", Precision::kDefault, false},
      {"f32", "floor(add(table, multiply(sum, rate)))", Precision::kDefault, false},
      {"f32", "add(table, multiply(sum, huge))", Precision::kDefault, false},
  };
  for (const auto& [type, next, precision, is_direct] : kCases) {
    SCOPED_TRACE(fmt::format("{} {}", type, next));
    const Module module = UpdateOfTable(type, next);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module, {.config = {.precision = precision}, .assemble = false}));
    EXPECT_EQ(compiled.plan.bytes_moved() < module.result_shape.byte_size(), is_direct);
    std::vector<Literal> arguments = SmallArguments(module);
    arguments[3] = Literal::FromInteger(arguments[3].type(), 2);
    // The tolerance lets a NaN have either sign.
    EXPECT_TRUE(Agrees(module, compiled, arguments, 1e-30));
  }
}

// One by one, each of them would be rounded away.
TEST(ScattersTest, NarrowUpdatesAreSummedBeforeTheyMeetTheTable) {
  const Module module = UpdateOfTable("bf16", "add(table, sum)");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  std::vector<Literal> arguments = SmallArguments(module);
  std::mt19937 random(1);                                // NOLINT(bugprone-random-generator-seed)
  arguments[0] = Drawn(arguments[0], {0x4400}, random);  // 512
  arguments[2] = Drawn(arguments[2], {0x3F80}, random);  // 1
  EXPECT_TRUE(Agrees(module, compiled, arguments));
}

}  // namespace
}  // namespace hlod
