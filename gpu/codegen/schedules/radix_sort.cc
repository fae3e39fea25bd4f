// A row's radix sort within a block, from the lowest digit up. Only places move: each pass sorts
// them from one array into the other, and looks up their digits in a third, which lies between.
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/radix_tile.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

class RadixSortEmitter {
 public:
  RadixSortEmitter(Emitter& emitter, const RadixSortSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        sort_(emitter.kernel().reductions[0]),
        passes_(schedule.passes),
        tile_{emitter, emitter.block(), 0, schedule.length, schedule.items},
        space_(emitter),
        counters_(emitter, space_),
        arrays_(space_.Take(Type::kU16, 3 * tile_.size())) {}

  void Emit() {
    ShareOut(emitter_, tile_.size(), [&](const Index& slot) {
      OrderBefore(0).Write(slot, ir_.Cast(emitter_.EmitIndex(slot), Type::kU16));
    });
    Repeat(emitter_, passes_, [&](const Index& pass) { EmitPass(pass); });
    for (size_t part = 0; part < sort_.results.size(); ++part) StorePart(part);
  }

 private:
  SharedSpan OrderBefore(const Index& pass) const {
    return arrays_.From(emitter_.Remainder(pass, 2) * (2 * tile_.size()));
  }
  Value ReadS32(const SharedSpan& array, const Index& index) const {
    return ir_.Cast(array.Read(index), Type::kS32);
  }

  void EmitPass(const Index& pass) {
    const SharedSpan digits = arrays_.From(tile_.size());
    const Index parity = emitter_.Remainder(pass, 2);
    emitter_.If(emitter_.graph().IsBelow(parity, 1), [&] {
      tile_.Load({sort_.terms[0]}, [&](const Index& slot, const Values& key) {
        const Value shift = ir_.Cast(emitter_.EmitIndex(pass * kRadixBits), key[0].type);
        digits.Write(slot, ir_.Cast(tile_.PaddedKey(slot, key[0]) >> shift, Type::kU16));
      });
      ir_.Barrier();
    });
    const SharedSpan order = OrderBefore(pass);
    const Value shift = emitter_.EmitIndex(parity * kRadixBits);
    const auto entry = [&](const Index& slot) -> DigitCounters::Entry {
      const Value place = ReadS32(order, slot);
      const Value both = ReadS32(digits, emitter_.Variable(place, tile_.size()));
      return {place, both >> shift & (kRadixDigits - 1)};
    };
    counters_.Sort(tile_.items, entry, OrderBefore(pass + 1));
  }

  // Staging a part in shared memory keeps the scattered accesses out of global memory.
  void StorePart(size_t part) {
    const Graph& graph = emitter_.graph();
    const NodeId term = sort_.terms[part + 1];
    const auto is_load = [&](NodeId id) { return graph[id].kind == Node::kLoad; };
    const bool is_staged = ByteWidth(graph[term].type) <= RadixSortSchedule::kMaxStagedBytes &&
                           std::ranges::any_of(graph.Reachable({&term, 1}), is_load);
    const SharedSpan staged{&emitter_, arrays_.At(passes_ % 2 == 0 ? tile_.size() : 0),
                            graph[term].type};
    if (is_staged) {
      if (part > 0) ir_.Barrier();
      tile_.Load({term}, [&](const Index& slot, const Values& x) { staged.Write(slot, x[0]); });
      ir_.Barrier();
    }
    ShareOut(emitter_, tile_.length, [&](const Index& rank) {
      const Index place = emitter_.Variable(ReadS32(OrderBefore(passes_), rank), tile_.length);
      Point point = tile_.At({rank});
      point.Give(sort_.results[part],
                 is_staged ? emitter_.Wrap(staged.Read(place)) : tile_.At({place})(term));
      emitter_.EmitStores(std::array{point(emitter_.kernel().stores[part])});
    });
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const Reduction& sort_;
  const int64_t passes_;
  const RowTile tile_;
  SharedSpace space_;
  const DigitCounters counters_;
  const SharedSpan arrays_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const RadixSortSchedule& schedule) {
  RadixSortEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
