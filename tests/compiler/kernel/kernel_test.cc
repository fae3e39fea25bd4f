// A kernel's description reads back, and a damaged one is refused.
#include "compiler/kernel/kernel.h"

#include <gtest/gtest.h>

namespace hlod {
namespace {

Kernel Doubling() {
  Kernel kernel{.inputs = 1, .outputs = 1, .schedule = ElementwiseSchedule{600, 4}};
  const Index element = kernel.graph.indices().NewVariable(600);
  const NodeId x =
      kernel.graph.Load(Type::kF32, 0, kernel.graph.indices().Remainder(element - 7, 30), kTrue);
  kernel.stores.push_back({0, element, kernel.graph.Binary(Opcode::kAdd, x, x)});
  return kernel;
}

TEST(KernelTest, DescriptionReadsBack) {
  const std::string description = Serialize(Doubling());
  const StatusOr<Kernel> kernel = ParseKernel(description);
  ASSERT_TRUE(kernel.ok());
  EXPECT_EQ(Serialize(*kernel), description);
}

TEST(KernelTest, TruncatedDescriptionIsRefused) {
  const std::string description = Serialize(Doubling());
  for (size_t size = 0; size < description.size(); ++size) {
    EXPECT_EQ(ParseKernel(description.substr(0, size)).status().code(), StatusCode::kInternal);
  }
}

TEST(GraphTest, NeighboursShareAGuard) {
  Graph graph;
  const Index thread = graph.indices().NewVariable(64);
  EXPECT_EQ(graph.IsBelow(thread * 4, 100), graph.IsBelow(thread * 4 + 3, 100));
  EXPECT_NE(graph.IsBelow(thread * 4, 101), graph.IsBelow(thread * 4 + 3, 101));
  EXPECT_EQ(graph.IsBelow(thread, 64), kTrue);
  EXPECT_EQ(graph.IsNonNegative(thread - 64), kFalse);
}

}  // namespace
}  // namespace hlod
