// `hlo-run --check` allows for rounding and for nothing else.
#include "clients/hlo_run/comparison.h"

#include <gmock/gmock.h>

#include "tests/util/hlo.h"

namespace hlod {
namespace {

std::string BytesOf(std::string_view literal) { return std::string(LiteralOrDie(literal).bytes()); }

TEST(ComparisonTest, AllowsRoundingAndNothingElse) {
  const struct {
    std::vector<std::string> operations;
    std::string_view got, want, difference;
  } kCases[] = {
      {{"f32 store"}, "f32[3] {1.0001, nan, -inf}", "f32[3] {1, nan, -inf}", ""},
      {{"f32 store"}, "f32[3] {1, 1e-7, 2}", "f32[3] {1, -1e-7, 2}", ""},
      {{"f32 store"}, "f32[4] {100.01, 0.02, 0.01, 0.01}", "f32[4] {100, 0.01, 0.01, 0.01}", ""},
      {{"f32 store", "bf16 convert"}, "f32[1] {1.0078125}", "f32[1] {1}", ""},
      {{"f32 store"},
       "f32[1] {1.0078125}",
       "f32[1] {1}",
       "1 of 1 elements of f32 differ, and element 0 is 1.0078125 instead of 1"},
      {{"f32 store"},
       "f32[3] {-1e30, -1e30, 2}",
       "f32[3] {-1e30, -1e30, 1}",
       "1 of 3 elements of f32 differ, and element 2 is 2 instead of 1"},
      {{"f32 store"},
       "f32[2] {nan, 1}",
       "f32[2] {1, inf}",
       "2 of 2 elements of f32 differ, and element 0 is nan instead of 1"},
      // As one f32, these two would differ only in the last bits.
      {{"f32 add", "bf16 store"},
       "bf16[2] {3, 1}",
       "bf16[2] {2, 1}",
       "1 of 2 elements of bf16 differ, and element 0 is 3 instead of 2"},
      {{"f32 add", "s32 store"},
       "s32[1] {1000000001}",
       "s32[1] {1000000000}",
       "byte 0 of 4 is 0x01 instead of 0x00"},
  };
  for (const auto& [operations, got, want, difference] : kCases) {
    launch::Kernel kernel;
    for (const std::string& operation : operations) kernel.add_operations(operation);
    EXPECT_EQ(Comparison(kernel).Difference(BytesOf(got), BytesOf(want)), difference) << got;
  }
}

TEST(ComparisonTest, JudgesOnlyWhatASolverPromises) {
  launch::LibraryCall call;
  launch::Solver& solver = *call.mutable_solver();
  solver.set_type(static_cast<uint32_t>(Type::kF32));
  solver.set_routine(launch::Solver::POTRF);
  solver.set_batch(2);
  solver.set_n(2);
  solver.set_lower(true);
  const std::string info = BytesOf("s32[2] {0, 1}");
  std::vector<std::string> got = {BytesOf("f32[8] {1, 2, 3, 4, 5, 6, 7, 8}"), info};
  IgnoreUnspecified(call, got, {std::string(32, '\0'), info});
  EXPECT_EQ(got[0], BytesOf("f32[8] {1, 2, 0, 4, 0, 0, 0, 0}"));

  solver.set_routine(launch::Solver::GESVDJ);
  got = {"a", "s", "u", "v", "info"};
  IgnoreUnspecified(call, got, {"A", "S", "U", "V", "INFO"});
  EXPECT_THAT(got, testing::ElementsAre("A", "s", "U", "V", "info"));
}

}  // namespace
}  // namespace hlod
