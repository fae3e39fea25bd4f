// One part of a loop that runs as one kernel: what a launch would have done, for one band of rows.
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

// Asks the cache for the prefetches that vary with the term, or for the others.
void Prefetch(Emitter& emitter, Point point, bool by_term) {
  IrBuilder& ir = emitter.ir();
  for (const NodeId id : emitter.kernel().prefetches) {
    if (((emitter.graph()[id].variables & OnlyVariable(1)) != 0) != by_term) continue;
    const NodeId copy = point(id);
    const Node load = emitter.graph()[copy];
    if (load.kind != Node::kLoad) continue;
    const Pointer address = emitter.Element(emitter.Input(load.immediate), load.index, load.type);
    ir.Asm("@$0 prefetch.global.L1 [$1];", {},
           {emitter.Emit(load.operands[0]), ir.Address(address)});
  }
}

void EmitElementwise(Emitter& emitter, const PartSchedule& schedule) {
  const int64_t threads = schedule.is_serial ? 1 : emitter.kernel().threads;
  const Index thread = schedule.is_serial ? 0 : emitter.thread();
  Repeat(emitter, CeilDiv(schedule.lines, threads * schedule.unroll), [&](const Index& turn) {
    const Index first = turn * schedule.unroll * threads + thread;
    emitter.If(emitter.graph().IsBelow(first, schedule.lines), [&] {
      std::vector<Point> points = {emitter.At({{first}})};
      for (int64_t u = 1; u < schedule.unroll; ++u)
        points.push_back(emitter.At({emitter.Below(first + u * threads, schedule.lines)}));
      for (const Point& point : points) Prefetch(emitter, point, false);
      emitter.EmitStoresAt(points);
    });
  });
}

class ReducingPart {
 public:
  ReducingPart(Emitter& emitter, const PartSchedule& schedule)
      : emitter_(emitter),
        graph_(emitter.graph()),
        schedule_(schedule),
        passes_(SplitIntoPasses(emitter.kernel())),
        teams_(emitter.kernel().threads / schedule.team),
        shuffled_(schedule.across_lines ? 1 : std::min<int64_t>(schedule.team, kWarpSize)) {
    if (schedule.is_serial) return;
    const Index& thread = emitter.thread();
    team_ = schedule.across_lines ? emitter.Remainder(thread, teams_)
                                  : emitter.Quotient(thread, schedule.team);
    member_ = schedule.across_lines ? emitter.Quotient(thread, teams_)
                                    : emitter.Remainder(thread, schedule.team);
  }

  void Emit() {
    if (schedule_.is_serial) {
      for (int64_t line = 0; line < schedule_.lines; ++line) EmitLine({line});
      return;
    }
    Repeat(emitter_, CeilDiv(schedule_.lines, teams_), [&](const Index& turn) {
      const Point::Coordinate line = emitter_.Below(turn * teams_ + team_, schedule_.lines);
      // A team that is a whole warp waits for no other, and so can sit out.
      if (shuffled_ == kWarpSize && schedule_.team == kWarpSize) {
        emitter_.If(line.guard, [&] { EmitLine({line.index}); });
      } else {
        EmitLine(line);
      }
    });
  }

 private:
  std::vector<Point::Coordinate> Terms(const Index& turn) const {
    const int64_t vectors = schedule_.unroll / schedule_.vector;
    std::vector<Point::Coordinate> terms;
    for (int64_t v = 0; v < vectors; ++v) {
      const Index first = ((turn * vectors + v) * schedule_.team + member_) * schedule_.vector;
      const NodeId fits = graph_.IsBelow(first, schedule_.terms);
      for (int64_t lane = 0; lane < schedule_.vector; ++lane) terms.push_back({first + lane, fits});
    }
    return terms;
  }

  void EmitLine(const Point::Coordinate& line) {
    ResultLane lane(emitter_, line);
    Prefetch(emitter_, lane.At({}), false);
    for (const ReductionPass& pass : passes_) {
      StoreResults(emitter_, pass, {&lane, 1}, graph_.IsBelow(member_, 1));
      if (!pass.visits_terms()) continue;
      const Values totals = emitter_.Loop(
          CeilDiv(schedule_.terms, schedule_.team * schedule_.unroll), lane.Inits(pass),
          [&](const Index& turn, const Values& so_far) {
            const std::vector<Point::Coordinate> terms = Terms(turn);
            for (size_t i = 0; i < terms.size() && &pass == passes_.data(); i += schedule_.vector)
              Prefetch(emitter_, lane.At(terms[i]), true);
            return VisitTerms(emitter_, pass, {&lane, 1}, terms, so_far);
          },
          Unrolling::kNever);
      if (pass.reductions.empty()) continue;
      lane.Finish(pass, PoolInMemory(pass, PoolInLanes(emitter_, pass, 1, totals, shuffled_)));
    }
  }

  // The pool has an array for each of the totals, with a slot for each team's every share.
  Pointer Slot(const Values& totals, size_t total, const Index& share) const {
    const int64_t slots = RoundUp(emitter_.kernel().threads / shuffled_, 4);
    int64_t offset = 0;
    for (size_t i = 0; i < total; ++i) offset += slots * RoundUp(ByteWidth(totals[i].type), 4);
    const Pointer array = emitter_.ir().Offset(emitter_.Input(schedule_.pool), offset);
    return emitter_.Element(array, share * teams_ + team_, totals[total].type);
  }

  // Leaves every member of a team with the totals of all its shares, which shuffles cannot reach.
  Values PoolInMemory(const ReductionPass& pass, const Values& totals) {
    const int64_t shares = schedule_.team / shuffled_;
    if (shares == 1) return totals;
    IrBuilder& ir = emitter_.ir();
    emitter_.If(graph_.IsBelow(emitter_.Remainder(member_, shuffled_), 1), [&] {
      for (size_t i = 0; i < totals.size(); ++i)
        ir.Store(Slot(totals, i, emitter_.Quotient(member_, shuffled_)), totals[i]);
    });
    ir.Barrier();
    const auto read = [&](const Index& share) {
      Values values;
      for (size_t i = 0; i < totals.size(); ++i)
        values.push_back(ir.Load(Slot(totals, i, share), totals[i].type));
      return values;
    };
    Values pooled = read(schedule_.across_lines ? 0 : emitter_.Remainder(member_, shares));
    if (schedule_.across_lines) {
      for (int64_t share = 1; share < shares; ++share)
        pooled = Combine(emitter_, pass, pooled, read(share));
    } else {
      pooled = PoolInLanes(emitter_, pass, 1, pooled, shares);
    }
    ir.Barrier();
    return pooled;
  }

  Emitter& emitter_;
  Graph& graph_;
  const PartSchedule& schedule_;
  const std::vector<ReductionPass> passes_;
  const int64_t teams_;
  const int64_t shuffled_;  // How many members of a team are neighbours in a warp.
  Index team_;
  Index member_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const PartSchedule& schedule) {
  if (emitter.kernel().reductions.empty()) {
    EmitElementwise(emitter, schedule);
  } else {
    ReducingPart(emitter, schedule).Emit();
  }
}

}  // namespace hlod::codegen
