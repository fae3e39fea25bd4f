// The trees that JAX writes for `associative_scan` and for its gradient: which become scans, and
// that those give what the tree gives.
#include <functional>
#include <map>

#include <gmock/gmock.h>

#include "compiler/hlo/builder.h"
#include "compiler/rewrite/values.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

constexpr int64_t kAxis = 1;

using Combiner = std::function<Instructions(Builder&, const Instructions&, const Instructions&)>;

Instruction* Spaced(Builder& b, Instruction* x, int64_t start, int64_t stride, int64_t length) {
  Dims low(x->dims().size());
  Dims high = low;
  Dims interior = low;
  low[kAxis] = start;
  interior[kAxis] = stride - 1;
  high[kAxis] = length - start - ((x->dims()[kAxis] - 1) * stride + 1);
  return b.Pad(x, b.Scalar(x->type(), 0), low, high, interior);
}

Instructions Tree(Builder& b, const Instructions& x, const Combiner& f) {
  const int64_t n = x[0]->dims()[kAxis];
  if (n < 2) return x;
  const auto slices = [&](const Instructions& of, int64_t start, int64_t limit, int64_t stride) {
    return Each(of, [&](Instruction* y) { return b.SliceInDim(y, kAxis, start, limit, stride); });
  };
  const Instructions odd = Tree(b, f(b, slices(x, 0, n - 1, 2), slices(x, 1, n, 2)), f);
  Instructions results = slices(x, 0, 1, 1);
  const Instructions even =
      n > 2 ? f(b, slices(odd, 0, (n - 1) / 2, 1), slices(x, 2, n, 2)) : Instructions();
  for (size_t i = 0; i < x.size(); ++i) {
    if (n > 2) results[i] = b.Concatenate({results[i], even[i]}, kAxis);
    results[i] = b.Binary(x[i]->type() == Type::kPred ? Opcode::kOr : Opcode::kAdd,
                          Spaced(b, results[i], 0, 2, n), Spaced(b, odd[i], 1, 2, n));
  }
  return results;
}

// Reverse-mode differentiation of what Tree and Recurrence build.
Instructions Gradients(Builder& b, Instruction* y, Instruction* cotangent, const Instructions& of) {
  std::map<const Instruction*, Instruction*> sums = {{y, cotangent}};
  for (int id = y->id; id >= 0; --id) {
    const Instruction& op = *b.computation().instructions[id];
    if (!sums.contains(&op)) continue;
    Instruction* g = sums[&op];
    const auto give = [&](int operand, Instruction* share) {
      Instruction*& sum = sums[op.operands[operand]];
      sum = sum == nullptr ? share : b.Add(sum, share);
    };
    const int64_t length = op.operands.empty() ? 0 : op.operands[0]->dims()[kAxis];
    if (op.opcode == Opcode::kAdd || op.opcode == Opcode::kMultiply) {
      for (const int i : {0, 1})
        give(i, op.opcode == Opcode::kAdd ? g : b.Mul(g, op.operands[1 - i]));
    } else if (op.opcode == Opcode::kSlice) {
      give(0, Spaced(b, g, op.list(Attr::kSliceStarts)[kAxis], op.list(Attr::kSliceStrides)[kAxis],
                     length));
    } else if (op.opcode == Opcode::kPad) {
      const int64_t low = op.list(Attr::kPadLow)[kAxis];
      give(0, b.SliceInDim(g, kAxis, low, low + 2 * length - 1, 2));
    } else if (op.opcode == Opcode::kConcatenate) {
      give(0, b.SliceInDim(g, kAxis, 0, 1));
      give(1, b.SliceInDim(g, kAxis, 1, op.dims()[kAxis]));
    } else if (op.opcode == Opcode::kReverse) {
      give(0, b.Reverse(g, {kAxis}));
    } else if (op.opcode == Opcode::kBroadcast) {
      give(0, b.Reshape(b.Sum(g, {2}), op.operands[0]->dims()));
    }
  }
  return Each(of, [&](Instruction* x) { return sums[x]; });
}

Instruction* Widened(Builder& b, Instruction* x, const Instruction* model) {
  return b.Broadcast(x, model->dims(), {0, 1, 2});
}

Instructions Recurrence(Builder& b, const Instructions& x, const Instructions& y) {
  return {b.Mul(x[0], y[0]), b.Add(b.Mul(Widened(b, y[0], x[1]), x[1]), y[1])};
}

Combiner Plain(Opcode opcode) {
  return [=](Builder& b, const Instructions& x, const Instructions& y) -> Instructions {
    return {b.Binary(opcode, x[0], y[0])};
  };
}

using Body = std::function<Instructions(Builder&, const Instructions&)>;

Module ModuleOf(const std::vector<std::string>& shapes, const Body& body) {
  std::string text;
  for (size_t i = 0; i < shapes.size(); ++i)
    text += fmt::format("p{0} = {1} parameter({0}) ", i, shapes[i]);
  Module module = ParseOrDie(text);
  Builder b(module, *module.entry);
  module.entry->root = b.Tuple(body(b, Instructions(module.entry->parameters)));
  module.result_shape = module.entry->root->shape;
  SortComputations(module);
  return module;
}

// Returns the number of scans.
int64_t Check(const Module& module, double tolerance = 0,
              Precision precision = Precision::kDefault) {
  const StatusOr<Compiled> compiled =
      Compile(module, {.target = TinyGpu(), .config = {.precision = precision}, .assemble = false});
  EXPECT_THAT(compiled, IsOk());
  if (!compiled.ok()) return -1;
  EXPECT_TRUE(Agrees(module, *compiled,
                     tolerance > 0 ? NormalArguments(module) : SmallArguments(module), tolerance));
  const std::vector<std::string> steps = StepKinds(compiled->plan);
  const int64_t scans = std::ranges::count_if(
      steps, [](const std::string& step) { return step.starts_with("scan"); });
  // Nothing is left of a tree that has gone.
  if (scans > 0) EXPECT_LE(std::ssize(steps), scans + 2) << testing::PrintToString(steps);
  return scans;
}

int64_t CheckTree(const std::vector<std::string>& shapes, const Combiner& f, double tolerance = 0) {
  const auto last = [&](Builder& b, const Instructions& x) {
    return Instructions{Tree(b, x, f).back()};
  };
  return Check(ModuleOf(shapes, last), tolerance);
}

Instructions Reversed(Builder& b, const Instructions& values) {
  return Each(values, [&](Instruction* x) { return b.Reverse(x, {kAxis}); });
}

// Odd factors forget no term.
TEST(ScanTreesTest, RecurrencesAndTheirGradientsOfAnyLength) {
  for (const int length : {8, 9, 11, 22, 39, 64}) {
    const bool reverses = length % 3 == 0;
    const std::string wide = fmt::format("s32[2,{},8]", length);
    const std::string factors = length % 2 == 0 ? fmt::format("s32[2,{},1]", length) : wide;
    const auto body = [&](Builder& b, const Instructions& p) {
      const Instructions x = {b.Or(p[0], b.Like(p[0], 1)), p[1]};
      Instruction* h = reverses ? Reversed(b, Tree(b, Reversed(b, x), Recurrence))[1]
                                : Tree(b, x, Recurrence)[1];
      return Joined({h}, Gradients(b, h, p[2], x));
    };
    EXPECT_EQ(Check(ModuleOf({factors, wide, wide}, body)), 2) << length;
  }
}

TEST(ScanTreesTest, GradientOfASum) {
  const auto body = [](Builder& b, const Instructions& p) {
    return Gradients(b, Tree(b, {p[0]}, Plain(Opcode::kAdd))[0], p[1], {p[0]});
  };
  EXPECT_EQ(Check(ModuleOf({"f32[2,21,8]", "f32[2,21,8]"}, body)), 1);
}

TEST(ScanTreesTest, FloatsStayAsWrittenAtTheHighestPrecision) {
  for (const auto& [type, tolerance] : {std::pair("f32", 1e-5), {"c64", 1e-5}, {"bf16", 2e-2}}) {
    const std::string shape = fmt::format("{}[2,19,8]", type);
    const Module module = ModuleOf({shape, shape}, [](Builder& b, const Instructions& p) {
      return Instructions{Tree(b, p, Recurrence)[1]};
    });
    EXPECT_EQ(Check(module, tolerance), 1) << type;
    EXPECT_EQ(Check(module, tolerance, Precision::kHighest), 0) << type;
  }
}

TEST(ScanTreesTest, NoResultIsANegativeZero) {
  for (const bool is_recurrence : {false, true}) {
    const auto body = [&](Builder& b, const Instructions& p) {
      Instruction* zeros = b.Mul(b.Abs(p[0]), b.Like(p[0], -0.0));
      Instruction* y = is_recurrence ? Tree(b, {b.Abs(p[0]), zeros}, Recurrence)[1]
                                     : Tree(b, {zeros}, Plain(Opcode::kMinimum))[0];
      return Instructions{b.BitcastConvert(y, Type::kS32)};
    };
    EXPECT_EQ(Check(ModuleOf({"f32[2,12,8]"}, body)), 1);
  }
}

TEST(ScanTreesTest, AssociativeCombiners) {
  for (const Opcode opcode : {Opcode::kAdd, Opcode::kMultiply, Opcode::kMaximum, Opcode::kXor})
    EXPECT_EQ(CheckTree({"s32[3,37,1]"}, Plain(opcode)), 1) << Name(opcode);
  const Combiner segmented = [](Builder& b, const Instructions& x, const Instructions& y) {
    return Instructions{b.Or(x[0], y[0]),
                        b.Select(Widened(b, y[0], y[1]), y[1], b.Add(x[1], y[1]))};
  };
  EXPECT_EQ(CheckTree({"pred[2,26,1]", "f32[2,26,8]"}, segmented), 1);
  const Combiner last_nonzero = [](Builder& b, const Instructions& x, const Instructions& y) {
    return Instructions{b.Select(b.Eq(y[0], b.Like(y[0], 0)), x[0], y[0])};
  };
  EXPECT_EQ(CheckTree({"f16[2,17,8]"}, last_nonzero), 1);
  const Combiner longest_path = [](Builder& b, const Instructions& x, const Instructions& y) {
    return Instructions{b.Add(x[0], y[0]), b.Max(b.Add(x[1], y[0]), y[1])};
  };
  EXPECT_EQ(CheckTree({"f32[2,30,8]", "f32[2,30,8]"}, longest_path), 1);
  // Its sums may wrap around.
  EXPECT_EQ(CheckTree({"s8[2,30,8]", "s8[2,30,8]"}, longest_path), 0);
  const Combiner log_add_exp = [](Builder& b, const Instructions& x, const Instructions& y) {
    Instruction* difference = b.Sub(x[0], y[0]);
    Instruction* rest = b.Unary(Opcode::kLog1p, b.Unary(Opcode::kExp, b.Neg(b.Abs(difference))));
    return Instructions{
        b.Select(b.Ne(difference, difference), b.Add(x[0], y[0]), b.Add(b.Max(x[0], y[0]), rest))};
  };
  EXPECT_EQ(CheckTree({"f32[2,20,8]"}, log_add_exp, 1e-5), 1);
}

TEST(ScanTreesTest, AllResultsOfATreeShareAScan) {
  const Combiner matrices = [](Builder& b, const Instructions& x, const Instructions& y) {
    Instructions product;
    for (int i = 0; i < 4; ++i)
      product.push_back(b.Add(b.Mul(y[i & 2], x[i & 1]), b.Mul(y[(i & 2) + 1], x[(i & 1) + 2])));
    return product;
  };
  const auto body = [&](Builder& b, const Instructions& p) { return Tree(b, p, matrices); };
  EXPECT_EQ(Check(ModuleOf(std::vector<std::string>(4, "u32[2,35,8]"), body)), 1);
}

TEST(ScanTreesTest, OtherCombinersKeepTheirTree) {
  EXPECT_EQ(CheckTree({"s32[2,16,8]"}, Plain(Opcode::kSubtract)), 0);
  const Combiner decays = [](Builder& b, const Instructions& x, const Instructions& y) {
    return Instructions{b.Add(b.Mul(x[0], b.Like(x[0], 3)), y[0])};
  };
  EXPECT_EQ(CheckTree({"s32[2,16,8]"}, decays), 0);
  // This is associative only if the keys are sorted.
  const Combiner by_key = [](Builder& b, const Instructions& x, const Instructions& y) {
    return Instructions{b.Max(y[0], y[0]), b.Select(b.Eq(x[0], y[0]), b.Add(x[1], y[1]), y[1])};
  };
  EXPECT_EQ(CheckTree({"s32[2,16,8]", "s32[2,16,8]"}, by_key), 0);
}

// Whatever is left of the tree must not be taken for a scan of its inputs.
TEST(ScanTreesTest, TreesWithOneThingChanged) {
  for (const bool is_recurrence : {false, true}) {
    for (int changed = 0; changed < 7; ++changed) {
      int calls = 0;
      const Combiner f = [&](Builder& b, const Instructions& x, const Instructions& y) {
        const bool is_changed = calls++ == changed;
        if (is_recurrence) return is_changed ? Recurrence(b, y, x) : Recurrence(b, x, y);
        return Instructions{b.Xor(x[0], is_changed ? x[0] : y[0]), b.Add(x[1], y[0])};
      };
      const Module module = ModuleOf({"s32[1,18,8]", "s32[1,18,8]"}, [&](Builder& b,
                                                                         const Instructions& p) {
        return Instructions{Tree(b, {b.Or(p[0], b.Like(p[0], 1)), p[1]}, f)[is_recurrence ? 1 : 0]};
      });
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
      EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module))) << changed;
    }
  }
}

}  // namespace
}  // namespace hlod
