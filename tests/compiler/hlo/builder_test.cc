// The builder makes valid instructions, and no needless ones.
#include "compiler/hlo/builder.h"

#include <gtest/gtest.h>

#include "compiler/hlo/verifier.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

TEST(BuilderTest, MakesNothingForWhatChangesNothing) {
  Module module = ParseOrDie("x = f32[2,2] parameter(0)");
  Builder b(module, *module.entry);
  Instruction* x = module.entry->root;
  for (Instruction* same : {b.Convert(x, Type::kF32), b.Reshape(x, {2, 2}), b.Transpose(x, {0, 1}),
                            b.Broadcast(x, {2, 2}, {0, 1}), b.SliceInDim(x, 0, 0, 2)}) {
    EXPECT_EQ(same, x);
  }
  EXPECT_NE(b.Broadcast(x, {2, 2}, {1, 0}), x);
}

TEST(BuilderTest, NestedComputationsVerifyOnceSortedAndKeepTheirSource) {
  Module module = ParseOrDie("x = f32[2,3] parameter(0)");
  Instruction* x = module.entry->root;
  x->origin = 7;
  Builder b(module, *module.entry);
  b.MadeFrom(*x);
  b.NewCombiner(Opcode::kMultiply, Type::kF32);  // Never called.
  module.entry->root = b.For(4, {x}, [](Builder& body, Instruction*, const Instructions& state) {
    return Instructions{body.Broadcast(body.Sum(state[0], {1}), {2, 3}, {0})};
  })[0];
  EXPECT_EQ(Verify(module).code(), StatusCode::kInternal);
  SortComputations(module);
  EXPECT_OK(Verify(module));
  ASSERT_EQ(module.computations.size(), 4);
  for (const auto& computation : module.computations) {
    EXPECT_EQ(computation->root->origin, 7);
    EXPECT_EQ(computation->root->name(), "x");
  }
}

}  // namespace
}  // namespace hlod
