// One pass of a radix sort over the whole GPU. A first kernel counts the digits of each segment. In
// the second, a block works out from those counts where its segment's elements go, and sorts each
// tile in shared memory so that it can write them in runs.
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/radix_tile.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

void ForEachTile(Emitter& emitter, const RadixSegments& schedule,
                 absl::FunctionRef<void(const RowTile&)> body) {
  const Index row = emitter.Quotient(emitter.block(), schedule.segments);
  const Index segment = emitter.Remainder(emitter.block(), schedule.segments);
  Repeat(emitter, schedule.tiles, [&](const Index& tile) {
    const Index first =
        (segment * schedule.tiles + tile) * (schedule.items * emitter.kernel().threads);
    body({emitter, row, first, schedule.length, schedule.items});
  });
}

class ScatterEmitter {
 public:
  ScatterEmitter(Emitter& emitter, const RadixScatterSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        pass_(emitter.kernel().reductions[0]),
        slots_(schedule.items * emitter.kernel().threads),
        space_(emitter),
        counters_(emitter, space_),
        next_(space_.Take(Type::kS32, kRadixDigits)),
        order_(space_.Take(Type::kU16, slots_)),
        digits_(space_.Take(Type::kU8, slots_)) {
    for (const Type type : TypesOf(emitter.graph(), pass_.results)) {
      parts_.push_back(space_.Take(type, slots_));
    }
  }

  void Emit() {
    FindStarts();
    ForEachTile(emitter_, schedule_, [&](const RowTile& tile) { Move(tile); });
  }

 private:
  // A digit's elements follow those of all lower digits, and its own from earlier segments.
  void FindStarts() {
    const Value zero = ir_.Integer(Type::kS32, 0);
    ShareOut(emitter_, kRadixDigits, [&](const Index& digit) {
      counters_.totals().Write(digit, zero);
      next_.Write(digit, zero);
    });
    ir_.Barrier();
    constexpr int64_t kVector = kVectorBytes / sizeof(int32_t);
    const int64_t all = schedule_.segments * kRadixDigits;
    const Index row = emitter_.Quotient(emitter_.block(), schedule_.segments);
    const Index own = emitter_.Remainder(emitter_.block(), schedule_.segments) * kRadixDigits;
    ShareOut(emitter_, all / kVector, [&](const Index& vector) {
      std::vector<NodeId> loads(kVector);
      for (int64_t i = 0; i < kVector; ++i) {
        loads[i] = emitter_.At({{row}, {0}, {vector * kVector + i}})(pass_.inits[0]);
      }
      const Values counts = emitter_.Emit(loads);
      const auto add_to = [&](const SharedSpan& sums) {
        const Index first = emitter_.Remainder(vector * kVector, kRadixDigits);
        for (int64_t i = 0; i < kVector; ++i) SharedAdd(sums.At(first + i), counts[i]);
      };
      add_to(counters_.totals());
      emitter_.If(emitter_.graph().IsBelow(vector * kVector - own, 0), [&] { add_to(next_); });
    });
    ir_.Barrier();
    emitter_.If(emitter_.graph().IsBelow(emitter_.thread(), kWarpSize),
                [&] { counters_.AddLowerTotals(next_); });
  }

  void Move(const RowTile& tile) {
    tile.Load(pass_.terms, [&](const Index& slot, const Values& terms) {
      digits_.Write(slot, ir_.Cast(tile.PaddedKey(slot, terms[0]), Type::kU8));
      for (size_t i = 0; i < parts_.size(); ++i) parts_[i].Write(slot, terms[i + 1]);
    });
    ir_.Barrier();
    const auto entry = [&](const Index& slot) -> DigitCounters::Entry {
      return {emitter_.EmitIndex(slot), ir_.Cast(digits_.Read(slot), Type::kS32)};
    };
    counters_.Sort(schedule_.items, entry, order_);

    // From here on, the totals say how far each digit's elements are from their places in the row.
    const SharedSpan& shifts = counters_.totals();
    ShareOut(emitter_, kRadixDigits, [&](const Index& digit) {
      const Value end = next_.Read(digit) + counters_.totals().Read(digit);
      next_.Write(digit, end);
      shifts.Write(digit, end - counters_.ends().Read(digit));
    });
    ir_.Barrier();
    ShareOut(emitter_, slots_, [&](const Index& rank) {
      const Index slot = AsIndex(order_.Read(rank), slots_);
      const Value shift = shifts.Read(AsIndex(digits_.Read(slot), kRadixDigits));
      const Index place = AsIndex(emitter_.EmitIndex(rank) + shift, schedule_.length);
      Point point = tile.At({place, tile.PlaceOf(rank).guard});
      for (size_t i = 0; i < parts_.size(); ++i) {
        point.Give(pass_.results[i], emitter_.Wrap(parts_[i].Read(slot)));
      }
      emitter_.EmitStoresAt({&point, 1});
    });
    ir_.Barrier();
  }

  Index AsIndex(Value value, int64_t extent) const {
    return emitter_.Variable(ir_.Cast(value, Type::kS32), extent);
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const RadixScatterSchedule& schedule_;
  const Reduction& pass_;
  const int64_t slots_;
  SharedSpace space_;
  const DigitCounters counters_;
  const SharedSpan next_;  // For each digit, the place in the row of its next element.
  const SharedSpan order_;
  const SharedSpan digits_;
  std::vector<SharedSpan> parts_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const RadixCountSchedule& schedule) {
  const Reduction& count = emitter.kernel().reductions[0];
  SharedSpace space(emitter);
  const DigitCounters counters(emitter, space);
  counters.Clear();
  ForEachTile(emitter, schedule, [&](const RowTile& tile) {
    tile.Load(count.terms, [&](const Index& slot, const Values& digit) {
      emitter.If(tile.PlaceOf(slot).guard, [&] { counters.Count(digit[0]); });
    });
  });
  counters.AddUp();
  const Index row = emitter.Quotient(emitter.block(), schedule.segments);
  const Index segment = emitter.Remainder(emitter.block(), schedule.segments);
  ShareOut(emitter, kRadixDigits, [&](const Index& digit) {
    Point point = emitter.At({{row}, {0}, {segment * kRadixDigits + digit}});
    point.Give(count.results[0], emitter.Wrap(counters.totals().Read(digit)));
    emitter.EmitStoresAt({&point, 1});
  });
}

void EmitSchedule(Emitter& emitter, const RadixScatterSchedule& schedule) {
  ScatterEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
