// A PTX kernel as the emulator executes it. Each instruction has become a few operations on whole
// warps, and the operations are grouped into segments that the same lanes run from end to end.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "config/target.h"

namespace hlod::emulator {

using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

template <typename T>
using PerLane = std::array<T, kWarpSize>;

template <typename Visit>
void ForEachLane(LaneMask lanes, Visit visit) {
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
  }
}

// A register holds 32 bits for each lane in one row, or 64 bits in two. Narrower values are
// extended with zeros, and a predicate is 0 or 1.
inline constexpr size_t kRowBytes = kWarpSize * sizeof(uint32_t);

struct Reg {
  uint32_t row : 30 = 0;
  uint32_t wide : 1 = 0;
  uint32_t constant : 1 = 0;  // The row is in Program::constants.

  bool operator==(const Reg&) const = default;
};

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kConst, kParam };
inline constexpr int kSpaceCount = 6;

// Every buffer and variable lies in the middle of a window of addresses of its own, so an access
// that strays from one never lands in another. Outside global memory, addresses fit 32 bits, and
// become generic by adding the space's base.
constexpr int WindowBits(Space space) { return space == Space::kGlobal ? 40 : 21; }
constexpr uint64_t WindowMiddle(Space space, size_t window) {
  return (2 * uint64_t{window} + 1) << (WindowBits(space) - 1);
}
inline constexpr int kGenericBaseShift = 60;
constexpr uint64_t GenericBase(Space space) {
  return space == Space::kGlobal ? 0 : static_cast<uint64_t>(space) << kGenericBaseShift;
}

struct Variable {
  std::string name;
  uint64_t address = 0;
  uint64_t offset = 0;  // In its space's storage.
  uint64_t bytes = 0;
  bool dynamic = false;  // Shared memory whose size the launch gives.
};

// The variables of one state space, in the order of their windows.
struct Layout {
  std::vector<Variable> variables;
  uint64_t bytes = 0;
  std::vector<std::byte> contents;  // For the tables in .global and .const.
};

// What a load, store, atomic or fence does, as its modifiers say.
struct MemoryAccess {
  Space space = Space::kGeneric;
  uint8_t element_bytes = 0;
  uint8_t elements = 1;
  bool strong = false;  // Atomic, volatile, relaxed or more: may meet other strong accesses.
  bool acquires = false;
  bool releases = false;
  bool block_scope = false;
  bool non_coherent = false;
  // A compare-and-swap, or the load of its first guess. It may take in more than its element.
  bool swaps = false;
  LaneMask lanes = kAllLanes;  // Those that supply an address.
  int64_t offset = 0;
  uint64_t (*update)(uint64_t old, uint64_t operand) = nullptr;

  int bytes() const { return element_bytes * elements; }
};

class Warp;
struct Operation;
using Handler = void (*)(Warp& warp, const Operation& operation, LaneMask lanes);

struct Operation {
  static constexpr int kMaxRegs = 17;

  Handler handler = nullptr;
  int32_t line = 0;
  int16_t immediate = 0;
  uint8_t output_count = 0;
  uint8_t reg_count = 0;
  bool is_async = false;           // A part of a `wgmma`.
  std::array<Reg, kMaxRegs> regs;  // The outputs, then the inputs.
  MemoryAccess access;

  Reg input(int index) const { return regs[output_count + index]; }
};

// What happens after a segment's operations.
enum class Flow : uint8_t {
  kNext,
  kYield,   // Other warps get a turn, since this one may be waiting for them.
  kBranch,  // To the one target, or the one that `operand` selects.
  kBarrier,
  kExit,
};

struct Barrier {
  int id = 0;
  int threads = 0;  // 0 for the whole block.
  bool aligned = true;
};

struct Segment {
  uint32_t begin = 0;
  uint32_t end = 0;
  int line = 0;
  Flow flow = Flow::kNext;
  bool guarded = false;
  bool guard_negated = false;
  bool gathers = false;  // Starts once the lanes in the mask `operand` have all arrived.
  bool indexed = false;
  Reg guard;
  Reg operand;
  // Of two groups of diverged lanes, the one whose segment ranks lower runs first.
  int rank = 0;
  Barrier barrier;
  std::vector<int> targets;
  std::vector<uint32_t> mnemonics;  // Of its instructions, by their place in the program's.
};

struct Program {
  std::string name;
  std::vector<Operation> operations;
  std::vector<Segment> segments;
  std::vector<std::byte> constants;
  uint32_t rows = 0;
  // Those that a `wgmma` names. They get the first `lent_rows` rows, and share them with no other.
  std::vector<Reg> lent_registers;
  uint32_t lent_rows = 0;
  std::vector<std::string> mnemonics;  // Each once.
  std::array<Layout, kSpaceCount> layouts;
  int64_t required_threads = 0;  // From .reqntid and .maxntid; 0 if absent.
  int64_t max_threads = 0;
  int64_t max_registers = 0;
  int only_sm = 0;  // From a target such as sm_90a.
  bool uses_async_proxy = false;
  bool communicates = false;  // Has strong accesses, so its blocks should run side by side.
  bool publishes = false;     // Has fences, acquires or releases.

  Layout& layout(Space space) { return layouts[static_cast<int>(space)]; }
  const Layout& layout(Space space) const { return layouts[static_cast<int>(space)]; }
};

}  // namespace hlod::emulator
