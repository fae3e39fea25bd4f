// Emits the counting and ranking of a tile's digits.
#include "gpu/codegen/schedules/radix_tile.h"

#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/reduction_passes.h"

namespace hlod::codegen {
namespace {

// A warp goes over an array of counters in rounds, in which each lane takes a vector of them.
constexpr int64_t kVector = kVectorBytes / sizeof(int32_t);
constexpr int64_t kRound = kVector * kWarpSize;

// The lanes that have the same digit. `match.any` takes longer the more digits there are.
Value Peers(Value digit) {
  IrBuilder& ir = *digit.builder;
  Value peers = ir.Integer(Type::kU32, -1);
  for (int bit = 0; bit < kRadixBits; ++bit) {
    const Value is_set = Ne(digit & 1 << bit, 0);
    const Value lanes = Ballot(is_set);
    peers = peers & Select(is_set, lanes, ir.Not(lanes));
  }
  return peers;
}

Value CountOnes(Value bits) {
  return bits.builder->Cast(bits.builder->Overloaded("ctpop", {bits}), Type::kS32);
}

}  // namespace

SharedSpan SharedSpace::Take(Type type, int64_t length) {
  const SharedSpan taken{&emitter_, next_, type};
  next_ = emitter_.ir().Offset(next_, length * ByteWidth(type));
  return taken;
}

void RowTile::Load(const std::vector<NodeId>& nodes,
                   absl::FunctionRef<void(const Index&, const Values&)> use) const {
  Repeat(emitter, items / kRadixUnroll, [&](const Index& turn) {
    const auto slot = [&](int64_t u) {
      return (turn * kRadixUnroll + u) * emitter.kernel().threads + emitter.thread();
    };
    std::vector<NodeId> all;
    for (int64_t u = 0; u < kRadixUnroll; ++u) {
      std::ranges::copy(At(PlaceOf(slot(u)))(nodes), back_inserter(all));
    }
    const Values values = emitter.Emit(all);
    for (int64_t u = 0; u < kRadixUnroll; ++u) use(slot(u), Part(values, u, nodes.size()));
  });
}

Value RowTile::PaddedKey(const Index& slot, Value key) const {
  return Select(emitter.Emit(PlaceOf(slot).guard), key, emitter.ir().Integer(key.type, -1));
}

DigitCounters::DigitCounters(Emitter& emitter, SharedSpace& space)
    : emitter_(emitter),
      ir_(emitter.ir()),
      warps_(emitter.kernel().threads / kWarpSize),
      warp_(emitter.Quotient(emitter.thread(), kWarpSize)),
      lane_(emitter.Remainder(emitter.thread(), kWarpSize)),
      counters_(space.Take(Type::kS32, warps_ * kRadixDigits)),
      totals_(space.Take(Type::kS32, kRadixDigits)) {}

Pointer DigitCounters::OwnCounter(Value digit) const {
  return OwnCounters().At(emitter_.Variable(digit, kRadixDigits));
}

void DigitCounters::Clear() const {
  const Values zeros(kVector, ir_.Integer(Type::kS32, 0));
  for (int64_t first = 0; first < kRadixDigits; first += kRound) {
    ir_.Store(OwnCounters().At(lane_ * kVector + first), zeros);
  }
  WarpBarrier(ir_);
}

void DigitCounters::Count(Value digit) const {
  SharedAdd(OwnCounter(digit), ir_.Integer(Type::kS32, 1));
}

void DigitCounters::AddUp() const {
  ir_.Barrier();
  ShareOut(emitter_, kRadixDigits, [&](const Index& digit) {
    const auto add = [&](const Index& warp, const Values& sum) -> Values {
      const Value count = counters_.Read(warp * kRadixDigits + digit);
      counters_.Write(warp * kRadixDigits + digit, sum[0]);
      return {sum[0] + count};
    };
    totals_.Write(digit, emitter_.Loop(warps_, {ir_.Integer(Type::kS32, 0)}, add)[0]);
  });
  ir_.Barrier();
}

void DigitCounters::AddLowerTotals(const SharedSpan& offsets) const {
  const Value zero = ir_.Integer(Type::kS32, 0);
  emitter_.Loop(kRadixDigits / kRound, {zero}, [&](const Index& round, const Values& earlier) {
    const Index first = round * kRound + lane_ * kVector;
    const Values totals = ir_.Load(totals_.At(first), Type::kS32, kVector);
    Value own = zero;
    for (const Value& total : totals) own = own + total;
    Value running = own;
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Value lower = ir_.ShuffleValue(Shuffle::kUp, running, zero + distance);
      running = Select(Ge(emitter_.EmitIndex(lane_), distance), running + lower, running);
    }
    Value below = earlier[0] + running - own;
    Values sums = ir_.Load(offsets.At(first), Type::kS32, kVector);
    for (int64_t i = 0; i < kVector; ++i) {
      sums[i] = sums[i] + below;
      below = below + totals[i];
    }
    ir_.Store(offsets.At(first), sums);
    return Values{FromLane(below, zero + (kWarpSize - 1))};
  });
  WarpBarrier(ir_);
}

// The first lane with a digit claims room for all that have it.
Value DigitCounters::Rank(Value digit) const {
  const Value peers = Peers(digit);
  const Value lower_lanes = (ir_.Integer(Type::kU32, 1) << emitter_.EmitIndex(lane_)) - 1;
  const Value before = CountOnes(peers & lower_lanes);
  const Value start = SharedFetchAdd(Eq(before, 0), OwnCounter(digit), CountOnes(peers));
  const Value first_peer = ir_.Overloaded("cttz", {peers, emitter_.Emit(kTrue)});
  return FromLane(start, first_peer) + before;
}

// Each warp takes a run of slots, and goes over it twice: to count, and then to place.
void DigitCounters::Sort(int64_t items, absl::FunctionRef<Entry(const Index&)> entry,
                         const SharedSpan& sorted) const {
  const auto for_each_entry = [&](absl::FunctionRef<void(const Entry&)> body) {
    Repeat(emitter_, items,
           [&](const Index& item) { body(entry((warp_ * items + item) * kWarpSize + lane_)); });
  };
  Clear();
  for_each_entry([&](const Entry& e) { Count(e.digit); });
  AddUp();
  AddLowerTotals(OwnCounters());
  for_each_entry([&](const Entry& e) {
    const Index rank = emitter_.Variable(Rank(e.digit), items * emitter_.kernel().threads);
    sorted.Write(rank, ir_.Cast(e.place, sorted.type));
  });
  ir_.Barrier();
}

}  // namespace hlod::codegen
