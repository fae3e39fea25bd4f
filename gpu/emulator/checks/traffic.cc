// Counts the sectors and the bank conflicts of a request.
#include "gpu/emulator/checks/traffic.h"

#include <algorithm>

namespace hlod::emulator {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kBankRowBytes = 128;  // 32 banks of 4 bytes.

// Stores the distinct values of address >> shift, and returns how many there are.
int DistinctUnits(uint64_t base, const PerLane<uint64_t>& offsets, LaneMask lanes, int shift,
                  PerLane<uint64_t>& units) {
  int count = 0;
  uint64_t highest = 0;
  ForEachLane(lanes, [&](int lane) {
    const uint64_t unit = (base + offsets[lane]) >> shift;
    const auto end = units.begin() + count;
    if (count == 0 || unit > highest ||
        (unit != highest && std::find(units.begin(), end, unit) == end)) {
      units[count++] = unit;
      highest = std::max(highest, unit);
    }
  });
  return count;
}

}  // namespace

int CountSectors(uint64_t base, const PerLane<uint64_t>& offsets, LaneMask lanes) {
  PerLane<uint64_t> sectors;
  return DistinctUnits(base, offsets, lanes, std::countr_zero(unsigned{kSectorBytes}), sectors);
}

// Accesses of 8 bytes are served half a warp at a time, and those of 16 a quarter. Lanes that want
// the same word share it.
int CountBankConflicts(uint64_t base, const PerLane<uint64_t>& offsets, LaneMask lanes,
                       int size_log2) {
  const int unit_log2 = std::max(size_log2, 2);
  const int lanes_per_pass = kBankRowBytes >> unit_log2;
  int conflicts = 0;
  for (int first = 0; first < kWarpSize; first += lanes_per_pass) {
    const LaneMask pass = lanes & kAllLanes >> (kWarpSize - lanes_per_pass) << first;
    PerLane<uint64_t> units;
    const int count = DistinctUnits(base, offsets, pass, unit_log2, units);
    PerLane<uint8_t> demand{};
    int worst = 1;
    for (int i = 0; i < count; ++i) {
      worst = std::max<int>(worst, ++demand[units[i] & (lanes_per_pass - 1)]);
    }
    conflicts += worst - 1;
  }
  return conflicts;
}

}  // namespace hlod::emulator
