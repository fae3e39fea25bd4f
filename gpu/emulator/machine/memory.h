// The way of every access from an address to host memory, with the checks along it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <absl/functional/function_ref.h>

#include "gpu/emulator/machine/warp.h"
#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

enum class Use : uint8_t {
  kRead,
  kWrite,
  kUpdate,
  kReserve,  // A copy will write here; until then it cannot be read.
  kDeliver,
  kStartReading,  // A `wgmma` reads here until it is waited for; until then it cannot be written.
  kEndReading,
};

struct Request {
  int line;
  const MemoryAccess& access;
  Use use;
  LaneMask lanes;
  const PerLane<uint64_t>& addresses;
  std::optional<int> thread;  // The one that all of it counts for, if not each lane's own.
};

PerLane<uint64_t> Addresses(const Warp& warp, Reg base, int64_t offset);

// Checks bounds, alignment, initialisation and races, and counts the traffic. Returns false if the
// launch has failed, and else each lane's bytes in `places`.
bool Locate(Warp& warp, const Request& request, PerLane<std::byte*>& places);

// A request for any number of addresses.
struct LongRequest {
  int line;
  const MemoryAccess& access;
  Use use;
  std::optional<int> thread;
};

bool LocateEach(Warp& warp, const LongRequest& request, std::span<const uint64_t> addresses,
                absl::FunctionRef<void(size_t number, std::byte* place)> visit);

// A compare-and-swap may cover bytes beyond its buffer, but not change them.
void CheckSwap(Warp& warp, const Request& request, int lane, uint64_t changed_bits);

}  // namespace hlod::emulator
