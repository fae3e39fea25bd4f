// Instructions that pass values between the lanes of a warp.
#include <algorithm>
#include <bit>
#include <cstdint>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

// The first input of each operation here is the member mask.

enum ShuffleMode : uint8_t { kUp, kDown, kButterfly, kIndex };

template <ShuffleMode kMode>
void Shuffle(Warp& warp, const Operation& operation, LaneMask lanes) {
  const auto* members = warp.Lanes<uint32_t>(operation.input(0));
  const auto* values = warp.Lanes<uint32_t>(operation.input(1));
  const auto* selectors = warp.Lanes<uint32_t>(operation.input(2));
  const auto* bounds = warp.Lanes<uint32_t>(operation.input(3));
  PerLane<int> sources;
  PerLane<uint32_t> in_range;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int selector = selectors[lane] & 31;
    const int segment_mask = bounds[lane] >> 8 & 31;
    const int first = lane & segment_mask;
    const int bound = first | (bounds[lane] & 31 & ~segment_mask);
    const int source = kMode == kUp          ? lane - selector
                       : kMode == kDown      ? lane + selector
                       : kMode == kButterfly ? lane ^ selector
                                             : first | (selector & ~segment_mask);
    in_range[lane] = kMode == kUp ? source >= bound : source <= bound;
    sources[lane] = in_range[lane] != 0 ? source : lane;
  }
  if (lanes != kAllLanes || !operation.input(0).constant || members[0] != kAllLanes) {
    ForEachLane(lanes, [&](int lane) {
      if (((members[lane] & lanes) >> sources[lane] & 1) != 0) return;
      warp.Fail(operation.line, lane,
                fmt::format("a shuffle reads lane {}, which does not take part", sources[lane]));
    });
  }
  PerLane<uint32_t> results;
  for (int lane = 0; lane < kWarpSize; ++lane) results[lane] = values[sources[lane]];
  warp.Write(operation.regs[0], results, lanes);
  warp.Write(operation.regs[1], in_range, lanes);
}

// Sets operand 0, which is `d` or `d|p`.
void SetWithPredicate(Decoder& d, std::span<const Reg> results) {
  const std::span<const Term> terms = d.Terms(0, d.operand(0).terms.size() == 2 ? 2 : 1);
  d.Set(terms[0], kB32, results[0]);
  if (terms.size() == 2) d.Set(terms[1], kPredicate, results[1]);
}

void DecodeShuffle(Decoder& d) {
  constexpr Handler kModes[] = {Shuffle<kUp>, Shuffle<kDown>, Shuffle<kButterfly>, Shuffle<kIndex>};
  d.Require("sync");
  d.Require("b32");
  const Reg inputs[] = {GatherMembers(d, 4), d.Source(1, kB32), d.Source(2, kB32),
                        d.Source(3, kB32)};
  const Regs results = d.Temporaries(2, false);
  d.Emit(kModes[d.RequireOneOf({"up", "down", "bfly", "idx"})], results, inputs);
  SetWithPredicate(d, results);
}

// Gives each lane a function of the members that it names.
template <uint32_t (*kFunction)(Warp&, const Operation&, int lane, LaneMask members)>
void Collective(Warp& warp, const Operation& operation, LaneMask lanes) {
  PerLane<uint32_t> results{};
  ForEachLane(lanes, [&](int lane) {
    results[lane] = kFunction(warp, operation, lane, warp.Lane(operation.input(0), lane) & lanes);
  });
  warp.Write(operation.regs[0], results, lanes);
}

void ActiveMask(Warp& warp, const Operation& operation, LaneMask lanes) {
  warp.Broadcast(operation.regs[0], lanes, lanes);
}

void TrueMask(Warp& warp, const Operation& operation, LaneMask lanes) {
  warp.Broadcast(operation.regs[0], warp.TrueLanes(operation.input(0)), lanes);
}

Reg Present(Decoder& d, Reg members) { return And(d, members, d.Compute(ActiveMask, false, {})); }

Reg Equal(Decoder& d, Reg a, Reg b) { return ApplyAs<uint32_t>(d, std::equal_to<>(), a, b); }

void DecodeActiveMask(Decoder& d) {
  d.Require("b32");
  d.Set(0, kB32, d.Compute(ActiveMask, false, {}));
}

void DecodeVote(Decoder& d) {
  d.Require("sync");
  const Reg members = Present(d, GatherMembers(d, 2));
  const Reg ballot = And(d, members, d.Compute(TrueMask, false, {d.Source(1, kPredicate)}));
  if (d.Take("ballot")) {
    d.Require("b32");
    return d.Set(0, kB32, ballot);
  }
  d.Require("pred");
  const Reg all = Equal(d, ballot, members);
  const Reg none = Equal(d, ballot, d.Constant(0));
  const int mode = d.RequireOneOf({"all", "any", "uni"});
  d.Set(0, kPredicate, mode == 0 ? all : mode == 1 ? Not(d, none) : Or(d, all, none));
}

// The manual promises only that the same members always elect the same lane.
void DecodeElect(Decoder& d) {
  d.Require("sync");
  const auto lowest = [](uint32_t members) -> uint32_t { return std::countr_zero(members); };
  const Reg leader = Apply<uint32_t>(d, lowest, Present(d, GatherMembers(d, 1)));
  const Reg results[] = {leader, Equal(d, leader, *ReadSpecialRegister(d, "%laneid"))};
  SetWithPredicate(d, results);
}

uint32_t MatchingLanes(Warp& warp, const Operation& operation, int lane, LaneMask members) {
  const Reg values = operation.input(1);
  LaneMask matching = 0;
  ForEachLane(members, [&](int other) {
    matching |= LaneMask{warp.Lane(values, other) == warp.Lane(values, lane)} << other;
  });
  return matching;
}

void DecodeMatch(Decoder& d) {
  d.Require("sync");
  const Reg members = Present(d, GatherMembers(d, 2));
  const Reg value = d.Source(1, d.TakeType());
  const Reg matching = d.Compute(Collective<MatchingLanes>, false, {members, value});
  if (d.RequireOneOf({"any", "all"}) == 0) return d.Set(0, kB32, matching);
  const Reg all = Equal(d, matching, members);
  const Reg results[] = {Select(d, all, members, d.Constant(0)), all};
  SetWithPredicate(d, results);
}

template <typename T, typename Function>
uint32_t Reduce(Warp& warp, const Operation& operation, int lane, LaneMask members) {
  const auto* values = warp.Lanes<uint32_t>(operation.input(1));
  T result = values[lane];
  ForEachLane(members & ~(LaneMask{1} << lane),
              [&](int other) { result = Function{}(result, static_cast<T>(values[other])); });
  return result;
}

void DecodeReduce(Decoder& d) {
  using Min = decltype([](auto a, auto b) { return std::min(a, b); });
  using Max = decltype([](auto a, auto b) { return std::max(a, b); });
  d.Require("sync");
  const DataType type = d.TakeType();
  d.RefuseUnless(type.bits == 32 && !type.is_float(), "it does not take this type");
  const Handler handlers[] = {
      Collective<Reduce<uint32_t, std::plus<>>>,
      Collective<Reduce<uint32_t, std::bit_and<>>>,
      Collective<Reduce<uint32_t, std::bit_or<>>>,
      Collective<Reduce<uint32_t, std::bit_xor<>>>,
      type.is_signed() ? Collective<Reduce<int32_t, Min>> : Collective<Reduce<uint32_t, Min>>,
      type.is_signed() ? Collective<Reduce<int32_t, Max>> : Collective<Reduce<uint32_t, Max>>,
  };
  const Handler handler = handlers[d.RequireOneOf({"add", "and", "or", "xor", "min", "max"})];
  d.Set(0, kB32, d.Compute(handler, false, {GatherMembers(d, 2), d.Source(1, kB32)}));
}

constexpr InstructionInfo kInstructions[] = {
    {"activemask", DecodeActiveMask}, {"elect", DecodeElect},  {"match", DecodeMatch},
    {"redux", DecodeReduce},          {"shfl", DecodeShuffle}, {"vote", DecodeVote},
};

}  // namespace

std::span<const InstructionInfo> WarpInstructions() { return kInstructions; }

Reg GatherMembers(Decoder& d, int index) {
  d.RefuseUnless(d.Terms(index, 1)[0].kind != Term::kName, "the mask is a register or a number");
  const Reg members = d.Source(index, kB32);
  d.builder().Gather(members);
  return members;
}

}  // namespace hlod::emulator
