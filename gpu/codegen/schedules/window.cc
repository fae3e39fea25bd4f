// Emits reductions over a sliding window. A block loads its stretch of the lines once, and each
// thread then finds a run of neighbouring results from the values that those have in common.
#include <algorithm>

#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kTermsInTurn = WindowSchedule::kTermsInTurn;

class WindowEmitter {
 public:
  WindowEmitter(Emitter& emitter, const WindowSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        kernel_(emitter.kernel()),
        reduction_(kernel_.reductions[0]),
        types_(TypesOf(emitter.graph(), kernel_.held)),
        x_(emitter.Remainder(emitter.thread(), schedule.lanes)),
        y_(emitter.Quotient(emitter.thread(), schedule.lanes)) {
    const int64_t stretch = schedule.depth * schedule.run;
    const Position block = emitter.graph().indices().Unflatten(
        emitter.block(),
        Dims{schedule.results / schedule.length / schedule.inner, CeilDiv(schedule.length, stretch),
             CeilDiv(schedule.inner, schedule.lanes)});
    first_place_ = block[1] * stretch;
    line_ = emitter.Below(block[2] * schedule.lanes + x_, schedule.inner);
    line_.index = line_.index + block[0] * schedule.length * schedule.inner;
    Pointer next = ir_.DynamicShared();
    for (const Type type : types_) {
      arrays_.push_back(next);
      next = ir_.Offset(
          next, RoundUp(schedule.held_places() * schedule.lanes * ByteWidth(type), kVectorBytes));
    }
  }

  void Emit() {
    const Values inits = emitter_.Emit(emitter_.At({line_, {0}})(reduction_.inits));
    Values totals;
    for (int64_t i = 0; i < schedule_.run; ++i) Append(totals, inits);
    const auto add_row = [&](const Index& row, const Values& so_far) {
      Hold(row);
      ir_.Barrier();
      Values updated = schedule_.weight == kNoNode ? Combine(so_far) : Filter(row, so_far);
      ir_.Barrier();
      return updated;
    };
    totals = emitter_.Loop(schedule_.window_rows(), totals, add_row, Unrolling::kNever);
    // The totals change hands in the same memory, so that neighbouring threads store neighbours.
    for (int64_t i = 0; i < schedule_.run; ++i)
      Write(y_ * schedule_.run + i, Part(totals, i, inits.size()));
    ir_.Barrier();
    Repeat(emitter_, schedule_.run,
           [&](const Index& turn) { Finish(turn * schedule_.depth + y_); });
  }

 private:
  Pointer Slot(size_t part, const Index& place) const {
    return emitter_.Element(arrays_[part], place * schedule_.lanes + x_, types_[part]);
  }
  void Write(const Index& place, const Values& values) const {
    for (size_t i = 0; i < values.size(); ++i) ir_.Store(Slot(i, place), values[i]);
  }
  Values Read(const Index& place) const {
    Values values;
    for (size_t i = 0; i < types_.size(); ++i)
      values.push_back(ir_.Load(Slot(i, place), types_[i]));
    return values;
  }
  // What the thread's first result has for that term.
  Values Held(const Index& term) const { return Read(y_ * schedule_.run + term); }

  // The last point of the row whose place and offset have this sum.
  Point PointAt(const Index& row, const Index& sum, NodeId is_wanted) {
    const Value both = emitter_.EmitIndex(sum);
    const Value last = ir_.Integer(both.type, schedule_.length - 1);
    const Value place = ir_.Binary(Opcode::kMinimum, both, last);
    const NodeId exists = emitter_.graph().IsBelow(sum, schedule_.length + schedule_.width - 1);
    return emitter_.At(
        {{line_.index + emitter_.Variable(place, schedule_.length) * schedule_.inner, line_.guard},
         {row * schedule_.width + emitter_.Variable(both - place, schedule_.width),
          emitter_.graph().And(exists, is_wanted)}});
  }

  void Hold(const Index& row) {
    const int64_t loads = CeilDiv(schedule_.held_places(), schedule_.depth);
    const int64_t turns = CeilDiv(loads * std::ssize(types_), WindowSchedule::kLoadsInFlight);
    const int64_t in_turn = CeilDiv(loads, turns);
    Repeat(emitter_, CeilDiv(loads, in_turn), [&](const Index& turn) {
      std::vector<Point::Coordinate> places;
      std::vector<NodeId> nodes;
      for (int64_t i = 0; i < in_turn; ++i) {
        const Point::Coordinate& place = places.emplace_back(
            emitter_.Below((turn * in_turn + i) * schedule_.depth + y_, schedule_.held_places()));
        std::ranges::copy(PointAt(row, first_place_ + place.index, place.guard)(kernel_.held),
                          back_inserter(nodes));
      }
      const Values values = emitter_.Emit(nodes);
      for (size_t i = 0; i < places.size(); ++i)
        emitter_.If(places[i].guard,
                    [&] { Write(places[i].index, Part(values, i, types_.size())); });
    });
  }

  // Calls `step` with stretches of the terms from `first` on, and the state that it last returned.
  Values ForTerms(int64_t first, Values state,
                  absl::FunctionRef<Values(const Index& first, int64_t count, Values)> step) {
    const int64_t turns = (schedule_.width - first) / kTermsInTurn;
    if (turns > 0) {
      state = emitter_.Loop(
          turns, state,
          [&](const Index& turn, const Values& so_far) {
            return step(turn * kTermsInTurn + first, kTermsInTurn, so_far);
          },
          Unrolling::kNever);
    }
    first += turns * kTermsInTurn;
    return first == schedule_.width ? state : step(first, schedule_.width - first, state);
  }

  // All windows of a run share their middle. Each adds what it has before that and after it.
  Values Combine(const Values& so_far) {
    const auto then = [&](const Values& a, const Values& b) {
      return emitter_.Call(reduction_.function, a, b);
    };
    const int64_t last = schedule_.run - 1;
    std::vector<Values> totals(schedule_.run);
    totals[last] =
        ForTerms(last + 1, Held(last), [&](const Index& first, int64_t count, Values total) {
          for (int64_t i = 0; i < count; ++i) total = then(total, Held(first + i));
          return total;
        });
    for (int64_t i = last - 1; i >= 0; --i) totals[i] = then(Held(i), totals[i + 1]);
    Values after;
    for (int64_t i = 1; i <= last; ++i) {
      const Values term = Held(schedule_.width - 1 + i);
      after = i == 1 ? term : then(after, term);
      totals[i] = then(totals[i], after);
    }
    Values updated;
    for (size_t i = 0; i < totals.size(); ++i)
      Append(updated, then(Part(so_far, i, types_.size()), totals[i]));
    return updated;
  }

  Values Filter(const Index& row, const Values& so_far) {
    const auto step = [&](const Index& first, int64_t count, Values sums) {
      std::vector<NodeId> nodes(count);
      for (int64_t t = 0; t < count; ++t)
        nodes[t] = emitter_.At({line_, {row * schedule_.width + first + t}})(
            static_cast<NodeId>(schedule_.weight));
      const Values weights = emitter_.Emit(nodes);
      for (int64_t place = 0; place < count + schedule_.run - 1; ++place) {
        const Value x = Held(first + place)[0];
        for (int64_t t = std::max<int64_t>(place - schedule_.run + 1, 0);
             t < std::min(place + 1, count); ++t) {
          Value& sum = sums[place - t];
          sum =
              IsFloat(x.type) ? ir_.Overloaded("fma", {x, weights[t], sum}) : sum + x * weights[t];
        }
      }
      return sums;
    };
    return ForTerms(0, so_far, step);
  }

  void Finish(const Index& place) {
    Graph& graph = emitter_.graph();
    const NodeId fits =
        graph.And(line_.guard, graph.IsBelow(first_place_ + place, schedule_.length));
    Point point =
        emitter_.At({{line_.index + (first_place_ + place) * schedule_.inner, fits}, {0}});
    point.Give(reduction_.results, emitter_.Wrap(Read(place)));
    emitter_.EmitStoresAt({&point, 1});
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const WindowSchedule& schedule_;
  const Kernel& kernel_;
  const Reduction& reduction_;
  const std::vector<Type> types_;  // Of the held values, and of the totals.
  const Index x_;
  const Index y_;
  Index first_place_;       // Of the block.
  Point::Coordinate line_;  // Its first result.
  std::vector<Pointer> arrays_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const WindowSchedule& schedule) {
  WindowEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
