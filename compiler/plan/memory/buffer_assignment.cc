// Joins buffers whose lifetimes allow it, and places what is left.
#include "compiler/plan/memory/buffer_assignment.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/plan/memory/arena.h"
#include "compiler/plan/memory/liveness.h"

namespace hlod::plan {
namespace {

// Sets of buffers that have the same memory.
class Sharing {
 public:
  Sharing(const Draft& draft, const Liveness& liveness)
      : draft_(draft),
        liveness_(liveness),
        homes_(draft.buffers.size()),
        members_(draft.buffers.size()) {
    std::iota(homes_.begin(), homes_.end(), 0);
    for (BufferId id = 0; id < std::ssize(homes_); ++id) {
      if (LifetimeOf(id).first >= 0) members_[id].emplace(LifetimeOf(id).first, id);
      if (draft.buffers[id].same_as != kNoBuffer) Merge(HomeOf(draft.buffers[id].same_as), id);
    }
  }

  BufferId HomeOf(BufferId buffer) {
    while (homes_[buffer] != buffer) buffer = homes_[buffer] = homes_[homes_[buffer]];
    return buffer;
  }

  // From the first write to the last read of any member.
  Lifetime SpanOf(BufferId home) const {
    const Members& members = members_[home];
    if (members.empty()) return {};
    return {members.begin()->first, LifetimeOf(members.rbegin()->second).last};
  }

  void TryShare(BufferId a, BufferId b) {
    a = HomeOf(a);
    b = HomeOf(b);
    if (IsPlaced(b)) std::swap(a, b);
    if (a == b || IsPlaced(b) || !draft_.buffers[a].is_reusable ||
        draft_.bytes(a) != draft_.bytes(b))
      return;
    const auto [fewer, more] =
        members_[a].size() < members_[b].size() ? std::pair(a, b) : std::pair(b, a);
    const auto fits = [&](const auto& member) { return FitsAmong(member, members_[more]); };
    if (std::ranges::all_of(members_[fewer], fits)) Merge(a, b);
  }

 private:
  using Members = std::set<std::pair<int32_t, BufferId>>;  // By the start of their lifetimes.

  const Lifetime& LifetimeOf(BufferId buffer) const { return liveness_.lifetimes[buffer]; }
  bool IsPlaced(BufferId home) const { return draft_.buffers[home].space != launch::Buffer::TEMP; }

  bool Precedes(BufferId earlier, BufferId later) const {
    const int32_t start = LifetimeOf(later).first;
    if (LifetimeOf(earlier).last != start) return LifetimeOf(earlier).last < start;
    const DraftStep* step = liveness_.steps[start];
    return step != nullptr && std::ranges::count(step->shareable, std::pair(earlier, later)) > 0;
  }

  bool FitsAmong(const Members::value_type& member, const Members& others) const {
    const auto next = others.lower_bound(member);
    return (next == others.end() || Precedes(member.second, next->second)) &&
           (next == others.begin() || Precedes(std::prev(next)->second, member.second));
  }

  void Merge(BufferId home, BufferId other) {
    if (members_[home].size() < members_[other].size()) std::swap(members_[home], members_[other]);
    members_[home].merge(members_[other]);
    homes_[other] = home;
  }

  const Draft& draft_;
  const Liveness& liveness_;
  std::vector<BufferId> homes_;
  std::vector<Members> members_;
};

Tenant TenantOf(const Draft& draft, const Sharing& sharing, BufferId home) {
  return {RoundUp(draft.bytes(home), kBufferAlignment), sharing.SpanOf(home)};
}

struct Lodging {
  BufferId guest;
  BufferId host;
  int64_t offset;
};

// Moves large buffers out of `scratch`, into results that are written only after their last use.
std::vector<Lodging> LodgeInResults(const Draft& draft, const Sharing& sharing,
                                    const BufferIds& results, BufferIds& scratch) {
  constexpr int64_t kLeastBytes = 1 << 20;
  const auto size = [&](BufferId id) { return draft.bytes(id); };
  BufferIds hosts = results;
  std::erase_if(hosts, [&](BufferId id) {
    return draft.buffers[id].space != launch::Buffer::RESULT || size(id) < kLeastBytes;
  });
  // Those that are written soonest suit the fewest buffers, and so are offered first.
  std::ranges::sort(hosts, {},
                    [&](BufferId id) { return std::pair(sharing.SpanOf(id).first, id); });
  std::ranges::sort(scratch, {}, [&](BufferId id) { return std::pair(-size(id), id); });
  std::vector<Shelf> shelves(hosts.size());
  std::vector<Lodging> lodgings;
  const auto lodge = [&](BufferId id) {
    const Tenant tenant = TenantOf(draft, sharing, id);
    // What lasts one step may be a library's workspace, for which a result is not aligned.
    if (tenant.bytes < kLeastBytes || tenant.lifetime.first == tenant.lifetime.last) return false;
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (size(hosts[i]) < tenant.bytes || sharing.SpanOf(hosts[i]).first <= tenant.lifetime.last)
        continue;
      const int64_t offset = shelves[i].FreeOffset(tenant);
      if (offset + tenant.bytes > size(hosts[i])) continue;
      shelves[i].Place(tenant, offset);
      lodgings.push_back({id, hosts[i], offset});
      return true;
    }
    return false;
  };
  for (const BufferId id : std::exchange(scratch, {})) {
    if (!lodge(id)) scratch.push_back(id);
  }
  return lodgings;
}

ArenaLayout LayOut(const Draft& draft, const Sharing& sharing, const BufferIds& scratch) {
  std::vector<Tenant> tenants;
  tenants.reserve(scratch.size());
  for (const BufferId id : scratch) tenants.push_back(TenantOf(draft, sharing, id));
  return LayOutArena(tenants);
}

// Borrowing ties more steps to the addresses of results, which may change from run to run.
int64_t LeastWorthBorrowing(const Draft& draft, const BufferIds& results, int64_t scratch_bytes) {
  int64_t footprint = scratch_bytes;
  for (const BufferId id : results) {
    if (draft.buffers[id].space == launch::Buffer::RESULT) footprint += draft.bytes(id);
  }
  return std::max<int64_t>(16 << 20, footprint / 16);
}

}  // namespace

BufferAssignment AssignBuffers(Draft& draft, const DraftSequence& steps, const BufferIds& results,
                               bool saves_memory) {
  const Liveness liveness = FindLiveness(draft, steps, results);
  Sharing sharing(draft, liveness);
  for (const bool copies : {true, false}) {
    for (const DraftStep* step : liveness.steps) {
      if (step == nullptr || (step->as<CopyStep>() != nullptr) != copies) continue;
      for (const auto& [input, output] : step->shareable) sharing.TryShare(input, output);
    }
  }

  BufferAssignment assignment;
  BufferIds scratch;
  for (BufferId id = 0; id < std::ssize(draft.buffers); ++id) {
    assignment.homes.push_back(sharing.HomeOf(id));
    const bool is_used = sharing.SpanOf(id).first >= 0 && draft.bytes(id) > 0;
    if (is_used && draft.buffers[id].space == launch::Buffer::TEMP) scratch.push_back(id);
  }
  ArenaLayout layout = LayOut(draft, sharing, scratch);
  const int64_t least = saves_memory ? 1 : LeastWorthBorrowing(draft, results, layout.bytes);
  if (layout.bytes >= least) {
    BufferIds rest = scratch;
    const std::vector<Lodging> lodgings = LodgeInResults(draft, sharing, results, rest);
    ArenaLayout smaller = lodgings.empty() ? layout : LayOut(draft, sharing, rest);
    if (layout.bytes - smaller.bytes >= least) {
      for (const auto& [guest, host, offset] : lodgings) {
        draft.buffers[guest].space = launch::Buffer::RESULT;
        draft.buffers[guest].slot = draft.buffers[host].slot;
        draft.buffers[guest].offset = offset;
      }
      scratch = std::move(rest);
      layout = std::move(smaller);
    }
  }
  for (size_t i = 0; i < scratch.size(); ++i) draft.buffers[scratch[i]].offset = layout.offsets[i];
  assignment.temp_bytes = layout.bytes;
  return assignment;
}

}  // namespace hlod::plan
