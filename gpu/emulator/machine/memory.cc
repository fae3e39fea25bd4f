// Finds the window of each address, and checks and counts the access.
#include "gpu/emulator/machine/memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "gpu/emulator/machine/grid.h"

namespace hlod::emulator {
namespace {

constexpr std::string_view kSpaceNames[kSpaceCount] = {"generic", "global",   "shared",
                                                       "local",   "constant", "parameter"};
constexpr std::string_view kUseNames[] = {"read",  "write", "atomic update", "write",
                                          "write", "read",  "read"};

bool OnlyReads(Use use) { return use == Use::kRead || use >= Use::kStartReading; }

// Turns a generic `address` into one of the window's own space.
const Window* FindWindow(Grid& grid, Space space, uint64_t& address) {
  if (space == Space::kGeneric) {
    const uint64_t tag = address >> kGenericBaseShift;
    space = tag > 1 && tag < kSpaceCount ? static_cast<Space>(tag) : Space::kGlobal;
    address -= GenericBase(space);
  }
  const std::span<const Window> windows = grid.windows(space);
  const uint64_t index = address >> WindowBits(space);
  return index < windows.size() ? &windows[index] : nullptr;
}

// The lanes of a request that fall into one window.
class WindowAccess {
 public:
  WindowAccess(Warp& warp, const Request& request, const Window& window)
      : warp_(warp),
        request_(request),
        window_(window),
        bytes_(request.access.bytes()),
        data_(window.data),
        states_(window.states) {
    if (window.space == Space::kShared) {
      data_ = warp.block().shared.data() + window.location;
      states_ = warp.block().shared_states.data() + window.location;
    } else if (window.space == Space::kLocal) {
      data_ = warp.frame().local.data() + window.location;
      states_ = warp.frame().local_states.data() + window.location;
    }
  }

  // Takes over those of `candidates` that are in the window, and returns them.
  LaneMask Claim(LaneMask candidates) {
    const bool generic = request_.access.space == Space::kGeneric;
    const uint64_t start = window_.start + (generic ? GenericBase(window_.space) : 0);
    // The last element's word may be swapped.
    const bool rounds_up = request_.access.swaps && bytes_ == 4;
    const uint64_t limit = rounds_up ? (window_.bytes + 3) / 4 * 4 : window_.bytes;
    // Without branches: an offset that is out of range sets the top bit of one of the terms.
    const uint64_t faults = uint64_t{1} << 63;
    uint64_t range = 0;
    uint64_t low_bits = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      offsets_[lane] = request_.addresses[lane] - start;
      range |= offsets_[lane] | (limit - bytes_ - offsets_[lane]);
      low_bits |= request_.addresses[lane];
    }
    lanes_ = candidates;
    if ((range & faults) == 0 && (low_bits & (bytes_ - 1)) == 0) return lanes_;
    ForEachLane(candidates, [&](int lane) {
      if ((request_.addresses[lane] ^ start) >> WindowBits(window_.space) != 0) {
        lanes_ &= ~(LaneMask{1} << lane);
      } else if (limit < bytes_ || offsets_[lane] > limit - bytes_) {
        Fail(lane, "out of bounds");
      } else if ((request_.addresses[lane] & (bytes_ - 1)) != 0) {
        Fail(lane, "misaligned");
      }
    });
    return lanes_;
  }

  void Perform(PerLane<std::byte*>& places) {
    if (!OnlyReads(request_.use) && !window_.writable) {
      return Fail(std::countr_zero(lanes_), "read-only");
    }
    if (window_.meets_async_proxy) CheckAsyncProxy();
    if (window_.may_race) CheckRaces();
    if (warp_.grid().options().on_launch) Count();
    if (window_.argument >= 0 && request_.use == Use::kWrite) warp_.grid().NoteProgress();
    if (window_.space == Space::kLocal) {
      const uint64_t stride = warp_.grid().program().layout(Space::kLocal).bytes;
      for (int lane = 0; lane < kWarpSize; ++lane) offsets_[lane] += lane * stride;
    }
    if (states_ != nullptr) TrackStates();
    ForEachLane(lanes_, [&, data = data_](int lane) { places[lane] = data + offsets_[lane]; });
  }

  void Fail(int lane, std::string_view problem, std::string_view detail = "") {
    const bool generic = request_.access.space == Space::kGeneric;
    const int64_t offset =
        request_.addresses[lane] - window_.start - (generic ? GenericBase(window_.space) : 0);
    const std::string name =
        window_.argument >= 0
            ? fmt::format("{} {}", window_.name, window_.argument)
            : fmt::format("{} variable {}", kSpaceNames[static_cast<int>(window_.space)],
                          window_.name);
    warp_.grid().Fail(request_.line, warp_.block(), request_.thread.value_or(warp_.thread(lane)),
                      fmt::format("{}: {} of {} bytes at offset {} of {} ({} bytes){}", problem,
                                  kUseNames[static_cast<int>(request_.use)], bytes_, offset, name,
                                  window_.bytes, detail));
  }

 private:
  int size_log2() const { return std::countr_zero(bytes_); }

  void CheckAsyncProxy() {
    const Use use = request_.use;
    if (use == Use::kRead) return;
    AsyncProxy& proxy = warp_.block().async_proxy;
    ForEachLane(lanes_, [&](int lane) {
      const uint64_t offset = offsets_[lane];
      if (use == Use::kEndReading) return proxy.EndReading(offset);
      if (use == Use::kStartReading) {
        if (!proxy.IsFenced(offset)) Fail(lane, "a missing fence.proxy.async after a store");
        return proxy.StartReading(offset);
      }
      if (proxy.IsBeingRead(offset)) Fail(lane, "a wgmma that reads it has not been waited for");
      if (use == Use::kReserve) proxy.NoteDelivery(offset);
    });
    if (use != Use::kWrite && use != Use::kUpdate) return;
    const Ordering& ordering = warp_.block().ordering;
    proxy.NoteStore({ordering.block(), ordering.now(), static_cast<uint32_t>(warp_.thread(0))},
                    lanes_, offsets_);
  }

  void CheckRaces() {
    const MemoryAccess& how = request_.access;
    const bool reads = OnlyReads(request_.use);
    if (how.swaps && reads) return;
    Block& block = warp_.block();
    const uint32_t details = request_.thread.value_or(warp_.thread(0)) |
                             (reads ? 0 : Access::kWrites) | (how.strong ? Access::kStrong : 0) |
                             (how.block_scope ? Access::kBlockScope : 0) |
                             static_cast<uint32_t>(request_.line) << Access::kLineShift;
    const bool shared = window_.space == Space::kShared;
    const WarpAccess access{{block.ordering.block(), block.ordering.now(), details},
                            lanes_,
                            size_log2(),
                            how.non_coherent && !shared,
                            shared ? window_.start : window_.location,
                            request_.thread.has_value()};
    const std::optional<Race> race =
        shared ? block.shared_histories[window_.start >> WindowBits(Space::kShared)].Record(
                     block.ordering, access, offsets_)
               : warp_.grid().global_history().Record(block.ordering, access, offsets_);
    if (!race) return;
    const Access& earlier = race->earlier;
    if (warp_.grid().options().allows_repeated_stores && request_.use == Use::kWrite &&
        earlier.writes() && earlier.line() == request_.line) {
      return;
    }
    Fail(race->lane, access.non_coherent ? "a non-coherent load of changed memory" : "a race",
         fmt::format(", which {} {} at line {}", warp_.grid().Describe(earlier),
                     earlier.writes() ? "wrote" : "read", earlier.line()));
  }

  void Count() {
    Traffic& traffic = warp_.grid().traffic();
    if (window_.argument >= 0) {
      const bool reads = request_.use == Use::kRead;
      (reads ? traffic.global_bytes_read : traffic.global_bytes_written) +=
          bytes_ * std::popcount(lanes_);
      ++traffic.global_requests;
      traffic.global_sectors += CountSectors(window_.start, offsets_, lanes_);
    } else if (window_.space == Space::kShared && request_.use != Use::kReserve &&
               request_.use < Use::kStartReading && !request_.thread) {
      ++traffic.shared_requests;
      traffic.bank_conflicts += CountBankConflicts(window_.start, offsets_, lanes_, size_log2());
    }
  }

  void TrackStates() {
    switch (bytes_) {
      case 1:
        return TrackStates<uint8_t, 1>();
      case 2:
        return TrackStates<uint16_t, 1>();
      case 4:
        return TrackStates<uint32_t, 1>();
      case 8:
        return TrackStates<uint64_t, 1>();
      case 16:
        return TrackStates<uint64_t, 2>();
      default:
        return TrackStates<uint64_t, 4>();
    }
  }

  template <typename Word, int kWords>
  void TrackStates() {
    using States = std::array<Word, kWords>;
    const ByteState state =
        request_.use == Use::kReserve ? ByteState::kInFlight : ByteState::kDefined;
    States expected;
    std::memset(&expected, static_cast<int>(state), sizeof expected);
    ByteState* const states = states_;
    if (!OnlyReads(request_.use) && request_.use != Use::kUpdate) {
      return ForEachLane(lanes_, [&](int lane) {
        std::memcpy(states + offsets_[lane], &expected, sizeof expected);
      });
    }
    Word differences = 0;
    ForEachLane(lanes_, [&](int lane) {
      States found;
      std::memcpy(&found, states + offsets_[lane], sizeof found);
      for (const Word word : found) differences |= word ^ expected[0];
    });
    if (differences != 0) ForEachLane(lanes_, [&](int lane) { CheckDefined(lane); });
  }

  void CheckDefined(int lane) {
    const std::span<const ByteState> states(states_ + offsets_[lane], bytes_);
    const auto has = [&](ByteState state) { return std::ranges::count(states, state) != 0; };
    if (!has(ByteState::kUndefined) && !has(ByteState::kInFlight)) return;
    // The word around a narrow element need not all be defined.
    if (request_.access.swaps && has(ByteState::kDefined)) return;
    Fail(lane, has(ByteState::kInFlight) ? "a cp.async has not been waited for" : "uninitialised");
  }

  Warp& warp_;
  const Request& request_;
  const Window& window_;
  const uint64_t bytes_;
  std::byte* data_;
  ByteState* states_;
  LaneMask lanes_ = 0;
  PerLane<uint64_t> offsets_;
};

}  // namespace

PerLane<uint64_t> Addresses(const Warp& warp, Reg base, int64_t offset) {
  PerLane<uint64_t> addresses;
  const auto add = [&]<typename T>(const T* bases) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = bases[lane] + static_cast<T>(offset);
  };
  base.wide ? add(warp.Lanes<uint64_t>(base)) : add(warp.Lanes<uint32_t>(base));
  return addresses;
}

bool Locate(Warp& warp, const Request& request, PerLane<std::byte*>& places) {
  Grid& grid = warp.grid();
  for (LaneMask rest = request.lanes; rest != 0 && !grid.failed();) {
    const int lane = std::countr_zero(rest);
    uint64_t address = request.addresses[lane];
    const Window* window = FindWindow(grid, request.access.space, address);
    if (window == nullptr) {
      warp.Fail(request.line, lane,
                fmt::format("out of bounds: {} at {} address {:#x}, where there is no memory",
                            kUseNames[static_cast<int>(request.use)],
                            kSpaceNames[static_cast<int>(request.access.space)],
                            request.addresses[lane]));
      break;
    }
    WindowAccess access(warp, request, *window);
    rest &= ~access.Claim(rest);
    if (!grid.failed()) access.Perform(places);
  }
  return !grid.failed();
}

bool LocateEach(Warp& warp, const LongRequest& request, std::span<const uint64_t> addresses,
                absl::FunctionRef<void(size_t number, std::byte* place)> visit) {
  const auto& [line, access, use, thread] = request;
  for (size_t first = 0; first < addresses.size(); first += kWarpSize) {
    const int count = std::min<size_t>(kWarpSize, addresses.size() - first);
    PerLane<uint64_t> some{};
    std::copy_n(&addresses[first], count, some.begin());
    PerLane<std::byte*> places;
    if (!Locate(warp, {line, access, use, kAllLanes >> (kWarpSize - count), some, thread}, places))
      return false;
    for (int lane = 0; lane < count; ++lane) visit(first + lane, places[lane]);
  }
  return true;
}

void CheckSwap(Warp& warp, const Request& request, int lane, uint64_t changed_bits) {
  uint64_t address = request.addresses[lane];
  const Window& window = *FindWindow(warp.grid(), request.access.space, address);
  const uint64_t bytes_inside = window.start + window.bytes - address;
  if (bytes_inside >= request.access.bytes() || changed_bits >> 8 * bytes_inside == 0) return;
  WindowAccess(warp, request, window).Fail(lane, "out of bounds");
}

}  // namespace hlod::emulator
