// Simplifying an index expression keeps its value.
#include "compiler/kernel/index.h"

#include <random>

#include <gtest/gtest.h>

#include "compiler/hlo/shape.h"

namespace hlod {
namespace {

TEST(IndexTest, TakingANumberApartAndTogetherGivesTheNumber) {
  for (const Dims& dims : {Dims{6, 5, 4}, Dims{1, 7, 1, 3}, Dims{2, 2, 2, 2, 2}}) {
    IndexPool pool;
    const Index flat = pool.NewVariable(Product(dims));
    EXPECT_EQ(pool.Flatten(pool.Unflatten(flat, dims), dims), flat);
  }
}

TEST(IndexTest, RangesRemoveDivisions) {
  IndexPool pool;
  const Index row = pool.NewVariable(100);
  const Index column = pool.NewVariable(12);
  EXPECT_EQ(pool.Quotient(row * 12 + column, 12), row);
  EXPECT_EQ(pool.Remainder(row * 12 + column, 12), column);
  EXPECT_EQ(pool.Quotient(row * 12 + column, 24), pool.Quotient(row, 2));
}

TEST(IndexTest, LanesOfAVectorStayNeighbours) {
  IndexPool pool;
  const Index thread = pool.NewVariable(1000);
  const Index first = pool.Remainder(thread * 4, 40);
  EXPECT_TRUE(first.MovesInStepsOf(4));
  EXPECT_EQ(pool.Remainder(thread * 4 + 3, 40), first + 3);
}

// An expression, and its values at the test's points as plain arithmetic gives them.
struct Known {
  Index index;
  Dims values;
};

void CheckRandomExpressions(uint64_t seed) {
  std::mt19937_64 engine(seed);
  const auto between = [&](int64_t low, int64_t high) -> int64_t {
    return low + engine() % (high - low + 1);
  };
  IndexPool pool;
  std::vector<Dims> points(24);
  std::vector<Known> known;
  for (int v = 0; v < 3; ++v) {
    const int64_t extent = between(1, 40);
    known.push_back({pool.NewVariable(extent)});
    for (Dims& point : points)
      known.back().values.push_back(point.emplace_back(between(0, extent - 1)));
  }
  for (int step = 0; step < 12; ++step) {
    const Known a = known[between(0, std::ssize(known) - 1)];
    const Known b = known[between(0, std::ssize(known) - 1)];
    const int64_t c = Dims{2, 3, 4, 6, 8, 12, 16, 24}[between(0, 7)];
    const int64_t shift = between(-9, 9);
    const Position digits = {pool.Quotient(a.index, c), pool.Remainder(a.index, c)};
    const Index sums[] = {
        digits[0], digits[1], a.index * c - b.index + shift,
        pool.Flatten(Position{a.index, b.index}, Dims{1, c}),
        pool.Flatten(Position{pool.Remainder(digits[0], 3), digits[1]}, Dims{3, c})};
    const int64_t kind = between(0, 4);
    Known made{sums[kind]};
    const Range range = pool.RangeOf(made.index);
    for (size_t p = 0; p < points.size(); ++p) {
      const int64_t x = a.values[p];
      const int64_t y = b.values[p];
      const int64_t want = Dims{FloorDiv(x, c), FloorMod(x, c), x * c - y + shift, x * c + y,
                                FloorMod(x, 3 * c)}[kind];
      ASSERT_EQ(pool.Evaluate(made.index, points[p]), want) << "seed " << seed;
      ASSERT_TRUE(range.low <= want && want <= range.high) << "seed " << seed;
      made.values.push_back(want);
    }
    known.push_back(made);
  }
}

// As a tree, this expression would have 2^80 leaves, and simplified freely, factors of 4^80.
TEST(IndexTest, WalksVisitASharedPartOnce) {
  IndexPool pool;
  Index place = pool.NewVariable(24);
  int64_t expected = 5;
  for (int i = 0; i < 80; ++i) {
    place = pool.Remainder(place, 6) * 4 + pool.Quotient(place, 6);
    expected = expected % 6 * 4 + expected / 6;
  }
  EXPECT_EQ(pool.Evaluate(place, std::array<int64_t, 1>{5}), expected);
  EXPECT_EQ(pool.Substitute(place, [](const Atom&) { return Index(5); }), Index(expected));
  pool.ForEachRuntimeValue(place, [](int64_t) { ADD_FAILURE(); });
}

TEST(IndexTest, SimplifyingKeepsEveryValue) {
  for (uint64_t seed = 0; seed < 2000; ++seed) CheckRandomExpressions(seed);
}

}  // namespace
}  // namespace hlod
