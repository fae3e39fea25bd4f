// `wgmma` reads shared memory by a path of its own, which PTX calls the async proxy. It sees an
// ordinary store only after a proxy fence, and goes on reading until it has been waited for.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/emulator/checks/ordering.h"

namespace hlod::emulator {

// What `wgmma` and the copy engine move at once, and what a swizzle permutes.
inline constexpr int kChunkBytes = 16;

// Where the swizzle for lines of `line_bytes` puts a shared address. Without one that is 0.
constexpr uint64_t Swizzled(uint64_t address, int line_bytes) {
  return line_bytes == 0 ? address : address ^ (address >> 3 & (line_bytes - kChunkBytes));
}

// Of one block's dynamic shared memory, by the offset in it.
class AsyncProxy {
 public:
  void Start(uint64_t bytes);

  // `access` has the thread of lane 0.
  void NoteStore(Access access, LaneMask lanes, const PerLane<uint64_t>& offsets);
  // What a copy delivers needs no fence: Triton's pipelines have none after `cp.async`.
  void NoteDelivery(uint64_t offset) { At(offset).unfenced_stores = 0; }
  // Covers every store that these lanes follow.
  void Fence(Ordering& ordering, int warp, LaneMask lanes);
  bool IsFenced(uint64_t offset) { return At(offset).unfenced_stores == 0; }

  void StartReading(uint64_t offset) { ++At(offset).readers; }
  void EndReading(uint64_t offset) { --At(offset).readers; }
  bool IsBeingRead(uint64_t offset) { return At(offset).readers != 0; }

 private:
  struct Chunk {
    uint32_t unfenced_stores = 0;
    uint32_t readers = 0;
  };
  struct Store {
    Access access;
    LaneMask lanes;
    PerLane<uint32_t> offsets;
  };

  Chunk& At(uint64_t offset) { return chunks_[offset / kChunkBytes]; }

  std::vector<Chunk> chunks_;
  std::vector<Store> unfenced_;
};

}  // namespace hlod::emulator
