// Selection by a running threshold. A buffer in shared memory starts with the best elements so far,
// in order, and the last of them is the threshold. Threads append the few elements that beat it.
// When the buffer is full it is sorted, which tightens the threshold and frees the rest again.
#include <limits>
#include <numeric>

#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

// A candidate is a key and a place.
Value Precedes(const Values& a, const Values& b) {
  return Lt(a[0], b[0]) | (Eq(a[0], b[0]) & Lt(a[1], b[1]));
}

// In a row that is sorted the wrong way round, every element beats all those before it. Striding
// by the golden ratio makes a turn better than all earlier ones as seldom as a random order does.
int64_t ScatteringStride(int64_t turns) {
  int64_t stride = turns * 618 / 1000;
  while (std::gcd(stride, turns) != 1) ++stride;
  return stride;
}

class SelectEmitter {
 public:
  SelectEmitter(Emitter& emitter, const SelectSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        select_(emitter.kernel().reductions[0]),
        key_type_(emitter.graph()[select_.terms[0]].type),
        row_(emitter.Quotient(emitter.block(), schedule.pieces)),
        piece_(emitter.Remainder(emitter.block(), schedule.pieces)),
        buffer_(emitter, {key_type_, Type::kS32}, schedule.capacity),
        filled_(ir_.Shared(sizeof(int32_t))) {}

  void Emit() {
    const Values worst = {ir_.Integer(key_type_, -1),
                          ir_.Integer(Type::kS32, std::numeric_limits<int32_t>::max())};
    ShareOut(emitter_, schedule_.capacity, [&](const Index& slot) { buffer_.Write(slot, worst); });
    KeepOnlyTheBest();
    ir_.Barrier();
    const int64_t turns = schedule_.turns;
    Repeat(emitter_, turns, [&](const Index& counter) {
      const Index turn = emitter_.Remainder(counter * ScatteringStride(turns), turns);
      const NodeId is_last = emitter_.graph().IsNonNegative(counter - (turns - 1));
      Offer(Load(piece_ * turns + turn), emitter_.Emit(is_last));
    });
    ShareOut(emitter_, schedule_.kept, [&](const Index& rank) { StoreWinner(rank); });
  }

 private:
  struct Element {
    Values candidate;
    Value exists;
  };

  std::vector<Element> Load(const Index& turn) {
    std::vector<Point::Coordinate> places;
    std::vector<NodeId> keys;
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      const Index vector =
          (turn * schedule_.unroll + u) * emitter_.kernel().threads + emitter_.thread();
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        places.push_back(emitter_.Below(vector * schedule_.vector + i, schedule_.length));
        keys.push_back(emitter_.At({{row_}, places.back(), {0}})(select_.terms[0]));
      }
    }
    std::vector<Element> elements;
    for (const Value& key : emitter_.Emit(keys)) {
      const Point::Coordinate& place = places[elements.size()];
      elements.push_back({{key, ir_.Cast(emitter_.EmitIndex(place.index), Type::kS32)},
                          emitter_.Emit(place.guard)});
    }
    return elements;
  }

  // Threads that find no room try again after the buffer has been sorted.
  void Offer(const std::vector<Element>& elements, Value sort_anyway) {
    emitter_.DoWhile({emitter_.Emit(kTrue)}, [&](const Values& is_pending) -> Values {
      const Value has_no_room = TryAppend(elements, is_pending[0]);
      const Value is_full = BarrierAny(has_no_room);
      emitter_.If(emitter_.Wrap(is_full | sort_anyway), [&] {
        KeepOnlyTheBest();
        Sort();
      });
      return {has_no_room, is_full};
    });
  }

  // Appends all of a thread's contenders or none. A gap that this leaves holds earlier losers.
  Value TryAppend(const std::vector<Element>& elements, Value is_pending) {
    const Values threshold = buffer_.Read(schedule_.kept - 1);
    Value contenders = ir_.Integer(Type::kS32, 0);
    for (size_t i = 0; i < elements.size(); ++i) {
      contenders = Select(elements[i].exists & Precedes(elements[i].candidate, threshold),
                          contenders | int64_t{1} << i, contenders);
    }
    const Value has_any = is_pending & Ne(contenders, 0);
    const Value count = ir_.Overloaded("ctpop", {contenders});
    Value slot = SharedFetchAdd(has_any, filled_, count);
    const Value fits = Le(slot + count, schedule_.capacity);
    emitter_.If(emitter_.Wrap(has_any & fits), [&] {
      for (size_t i = 0; i < elements.size(); ++i) {
        const Value contends = Ne(contenders & int64_t{1} << i, 0);
        emitter_.If(emitter_.Wrap(contends), [&] {
          buffer_.Write(emitter_.Variable(slot, schedule_.capacity), elements[i].candidate);
        });
        slot = Select(contends, slot + 1, slot);
      }
    });
    return has_any & ir_.Not(fits);
  }

  void KeepOnlyTheBest() {
    ShareOut(emitter_, 1,
             [&](const Index&) { ir_.Store(filled_, ir_.Integer(Type::kS32, schedule_.kept)); });
  }

  void Sort() {
    EmitNetwork(emitter_, buffer_, schedule_.capacity, schedule_.capacity, false,
                [](const Values& low, const Values& high, Value) { return Precedes(high, low); });
  }

  void StoreWinner(const Index& rank) {
    const Index place = emitter_.Variable(buffer_.Read(rank)[1], schedule_.length);
    Point point = emitter_.At({{row_}, {place}, {piece_ * schedule_.kept + rank}});
    for (size_t i = 0; i < select_.results.size(); ++i) {
      point.Give(select_.results[i], point(select_.terms[i + 1]));
    }
    emitter_.EmitStoresAt({&point, 1});
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const SelectSchedule& schedule_;
  const Reduction& select_;
  const Type key_type_;
  const Index row_;
  const Index piece_;
  const SharedArrays buffer_;
  const Pointer filled_;  // How many slots have been claimed, which may be more than there are.
};

}  // namespace

void EmitSchedule(Emitter& emitter, const SelectSchedule& schedule) {
  SelectEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
