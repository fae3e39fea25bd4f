// Collectives among replicas that share a process.
#include "gpu/runtime/communicator.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <tuple>
#include <vector>

namespace hlod {
namespace {

using launch::Collective;

// Each replica has a thread, to keep its place in the program.
constexpr int kMaxSharedReplicas = 1024;

struct Party {
  DeviceSpan input;
  DeviceSpan output;
};

// The bytes that member `from` of a group sends to member `to`, and where they land.
Party Route(Collective::Kind kind, const std::vector<std::optional<Party>>& parties, size_t from,
            size_t to) {
  const DeviceSpan input = parties[from]->input;
  const DeviceSpan output = parties[to]->output;
  const uint64_t part = output.bytes / parties.size();
  switch (kind) {
    case Collective::ALL_GATHER:
      return {input, output.Slice(from * part, part)};
    case Collective::ALL_TO_ALL:
      return {input.Slice(to * part, part), output.Slice(from * part, part)};
    case Collective::BROADCAST:
      return from == 0 ? Party{input, output} : Party{};
    default:
      return from == 0 && to == 1 ? Party{input, output} : Party{};
  }
}

bool Receives(const Collective& collective, int replica) {
  const int senders_only = collective.kind() == Collective::PERMUTE ? 1 : 0;
  return std::ranges::any_of(collective.groups(), [&](const Collective::Group& group) {
    return std::count(group.replicas().begin() + senders_only, group.replicas().end(), replica) > 0;
  });
}

// Only the replica whose turn it is runs, so the mutex guards nothing but the turn.
class SharedDevice {
 public:
  SharedDevice(Device& device, int count) : device_(device), replicas_(count) {}

  void Run(int replica, absl::FunctionRef<Status()> run) {
    AwaitTurn(replica);
    if (failure_.ok()) failure_.Update(run());
    replicas_[replica].finished = true;
    PassTurn(replica);
  }

  Status Exchange(int replica, const Collective& collective, Party party) {
    if (party.output.bytes == 0) return OkStatus();
    for (const Collective::Group& group : collective.groups()) {
      for (int member = 0; member < group.replicas_size(); ++member) {
        if (group.replicas(member) != replica) continue;
        RETURN_IF_ERROR(Arrive(collective.kind(), group, member, party));
      }
    }
    if (replicas_[replica].open_meetings != 0) {
      PassTurn(replica);
      AwaitTurn(replica);
      RETURN_IF_ERROR(failure_);
    }
    return Receives(collective, replica) ? OkStatus() : device_.Fill(party.output, 0);
  }

  const Status& failure() const { return failure_; }

 private:
  struct Replica {
    int open_meetings = 0;
    bool finished = false;
  };

  // The last member of a group to arrive copies for all of them.
  Status Arrive(Collective::Kind kind, const Collective::Group& group, int member, Party party) {
    const std::vector<int> members(group.replicas().begin(), group.replicas().end());
    const auto meeting =
        meetings_.try_emplace({kind, party.input.bytes, members}, members.size()).first;
    std::vector<std::optional<Party>>& parties = meeting->second;
    parties[member] = party;
    ++replicas_[members[member]].open_meetings;
    if (!std::ranges::all_of(parties, &std::optional<Party>::has_value)) return OkStatus();

    for (size_t to = 0; to < members.size(); ++to) {
      for (size_t from = 0; from < members.size(); ++from) {
        const auto [input, output] = Route(kind, parties, from, to);
        if (input != output) RETURN_IF_ERROR(device_.Copy(output, input));
      }
      --replicas_[members[to]].open_meetings;
    }
    meetings_.erase(meeting);
    return OkStatus();
  }

  std::optional<int> NextToRun(int after) const {
    for (size_t i = 1; i <= replicas_.size(); ++i) {
      const size_t next = (after + i) % replicas_.size();
      const Replica& replica = replicas_[next];
      if (!replica.finished && (replica.open_meetings == 0 || !failure_.ok())) return next;
    }
    return std::nullopt;
  }

  void PassTurn(int from) {
    const auto waiting = std::ranges::find(replicas_, false, &Replica::finished);
    if (waiting == replicas_.end()) return;
    if (!NextToRun(from)) {
      failure_ = FailedPrecondition(
          "replica {} waits in a collective that the rest of its group never reaches",
          waiting - replicas_.begin());
    }
    const std::lock_guard lock(mutex_);
    turn_ = *NextToRun(from);
    turn_changed_.notify_all();
  }

  void AwaitTurn(int replica) {
    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return turn_ == replica; });
  }

  Device& device_;
  std::vector<Replica> replicas_;
  // By kind, input size and members.
  std::map<std::tuple<Collective::Kind, uint64_t, std::vector<int>>,
           std::vector<std::optional<Party>>>
      meetings_;
  Status failure_;
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  int turn_ = 0;
};

class SharedCommunicator : public Communicator {
 public:
  SharedCommunicator(SharedDevice& shared, int replica) : shared_(shared), replica_(replica) {}

  Status Exchange(const Collective& collective, DeviceSpan input, DeviceSpan output) override {
    return shared_.Exchange(replica_, collective, {input, output});
  }

 private:
  SharedDevice& shared_;
  int replica_;
};

}  // namespace

Status RunOnSharedDevice(Device& device, int count,
                         absl::FunctionRef<Status(int replica, Communicator&)> run) {
  if (count > kMaxSharedReplicas) {
    return ResourceExhausted("at most {} replicas can share a device, not {}", kMaxSharedReplicas,
                             count);
  }
  SharedDevice shared(device, count);
  const auto run_replica = [&](int replica) {
    SharedCommunicator communicator(shared, replica);
    shared.Run(replica, [&] { return run(replica, communicator); });
  };
  std::vector<std::thread> others;
  for (int replica = 1; replica < count; ++replica) others.emplace_back(run_replica, replica);
  run_replica(0);
  for (std::thread& thread : others) thread.join();
  return shared.failure();
}

}  // namespace hlod
