// Artifacts read back as they were written, and any damage is noticed.
#include "gpu/artifact/artifact.h"

#include <functional>
#include <string>

#include <gmock/gmock.h>

#include "gpu/artifact/container.h"
#include "gpu/artifact/validate.h"
#include "gpu/emulator/emulator.h"
#include "gpu/runtime/host_program.h"
#include "support/files.h"
#include "tests/gpu/programs/test_programs.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

const std::vector<InstructionName> kNames = {{"add.1", "jit(f)/add", "model.py", 7},
                                             {"\xff", "", "", 0}};

std::string ForTarget(int sm) {
  TestProgram program = SumUpTo();
  program.plan.set_sm(sm);
  return *program.Write(fmt::format("cubin {}", sm));
}

TEST(ArtifactTest, ReadsBackWhatWasWrittenWithoutCopying) {
  const std::string bytes = ForTarget(80);
  EXPECT_EQ(bytes, ForTarget(80));
  ASSERT_OK_AND_ASSIGN(const Artifact artifact, ReadArtifact(bytes));
  EXPECT_EQ(artifact.plan.SerializeAsString(), SumUpTo().plan.SerializeAsString());
  EXPECT_EQ(artifact.constants, std::string_view("\0\0\0\0\1\0\0\0", 8));
  ASSERT_EQ(artifact.kernels.size(), 3);
  for (const auto& [ptx, cubin, portable_ptx] : artifact.kernels) {
    EXPECT_EQ(cubin, "cubin 80" + std::string(ptx));
    EXPECT_LT(cubin.data() - bytes.data(), bytes.size());
    EXPECT_EQ((cubin.data() - bytes.data()) % 64, 0);
  }
}

TEST(ArtifactTest, PlacesConstantsWithZerosBetween) {
  launch::Plan plan;
  plan.set_sm(80);
  plan.set_constant_bytes(8);
  const ConstantBytes constants[] = {{1, "ab"}, {5, "c"}};
  ASSERT_OK_AND_ASSIGN(const std::string bytes, WriteArtifact(plan, {}, constants));
  EXPECT_EQ(ReadArtifact(bytes)->constants, std::string_view("\0ab\0\0c\0\0", 8));
  const ConstantBytes overlapping[] = {{1, "ab"}, {2, "c"}};
  EXPECT_THAT(WriteArtifact(plan, {}, overlapping),
              StatusIs(StatusCode::kInternal, "the compiler misplaced a constant at offset 2"));
}

TEST(ArtifactTest, NoticesEveryChangedByteAndEveryTruncation) {
  const std::string good = *AddNames(*Times(3).Write("cubin"), kNames);
  for (size_t i = 0; i < good.size(); ++i) {
    std::string changed = good;
    changed[i] ^= 0x10;
    EXPECT_FALSE(ReadArtifact(changed).ok()) << i;
    EXPECT_FALSE(ReadArtifact(good.substr(0, i)).ok()) << i;
  }
}

TEST(ArtifactTest, SaysWhatIsWrong) {
  std::string bytes = ForTarget(90);
  EXPECT_THAT(ReadArtifact("HloModule m").status(),
              StatusIs(StatusCode::kInvalidArgument, "this is not an hlod artifact"));
  EXPECT_THAT(ReadArtifact(bytes + "x").status(),
              StatusIs(StatusCode::kDataLoss, StartsWith("the artifact is damaged: it has ")));
  EXPECT_THAT(ReadArtifact(bytes, 86).status(),
              StatusIs(StatusCode::kFailedPrecondition,
                       "the artifact needs a GPU of sm_90 or later, and this is sm_86"));
  bytes[70] ^= 1;
  EXPECT_THAT(ReadArtifact(bytes).status(),
              StatusIs(StatusCode::kDataLoss,
                       "the artifact is damaged: the section at byte 64 fails its checksum"));
  bytes[8] = 4;
  EXPECT_THAT(ReadArtifact(bytes).status(),
              StatusIs(StatusCode::kFailedPrecondition,
                       "the artifact has format version 4, and this hlod reads versions up to 3"));
}

TEST(ArtifactTest, ValidatesAPlanWhoseChecksumsAreRight) {
  launch::Plan plan;
  plan.set_sm(80);
  plan.mutable_steps()->add_steps()->set_kernel(0);
  ContainerWriter writer(kArtifactVersion, 1, 0);
  writer.Begin(SectionKind::kPlan, 80);
  writer.Append(plan.SerializeAsString());
  EXPECT_THAT(
      ReadArtifact(std::move(writer).Finish()).status(),
      StatusIs(StatusCode::kDataLoss, "the artifact's plan is invalid: there is no kernel 0"));
}

TEST(ArtifactTest, TakesNamesOnce) {
  ASSERT_OK_AND_ASSIGN(const std::string named, AddNames(ForTarget(80), kNames));
  EXPECT_EQ(ReadArtifact(named)->names, kNames);
  EXPECT_THAT(AddNames(named, kNames),
              StatusIs(StatusCode::kInvalidArgument, "the artifact already has names"));
}

TEST(ArtifactTest, MergesTargetsAndReadsTheNewestThatRuns) {
  const std::string old = ForTarget(80);
  const std::string recent = ForTarget(90);
  ASSERT_OK_AND_ASSIGN(const std::string both, MergeArtifacts({{old, recent}}));
  EXPECT_THAT(MergeArtifacts({{recent, old}}), IsOkAndHolds(both));
  EXPECT_LT(both.size(), old.size() + recent.size() - 512) << "they have the same PTX";
  EXPECT_THAT(ArtifactTargets(both), IsOkAndHolds(ElementsAre(80, 90)));
  for (const auto [device, target] : {std::pair{80, 80}, {89, 80}, {90, 90}, {120, 90}, {0, 90}}) {
    ASSERT_OK_AND_ASSIGN(const Artifact artifact, ReadArtifact(both, device));
    EXPECT_EQ(artifact.plan.sm(), target);
    EXPECT_TRUE(artifact.kernels[0].cubin.starts_with(fmt::format("cubin {}", target)));
  }
  const std::string other = *Times(2).Write();
  EXPECT_THAT(
      MergeArtifacts({{old, other}}),
      StatusIs(StatusCode::kInvalidArgument, "the artifacts to merge hold different programs"));
}

// Never regenerate the fixture: it stands for the artifacts that users already have.
TEST(ArtifactTest, RunsAnArtifactOfVersion1) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes, ReadFile(FIXTURES "/sum_up_to_v1.hlox"));
  EXPECT_THAT(RunArtifact(*CreateEmulator(), bytes, {{LiteralOrDie("s32[] 4")}}),
              IsOkAndHolds(ElementsAre(LiteralOrDie("s32[] 10"))));
  EXPECT_EQ(ReadArtifact(bytes)->names, kNames);
}

TEST(ArtifactTest, RunsAnArtifactOfVersion2) {
  struct Copier : Handlers {
    Status Call(const launch::Call& call, std::span<const DeviceSpan> operands,
                std::span<const DeviceSpan> results) override {
      EXPECT_EQ(call.target() + call.config(), "copy{n = 1}");
      EXPECT_EQ(operands[1], results[0]);
      return device->Copy(results[1], operands[1]);
    }
    std::unique_ptr<Device> device = CreateEmulator();
  } copier;
  // s32[] x -> s32[]: the sum of the results of copy(token, -x), of which the first is its operand.
  ASSERT_OK_AND_ASSIGN(const std::string bytes, ReadFile(FIXTURES "/call_v2.hlox"));
  ASSERT_OK_AND_ASSIGN(HostProgram program,
                       HostProgram::Load(*copier.device, *ReadArtifact(bytes)));
  program.options().handlers = &copier;
  ASSERT_OK(program.SetArguments({{LiteralOrDie("s32[] 4")}}));
  ASSERT_OK(program.Run());
  EXPECT_THAT(program.Results(), IsOkAndHolds(ElementsAre(LiteralOrDie("s32[] -8"))));
}

TEST(ArtifactTest, NamesAndMergingKeepTheVersion) {
  const std::string newest = *Times(2).Write();
  ASSERT_OK_AND_ASSIGN(const std::string older, ReadFile(FIXTURES "/call_v2.hlox"));
  for (const auto& [bytes, version] : {std::pair{newest, kArtifactVersion}, {older, 2}}) {
    EXPECT_EQ(VersionOf(bytes), version);
    EXPECT_EQ(VersionOf(*AddNames(bytes, kNames)), version);
    EXPECT_EQ(VersionOf(*MergeArtifacts({{bytes, bytes}})), version);
  }
}

TEST(ValidateTest, RefusesEachKindOfBadPlan) {
  using P = TestProgram;
  const auto collective = [](P& p, launch::Collective::Kind kind, uint32_t replica) {
    launch::Step step = P::Step({0}, {1});
    step.mutable_collective()->set_kind(kind);
    step.mutable_collective()->add_groups()->add_replicas(replica);
    p.Do({step});
  };
  const auto fft = [](P& p, int64_t length, uint32_t in, uint32_t out) {
    launch::Step step = P::Step({in}, {out});
    launch::Fft& call = *step.mutable_library()->mutable_fft();
    call.set_real_type(static_cast<uint32_t>(Type::kF32));
    call.set_batch(1);
    call.add_length(length);
    p.Do({step});
  };
  const auto call = [](P& p) -> launch::Call& {
    p.Do({P::Call("f", 1, 0)});
    return *p.plan.mutable_steps()->mutable_steps()->rbegin()->mutable_call();
  };
  const auto parameter = [](P& p) { return p.plan.mutable_parameters(0)->mutable_array(); };
  const std::pair<std::string, std::function<void(P&)>> kCases[] = {
      {"13 is not an element type", [&](P& p) { parameter(p)->set_type(13); }},
      {"an array has a dimension of -1", [&](P& p) { parameter(p)->add_dims(-1); }},
      {"an array has a dimension of 4611686018427387904",
       [&](P& p) { parameter(p)->add_dims(int64_t{1} << 62); }},
      {"{0} is not a layout of rank 0", [&](P& p) { parameter(p)->add_minor_to_major(0); }},
      {"there is no slot 9", [](P& p) { p.plan.mutable_results(0)->set_slot(9); }},
      {"dynamic dimension 0 is out of range",
       [](P& p) { p.plan.mutable_results(0)->add_dynamic_dims(0); }},
      {"parameter slot 1 cannot hold a result",
       [](P& p) { p.plan.mutable_results(0)->set_donor_slot(1); }},
      {"buffer 0 lies outside its PARAMETER space",
       [](P& p) { p.plan.mutable_buffers(0)->set_offset(~uint64_t{0}); }},
      {"buffer 3 lies outside its TEMP space", [](P& p) { p.plan.set_temp_bytes(16); }},
      {"a kernel has 1 blocks of 2000 threads",
       [](P& p) { p.plan.mutable_kernels(0)->set_threads(2000); }},
      {"there is no buffer 99", [](P& p) { p.Do({P::Repeat(1, {P::Copy(0, 99)})}); }},
      {"a copy needs one input and one output of the same size",
       [](P& p) { p.Do({P::Copy(0, p.Temp(8))}); }},
      {"8 bytes cannot select among 1 branches", [](P& p) { p.Do({P::Branch(p.Temp(8), {{}})}); }},
      {"buffer 0 has 4 bytes, but a feed needs 8",
       [](P& p) { p.Do({P::Infeed(0, "s32[2]", "")}); }},
      {"there is no replica 1", [&](P& p) { collective(p, launch::Collective::BROADCAST, 1); }},
      {"a collective's buffers do not fit its group of 1",
       [&](P& p) { collective(p, launch::Collective::PERMUTE, 0); }},
      {"a step of cuFFT forward is outside the table of supported calls",
       [&](P& p) { fft(p, -2, 0, 1); }},
      {"buffer 0 has 4 bytes, but cuFFT forward needs 16", [&](P& p) { fft(p, 2, 0, 1); }},
      {"buffer 0 has 4 bytes, but a call needs 8",
       [&](P& p) { call(p).mutable_operands(0)->add_dims(2); }},
      {"a call's result 1 cannot be its operand 0",
       [&](P& p) { call(p).add_aliases()->set_result(1); }},
      {"a call has 1 buffers where it needs 0", [&](P& p) { call(p).add_aliases(); }},
      {"a token is out of place", [](P& p) { p.plan.add_result_tokens(2); }},
      {"a step has no action that this version knows", [](P& p) { p.Do({P::Step({}, {})}); }},
  };
  EXPECT_OK(ValidatePlan(SumUpTo().plan));
  for (const auto& [message, spoil] : kCases) {
    TestProgram program = SumUpTo();
    spoil(program);
    EXPECT_THAT(ValidatePlan(program.plan), StatusIs(StatusCode::kDataLoss, message));
  }
}

}  // namespace
}  // namespace hlod
