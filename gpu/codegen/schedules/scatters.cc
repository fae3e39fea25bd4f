// Emits the scatters that are more than an atomic store for each update.
#include "gpu/codegen/emitter/atomics.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

class BlockOfBins {
 public:
  BlockOfBins(Emitter& emitter, const BinsSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        store_(emitter.kernel().stores[0]),
        type_(emitter.graph()[store_.value].type),
        shares_(emitter.kernel().blocks / schedule.groups),
        group_(emitter.Quotient(emitter.block(), shares_)),
        totals_(ir_.DynamicShared()) {}

  void Emit() {
    ShareOut(emitter_, schedule_.totals * schedule_.copies, [&](const Index& slot) {
      ir_.Store(emitter_.Element(totals_, slot, type_), ir_.Bits(type_, schedule_.neutral));
    });
    ir_.Barrier();
    const int64_t vectors = shares_ * emitter_.kernel().threads * schedule_.unroll;
    Repeat(emitter_, CeilDiv(schedule_.updates, vectors * schedule_.vector),
           [&](const Index& turn) { Collect(turn); });
    ir_.Barrier();
    ShareOut(emitter_, schedule_.totals, [&](const Index& bin) { HandOn(bin); });
  }

 private:
  Pointer Slot(const Index& bin, const Index& copy) const {
    return emitter_.Element(
        totals_, bin * schedule_.copies + emitter_.Remainder(copy, schedule_.copies), type_);
  }

  void Collect(const Index& turn) {
    const Index tile = turn * shares_ + emitter_.Remainder(emitter_.block(), shares_);
    std::vector<Store> stores;
    std::vector<NodeId> roots;
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      const Index first =
          ((tile * schedule_.unroll + u) * emitter_.kernel().threads + emitter_.thread()) *
          schedule_.vector;
      const NodeId fits = emitter_.graph().IsBelow(first, schedule_.updates);
      for (int64_t lane = 0; lane < schedule_.vector; ++lane) {
        stores.push_back(emitter_.At({{group_}, {first + lane, fits}})(store_));
        std::ranges::copy(Roots(emitter_.graph(), stores.back()), back_inserter(roots));
      }
    }
    emitter_.Emit(roots);
    const Index copy = emitter_.Quotient(emitter_.thread(), schedule_.window);
    for (const Store& store : stores) {
      const Pointer slot = Slot(store.index - group_ * schedule_.totals, copy);
      const Value update = emitter_.Emit(store.value);
      emitter_.If(store.guard,
                  [&] { EmitAtomicUpdate(emitter_, store_.combiner, slot, {update}); });
    }
  }

  // Neighbouring threads start from different copies, and so from different banks.
  void HandOn(const Index& bin) {
    const Value neutral = ir_.Bits(type_, schedule_.neutral);
    const Value total = emitter_.Loop(
        schedule_.copies, {neutral},
        [&](const Index& copy, const Values& so_far) {
          return emitter_.Call(store_.combiner, so_far, {ir_.Load(Slot(bin, bin + copy), type_)});
        },
        Unrolling::kNever)[0];
    const Pointer element =
        emitter_.Element(emitter_.Output(store_.output), group_ * schedule_.totals + bin, type_);
    const Type word = UnsignedOfWidth(BitWidth(type_));
    ir_.If(Ne(ir_.Bitcast(total, word), ir_.Bits(word, schedule_.neutral)),
           [&] { EmitAtomicUpdate(emitter_, store_.combiner, element, {total}); });
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const BinsSchedule& schedule_;
  const Store store_;
  const Type type_;
  const int64_t shares_;  // The blocks of one group.
  const Index group_;
  const Pointer totals_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const BinsSchedule& schedule) {
  BlockOfBins(emitter, schedule).Emit();
}

void EmitSchedule(Emitter& emitter, const LockedScatterSchedule& schedule) {
  IrBuilder& ir = emitter.ir();
  const Kernel& kernel = emitter.kernel();
  Point point = emitter.At(
      {emitter.Below(emitter.block() * kernel.threads + emitter.thread(), schedule.elements)});
  std::vector<Store> stores;
  stores.reserve(kernel.stores.size());
  for (const Store& store : kernel.stores) stores.push_back(point(store));
  emitter.If(stores[0].guard, [&] {
    const Value lock =
        ir.Address(emitter.Element(emitter.Output(kernel.outputs - 1),
                                   emitter.Remainder(stores[0].index, schedule.locks), Type::kU32));
    // Whoever has a lock gives it back in the same turn, so lanes of a warp never hold each other.
    emitter.DoWhile({}, [&](const Values&) -> Values {
      const Value was_free =
          Eq(ir.Asm("atom.acquire.gpu.global.exch.b32 $0, [$1], 1;", {Type::kU32}, {lock})[0], 0);
      emitter.If(emitter.Wrap(was_free), [&] {
        emitter.EmitStores(stores);
        ir.Asm("st.release.gpu.global.b32 [$0], 0;", {}, {lock});
      });
      return {ir.Not(was_free)};
    });
  });
}

}  // namespace hlod::codegen
