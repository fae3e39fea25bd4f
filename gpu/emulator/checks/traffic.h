// What a launch asks of the memory system.
#pragma once

#include <cstdint>

#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

// A request is one instruction of one warp. Only the launch's buffers count as global memory.
struct Traffic {
  int64_t global_bytes_read = 0;
  int64_t global_bytes_written = 0;  // An atomic counts once, here.
  int64_t global_requests = 0;
  int64_t global_sectors = 0;  // The distinct 32-byte pieces of each request.
  int64_t shared_requests = 0;
  int64_t bank_conflicts = 0;  // Passes beyond those that a request of its width always takes.
  int64_t instructions = 0;    // Of warps, without their branches and barriers.
};

// Each lane accesses 2^size_log2 aligned bytes, at `base` plus its offset.
int CountSectors(uint64_t base, const PerLane<uint64_t>& offsets, LaneMask lanes);
int CountBankConflicts(uint64_t base, const PerLane<uint64_t>& offsets, LaneMask lanes,
                       int size_log2);

}  // namespace hlod::emulator
