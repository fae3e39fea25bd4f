// Runs a warp's segments, and keeps track of the lanes that wait at each.
#include "gpu/emulator/machine/warp.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "gpu/emulator/machine/grid.h"

namespace hlod::emulator {
namespace {

// Lanes that have yielded this often may be waiting for others of their own warp.
constexpr int kYieldsPerTurn = 64;

constexpr PerLane<uint32_t> kLaneBits = [] {
  PerLane<uint32_t> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

template <typename T>
void BlendLanes(T* __restrict row, const PerLane<T>& values, LaneMask lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const T chosen = -static_cast<T>((lanes & kLaneBits[lane]) != 0);
    row[lane] = (values[lane] & chosen) | (row[lane] & ~chosen);
  }
}

}  // namespace

Warp::Warp(Grid& grid, Block& block, int index, LaneMask lanes)
    : grid_(grid),
      block_(block),
      index_(index),
      present_(lanes),
      alive_(lanes),
      current_{.lanes = lanes},
      async_registers_(grid.program().lent_rows) {}

void Warp::Blend(uint32_t* row, const PerLane<uint32_t>& values, LaneMask lanes) {
  BlendLanes(row, values, lanes);
}

void Warp::Blend(uint64_t* row, const PerLane<uint64_t>& values, LaneMask lanes) {
  BlendLanes(row, values, lanes);
}

LaneMask Warp::TrueLanes(Reg predicate) const {
  const auto* values = Lanes<uint32_t>(predicate);
  LaneMask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= -(values[lane] & 1) & kLaneBits[lane];
  return lanes;
}

void Warp::Broadcast(Reg reg, uint32_t value, LaneMask lanes) {
  PerLane<uint32_t> values;
  values.fill(value);
  Write(reg, values, lanes);
}

void Warp::Fail(int line, int lane, std::string_view message) {
  grid_.Fail(line, block_, thread(lane), message);
}

Warp::Stop Warp::Run() {
  const Program& program = grid_.program();
  if (stopped_at_ == nullptr) {
    frame_ = grid_.TakeFrame();
    banks_ = {frame_.registers.data(), program.constants.data()};
  }
  while (true) {
    if (!parked_.empty()) ResumeNextPath();
    if (grid_.failed()) return Stop::kFailed;
    const int position = current_.segment++;
    const Segment& segment = program.segments[position];
    LaneMask lanes = current_.lanes;
    if (segment.guarded)
      lanes &= TrueLanes(segment.guard) ^ (segment.guard_negated ? kAllLanes : 0);
    if (lanes == 0) continue;
    if (segment.gathers && MissingMembers(segment, lanes) != 0) {
      current_.lanes &= ~lanes;
      Park({position, lanes, Path::kWaiting});
      continue;
    }
    grid_.NoteSegment(position);
    RunOperations(segment, lanes);
    stopped_at_ = &segment;
    switch (segment.flow) {
      case Flow::kNext:
        break;
      case Flow::kBranch:
        Branch(segment, lanes);
        break;
      case Flow::kYield:
        if (++yields_ % kYieldsPerTurn == 0 && !parked_.empty()) current_.state = Path::kSpinning;
        return Stop::kYielded;
      case Flow::kBarrier:
        return Stop::kAtBarrier;
      case Flow::kExit:
        Exit(lanes);
        if (alive_ == 0) return Stop::kExited;
        break;
    }
  }
}

void Warp::RunOperations(const Segment& segment, LaneMask lanes) {
  const Operation* operations = grid_.program().operations.data();
  const bool lends_registers = grid_.program().lent_rows != 0;
  grid_.traffic().instructions += segment.end - segment.begin;
  for (uint32_t at = segment.begin; at < segment.end; ++at) {
    const Operation& operation = operations[at];
    if (lends_registers && !operation.is_async) {
      const std::string_view mistake = async_registers_.Touch(operation);
      if (!mistake.empty()) Fail(operation.line, std::countr_zero(lanes), mistake);
    }
    operation.handler(*this, operation, lanes);
  }
}

LaneMask Warp::MissingMembers(const Segment& segment, LaneMask lanes) {
  const auto* masks = Lanes<uint32_t>(segment.operand);
  if (segment.operand.constant && masks[0] == kAllLanes) return alive_ & ~lanes;
  LaneMask members = 0;
  ForEachLane(lanes, [&](int lane) {
    members |= masks[lane];
    if ((masks[lane] & kLaneBits[lane]) != 0) return;
    Fail(segment.line, lane, fmt::format("it is not in its own member mask {:#x}", masks[lane]));
  });
  return members & alive_ & ~lanes;
}

void Warp::Branch(const Segment& segment, LaneMask lanes) {
  if (++branches_ > grid_.options().max_branches) {
    return Fail(segment.line, std::countr_zero(lanes),
                fmt::format("an endless loop: its warp has branched {} times", branches_ - 1));
  }
  if (!segment.indexed && lanes == current_.lanes) {
    current_.segment = segment.targets[0];
    return;
  }
  current_.lanes &= ~lanes;
  if (!segment.indexed) return Park({segment.targets[0], lanes});
  ForEachLane(lanes, [&](int lane) {
    const uint64_t choice = Lane(segment.operand, lane);
    if (choice < segment.targets.size()) return Park({segment.targets[choice], kLaneBits[lane]});
    Fail(segment.line, lane,
         fmt::format("branch target {} is not among the {}", choice, segment.targets.size()));
  });
}

void Warp::Exit(LaneMask lanes) {
  alive_ &= ~lanes;
  current_.lanes &= ~lanes;
  // Nobody waits for a lane that has exited.
  for (Path& path : parked_) path.state = Path::kReady;
}

void Warp::Park(Path path) {
  const auto same = std::ranges::find(parked_, path.segment, &Path::segment);
  if (same == parked_.end()) return parked_.push_back(path);
  same->lanes |= path.lanes;
  same->state = Path::kReady;
}

void Warp::ResumeNextPath() {
  if (current_.lanes != 0) Park(current_);
  const std::vector<Segment>& segments = grid_.program().segments;
  const auto next = std::ranges::min_element(parked_, {}, [&](const Path& path) {
    return std::pair(path.state, segments[path.segment].rank);
  });
  current_ = *next;
  parked_.erase(next);
  if (current_.state == Path::kWaiting) {
    const Segment& segment = segments[current_.segment];
    Fail(
        segment.line, std::countr_zero(current_.lanes),
        fmt::format("a divergent warp: lanes {:#x} wait here for lanes {:#x}, which wait elsewhere",
                    current_.lanes, MissingMembers(segment, current_.lanes)));
  } else if (current_.state == Path::kSpinning) {
    // Every path has had its turn.
    current_.state = Path::kReady;
    for (Path& path : parked_) {
      if (path.state == Path::kSpinning) path.state = Path::kReady;
    }
  }
}

}  // namespace hlod::emulator
