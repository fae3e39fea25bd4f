// cp.async. A copy reads its source at once, but reaches shared memory only when its thread waits
// for it, which is as late as PTX allows. Its destination counts as written at both moments.
#include <bit>
#include <cstring>
#include <vector>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/values.h"
#include "gpu/emulator/machine/memory.h"
#include "gpu/emulator/machine/warp.h"

namespace hlod::emulator {
namespace {

// The lanes that copy fewer bytes than they write, one byte at a time.
void ReadPartly(Warp& warp, const Operation& operation, PerLane<uint64_t> sources, LaneMask lanes,
                AsyncCopies::Copy& copy) {
  const auto* sizes = warp.Lanes<uint32_t>(operation.input(2));
  const int bytes = operation.access.bytes();
  ForEachLane(lanes, [&](int lane) {
    if (sizes[lane] < bytes && sources[lane] % bytes == 0) return;
    warp.Fail(operation.line, lane,
              fmt::format("a cp.async of {} bytes cannot read {} from address {:#x}", bytes,
                          sizes[lane], sources[lane]));
  });
  const MemoryAccess access{.space = Space::kGlobal, .element_bytes = 1};
  for (int byte = 0; byte < bytes && lanes != 0; ++byte) {
    PerLane<std::byte*> places;
    if (!Locate(warp, {operation.line, access, Use::kRead, lanes, sources}, places)) return;
    ForEachLane(lanes, [&](int lane) {
      copy.data[lane][byte] = *places[lane];
      ++sources[lane];
      if (sizes[lane] == byte + 1) lanes &= ~(LaneMask{1} << lane);
    });
  }
}

// The inputs are the destination, the source and how much of it to read.
void StartCopy(Warp& warp, const Operation& operation, LaneMask lanes) {
  const MemoryAccess& access = operation.access;
  AsyncCopies::Copy& copy = warp.copies().pending.emplace_back(
      AsyncCopies::Copy{&operation, lanes, Addresses(warp, operation.input(0), access.offset),
                        warp.copies().committed_groups});
  PerLane<std::byte*> places;
  if (!Locate(warp, {operation.line, access, Use::kReserve, lanes, copy.addresses}, places)) return;

  LaneMask whole = 0;
  LaneMask partial = 0;
  ForEachLane(lanes, [&](int lane) {
    const uint64_t size = warp.Lane(operation.input(2), lane);
    if (size != 0) (size == access.bytes() ? whole : partial) |= LaneMask{1} << lane;
  });
  const PerLane<uint64_t> sources = Addresses(warp, operation.input(1), 0);
  if (partial != 0) ReadPartly(warp, operation, sources, partial, copy);
  const MemoryAccess read{.space = Space::kGlobal, .element_bytes = access.element_bytes};
  if (!Locate(warp, {operation.line, read, Use::kRead, whole, sources}, places)) return;
  ForEachLane(whole,
              [&](int lane) { std::memcpy(copy.data[lane].data(), places[lane], read.bytes()); });
}

void CommitGroup(Warp& warp, const Operation&, LaneMask lanes) {
  ForEachLane(lanes, [&](int lane) { ++warp.copies().committed_groups[lane]; });
}

// Completes every committed group but the latest `immediate`.
void WaitForGroups(Warp& warp, const Operation& wait, LaneMask lanes) {
  AsyncCopies& copies = warp.copies();
  for (AsyncCopies::Copy& copy : copies.pending) {
    LaneMask due = 0;
    ForEachLane(copy.lanes & lanes, [&](int lane) {
      due |= LaneMask{copy.groups[lane] + wait.immediate < copies.committed_groups[lane]} << lane;
    });
    copy.lanes &= ~due;
    const Operation& start = *copy.operation;
    PerLane<std::byte*> places;
    if (!Locate(warp, {start.line, start.access, Use::kDeliver, due, copy.addresses}, places))
      return;
    ForEachLane(due, [&](int lane) {
      std::memcpy(places[lane], copy.data[lane].data(), start.access.bytes());
    });
  }
  std::erase_if(copies.pending, [](const AsyncCopies::Copy& copy) { return copy.lanes == 0; });
}

// The last operand is absent, a size, or a predicate that is true to read nothing.
Reg SourceSize(Decoder& d, int bytes) {
  if (d.operand_count() < 4) return d.Constant(bytes);
  if (d.Terms(3, 1)[0].bits != 1) return d.Source(3, kB32);
  return Select(d, d.Source(3, kPredicate), d.Constant(0), d.Constant(bytes));
}

void DecodeCopy(Decoder& d) {
  const bool bypasses_cache = d.RequireOneOf({"ca", "cg"}) == 1;
  d.RequireOneOf({"shared", "shared::cta"});
  d.Require("global");
  d.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  const uint8_t bytes = d.Literal(2, AsyncCopies::kMaxBytes);
  d.RefuseUnless(bytes == 16 || (!bypasses_cache && (bytes == 4 || bytes == 8)),
                 ".ca copies 4, 8 or 16 bytes, and .cg 16");
  MemoryAccess write{.space = Space::kShared, .element_bytes = bytes};
  MemoryAccess read{.space = Space::kGlobal};
  const Reg source = Address(d, 1, read);
  const Reg inputs[] = {Address(d, 0, write), Add(d, source, d.Constant(read.offset, source.wide)),
                        SourceSize(d, bytes)};
  d.Emit(StartCopy, {}, inputs).access = write;
}

void DecodeAsync(Decoder& d) {
  enum { kCommit, kWait, kWaitAll };
  d.Require("async");
  if (d.Take("bulk")) return DecodeBulkCopy(d);
  const int form = d.TakeOneOf({"commit_group", "wait_group", "wait_all"});
  if (form < 0) return DecodeCopy(d);
  if (form != kWait) d.Emit(CommitGroup, {}, {});
  if (form == kCommit) return;
  const int latest = form == kWait ? d.Literal(0, INT16_MAX) : 0;
  d.Emit(WaitForGroups, {}, {}).immediate = latest;
}

constexpr InstructionInfo kInstructions[] = {{"cp", DecodeAsync}};

}  // namespace

std::span<const InstructionInfo> AsyncCopyInstructions() { return kInstructions; }

}  // namespace hlod::emulator
