// Thirty-two threads that run together. Lanes that branch apart take turns, and join again when
// they reach the same segment. As on every GPU since Volta, only an instruction with a member mask
// or a barrier is sure to wait for them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "gpu/emulator/checks/async_registers.h"
#include "gpu/emulator/machine/host_memory.h"
#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

struct Block;
class Grid;

// A warp's registers and local memory. The next warp to start takes it over.
struct Frame {
  std::vector<std::byte> registers;
  std::vector<std::byte> local;
  std::vector<ByteState> local_states;
};

// The copies that cp.async has started.
struct AsyncCopies {
  static constexpr int kMaxBytes = 16;

  struct Copy {
    const Operation* operation;
    LaneMask lanes;
    PerLane<uint64_t> addresses;
    PerLane<uint32_t> groups;
    PerLane<std::array<std::byte, kMaxBytes>> data;
  };

  std::vector<Copy> pending;
  PerLane<uint32_t> committed_groups{};
};

inline constexpr int kWarpsPerGroup = 4;

// What one tensor-core instruction takes of a row of its left operand, or a column of its right.
using FactorRow = std::array<float, 16>;

// A warp's part in the work of its group.
struct AsyncProducts {
  struct Read {
    int line;
    uint32_t group;
    std::vector<uint64_t> addresses;
  };

  std::vector<Read> reads;  // Of shared memory, by the `wgmma`s that have not been waited for.
  size_t steps = 0;         // Those of Block::warpgroup_steps that it has taken.
  int64_t gained_registers = 0;

  // What the operations of one `wgmma` hand on.
  std::vector<FactorRow> left;
  std::vector<FactorRow> right;
  int next_column = 0;
  bool adds = false;
};

class Warp {
 public:
  enum class Stop : uint8_t { kYielded, kAtBarrier, kExited, kFailed };

  Warp(Grid& grid, Block& block, int index, LaneMask lanes);

  // Takes a frame at its first turn.
  Stop Run();

  Grid& grid() { return grid_; }
  Block& block() { return block_; }
  int index() const { return index_; }
  int thread(int lane) const { return index_ * kWarpSize + lane; }
  LaneMask alive() const { return alive_; }
  bool lost_lanes() const { return alive_ != present_; }
  // Where it last stopped.
  const Segment& stopped_at() const { return *stopped_at_; }
  Frame& frame() { return frame_; }
  AsyncCopies& copies() { return copies_; }
  AsyncProducts& products() { return products_; }
  AsyncRegisters& async_registers() { return async_registers_; }

  // T is uint32_t or uint64_t, as the register is narrow or wide.
  template <typename T>
  const T* Lanes(Reg reg) const {
    return reinterpret_cast<const T*>(banks_[reg.constant] + reg.row * kRowBytes);
  }
  uint64_t Lane(Reg reg, int lane) const {
    return reg.wide ? Lanes<uint64_t>(reg)[lane] : Lanes<uint32_t>(reg)[lane];
  }
  LaneMask TrueLanes(Reg predicate) const;

  template <typename T>
  void Write(Reg reg, const PerLane<T>& values, LaneMask lanes) {
    T* row = reinterpret_cast<T*>(frame_.registers.data() + reg.row * kRowBytes);
    if (lanes == kAllLanes) {
      std::memcpy(row, values.data(), sizeof values);
    } else {
      Blend(row, values, lanes);
    }
  }
  void Broadcast(Reg reg, uint32_t value, LaneMask lanes);

  // For an operation that has to wait: its segment runs again.
  void RepeatSegment() { --current_.segment; }

  // Ends the launch, at the end of the current segment.
  void Fail(int line, int lane, std::string_view message);

  // For bar.red: this warp's true predicates before the barrier, and everyone's after it.
  struct Votes {
    int in_favour = 0;
    int threads = 0;
  } votes;

 private:
  // Lanes at the same segment.
  struct Path {
    enum State : uint8_t { kReady, kSpinning, kWaiting };

    int segment = 0;
    LaneMask lanes = 0;
    State state = kReady;
  };

  static void Blend(uint32_t* row, const PerLane<uint32_t>& values, LaneMask lanes);
  static void Blend(uint64_t* row, const PerLane<uint64_t>& values, LaneMask lanes);

  void RunOperations(const Segment& segment, LaneMask lanes);
  LaneMask MissingMembers(const Segment& segment, LaneMask lanes);
  void Branch(const Segment& segment, LaneMask lanes);
  void Exit(LaneMask lanes);
  void Park(Path path);
  void ResumeNextPath();

  Grid& grid_;
  Block& block_;
  int index_;
  LaneMask present_;
  LaneMask alive_;
  Frame frame_;
  std::array<const std::byte*, 2> banks_{};  // Registers and constants.
  Path current_;
  std::vector<Path> parked_;
  const Segment* stopped_at_ = nullptr;
  int64_t branches_ = 0;
  int64_t yields_ = 0;
  AsyncCopies copies_;
  AsyncProducts products_;
  AsyncRegisters async_registers_;
};

}  // namespace hlod::emulator
