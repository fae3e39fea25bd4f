// Lowering keeps the results of random modules.
#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/hlo/canonical.h"
#include "compiler/launch/signature.h"
#include "compiler/passes/core.h"
#include "compiler/passes/pipeline.h"
#include "tests/random/random_module.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

void ExpectLoweringKeepsResults(const RandomCase& random) {
  ASSERT_OK_AND_ASSIGN(const Literal want, eval::Evaluate(random.module, random.arguments));
  Module core = Canonicalize(random.module);
  launch::Plan plan;
  ASSERT_OK(LowerToCore(core, {.libraries = false}, Target(), plan));
  ASSERT_OK(VerifyCore(core));

  std::vector<Literal> arguments = random.arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& physical = core.parameter_shapes[i];
    const Dims layout = ShapeOf(plan.parameters(i)).minor_to_major();
    arguments[i] =
        Literal::FromBytes(physical.type, physical.dims, BytesInLayout(arguments[i], layout));
  }
  ASSERT_OK_AND_ASSIGN(const Literal got, eval::Evaluate(core, arguments));
  for (int i = 0; i < plan.results_size(); ++i) {
    const Shape shape = ShapeOf(plan.results(i));
    const Literal logical = FromBytesInLayout(shape.type, shape.dims, shape.minor_to_major(),
                                              got.elements()[i].bytes());
    ASSERT_EQ(Difference(logical, *Leaves(want)[i]), "") << "result " << i;
  }
}

TEST(RandomModulesTest, LoweringKeepsResults) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const RandomCase random = MakeRandomCase(seed);
    ASSERT_NO_FATAL_FAILURE(ExpectLoweringKeepsResults(random)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hlod::passes
