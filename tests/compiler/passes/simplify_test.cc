// The simplifier applies only what is exact, and settles.
#include "compiler/passes/simplify/simplify.h"

#include <algorithm>
#include <random>
#include <string_view>

#include <gtest/gtest.h>

#include "compiler/formats/text/printer.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/verifier.h"
#include "tests/compiler/passes/lowering.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

struct Case {
  std::string_view hlo;
  std::string_view want;
};

TEST(SimplifyTest, AppliesOnlyExactIdentities) {
  const struct {
    std::string_view type, opcode, constant, want;
  } kCases[] = {
      {"f32", "multiply", "1", "p0"},
      {"f32", "multiply", "0", "multiply(p0, broadcast(0))"},
      {"s32", "multiply", "0", "broadcast(0)"},
      {"f32", "add", "-0", "p0"},
      {"f32", "add", "0", "add(p0, broadcast(0))"},
      {"s32", "add", "0", "p0"},
      {"f32", "subtract", "0", "p0"},
      {"f32", "subtract", "-0", "subtract(p0, broadcast(-0))"},
      {"f32", "maximum", "-inf", "p0"},
      {"f32", "minimum", "-inf", "minimum(p0, broadcast(-inf))"},
      {"s8", "minimum", "127", "p0"},
      {"f8e4m3fn", "maximum", "-448", "p0"},
      {"f32", "divide", "8", "multiply(p0, broadcast(0.125))"},
      {"f32", "divide", "3", "divide(p0, broadcast(3))"},
      {"f16", "divide", "5.96e-08", "divide(p0, broadcast(5.9605e-08))"},
      {"s32", "divide", "8", "divide(p0, broadcast(8))"},
      {"f32", "power", "2", "multiply(p0, p0)"},
      {"f32", "power", "0.5", "power(p0, broadcast(0.5))"},
      {"u8", "or", "255", "broadcast(255)"},
      {"pred", "and", "true", "p0"},
  };
  for (const auto& [type, opcode, constant, want] : kCases) {
    EXPECT_EQ(
        LowerAndCompare(fmt::format("x = {0}[9] parameter(0)  c = {0}[] constant({2})"
                                    "  k = {0}[9] broadcast(c), dimensions={{}}  r = {1}(x, k)",
                                    type, opcode, constant)),
        want);
  }
}

TEST(SimplifyTest, AddsNoZeroToASumThatStartsFromIt) {
  for (const std::string_view init : {"0", "-0"}) {
    const std::string lowered = LowerAndCompare(fmt::format(R"(
      sum {{ ROOT c = add(f32[] parameter(0), f32[] parameter(1)) }}
      ENTRY main {{
        x = f32[9,2] parameter(0)
        total = f32[9] reduce(x, f32[] constant({})), dimensions={{1}}, to_apply=sum
        zeros = f32[9] broadcast(f32[] constant(0)), dimensions={{}}
        ROOT r = add(zeros, total)
      }})",
                                                            init));
    EXPECT_EQ(lowered.starts_with("reduce"), init == "0") << lowered;
  }
}

TEST(SimplifyTest, MergesViewsAndEqualValues) {
  const Case kCases[] = {
      {R"(x = f32[4] parameter(0)  a = f32[4,1] reshape(x)
          b = f32[4,1] broadcast(a), dimensions={0,1}  c = f32[4] reshape(b)
          d = f32[4,5] broadcast(c), dimensions={0})",
       "broadcast(p0)"},
      {R"(x = f32[2,3] parameter(0)  b = f32[3,5,2] broadcast(x), dimensions={2,0})",
       "broadcast(transpose(p0))"},
      {R"(x = f32[4] parameter(0)  b = f32[4,5] broadcast(x), dimensions={0}  e = abs(b))",
       "broadcast(abs(p0))"},
      {R"(x = f32[2,3] parameter(0)  a = f32[3,2] transpose(x), dimensions={1,0}
          b = f32[2,3] transpose(a), dimensions={1,0})",
       "p0"},
      {R"(x = f32[3] parameter(0)  y = f32[4] parameter(1)  c = concatenate(x, y), dimensions={0}
          s = slice(c), slice={[3:7]})",
       "p1"},
      {R"(x = bf16[3] parameter(0)  w = f32[3] convert(x)  n = bf16[3] convert(w))", "p0"},
      {R"(x = f32[3] parameter(0)  n = bf16[3] convert(x)  w = f32[3] convert(n))",
       "convert(convert(p0))"},
      {R"(x = f32[3] parameter(0)  p = pred[] parameter(1)  a = negate(x)  b = negate(x)
          s = select(p, a, b))",
       "negate(p0)"},
      {R"(x = f32[3] parameter(0)  lo = f32[] parameter(1)  c = clamp(lo, x, lo))",
       "clamp(broadcast(p1), p0, broadcast(p1))"},
      {R"(c = s32[3] constant({7, 7, 7}))", "broadcast(7)"},
      {R"(x = s32[9] parameter(0)  i = u64[] constant(18446744073709551615)
          s = dynamic-slice(x, i), dynamic_slice_sizes={4})",
       "slice(p0)"},
      {R"(x = s32[9] parameter(0)  u = s32[4] parameter(1)  i = s32[] constant(8)
          s = dynamic-update-slice(x, u, i))",
       "dynamic-update-slice(p0, p1, 5)"},
  };
  for (const auto& [hlo, want] : kCases) EXPECT_EQ(LowerAndCompare(hlo), want) << hlo;
}

TEST(SimplifyTest, RemovesEmptyOperands) {
  const Case kCases[] = {
      {R"(x = s32[3,0] parameter(0)  i = s32[] parameter(1)
          r = reduce(x, i), dimensions={1}, to_apply=add)",
       "broadcast(p1)"},
      {R"(x = f32[2,0] parameter(0)
          d = f32[2,2] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1})",
       "broadcast(0)"},
      {R"(x = s32[0] parameter(0)  y = s32[2] parameter(1)  c = concatenate(x, y), dimensions={0})",
       "p1"},
      {R"(x = s32[0] parameter(0)  v = s32[] parameter(1)  p = s32[3] pad(x, v), padding=1_2)",
       "broadcast(p1)"},
      {R"(x = s32[5] parameter(0)  i = s32[3,0] parameter(1)
          g = s32[3,2] gather(x, i), offset_dims={1}, collapsed_slice_dims={}, start_index_map={},
              index_vector_dim=1, slice_sizes={2})",
       "gather(reshape(p0), broadcast(0))"},
      {R"(x = s32[5] parameter(0)  i = s32[3,0] parameter(1)  u = s32[3,2] parameter(2)
          s = s32[5] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={},
              scatter_dims_to_operand_dims={}, index_vector_dim=1, to_apply=add)",
       "reshape(scatter(reshape(p0), broadcast(0), p2))"},
  };
  for (const auto& [hlo, want] : kCases) EXPECT_EQ(LowerAndCompare(hlo), want) << hlo;
}

TEST(SimplifyTest, FoldsConstantsWithinLimits) {
  const Case kCases[] = {
      {"a = s32[] constant(6)  b = multiply(a, a)", "36"},
      {"i = f32[64] iota(), iota_dimension=0  e = negate(i)", "constant"},
      {"i = s32[64] iota(), iota_dimension=0  e = negate(i)", "negate(iota)"},
      {"i = f32[4000000000] iota(), iota_dimension=0  e = negate(i)", "negate(iota)"},
      {"c = f32[] constant(4)  b = f32[4000000000] broadcast(c), dimensions={}  e = sqrt(b)",
       "broadcast(2)"},
  };
  for (const auto& [hlo, want] : kCases) {
    ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(hlo));
    EXPECT_EQ(Sketch(lowered.module), want);
  }
}

// One view or elementwise operation of `x`, at random.
Instruction* RandomStep(Builder& b, Instruction* x, std::mt19937& random) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const int64_t rank = x->shape.rank();
  Dims order = Iota(rank + 1);
  std::ranges::shuffle(order, random);
  const int64_t kind = rank == 0 ? 0 : below(9);
  const int64_t d = rank == 0 ? 0 : below(rank);
  Dims dims = x->dims();
  switch (kind) {
    case 0:
      dims.push_back(1 + below(3));
      dims = Pick(dims, InversePermutation(order));
      order.pop_back();
      return b.Broadcast(x, dims, order);
    case 1:
      std::erase(order, rank);
      return b.Transpose(x, order);
    case 2: {
      dims.clear();
      for (int64_t left = x->shape.element_count(); left > 1; left /= dims.back()) {
        const int64_t size = 1 + below(6);
        dims.push_back(left % size == 0 ? size : left);
      }
      return b.Reshape(x, dims);
    }
    case 3: {
      const int64_t start = below(dims[d]);
      return b.SliceInDim(x, d, start, start + 1 + below(dims[d] - start), 1 + below(2));
    }
    case 4:
      return b.PadInDim(x, b.Index(9), d, below(3) - (dims[d] > 1), below(2));
    case 5:
      return b.Concatenate({x, b.Neg(x)}, d);
    case 6:
      return b.Reverse(x, {d});
    case 7:
      return b.Add(x, b.Iota(x->type(), dims, d));
    default:
      return below(4) == 0 ? b.Iota(x->type(), dims, d) : b.Mul(x, b.Like(x, 3));
  }
}

TEST(SimplifyTest, KeepsTheValueOfRandomChainsAndSettlesInOneSweep) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 1000 && !HasFailure(); ++i) {
    Module before = ParseOrDie("x = s32[2,3] parameter(0)");
    Builder b(before, *before.entry);
    Instruction*& root = before.entry->root;
    for (int step = 0; step < 8; ++step) root = RandomStep(b, root, random);
    before.result_shape = root->shape;

    Module after = Clone(before);
    ASSERT_OK(Simplify(after));
    ASSERT_OK(Verify(after));
    ExpectSameResults(before, after);
    const std::string once = formats::PrintModule(after);
    ASSERT_OK(Simplify(after));
    EXPECT_EQ(formats::PrintModule(after), once);
  }
}

}  // namespace
}  // namespace hlod::passes
