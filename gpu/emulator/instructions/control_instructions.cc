// Branches, barriers, and the special registers that tell a thread where it is.
#include <bit>
#include <cstdint>
#include <iterator>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"
#include "gpu/emulator/machine/grid.h"

namespace hlod::emulator {
namespace {

// The parser finds the targets, once it has seen every label.
void DecodeBranch(Decoder& d) {
  d.Take("uni");
  const bool indexed = d.opcode() == "brx";
  d.RefuseUnless(d.Terms(indexed, 1)[0].kind == Term::kName, "it needs a label");
  Segment& segment = d.builder().segment();
  segment.flow = Flow::kBranch;
  if (!indexed) return;
  d.Require("idx");
  segment.indexed = true;
  segment.operand = d.Source(0, kB32);
}

void DecodeExit(Decoder& d) {
  d.Take("uni");
  d.builder().segment().flow = Flow::kExit;
}

void Trap(Warp& warp, const Operation& operation, LaneMask lanes) {
  warp.Fail(operation.line, std::countr_zero(lanes), "it executed `trap`");
}

void DecodeTrap(Decoder& d) { d.Emit(Trap, {}, {}); }

void DecodeSleep(Decoder& d) {
  d.Require("u32");
  d.Source(0, kB32);
  d.builder().segment().flow = Flow::kYield;
}

// Launches never overlap here, so there is nothing to wait for or to let start.
void DecodeGridDependency(Decoder& d) { d.RequireOneOf({"wait", "launch_dependents"}); }

void SynchronizeLanes(Warp& warp, const Operation& operation, LaneMask lanes) {
  Ordering& ordering = warp.block().ordering;
  while (lanes != 0) {
    const int first = std::countr_zero(lanes);
    const LaneMask members = (warp.Lane(operation.input(0), first) | 1u << first) & lanes;
    if (members == warp.alive()) return ordering.SynchronizeWarp(warp.index());
    ordering.Synchronize(1u << warp.index(), members);
    lanes &= ~members;
  }
}

void CastVotes(Warp& warp, const Operation& operation, LaneMask lanes) {
  warp.votes = {std::popcount(warp.TrueLanes(operation.input(0)) & lanes), std::popcount(lanes)};
}

enum Reduction : uint8_t { kCount, kAll, kAny };

void ReadVotes(Warp& warp, const Operation& operation, LaneMask lanes) {
  const auto [in_favour, threads] = warp.votes;
  const int results[] = {in_favour, in_favour == threads, in_favour != 0};
  warp.Broadcast(operation.regs[0], results[operation.immediate], lanes);
}

// bar and barrier.
void DecodeBarrier(Decoder& d) {
  if (d.Take("warp")) {
    d.Require("sync");
    const Reg members = GatherMembers(d, 0);
    d.Emit(SynchronizeLanes, {}, {&members, 1});
    return;
  }
  d.Take("cta");
  const bool reduces = d.RequireOneOf({"sync", "red"}) == 1;
  Barrier barrier{.id = d.Literal(reduces, 15),
                  .aligned = d.Take("aligned") || d.opcode() == "bar"};
  if (d.operand_count() == (reduces ? 4 : 2)) barrier.threads = d.Literal(reduces + 1, 1024);
  d.RefuseUnless(barrier.threads % kWarpSize == 0, "the thread count is a multiple of 32");
  d.builder().Gather(d.Constant(kAllLanes));
  d.builder().segment().flow = Flow::kBarrier;
  d.builder().segment().barrier = barrier;
  if (!reduces) return;
  const int reduction = d.RequireOneOf({"popc", "and", "or"});
  const DataType type = d.TakeType();
  d.RefuseUnless(type.bits == (reduction == kCount ? 32 : 1), "it does not give this type");
  const Reg predicate = d.Source(barrier.threads != 0 ? 3 : 2, kPredicate);
  d.Emit(CastVotes, {}, {&predicate, 1});
  d.builder().ContinueInNewSegment();
  d.Set(0, type, d.Compute(ReadVotes, false, {}, reduction));
}

// A special register is `value`, plus the lane if it is `per_lane`.
struct SpecialRegister {
  std::string_view name;
  int64_t (*value)(Warp& warp);
  bool per_lane = false;
};

const Dimensions& Size(Warp& warp) { return warp.grid().dimensions(); }
int64_t Zero(Warp&) { return 0; }
int64_t One(Warp&) { return 1; }

constexpr SpecialRegister kSpecialRegisters[] = {
    {"%tid.x", [](Warp& w) -> int64_t { return w.thread(0); }, true},
    {"%tid.y", Zero},
    {"%tid.z", Zero},
    {"%ntid.x", [](Warp& w) -> int64_t { return Size(w).threads; }},
    {"%ntid.y", One},
    {"%ntid.z", One},
    {"%ctaid.x", [](Warp& w) { return w.block().position % Size(w).blocks_x; }},
    {"%ctaid.y", [](Warp& w) { return w.block().position / Size(w).blocks_x; }},
    {"%ctaid.z", Zero},
    {"%nctaid.x", [](Warp& w) { return Size(w).blocks_x; }},
    {"%nctaid.y", [](Warp& w) { return Size(w).blocks_y; }},
    {"%nctaid.z", One},
    {"%laneid", Zero, true},
    {"%dynamic_smem_size", [](Warp& w) -> int64_t { return Size(w).dynamic_shared_bytes; }},
    {"WARP_SZ", [](Warp&) -> int64_t { return kWarpSize; }},
};

void ReadSpecial(Warp& warp, const Operation& operation, LaneMask lanes) {
  const SpecialRegister& special = kSpecialRegisters[operation.immediate];
  const uint32_t first = special.value(warp);
  const uint32_t lane_bits = special.per_lane ? kWarpSize - 1 : 0;
  PerLane<uint32_t> values;
  for (int lane = 0; lane < kWarpSize; ++lane) values[lane] = first + (lane & lane_bits);
  warp.Write(operation.regs[0], values, lanes);
}

// Each is a pattern that lies in the middle of 64 bits, shifted up by the lane.
constexpr std::pair<std::string_view, uint64_t> kLaneMasks[] = {
    {"%lanemask_eq", uint64_t{1} << 32}, {"%lanemask_lt", LowBits(32)},
    {"%lanemask_le", LowBits(33)},       {"%lanemask_ge", ~LowBits(32)},
    {"%lanemask_gt", ~LowBits(33)},
};

constexpr InstructionInfo kInstructions[] = {
    {"bar", DecodeBarrier}, {"barrier", DecodeBarrier}, {"bra", DecodeBranch},
    {"brx", DecodeBranch},  {"exit", DecodeExit},       {"nanosleep", DecodeSleep},
    {"ret", DecodeExit},    {"trap", DecodeTrap},       {"griddepcontrol", DecodeGridDependency},
};

}  // namespace

std::span<const InstructionInfo> ControlInstructions() { return kInstructions; }

std::optional<Reg> ReadSpecialRegister(Decoder& d, std::string_view name) {
  for (int index = 0; index < std::size(kSpecialRegisters); ++index) {
    if (kSpecialRegisters[index].name == name) return d.Compute(ReadSpecial, false, {}, index);
  }
  for (const auto& [mask_name, pattern] : kLaneMasks) {
    if (mask_name != name) continue;
    const auto shift = [](uint64_t bits, uint32_t lane) -> uint32_t {
      return bits >> (kWarpSize - lane % kWarpSize);
    };
    return Apply<uint64_t, uint32_t>(d, shift, d.Constant(pattern, true),
                                     *ReadSpecialRegister(d, "%laneid"));
  }
  return std::nullopt;
}

}  // namespace hlod::emulator
