// Finds races. For each piece of memory it remembers the last write and two of the reads since,
// and a new access must follow those that it conflicts with. So a race is found whichever of its
// two accesses the emulator happens to run first.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "gpu/emulator/checks/ordering.h"

namespace hlod::emulator {

// Each of `lanes` touches the 2^size_log2 aligned bytes at `base` plus its offset.
struct WarpAccess {
  Access access;  // With the thread of lane 0.
  LaneMask lanes = 0;
  int size_log2 = 0;
  bool non_coherent = false;  // Such a read conflicts with every write.
  uint64_t base = 0;
  bool by_one_thread = false;  // The lanes are only the pieces of a bulk copy.
};

struct Race {
  int lane;
  Access earlier;
};

class AccessHistory {
 public:
  // Shared memory passes from block to block, and what an earlier owner did is of no concern.
  explicit AccessHistory(bool private_to_block) : private_to_block_(private_to_block) {}

  std::optional<Race> Record(Ordering& ordering, const WarpAccess& request,
                             const PerLane<uint64_t>& offsets);

 private:
  static constexpr int kPageBits = 10;

  // Two reads that lie as far apart in the launch as any do: what orders both orders them all.
  using Reads = std::array<Access, 2>;

  // Its cells are as small as the smallest access so far.
  struct Page {
    int cell_log2 = 0;
    std::vector<Access> writes;
    std::vector<Reads> reads;  // Empty until the first.
  };

  class Visitor;

  Page& FindPage(uint64_t number, int size_log2);
  template <bool kWrites>
  std::optional<Race> RecordLanes(Ordering& ordering, const WarpAccess& request,
                                  const PerLane<uint64_t>& offsets);

  bool private_to_block_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Page>> pages_;
};

// The history of one shared variable. Between two barriers a tile is mostly either written or read,
// and read far more often. So reads that meet no write since the last barrier are only put aside,
// and are forgotten at the next one unless a write comes near them first.
class SharedHistory {
 public:
  std::optional<Race> Record(Ordering& ordering, const WarpAccess& request,
                             const PerLane<uint64_t>& offsets);
  // At a barrier of the whole block, and when another block takes over.
  void StartPhase();

 private:
  static constexpr size_t kMaxDeferred = 4096;

  struct Range {
    int32_t begin = std::numeric_limits<int32_t>::max();
    int32_t end = 0;

    bool Overlaps(Range other) const { return begin < other.end && other.begin < end; }
    void Include(Range other) { *this = {std::min(begin, other.begin), std::max(end, other.end)}; }
  };

  struct DeferredRead {
    WarpAccess request;
    PerLane<int32_t> offsets;
  };

  void RecordDeferred(Ordering& ordering);

  AccessHistory history_{true};
  Range written_;
  Range deferred_range_;
  std::vector<DeferredRead> deferred_;
};

}  // namespace hlod::emulator
