// Allocates zeroed memory, and keeps track of which bytes are defined.
#include "gpu/emulator/machine/host_memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <sys/mman.h>
#include <unistd.h>

#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {
namespace {

constexpr uint64_t kMappedBytes = 1 << 20;
constexpr uint64_t kMaxBytes = uint64_t{1} << (WindowBits(Space::kGlobal) - 2);

void* AllocateZeros(uint64_t bytes) {
  if (bytes < kMappedBytes) return std::calloc(bytes, 1);
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return mapped == MAP_FAILED ? nullptr : mapped;
}

// Clears a large range by handing its pages back.
void SetBytes(void* start, uint8_t value, uint64_t bytes) {
  auto* first = static_cast<char*>(start);
  if (value == 0 && bytes >= 16 * kMappedBytes) {
    const uint64_t page = sysconf(_SC_PAGESIZE);
    const uint64_t head = -reinterpret_cast<uintptr_t>(first) % page;
    const uint64_t body = (bytes - head) / page * page;
    if (madvise(first + head, body, MADV_DONTNEED) == 0) {
      std::fill_n(first, head, 0);
      std::fill(first + head + body, first + bytes, 0);
      return;
    }
  }
  std::fill_n(first, bytes, value);
}

}  // namespace

uint64_t HostSpan::FirstUndefined() const {
  if (states == nullptr) return bytes;
  const void* found = std::memchr(states, static_cast<int>(ByteState::kUndefined), bytes);
  return found == nullptr ? bytes : static_cast<const ByteState*>(found) - states;
}

void HostSpan::Mark(ByteState state) const {
  if (states != nullptr) SetBytes(states, static_cast<uint8_t>(state), bytes);
}

void HostSpan::Fill(uint8_t byte) const {
  SetBytes(data, byte, bytes);
  Mark(ByteState::kDefined);
}

void HostMemory::Release::operator()(std::byte* storage) const {
  if (bytes < kMappedBytes) {
    std::free(storage);
  } else {
    munmap(storage, bytes);
  }
}

StatusOr<uint64_t> HostMemory::Allocate(uint64_t bytes, uint64_t alignment) {
  const uint64_t padded = bytes + kSlackBytes;
  const uint64_t total = tracks_states_ ? 2 * padded : padded;
  auto* data = bytes <= kMaxBytes ? static_cast<std::byte*>(AllocateZeros(total)) : nullptr;
  if (data == nullptr) return ResourceExhausted("the emulator cannot allocate {} bytes", bytes);
  const uint64_t address = next_address_;
  next_address_ += (bytes / alignment + 2) * alignment;
  auto* states = tracks_states_ ? reinterpret_cast<ByteState*>(data + padded) : nullptr;
  allocations_.emplace(address, Allocation{{address, bytes, data, states}, {data, Release{total}}});
  return address;
}

StatusOr<HostSpan> HostMemory::Find(uint64_t address, uint64_t bytes) const {
  if (bytes == 0) return HostSpan{};
  if (const auto after = allocations_.upper_bound(address); after != allocations_.begin()) {
    const HostSpan& whole = std::prev(after)->second.span;
    const uint64_t offset = address - whole.address;
    if (offset <= whole.bytes && bytes <= whole.bytes - offset) {
      return HostSpan{address, bytes, whole.data + offset,
                      tracks_states_ ? whole.states + offset : nullptr};
    }
  }
  return Internal("the {} bytes at {:#x} are not within an allocation", bytes, address);
}

}  // namespace hlod::emulator
