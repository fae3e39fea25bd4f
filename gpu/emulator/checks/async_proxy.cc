// Keeps the stores to shared memory that no proxy fence has followed yet.
#include "gpu/emulator/checks/async_proxy.h"

#include <algorithm>
#include <bit>

namespace hlod::emulator {

void AsyncProxy::Start(uint64_t bytes) {
  chunks_.assign(bytes / kChunkBytes + 1, {});
  unfenced_.clear();
}

void AsyncProxy::NoteStore(Access access, LaneMask lanes, const PerLane<uint64_t>& offsets) {
  Store& store = unfenced_.emplace_back(Store{access, lanes});
  std::ranges::copy(offsets, store.offsets.begin());
  ForEachLane(lanes, [&](int lane) { ++At(offsets[lane]).unfenced_stores; });
}

void AsyncProxy::Fence(Ordering& ordering, int warp, LaneMask lanes) {
  const int first_thread = warp * kWarpSize + std::countr_zero(lanes);
  for (Store& store : unfenced_) {
    LaneMask covered = store.access.thread() / kWarpSize == warp ? store.lanes & lanes : 0;
    if (const LaneMask rest = store.lanes & ~covered;
        rest != 0 && ordering.Follows(first_thread, store.access.ByLane(std::countr_zero(rest)))) {
      covered = store.lanes;
    }
    store.lanes &= ~covered;
    ForEachLane(covered, [&](int lane) {
      uint32_t& count = At(store.offsets[lane]).unfenced_stores;
      count -= count != 0;
    });
  }
  std::erase_if(unfenced_, [](const Store& store) { return store.lanes == 0; });
}

}  // namespace hlod::emulator
