// A barrier in shared memory. A phase ends when enough threads have arrived and the bytes that they
// announced have been copied. Those reach memory only when a thread waits for that phase, which is
// as late as PTX allows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "gpu/emulator/checks/async_proxy.h"
#include "gpu/emulator/checks/ordering.h"

namespace hlod::emulator {

struct BulkCopy {
  int line = 0;
  int thread = 0;
  // For each chunk.
  std::vector<uint64_t> addresses;
  std::vector<std::array<std::byte, kChunkBytes>> data;
};

struct Mbarrier {
  int arrivals_per_phase = 0;
  int missing_arrivals = 0;
  int64_t announced_bytes = 0;
  std::vector<BulkCopy> copies;
  uint32_t phase = 0;
  bool last_phase_was_seen = true;
  // What those know who have arrived in this phase, and in the one before.
  Knowledge::Set arriving = Knowledge::kNothing;
  Knowledge::Set arrived = Knowledge::kNothing;

  int64_t copied_bytes() const {
    int64_t bytes = 0;
    for (const BulkCopy& copy : copies) bytes += copy.data.size() * kChunkBytes;
    return bytes;
  }
};

}  // namespace hlod::emulator
