// Random modules are valid, exact and varied, and shrink to their fault.
#include "tests/random/random_module.h"

#include <cmath>
#include <set>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/formats/text/printer.h"
#include "compiler/hlo/verifier.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::eval {
namespace {

constexpr uint64_t kSeeds = 300;

// The same case with every float an f64, in which none of its sums could be rounded.
RandomCase InDoubles(const RandomCase& original) {
  const auto widen = [](const Literal& array) {
    if (!IsFloat(array.type())) return array;
    Literal wide = Literal::Uninitialized(Type::kF64, array.dims());
    int64_t position = 0;
    for (double& value : wide.mutable_data<double>()) value = array.DoubleAt(position++);
    return wide;
  };
  RandomCase wide = {Clone(original.module)};
  for (const Literal& argument : original.arguments) wide.arguments.push_back(widen(argument));
  for (const auto& computation : wide.module.computations) {
    for (const auto& instruction : computation->instructions) {
      for (Shape* leaf : MutableLeaves(instruction->shape)) {
        if (IsFloat(leaf->type)) leaf->type = Type::kF64;
      }
      if (instruction->literal == nullptr) continue;
      instruction->literal = std::make_shared<Literal>(widen(*instruction->literal));
    }
  }
  return wide;
}

bool HasOpcode(const RandomCase& random, Opcode opcode) {
  return std::ranges::any_of(random.module.entry->instructions, [&](const auto& instruction) {
    return instruction->opcode == opcode;
  });
}

TEST(RandomModuleTest, VerifiesAndNeverRounds) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    const RandomCase random = MakeRandomCase(seed);
    ASSERT_OK(Verify(random.module));
    ASSERT_OK_AND_ASSIGN(const Literal result, Evaluate(random.module, random.arguments));
    ASSERT_TRUE(Compatible(result.shape(), random.module.result_shape));
    const RandomCase wide = InDoubles(random);
    ASSERT_OK_AND_ASSIGN(const Literal exact, Evaluate(wide.module, wide.arguments));
    for (size_t leaf = 0; leaf < Leaves(result).size(); ++leaf) {
      const Literal& got = *Leaves(result)[leaf];
      const Literal& want = *Leaves(exact)[leaf];
      int64_t agreeing = 0;
      const int64_t count = got.element_count();
      while (agreeing < count && got.DoubleAt(agreeing) == want.DoubleAt(agreeing)) ++agreeing;
      ASSERT_EQ(agreeing, count) << formats::PrintModule(random.module,
                                                         {.elide_large_constants = true});
    }
  }
}

TEST(RandomModuleTest, ASeedGivesOneCaseWhoseTextMeansTheSame) {
  for (uint64_t seed = 0; seed < kSeeds / 10; ++seed) {
    const RandomCase random = MakeRandomCase(seed);
    const Module reread = ParseOrDie(formats::PrintModule(MakeRandomCase(seed).module));
    EXPECT_EQ(Evaluate(reread, random.arguments), Evaluate(random.module, random.arguments));
  }
}

TEST(RandomModuleTest, ReachesEveryFamily) {
  using enum Opcode;
  std::set missing = {kConcatenate,
                      kConditional,
                      kConvolution,
                      kDot,
                      kDynamicSlice,
                      kDynamicUpdateSlice,
                      kGather,
                      kPad,
                      kReduce,
                      kReduceWindow,
                      kReverse,
                      kScatter,
                      kSelectAndScatter,
                      kSort,
                      kTopK,
                      kTranspose,
                      kWhile};
  for (uint64_t seed = 0; seed < kSeeds && !missing.empty(); ++seed) {
    const RandomCase random = MakeRandomCase(seed);
    std::erase_if(missing, [&](Opcode opcode) { return HasOpcode(random, opcode); });
  }
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST(RandomModuleTest, ShrinksToTheFirstInstructionThatFails) {
  RandomCase failing = {ParseOrDie(R"(x = s32[4] parameter(0)
    a = s32[4] negate(x)  b = s32[4] reverse(a), dimensions={0}  c = s32[4] add(a, b))")};
  const RandomCase small = Shrink(std::move(failing), [](const RandomCase& candidate) {
    return HasOpcode(candidate, Opcode::kReverse);
  });
  EXPECT_EQ(small.module.entry->root->opcode, Opcode::kReverse);
  EXPECT_EQ(small.module.entry->instructions.size(), 3);
}

TEST(RandomModuleTest, DifferenceIgnoresOnlyTheSignOfZero) {
  EXPECT_EQ(Difference(LiteralOrDie("f32[2] {-0, 1}"), LiteralOrDie("f32[2] {0, 1}")), "");
  EXPECT_EQ(Difference(LiteralOrDie("(s8[2] {0, 2})"), LiteralOrDie("(s8[2] {0, 1})")),
            "result 0: element 1 is 2, not 1");
}

}  // namespace
}  // namespace hlod::eval
