// Spoils the result of each stage in one way at a time, and expects its verifier to say how.
#include <gmock/gmock.h>

#include "compiler/formats/text/printer.h"
#include "compiler/formats/text/text_reader.h"
#include "compiler/hlo/canonical.h"
#include "compiler/kernel/verifier.h"
#include "compiler/passes/core.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/draft/verifier.h"
#include "compiler/plan/fusion/fusion.h"
#include "compiler/plan/memory/buffer_assignment.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::plan {
namespace {

using testing::HasSubstr;

const Target kTarget = *ParseTarget("sm_90");

auto Says(std::string_view text) { return StatusIs(StatusCode::kInternal, HasSubstr(text)); }

Module Shaped(std::string_view hlo) {
  Module module = Canonicalize(ParseOrDie(hlo));
  const ModuleConfig config{.libraries = false};
  launch::Plan plan;
  EXPECT_OK(passes::LowerToCore(module, config, kTarget, plan));
  EXPECT_OK(passes::ShapeForSchedules(module, config, kTarget));
  return module;
}

// A product between two elementwise values, which therefore cannot share a kernel.
constexpr std::string_view kChain = R"(
  x = f32[64,64] parameter(0)  a = exponential(x)
  p = dot(a, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  y = reverse(p), dimensions={1}  ROOT both = tuple(a, y))";

Instruction& TheDot(Module& module) {
  return **std::ranges::find(module.entry->instructions, Opcode::kDot, &Instruction::opcode);
}

TEST(VerifyShapedTest, WantsAKernelForEachDot) {
  Module module = Shaped(kChain);
  EXPECT_OK(passes::VerifyShaped(module, kTarget));
  EXPECT_THAT(formats::PrintModule(module), HasSubstr("kernel=tensor"));
  TheDot(module).attributes.Set(Attr::kProductKernel, ProductKernel::kUnchosen);
  EXPECT_THAT(passes::VerifyShaped(module, kTarget), Says("each dot has the kernel"));
}

TEST(VerifyShapedTest, NoInputCanMakeADecision) {
  EXPECT_THAT(formats::ParseHloText("x = f32[4] parameter(0)  y = negate(x), kept=1").status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("has no attribute")));
}

TEST(VerifyFusionTest, WantsEachValueOnceAndNoCycle) {
  const Module module = Shaped(kChain);
  const Computation& entry = *module.entry;
  Draft draft;
  const ModuleConfig config;
  const std::vector<bool> decides(entry.instructions.size());
  Fusion fusion = FuseComputation(entry, {draft, config, kTarget, Users(entry), decides},
                                  ComputationsWithEffects(module), {draft.Temp(16384)}, {});
  EXPECT_OK(VerifyFusion(fusion));
  std::vector<Task>& tasks = fusion.tasks.all;
  ASSERT_EQ(tasks.size(), 3);
  ASSERT_EQ(tasks[2].members.size(), 1);

  tasks[0].members.push_back(tasks[2].members[0]);
  EXPECT_THAT(VerifyFusion(fusion), Says("is another's"));
  tasks[2].members.clear();
  EXPECT_THAT(VerifyFusion(fusion), Says("wait for one another"));
  tasks[0].members.pop_back();
  EXPECT_THAT(VerifyFusion(fusion), Says("no task computes it"));
}

TEST(VerifyKernelTest, WantsAScheduleThatFits) {
  Kernel kernel{.inputs = 1, .outputs = 1, .schedule = ElementwiseSchedule{64, 1}};
  const Index element = kernel.graph.indices().NewVariable(64);
  kernel.stores.push_back({0, element, kernel.graph.Load(Type::kF32, 0, element, kTrue)});
  EXPECT_OK(VerifyKernel(kernel, {64}, kTarget));
  EXPECT_THAT(VerifyKernel(kernel, {65}, kTarget), Says("other extents"));

  Kernel spoilt = kernel;
  spoilt.threads = 2048;
  EXPECT_THAT(VerifyKernel(spoilt, {64}, kTarget), Says("cannot be launched"));
  spoilt = kernel;
  spoilt.inputs = 0;
  EXPECT_THAT(VerifyKernel(spoilt, {64}, kTarget), Says("does not take"));
  spoilt = kernel;
  spoilt.stores[0].value = spoilt.graph.Given(Type::kF32, 0);
  EXPECT_THAT(VerifyKernel(spoilt, {64}, kTarget), Says("nothing supplies"));
}

class VerifyDraftTest : public testing::Test {
 protected:
  static DraftStep Step(BufferIds inputs, BufferIds outputs) {
    return {RuntimeStep(), std::move(inputs), std::move(outputs)};
  }

  Status Verify(const DraftSequence& steps, const BufferIds& homes = {}) const {
    return VerifyDraft(draft_, steps, {result_}, kTarget, homes);
  }

  // Checks that the buffers' own places pass, and then moves `moved` to half way through `other`.
  Status VerifyOverlapping(const DraftSequence& steps, BufferId moved, BufferId other) {
    const BufferIds homes = AssignBuffers(draft_, steps, {result_}).homes;
    EXPECT_OK(Verify(steps, homes));
    draft_.buffers[moved].offset = draft_.buffers[other].offset + 512;
    return Verify(steps, homes);
  }

  Draft draft_;
  const BufferId given_ = draft_.Add({1024, launch::Buffer::PARAMETER, 0, 0, false});
  const BufferId result_ = draft_.Add({1024, launch::Buffer::RESULT});
  const BufferId a_ = draft_.Temp(1024);
  const BufferId b_ = draft_.Temp(1024);
};

TEST_F(VerifyDraftTest, WantsValuesWrittenBeforeTheyAreRead) {
  EXPECT_OK(Verify({Step({given_}, {a_}), Step({a_}, {result_})}));
  EXPECT_THAT(Verify({Step({a_}, {result_})}), Says("%2 is read before it is written"));
  EXPECT_THAT(Verify({Step({given_}, {a_})}), Says("%1 is read before it is written"));
  EXPECT_THAT(Verify({Step({}, {given_})}), Says("not the program's to write"));
  draft_.buffers[a_].is_uninitialized = true;
  EXPECT_OK(Verify({Step({a_}, {result_})}));
}

TEST_F(VerifyDraftTest, FindsAValueThatIsOverwritten) {
  EXPECT_THAT(
      VerifyOverlapping({Step({}, {a_}), Step({}, {b_}), Step({a_, b_}, {result_})}, b_, a_),
      Says("%2 is overwritten while it is needed"));
}

TEST_F(VerifyDraftTest, LetsAStepOverwriteOnlyWhatIsShareable) {
  DraftSequence steps = {Step({}, {a_}), Step({a_}, {b_}), Step({b_}, {result_})};
  EXPECT_THAT(VerifyOverlapping(steps, b_, a_), Says("overlaps an output"));
  const BufferIds together = {given_, result_, a_, a_};
  EXPECT_THAT(Verify(steps, together), Says("overlaps an output"));
  steps[1].shareable = {{a_, b_}};
  EXPECT_OK(Verify(steps, together));
}

TEST_F(VerifyDraftTest, KnowsThatALoopReadsAgain) {
  const DraftStep loop{LoopStep{.trip_count = 2, .body = {Step({a_}, {}), Step({}, {b_})}}};
  EXPECT_THAT(VerifyOverlapping({Step({}, {a_}), loop, Step({}, {result_})}, b_, a_),
              Says("%2 is overwritten while it is needed"));
}

TEST_F(VerifyDraftTest, WantsEveryBranchToWriteTheResult) {
  BranchStep branch{{{Step({}, {draft_.SameAs(result_)})}, {Step({}, {draft_.SameAs(result_)})}}};
  branch.twins.resize(2);
  EXPECT_OK(Verify({{branch, {given_}, {result_}}}));
  branch.branches[1].clear();
  EXPECT_THAT(Verify({{branch, {given_}, {result_}}}), Says("left unwritten"));
}

}  // namespace
}  // namespace hlod::plan
