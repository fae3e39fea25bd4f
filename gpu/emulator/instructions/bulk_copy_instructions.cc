// The copy engine of sm_90, and the barriers in shared memory on which its copies end.
#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/values.h"
#include "gpu/emulator/machine/grid.h"
#include "gpu/emulator/machine/memory.h"

namespace hlod::emulator {
namespace {

// The first input of each operation here is the barrier's address.

constexpr int kMostArrivals = (1 << 20) - 1;
constexpr uint64_t kDestinationAlignment = 128;
// Stands in a barrier's memory, to show if something else is written there.
constexpr uint64_t kBarrierMark = 0x6d62'6172'7269'6572;

bool LocateBarriers(Warp& warp, const Operation& operation, Use use, LaneMask lanes,
                    PerLane<std::byte*>& places) {
  const PerLane<uint64_t> addresses = Addresses(warp, operation.input(0), operation.access.offset);
  return Locate(warp, {operation.line, operation.access, use, lanes, addresses}, places);
}

// Calls visit(barrier, lanes) for each barrier that some of `lanes` name.
template <typename Visit>
void ForEachBarrier(Warp& warp, const Operation& operation, LaneMask lanes, Visit visit) {
  PerLane<std::byte*> places;
  if (!LocateBarriers(warp, operation, Use::kRead, lanes, places)) return;
  while (lanes != 0) {
    const int first = std::countr_zero(lanes);
    LaneMask same = 0;
    ForEachLane(lanes, [&](int lane) { same |= LaneMask{places[lane] == places[first]} << lane; });
    lanes &= ~same;
    const auto found = warp.block().mbarriers.find(places[first]);
    if (found == warp.block().mbarriers.end() ||
        std::memcmp(places[first], &kBarrierMark, sizeof kBarrierMark) != 0) {
      return warp.Fail(operation.line, first, "there is no mbarrier at this address");
    }
    visit(found->second, same);
  }
}

// With a count it makes a barrier, and without one it ends it.
void Reset(Warp& warp, const Operation& operation, LaneMask lanes) {
  PerLane<std::byte*> places;
  if (!LocateBarriers(warp, operation, Use::kWrite, lanes, places)) return;
  ForEachLane(lanes, [&](int lane) {
    Mbarrier& barrier = warp.block().mbarriers[places[lane]];
    if (!barrier.copies.empty()) {
      return warp.Fail(operation.line, lane, "a copy has not been waited for: its mbarrier ends");
    }
    if (operation.reg_count == 1) return void(warp.block().mbarriers.erase(places[lane]));
    const int count = warp.Lane(operation.input(1), lane);
    if (count < 1 || count > kMostArrivals) {
      return warp.Fail(operation.line, lane, fmt::format("an mbarrier cannot count {}", count));
    }
    barrier = {count, count};
    std::memcpy(places[lane], &kBarrierMark, sizeof kBarrierMark);
  });
}

// The copy's thread counts as writing when it starts, and again when it is delivered.
bool WriteChunks(Warp& warp, const BulkCopy& copy, Use use) {
  const MemoryAccess access{.space = Space::kShared, .element_bytes = kChunkBytes};
  return LocateEach(warp, {copy.line, access, use, copy.thread}, copy.addresses,
                    [&](size_t chunk, std::byte* place) {
                      if (use == Use::kDeliver) std::ranges::copy(copy.data[chunk], place);
                    });
}

void EndPhaseIfComplete(Warp& warp, const Operation& operation, int lane, Mbarrier& barrier) {
  const int64_t copied = barrier.copied_bytes();
  if (barrier.missing_arrivals != 0 || copied < barrier.announced_bytes) return;
  if (copied > barrier.announced_bytes) {
    return warp.Fail(operation.line, lane,
                     fmt::format("a wrong byte count: the mbarrier expects {}, and {} are copied",
                                 barrier.announced_bytes, copied));
  }
  for (const BulkCopy& copy : barrier.copies) {
    if (!WriteChunks(warp, copy, Use::kDeliver)) return;
    barrier.arriving = warp.block().ordering.Tell(copy.thread, barrier.arriving);
  }
  barrier = {.arrivals_per_phase = barrier.arrivals_per_phase,
             .missing_arrivals = barrier.arrivals_per_phase,
             .phase = barrier.phase + 1,
             .last_phase_was_seen = false,
             .arrived = barrier.arriving};
  warp.grid().NoteProgress();
}

// The other inputs are how many arrivals it counts for, and the bytes that it announces.
void Arrive(Warp& warp, const Operation& operation, LaneMask all_lanes) {
  ForEachBarrier(warp, operation, all_lanes, [&](Mbarrier& barrier, LaneMask lanes) {
    ForEachLane(lanes, [&](int lane) {
      barrier.missing_arrivals -= warp.Lane(operation.input(1), lane);
      if (barrier.missing_arrivals < 0 || !barrier.last_phase_was_seen) {
        return warp.Fail(operation.line, lane,
                         "a wrong phase: it arrives before anyone has seen the last phase end");
      }
      barrier.announced_bytes += warp.Lane(operation.input(2), lane);
      barrier.arriving = warp.block().ordering.Tell(warp.thread(lane), barrier.arriving);
      if (barrier.announced_bytes == 0) EndPhaseIfComplete(warp, operation, lane, barrier);
    });
  });
}

// The other input is the parity of the phase that should have ended.
void TestPhase(Warp& warp, const Operation& operation, LaneMask all_lanes) {
  PerLane<uint32_t> has_ended{};
  ForEachBarrier(warp, operation, all_lanes, [&](Mbarrier& barrier, LaneMask lanes) {
    LaneMask passing = 0;
    ForEachLane(lanes, [&](int lane) {
      const uint64_t parity = warp.Lane(operation.input(1), lane);
      if (parity > 1) return warp.Fail(operation.line, lane, "a wrong phase: a parity is 0 or 1");
      if (parity == barrier.phase % 2) EndPhaseIfComplete(warp, operation, lane, barrier);
      has_ended[lane] = parity != barrier.phase % 2;
      passing |= has_ended[lane] << lane;
    });
    if (passing != 0) {
      barrier.last_phase_was_seen = true;
      warp.block().ordering.Learn(warp.index(), passing, barrier.arrived);
    } else if (warp.grid().IsAboutToDeadlock()) {
      warp.Fail(operation.line, std::countr_zero(lanes),
                fmt::format("a deadlock: phase {} of the mbarrier lacks {} arrivals and {} bytes",
                            barrier.phase, barrier.missing_arrivals,
                            barrier.announced_bytes - barrier.copied_bytes()));
    }
  });
  warp.Write(operation.regs[0], has_ended, all_lanes);
}

// Reads the box whose first element is at `corner`. What lies outside the array is zero.
bool ReadBox(Warp& warp, const TensorMap& map, std::span<const int64_t> corner, BulkCopy& copy) {
  struct Pieces {
    std::vector<uint64_t> sources;
    std::vector<std::byte*> destinations;
  } chunks, elements;
  const int64_t per_chunk = kChunkBytes / map.element_bytes;
  for (size_t chunk = 0; chunk < copy.data.size(); ++chunk) {
    int64_t rest = chunk * per_chunk;
    const int64_t first = corner[0] + rest % map.box[0];
    int64_t count = first < 0 ? 0 : std::min(per_chunk, map.extents[0] - first);
    uint64_t source = warp.grid().AddressOf(map) + first * map.element_bytes;
    for (size_t axis = 1; axis < corner.size(); ++axis) {
      rest /= map.box[axis - 1];
      const int64_t place = corner[axis] + rest % map.box[axis];
      if (place < 0 || place >= map.extents[axis]) count = 0;
      source += place * map.strides[axis - 1];
    }
    const bool is_whole = count == per_chunk;
    for (int64_t i = 0; i < (is_whole ? 1 : count); ++i) {
      Pieces& pieces = is_whole ? chunks : elements;
      pieces.sources.push_back(source + i * map.element_bytes);
      pieces.destinations.push_back(copy.data[chunk].data() + i * map.element_bytes);
    }
  }
  const auto read = [&](const Pieces& pieces, uint8_t bytes) {
    const MemoryAccess access{.space = Space::kGlobal, .element_bytes = bytes};
    return LocateEach(
        warp, {copy.line, access, Use::kRead, copy.thread}, pieces.sources,
        [&](size_t i, std::byte* place) { std::memcpy(pieces.destinations[i], place, bytes); });
  };
  return read(chunks, kChunkBytes) && read(elements, map.element_bytes);
}

// The other inputs are the destination, the map and the box's coordinates.
std::optional<BulkCopy> StartCopy(Warp& warp, const Operation& operation, int lane) {
  const auto fail = [&](std::string_view why) {
    warp.Fail(operation.line, lane, why);
    return std::nullopt;
  };
  std::vector<int64_t> corner;
  for (int i = 3; i < operation.reg_count; ++i)
    corner.push_back(static_cast<int32_t>(warp.Lane(operation.input(i), lane)));
  const TensorMap* map = warp.grid().TensorMapAt(warp.Lane(operation.input(2), lane));
  if (map == nullptr || map->extents.size() != corner.size()) {
    return fail(fmt::format("there is no tensor map of {} dimensions here", corner.size()));
  }
  if (map->swizzle_bytes != 0 && map->box[0] * map->element_bytes != map->swizzle_bytes) {
    return fail("the emulator knows only boxes whose lines are as long as the swizzle");
  }
  const uint64_t start = warp.Lane(operation.input(1), lane);
  if (start % std::max<uint64_t>(kDestinationAlignment, 8 * map->swizzle_bytes) != 0 ||
      corner[0] * map->element_bytes % kChunkBytes != 0) {
    return fail("misaligned: a box starts within its swizzle's pattern, or within 16 bytes");
  }
  if (warp.grid().notes_forms()) {
    warp.grid().NoteForm(
        fmt::format("box of {}-byte elements, swizzle {}", map->element_bytes, map->swizzle_bytes));
  }

  int64_t bytes = map->element_bytes;
  for (const int64_t side : map->box) bytes *= side;
  BulkCopy copy{operation.line, warp.thread(lane)};
  if (bytes > std::ssize(warp.block().shared)) return fail("out of bounds: the box is too large");
  for (int64_t offset = 0; offset < bytes; offset += kChunkBytes)
    copy.addresses.push_back(Swizzled(start + offset, map->swizzle_bytes));
  copy.data.resize(copy.addresses.size());
  if (!WriteChunks(warp, copy, Use::kReserve) || !ReadBox(warp, *map, corner, copy)) return {};
  return copy;
}

void CopyBoxes(Warp& warp, const Operation& operation, LaneMask all_lanes) {
  ForEachBarrier(warp, operation, all_lanes, [&](Mbarrier& barrier, LaneMask lanes) {
    ForEachLane(lanes, [&](int lane) {
      if (auto copy = StartCopy(warp, operation, lane)) barrier.copies.push_back(*std::move(copy));
    });
  });
}

MemoryAccess BarrierAccess() { return {.space = Space::kShared, .element_bytes = 8}; }

void DecodeMbarrier(Decoder& d) {
  enum { kInit, kInvalidate, kArrive, kTryWait, kTestWait };
  const int form = d.RequireOneOf({"init", "inval", "arrive", "try_wait", "test_wait"});
  d.RefuseUnless(TakeSpace(d) == Space::kShared, "it needs .shared");
  d.Require("b64");
  d.Take("cta");
  MemoryAccess access = BarrierAccess();
  Regs inputs = {Address(d, form >= kArrive, access)};
  if (form == kInit) inputs.push_back(d.Source(1, kB32));
  if (form < kArrive) {
    d.Emit(Reset, {}, inputs).access = access;
    return;
  }
  d.builder().segment().flow = Flow::kYield;
  if (form == kArrive) {
    d.Take("release");
    d.RefuseUnless(d.Terms(0, 1)[0].text == "_", "the barrier's state is not known");
    const bool announces = d.Take("expect_tx");
    inputs.push_back(!announces && d.operand_count() > 2 ? d.Source(2, kB32) : d.Constant(1));
    inputs.push_back(announces ? d.Source(2, kB32) : d.Constant(0));
    d.Emit(Arrive, {}, inputs).access = access;
    return;
  }
  d.Take("acquire");
  d.Require("parity");
  inputs.push_back(d.Source(2, kB32));
  const Reg has_ended = d.Temporary(false);
  d.Emit(TestPhase, {&has_ended, 1}, inputs).access = access;
  d.Set(0, kPredicate, has_ended);
}

constexpr InstructionInfo kInstructions[] = {{"mbarrier", DecodeMbarrier}};

}  // namespace

std::span<const InstructionInfo> BulkCopyInstructions() { return kInstructions; }

void DecodeBulkCopy(Decoder& d) {
  for (const std::string_view modifier : {"tensor", "global", "mbarrier::complete_tx::bytes"})
    d.Require(modifier);
  d.RequireOneOf({"shared::cluster", "shared::cta"});
  d.Take("tile");
  const int rank = 1 + d.RequireOneOf({"1d", "2d", "3d", "4d", "5d"});
  MemoryAccess barrier = BarrierAccess();
  MemoryAccess write{.space = Space::kShared};
  const Reg destination = Address(d, 0, write);
  Regs inputs = {Address(d, 2, barrier),
                 Add(d, destination, d.Constant(write.offset, destination.wide))};
  const Operand& box = d.operand(1);
  d.RefuseUnless(box.form == Operand::kAddress && box.offset == 0 && box.terms.size() == 1 + rank,
                 "it needs a tensor map, and a coordinate for each dimension");
  for (int i = 0; i < std::min<int>(box.terms.size(), 1 + rank); ++i)
    inputs.push_back(d.Source(box.terms[i], i == 0 ? kB64 : kB32));
  d.Emit(CopyBoxes, {}, inputs).access = barrier;
}

}  // namespace hlod::emulator
