// The host memory behind the emulator's global memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "support/status.h"

namespace hlod::emulator {

// A compare-and-swap may reach to the end of the last element's word.
inline constexpr uint64_t kSlackBytes = 4;

enum class ByteState : uint8_t {
  kUndefined = 0,
  kDefined = 1,
  kInFlight = 2,  // A copy to it has not been waited for.
};

// A range of device memory.
struct HostSpan {
  uint64_t address = 0;
  uint64_t bytes = 0;
  std::byte* data = nullptr;
  ByteState* states = nullptr;  // Null where uninitialised reads are not looked for.

  bool Overlaps(const HostSpan& other) const {
    return address < other.address + other.bytes && other.address < address + bytes;
  }
  // The offset of the first byte that is not defined, or `bytes`.
  uint64_t FirstUndefined() const;
  void Mark(ByteState state) const;
  void Fill(uint8_t byte) const;
};

// Those of one step.
struct Buffers {
  std::vector<HostSpan> inputs;
  std::vector<HostSpan> outputs;
};

// Allocations start as zeros, and a page of a large one costs nothing until it is written.
class HostMemory {
 public:
  explicit HostMemory(bool tracks_states) : tracks_states_(tracks_states) {}

  StatusOr<uint64_t> Allocate(uint64_t bytes, uint64_t alignment);
  void Free(uint64_t address) { allocations_.erase(address); }
  // The range must be empty or lie within one allocation.
  StatusOr<HostSpan> Find(uint64_t address, uint64_t bytes) const;

 private:
  struct Release {
    uint64_t bytes;
    void operator()(std::byte* storage) const;
  };
  struct Allocation {
    HostSpan span;
    std::unique_ptr<std::byte, Release> storage;
  };

  bool tracks_states_;
  uint64_t next_address_ = uint64_t{1} << 32;  // Never reused, so a freed address stays invalid.
  std::map<uint64_t, Allocation> allocations_;
};

}  // namespace hlod::emulator
