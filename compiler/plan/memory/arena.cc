// Lays an arena out by time and by size, tries to close the gaps that are left, and keeps the
// smallest layout.
#include "compiler/plan/memory/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace hlod::plan {
namespace {

// Placing the largest first takes quadratic time.
constexpr int64_t kMaxPairs = 4096 * 4096;
constexpr int64_t kMaxRounds = 24;

// Best fit, from an arena that grows at its end.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t Allocate(int64_t bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const auto last = by_offset_.rbegin();
      const int64_t spare =
          last != by_offset_.rend() && last->first + last->second == size_ ? last->second : 0;
      const int64_t end = std::exchange(size_, size_ + bytes - spare);
      Free(end, bytes - spare);
      fit = by_size_.lower_bound({bytes, 0});
    }
    const auto [available, offset] = *fit;
    Remove(by_offset_.find(offset));
    if (available > bytes) Free(offset + bytes, available - bytes);
    return offset;
  }

  void Free(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      Remove(after);
    }
    const auto next = by_offset_.lower_bound(offset);
    const auto before = next == by_offset_.begin() ? by_offset_.end() : std::prev(next);
    if (before != by_offset_.end() && before->first + before->second == offset) {
      offset = before->first;
      bytes += before->second;
      Remove(before);
    }
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

 private:
  void Remove(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

// `order` has the tenants' numbers, the largest first.
ArenaLayout InOrderOfTime(const std::vector<Tenant>& tenants, const std::vector<size_t>& order) {
  int32_t end = 0;
  for (const Tenant& tenant : tenants) end = std::max(end, tenant.lifetime.last + 1);
  std::vector<std::vector<size_t>> born(end);
  std::vector<std::vector<size_t>> dying(end);
  for (const size_t i : order) {
    born[tenants[i].lifetime.first].push_back(i);
    dying[tenants[i].lifetime.last].push_back(i);
  }
  std::vector<int64_t> offsets(tenants.size());
  Arena arena;
  for (int32_t now = 0; now < end; ++now) {
    for (const size_t i : born[now]) offsets[i] = arena.Allocate(tenants[i].bytes);
    for (const size_t i : dying[now]) arena.Free(offsets[i], tenants[i].bytes);
  }
  return {std::move(offsets), arena.size()};
}

ArenaLayout InOrder(const std::vector<Tenant>& tenants, const std::vector<size_t>& order) {
  Shelf shelf;
  ArenaLayout layout{std::vector<int64_t>(tenants.size())};
  for (const size_t i : order) {
    layout.offsets[i] = shelf.FreeOffset(tenants[i]);
    shelf.Place(tenants[i], layout.offsets[i]);
    layout.bytes = std::max(layout.bytes, layout.offsets[i] + tenants[i].bytes);
  }
  return layout;
}

// No layout is smaller.
int64_t MostAlive(const std::vector<Tenant>& tenants) {
  std::map<int32_t, int64_t> changes;
  for (const auto& [bytes, lifetime] : tenants) {
    changes[lifetime.first] += bytes;
    changes[lifetime.last + 1] -= bytes;
  }
  int64_t alive = 0;
  int64_t most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, alive += change);
  return most;
}

}  // namespace

int64_t Shelf::FreeOffset(const Tenant& tenant) const {
  const Lifetime& life = tenant.lifetime;
  int64_t offset = 0;
  for (const auto& [start, other] : placed_) {
    if (start >= offset + tenant.bytes) break;
    if (other.lifetime.first <= life.last && life.first <= other.lifetime.last)
      offset = std::max(offset, start + other.bytes);
  }
  return offset;
}

void Shelf::Place(const Tenant& tenant, int64_t offset) {
  placed_.insert(std::ranges::upper_bound(placed_, offset, {}, &Placed::offset), {offset, tenant});
}

// Neither way always leaves the smaller gaps. In each further round, the tenants that stuck out
// above the least possible size choose earlier.
ArenaLayout LayOutArena(const std::vector<Tenant>& tenants) {
  const int64_t count = std::ssize(tenants);
  std::vector<double> ranks(count);
  std::ranges::transform(tenants, ranks.begin(), &Tenant::bytes);
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto sort = [&] {
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-ranks[i], i); });
  };
  sort();
  ArenaLayout best = InOrderOfTime(tenants, order);
  const int64_t least = MostAlive(tenants);
  const int64_t harmless = std::max<int64_t>(least / 64, 1 << 20);
  for (int64_t round = 1; round <= kMaxRounds && round * count * count <= kMaxPairs; ++round) {
    ArenaLayout layout = InOrder(tenants, order);
    for (int64_t i = 0; i < count; ++i) {
      if (layout.offsets[i] + tenants[i].bytes > least) ranks[i] *= 2.5;
    }
    if (layout.bytes < best.bytes) best = std::move(layout);
    if (best.bytes <= least + harmless) break;
    sort();
  }
  return best;
}

}  // namespace hlod::plan
