// Lowered collectives give each replica its value.
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/compiler/passes/lowering.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

// Runs `hlo`, in which copy c has x = {10c, 10c + 1}, and lists each copy's results.
std::string RunOnCopies(std::string_view header, std::string_view hlo, int64_t replicas) {
  const StatusOr<Lowered> lowered =
      Lower(fmt::format("HloModule m{}\nENTRY e {{ x = s32[2] parameter(0)  {} }}", header, hlo),
            {.replicas = replicas});
  if (!lowered.ok()) return std::string(Message(lowered.status()));
  std::vector<std::vector<Literal>> arguments(lowered->plan.config().replicas());
  for (size_t c = 0; c < arguments.size(); ++c) {
    arguments[c].push_back(LiteralOrDie(fmt::format("s32[2] {{{}, {}}}", 10 * c, 10 * c + 1)));
  }
  std::string text;
  for (const Literal& results : RunCopies(lowered->module, arguments)) {
    Dims values;
    for (const Literal& array : results.elements()) {
      for (int64_t i = 0; i < array.element_count(); ++i) values.push_back(array.IntegerAt(i));
    }
    text += (text.empty() ? "" : " | ") + Join(values);
  }
  return text;
}

TEST(CollectivesTest, GiveEachCopyItsValue) {
  const struct {
    std::string_view header, hlo;
    int64_t replicas;
    std::string_view want;
  } kCases[] = {
      {"", "r = all-reduce(x), replica_groups={}, to_apply=add", 1, "0,1"},
      {"", "r = all-reduce(x), replica_groups={}, to_apply=add", 3, "30,33 | 30,33 | 30,33"},
      {"", "r = all-reduce(x), replica_groups={{2,0},{1}}, to_apply=horner", 3,
       "40,43 | 10,11 | 40,43"},
      {"",
       "m = s32[2,1] reshape(x)  r = s32[2,2] all-gather(m), replica_groups={{1,0}}, "
       "dimensions={1}",
       2, "10,0,11,1 | 10,0,11,1"},
      {"", "r = s32[1] reduce-scatter(x), replica_groups={}, dimensions={0}, to_apply=add", 2,
       "10 | 12"},
      {"", "r = s32[2] all-to-all(x), replica_groups={{0,1}}, dimensions={0}", 2, "0,10 | 1,11"},
      {"", "n = negate(x)  r = (s32[2], s32[2]) all-to-all(x, n), replica_groups={}", 2,
       "0,1,10,11 | 0,-1,-10,-11"},
      {"", "r = collective-permute(x), source_target_pairs={{1,0},{2,1}}, channel_id=1", 3,
       "10,11 | 20,21 | 0,0"},
      {"", "r = collective-broadcast(x), replica_groups={{2,0}}", 3, "20,21 | 0,0 | 20,21"},
      {"", R"(n = negate(x)  roots = s32[2] constant({1, 0})
              r = collective-broadcast(x, n, roots), replica_groups={{2,0}}, has_dynamic_root=true)",
       3, "0,1,-20,-21 | 0,0,0,0 | 0,1,-20,-21"},
      {"", "r = collective-reduce(x), replica_groups={{2,0},{1}}, to_apply=horner", 4,
       "0,0 | 10,11 | 40,43 | 0,0"},
      {"", R"(n = negate(x)  roots = s32[2] constant({2, 0})
              r = collective-reduce(x, n, roots), has_dynamic_root=true, to_apply=add)",
       3, "0,0,-30,-33 | 0,0,0,0 | 30,33,0,0"},
      {"", R"(minus = s32[3] constant({-1, -1, -1})  from = s32[2] constant({0, 1})
              sizes = s32[2] constant({1, 1})  id = u32[] replica-id()  me = s32[] convert(id)
              to = s32[2] broadcast(me), dimensions={}
              r = s32[3] ragged-all-to-all(x, minus, from, sizes, to, sizes), replica_groups={{0,1}})",
       2, "0,10,-1 | 1,11,-1"},

      // The module decides how many copies run when the config does not.
      {", replica_count=2", "r = u32[] replica-id()", 1, "0 | 1"},
      {"", "r = s32[4] all-gather(x), dimensions={0}", 1, "0,1,10,11 | 0,1,10,11"},
      {", num_partitions=2", "r = u32[] replica-id()  p = u32[] partition-id()  t = tuple(r, p)", 4,
       "0,0 | 0,1 | 1,0 | 1,1"},
      {", num_partitions=2", "r = all-reduce(x), replica_groups={{0,1}}, to_apply=add", 4,
       "20,22 | 40,42 | 20,22 | 40,42"},
      {", num_partitions=2", "r = all-reduce(x), replica_groups={{0,1}}, to_apply=add", 1,
       "10,12 | 10,12"},
      {", num_partitions=2",
       "r = all-reduce(x), replica_groups={{0},{1}}, channel_id=1, to_apply=add", 1,
       "10,12 | 10,12 | 50,52 | 50,52"},
      {", num_partitions=2", "r = collective-permute(x), source_target_pairs={{1,0}}, channel_id=1",
       4, "10,11 | 0,0 | 30,31 | 0,0"},
      {"", R"(p = u32[] partition-id()
              r = all-reduce(x), replica_groups={{0,1}}, channel_id=1, use_global_device_ids=true,
                  to_apply=add
              t = tuple(p, r))",
       1, "0,10,12 | 1,10,12"},

      {"", "r = all-reduce(x), replica_groups={{0,1,2}}, to_apply=add", 2,
       "the module needs 3 replicas of 1 partitions, which 2 copies cannot hold"},
      {"", "r = all-reduce(x), replica_groups={{0,1}}, to_apply=add", 3,
       "in `r`: `replica_groups` holds 2 of the 3 replicas"},
      {"", "r = s32[4] all-gather(x), dimensions={0}", 3,
       "in `r`: the shapes of `all-gather` need groups of 2, but a group has 3 members"},
      {"", "r = all-reduce(x), replica_groups={{0,9000000000}}, to_apply=add", 1,
       "the program would run as more than 65536 copies"},
      {", num_partitions=2",
       "r = all-reduce(x), channel_id=1, to_apply=add, sharding={devices=[2]<=[2]}", 1,
       "10,12 | 10,12"},
      // Shardings alone say only where arrays lie.
      {", num_partitions=2", "r = negate(x), sharding={devices=[2]<=[2]}", 1, "0,-1"},
      {", num_partitions=2",
       R"(r = s32[1] custom-call(x), custom_call_target="SPMDFullToShardShape")", 1,
       "the module is sharded over 2 partitions, and not yet split"},
  };
  for (const auto& [header, hlo, replicas, want] : kCases) {
    EXPECT_EQ(RunOnCopies(header, hlo, replicas), want) << hlo;
  }
}

TEST(CollectivesTest, ALargeAllReduceSharesItsWork) {
  constexpr std::string_view kHlo = R"(
      x = s32[100001] iota(), iota_dimension=0  id = u32[] replica-id()  me = s32[] convert(id)
      all = s32[100001] broadcast(me), dimensions={}  y = add(x, all)
      r = all-reduce(y), replica_groups={}, to_apply=add)";
  ASSERT_OK_AND_ASSIGN(const Lowered lowered, Lower(kHlo, {.replicas = 3}));
  EXPECT_EQ(FindAll(lowered.module, Opcode::kAllToAll).size(), 1);
  for (const Literal& results : RunCopies(lowered.module, {{}, {}, {}})) {
    const Literal& sums = results.elements()[0];
    for (int64_t i = 0; i < 100001; ++i) ASSERT_EQ(sums.IntegerAt(i), 3 * i + 3);
  }
}

}  // namespace
}  // namespace hlod::passes
