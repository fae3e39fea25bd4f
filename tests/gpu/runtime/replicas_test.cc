// Collectives among replicas, and that a failure never leaves one hanging.
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "gpu/emulator/emulator.h"
#include "gpu/runtime/host_program.h"
#include "tests/gpu/programs/test_programs.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using launch::Collective;
using P = TestProgram;
using Rows = std::vector<std::vector<int32_t>>;

launch::Step Exchange(Collective::Kind kind, const Rows& groups, uint32_t to, uint32_t from) {
  launch::Step step = P::Step({from}, {to});
  step.mutable_collective()->set_kind(kind);
  for (const std::vector<int32_t>& group : groups) {
    step.mutable_collective()->add_groups()->mutable_replicas()->Add(group.begin(), group.end());
  }
  return step;
}

// Each replica takes and gives one s32 vector.
StatusOr<Rows> RunReplicas(TestProgram plan, const Rows& arguments) {
  plan.plan.mutable_config()->set_replicas(arguments.size());
  const std::unique_ptr<Device> device = CreateEmulator();
  ASSIGN_OR_RETURN(const std::string bytes, plan.Write());
  ASSIGN_OR_RETURN(HostProgram program, HostProgram::Load(*device, *ReadArtifact(bytes)));
  for (int i = 0; i < program.replica_count(); ++i) {
    Literal argument = Literal::Uninitialized(Type::kS32, {std::ssize(arguments[i])});
    std::ranges::copy(arguments[i], argument.mutable_data<int32_t>().begin());
    RETURN_IF_ERROR(program.SetArguments({{argument}}, i));
  }
  RETURN_IF_ERROR(program.Run());
  Rows rows;
  for (int i = 0; i < program.replica_count(); ++i) {
    ASSIGN_OR_RETURN(const std::vector<Literal> results, program.Results(i));
    rows.emplace_back(results[0].data<int32_t>().begin(), results[0].data<int32_t>().end());
  }
  return rows;
}

TEST(ReplicasTest, CollectivesFollowTheirGroups) {
  const struct {
    Collective::Kind kind;
    Rows groups, want;
  } kCases[] = {
      {Collective::ALL_GATHER,
       {{2, 0}, {1, 3}},
       {{5, 6, 1, 2}, {3, 4, 7, 8}, {5, 6, 1, 2}, {3, 4, 7, 8}}},
      {Collective::ALL_TO_ALL, {{0, 1}, {3, 2}}, {{1, 3}, {2, 4}, {8, 6}, {7, 5}}},
      {Collective::BROADCAST, {{2, 0, 3}}, {{5, 6}, {0, 0}, {5, 6}, {5, 6}}},
      {Collective::PERMUTE, {{0, 1}, {1, 2}, {2, 3}, {3, 0}}, {{7, 8}, {1, 2}, {3, 4}, {5, 6}}},
      {Collective::PERMUTE, {{0, 1}, {2, 2}}, {{0, 0}, {1, 2}, {5, 6}, {0, 0}}},
  };
  for (const auto& [kind, groups, want] : kCases) {
    P p;
    p.Do({Exchange(kind, groups, p.Result(fmt::format("s32[{}]", want[0].size())),
                   p.Parameter("s32[2]"))});
    EXPECT_THAT(RunReplicas(p, {{1, 2}, {3, 4}, {5, 6}, {7, 8}}), IsOkAndHolds(want)) << kind;
  }
}

TEST(ReplicasTest, ValuesTravelRoundARingInsideALoop) {
  P p;
  const uint32_t x = p.Result("s32[1]");
  const uint32_t id = p.Temp(4);
  const uint32_t sent = p.Temp(4);
  launch::Step replica_id = P::Step({}, {id});
  replica_id.mutable_replica_id();
  p.Do({replica_id, P::Copy(x, p.Parameter("s32[1]")),
        P::Repeat(2, {p.Add(sent, x, id),
                      Exchange(Collective::PERMUTE, {{0, 1}, {1, 2}, {2, 0}}, x, sent)})});
  EXPECT_THAT(RunReplicas(p, {{100}, {200}, {300}}), IsOkAndHolds(Rows{{203}, {302}, {101}}));
}

TEST(ReplicasTest, ACollectiveThatOneReplicaSkipsIsAnErrorNotAHang) {
  P p;
  const uint32_t x = p.Parameter("s32[1]");
  const uint32_t y = p.Result("s32[1]");
  p.Do({P::Branch(x, {{P::Copy(y, x)}, {Exchange(Collective::BROADCAST, {{0, 1, 2}}, y, x)}})});
  EXPECT_THAT(RunReplicas(p, {{0}, {1}, {1}}),
              StatusIs(StatusCode::kFailedPrecondition,
                       "replica 1 waits in a collective that the rest of its group never reaches"));
}

TEST(ReplicasTest, AFailureReleasesTheReplicasThatWait) {
  P p;
  const uint32_t x = p.Parameter("s32[1]");
  const uint32_t y = p.Result("s32[1]");
  p.Do({P::Branch(x, {{}, {P::Infeed(y, "s32[1]", "q")}}),
        Exchange(Collective::BROADCAST, {{0, 1, 2}}, y, x)});
  EXPECT_THAT(RunReplicas(p, {{0}, {1}, {0}}),
              StatusIs(StatusCode::kFailedPrecondition, "the infeed queue \"q\" is exhausted"));
}

}  // namespace
}  // namespace hlod
