// The runtime's loops, branches, layouts and feeds, on hand-written plans.
#include "gpu/runtime/program.h"

#include <gmock/gmock.h>

#include "gpu/emulator/emulator.h"
#include "gpu/runtime/host_program.h"
#include "tests/gpu/programs/test_programs.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using P = TestProgram;

class ProgramTest : public testing::Test {
 protected:
  StatusOr<std::vector<Literal>> Call(const TestProgram& program,
                                      std::initializer_list<std::string_view> arguments,
                                      Feeds* feeds = nullptr) {
    std::vector<Literal> values;
    for (const std::string_view text : arguments) values.push_back(LiteralOrDie(text));
    ASSIGN_OR_RETURN(const std::string bytes, program.Write());
    return RunArtifact(*device_, bytes, values, feeds);
  }

  Artifact Read(const TestProgram& program) {
    bytes_ = *program.Write();
    return *ReadArtifact(bytes_);
  }

  std::unique_ptr<Device> device_ = CreateEmulator();
  std::string bytes_;
};

auto Gives(std::string_view value) { return IsOkAndHolds(ElementsAre(LiteralOrDie(value))); }

TEST_F(ProgramTest, RunsLoops) {
  EXPECT_THAT(Call(SumUpTo(), {"s32[] 0"}), Gives("s32[] 0"));
  EXPECT_THAT(Call(SumUpTo(), {"s32[] 5"}), Gives("s32[] 15"));
  EXPECT_THAT(Call(Times(0), {"s32[] 3"}), Gives("s32[] 0"));
  EXPECT_THAT(Call(Times(600), {"s32[] 3"}), Gives("s32[] 1800"));
}

TEST_F(ProgramTest, RunsBranches) {
  EXPECT_THAT(Call(WhichBranch("pred[]"), {"pred[] true"}), Gives("s32[] 10"));
  EXPECT_THAT(Call(WhichBranch("pred[]"), {"pred[] false"}), Gives("s32[] 11"));
  EXPECT_THAT(Call(WhichBranch("s32[]"), {"s32[] 1"}), Gives("s32[] 11"));
  EXPECT_THAT(Call(WhichBranch("s32[]"), {"s32[] 3"}), Gives("s32[] 12"));
  EXPECT_THAT(Call(WhichBranch("s32[]"), {"s32[] -1"}), Gives("s32[] 12"));
}

TEST_F(ProgramTest, AppliesLayoutsAtTheBoundary) {
  P p;
  p.Do({P::Copy(p.Result("s32[2,3]{1,0}"), p.Parameter("s32[2,3]{0,1}"))});
  EXPECT_THAT(Call(p, {"s32[2,3] {{1,2,3},{4,5,6}}"}), Gives("s32[2,3] {{1,4,2},{5,3,6}}"));
  P q;
  q.Do({P::Copy(q.Result("s32[2,3]{0,1}"), q.Parameter("s32[2,3]{1,0}"))});
  EXPECT_THAT(Call(q, {"s32[2,3] {{1,4,2},{5,3,6}}"}), Gives("s32[2,3] {{1,2,3},{4,5,6}}"));
}

TEST_F(ProgramTest, PassesEmptyArrays) {
  P p;
  p.Do({P::Copy(p.Result("f32[0,2]"), p.Parameter("f32[0,2]"))});
  EXPECT_THAT(Call(p, {"f32[0,2] {}"}), Gives("f32[0,2] {}"));
}

TEST_F(ProgramTest, PadsAndCropsDynamicDimensions) {
  P p;
  p.Do({P::Copy(p.Result("s32[2,3]"), p.Parameter("s32[2,<=3]")),
        P::Copy(p.Result("s32[2]"), p.AddBuffer(launch::Buffer::PARAMETER, 1, 0, 8))});
  EXPECT_THAT(Call(p, {"s32[2,2] {{1,2},{3,4}}"}),
              IsOkAndHolds(ElementsAre(LiteralOrDie("s32[2,3] {{1,2,0},{3,4,0}}"),
                                       LiteralOrDie("s32[2] {2,2}"))));
  P q;
  q.Do({P::Copy(q.Result("s32[2,<=3]"), q.Parameter("s32[2,3]")),
        P::Copy(q.AddBuffer(launch::Buffer::RESULT, 1, 0, 8), q.Parameter("s32[2]"))});
  EXPECT_THAT(Call(q, {"s32[2,3] {{1,2,3},{4,5,6}}", "s32[2] {2,1}"}), Gives("s32[2,1] {{1},{4}}"));
  EXPECT_THAT(
      Call(q, {"s32[2,3] {{1,2,3},{4,5,6}}", "s32[2] {2,4}"}),
      StatusIs(StatusCode::kInvalidArgument, "result 0: dimension 1 of s32[2,<=3] has the size 4"));
}

TEST_F(ProgramTest, RefusesWrongArguments) {
  EXPECT_THAT(Call(SumUpTo(), {}),
              StatusIs(StatusCode::kInvalidArgument, "the program takes 1 arrays, not 0"));
  EXPECT_THAT(
      Call(SumUpTo(), {"u32[] 1"}),
      StatusIs(StatusCode::kInvalidArgument, "argument 0: the program takes s32[], not u32[]"));
}

TEST_F(ProgramTest, UpdatesADonatedArgumentInPlace) {
  P p;
  const uint32_t x = p.Parameter("s32[]");
  *p.plan.add_results() = p.plan.parameters(0);
  p.plan.mutable_results(0)->set_donor_slot(0);
  p.Do({p.Add(x, x, x)});
  ASSERT_OK_AND_ASSIGN(HostProgram program, HostProgram::Load(*device_, Read(p)));
  ASSERT_OK(program.SetArguments({{LiteralOrDie("s32[] 3")}}));
  for (const char* want : {"s32[] 6", "s32[] 12"}) {
    ASSERT_OK(program.Run());
    EXPECT_THAT(program.Results(), Gives(want));
  }
}

TEST_F(ProgramTest, KeepsStateFromRunToRunButNotScratchMemory) {
  P p;
  const uint32_t runs = p.State(4);
  p.Do({p.Add(runs, runs, p.Constant(1)), P::Copy(p.Result("s32[]"), runs)});
  ASSERT_OK_AND_ASSIGN(HostProgram program, HostProgram::Load(*device_, Read(p)));
  for (const char* want : {"s32[] 1", "s32[] 2"}) {
    ASSERT_OK(program.Run());
    EXPECT_THAT(program.Results(), Gives(want));
  }
  P q;
  const uint32_t stale = q.Temp(4);
  q.Do({q.Add(q.Result("s32[]"), stale, stale)});
  EXPECT_THAT(Call(q, {}), StatusIs(StatusCode::kInternal, StartsWith("in step 0 (kernel_0): ")));
}

TEST_F(ProgramTest, FeedsAreOrderedQueuesByName) {
  P p;
  const uint32_t a = p.Temp(4);
  const uint32_t b = p.Temp(4);
  p.Do({P::Repeat(2, {P::Infeed(a, "s32[]", ""), P::Infeed(b, "s32[]", "b\n"), p.Add(a, a, b),
                      P::Outfeed(a, "s32[]", "sums")})});
  MemoryFeeds feeds;
  feeds.infeed[""] = {LiteralOrDie("s32[] 1"), LiteralOrDie("s32[] 2"), LiteralOrDie("s32[] 3")};
  feeds.infeed["b\n"] = {LiteralOrDie("s32[] 10"), LiteralOrDie("s32[] 20")};
  ASSERT_OK(Call(p, {}, &feeds));
  EXPECT_THAT(feeds.outfeed["sums"],
              ElementsAre(LiteralOrDie("s32[] 11"), LiteralOrDie("s32[] 22")));
  EXPECT_THAT(Call(p, {}, &feeds),
              StatusIs(StatusCode::kFailedPrecondition, "the infeed queue \"b\\n\" is exhausted"));
  feeds.infeed[""] = {LiteralOrDie("f32[] 1")};
  EXPECT_THAT(Call(p, {}, &feeds),
              StatusIs(StatusCode::kInvalidArgument, "the program takes s32[], not f32[]"));
}

TEST_F(ProgramTest, ChecksTheCallersBuffers) {
  ASSERT_OK_AND_ASSIGN(const auto program, Program::Load(*device_, Read(SumUpTo())));
  ASSERT_OK_AND_ASSIGN(const Allocation memory, Allocation::Create(*device_, 1024));
  const auto at = [&](uint64_t offset, uint64_t bytes) {
    return memory.span().Slice(offset, bytes);
  };
  const std::pair<RunBuffers, std::string> kCases[] = {
      {{{}, {at(16, 4)}, at(256, 32)}, "the program has 1 parameter slots, not 0"},
      {{{at(0, 4)}, {at(16, 2)}, at(256, 32)}, "result slot 0 has 2 bytes where it needs 4"},
      {{{at(4, 4)}, {at(16, 4)}, at(256, 32)},
       "parameter slot 0 is null or not aligned to 16 bytes"},
      {{{at(0, 4)}, {at(16, 4)}, at(32, 32)},
       "the scratch memory is null or not aligned to 256 bytes"},
  };
  for (const auto& [buffers, message] : kCases) {
    EXPECT_THAT(program->Run(buffers), StatusIs(StatusCode::kInvalidArgument, message));
  }
}

TEST_F(ProgramTest, OffersATableOfResultsUnlessTheResultIsHybrid) {
  P p;
  p.Do({P::Copy(p.Result("s32[]"), p.Constant(1)), P::Copy(p.Result("s32[]"), p.Constant(2))});
  ASSERT_OK_AND_ASSIGN(const Allocation memory, Allocation::Create(*device_, 64));
  const RunBuffers buffers = {.results = {memory.span().Slice(32, 4), memory.span().Slice(0, 4)}};
  ASSERT_OK_AND_ASSIGN(auto program, Program::Load(*device_, Read(p)));
  ASSERT_OK(program->Run(buffers));
  ASSERT_OK_AND_ASSIGN(const DeviceSpan table, program->ResultTable());
  for (const int i : {0, 1}) {
    EXPECT_THAT(ReadScalar<uint64_t>(*device_, table.Slice(8 * i, 8)),
                IsOkAndHolds(buffers.results[i].address));
  }
  p.plan.mutable_config()->set_hybrid_result(true);
  ASSERT_OK_AND_ASSIGN(program, Program::Load(*device_, Read(p)));
  ASSERT_OK(program->Run(buffers));
  EXPECT_THAT(program->ResultTable().status(),
              StatusIs(StatusCode::kFailedPrecondition, HasSubstr("has no table of results")));
}

}  // namespace
}  // namespace hlod
