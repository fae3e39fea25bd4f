// Who gets a worker next, and what becomes of work that is shared or cancelled.
#include "daemon/scheduler/scheduler.h"

#include <string>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/scheduler/shared_work.h"

namespace hlod {
namespace {

using testing::ElementsAre;
using Stage = Rank::Stage;

const Urgency kSingle{.interactive = true};
const Urgency kBatch{.interactive = false};

class SchedulerTest : public testing::Test {
 protected:
  // Takes the one slot, notes that it got it, and gives it back.
  Task<int> Use(std::string name, const Urgency& urgency, Rank rank = {}) {
    const Scheduler::Slot slot = co_await scheduler_.Acquire(urgency, rank);
    order_.push_back(name);
    co_return slot.number();
  }

  Task<SharedWork<int>::Outcome> Share(const std::string& name, const Urgency& urgency, Rank rank) {
    return shared_.Do(Digest::Of(name), urgency,
                      [=, this](const Urgency& shared) { return Use(name, shared, rank); });
  }

  void Release() {
    holder_ = {};
    RunReadyTasks();
  }

  Scheduler scheduler_{1};
  SharedWork<int> shared_;
  Task<Scheduler::Slot> holder_ = scheduler_.Acquire(kSingle, {});
  std::vector<std::string> order_;
};

TEST_F(SchedulerTest, UrgentWorkComesFirstThenReadsThenOlderJobs) {
  const Task<int> tasks[] = {
      Use("batch kernel", kBatch, {Stage::kKernel, 1}),
      Use("batch read", kBatch, {Stage::kRead, 2}),
      Use("newer kernel", kSingle, {Stage::kKernel, 4, 0}),
      Use("short kernel", kSingle, {Stage::kKernel, 3, 1}),
      Use("long kernel", kSingle, {Stage::kKernel, 3, 0}),
      Use("read", kSingle, {Stage::kRead, 5}),
  };
  EXPECT_EQ(scheduler_.waiting(Stage::kRead), 2);
  EXPECT_EQ(scheduler_.waiting(Stage::kKernel), 4);
  Release();
  EXPECT_THAT(order_, ElementsAre("read", "long kernel", "short kernel", "newer kernel",
                                  "batch read", "batch kernel"));
  EXPECT_EQ(scheduler_.running(), 0);
}

TEST_F(SchedulerTest, ACancelledWaiterGivesUpItsPlaceOrTheSlotOnItsWayToIt) {
  Task<int> granted = Use("granted", kSingle, {.job = 1});
  Task<int> queued = Use("queued", kSingle, {.job = 2});
  const Task<int> last = Use("last", kSingle, {.job = 3});
  queued = {};
  holder_ = {};
  granted = {};
  RunReadyTasks();
  EXPECT_THAT(order_, ElementsAre("last"));
  EXPECT_EQ(scheduler_.waiting(Stage::kRead), 0);
  EXPECT_EQ(scheduler_.running(), 0);
}

TEST_F(SchedulerTest, SharedWorkIsUrgentOnlyWhileAnUrgentWaiterWaits) {
  const auto first = Share("first", kBatch, {.job = 1});
  const auto left = Share("left", kBatch, {.job = 2});
  const auto joined = Share("joined", kBatch, {.job = 3});
  auto leaves = Share("left", kSingle, {.job = 4});
  const auto stays = Share("joined", kSingle, {.job = 5});
  leaves = {};
  Release();
  EXPECT_THAT(order_, ElementsAre("joined", "first", "left"));
  EXPECT_EQ(shared_.size(), 0);
}

TEST_F(SchedulerTest, SharedWorkOutlivesItsStarterButNotItsLastWaiter) {
  auto starter = Share("kept", kSingle, {});
  const auto joiner = Share("kept", kSingle, {});
  auto alone = Share("dropped", kSingle, {});
  starter = {};
  alone = {};
  EXPECT_EQ(shared_.size(), 1);
  Release();
  EXPECT_THAT(order_, ElementsAre("kept"));
  EXPECT_FALSE(joiner.running());
}

Task<int> AwaitOrNote(Promise<int> value, bool& ended) {
  const absl::Cleanup note = [&ended] { ended = true; };
  co_return co_await value;
}

TEST(TaskTest, ARaceCancelsTheLoser) {
  const Promise<int> slow;
  const Promise<int> quick;
  bool slow_ended = false;
  bool quick_ended = false;
  const Promise<int> winner;
  const Task<> race =
      Forward(Race(AwaitOrNote(slow, slow_ended), AwaitOrNote(quick, quick_ended)), winner);
  quick.Set(1);
  EXPECT_FALSE(quick_ended) << "nothing resumes from inside Set";
  RunReadyTasks();
  EXPECT_TRUE(winner.is_set());
  EXPECT_TRUE(slow_ended);
  slow.Set(2);
  RunReadyTasks();
}

}  // namespace
}  // namespace hlod
