// Emits reductions whose terms are neighbours in memory.

#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

using Coordinates = std::vector<Point::Coordinate>;

class RowEmitter {
 public:
  RowEmitter(Emitter& emitter, const RowSchedule& schedule)
      : emitter_(emitter),
        graph_(emitter.graph()),
        schedule_(schedule),
        passes_(SplitIntoPasses(emitter.kernel())),
        teams_(emitter.kernel().threads / schedule.team),
        team_(emitter.Quotient(emitter.thread(), schedule.team)),
        member_(emitter.Remainder(emitter.thread(), schedule.team)),
        turns_(CeilDiv(schedule.terms / schedule.vector, schedule.team * schedule.unroll)) {
    if (emitter.kernel().held.empty()) return;
    staging_ = emitter.ir().DynamicShared();
    // The registers must not be what keeps blocks from sharing a multiprocessor.
    emitter.ir().ShareRegistersAmong(std::min<int64_t>(1024 / emitter.kernel().threads, 4));
  }

  void Emit() {
    if (schedule_.band > 0) {
      EmitBand();
    } else {
      const Index number = emitter_.block() * teams_ + team_;
      EmitRows({number, emitter_.Along(0, number * schedule_.together, schedule_.results).guard});
    }
  }

 private:
  // How many terms of a row come before its first aligned vector.
  Index Head(const Index& row) const {
    const Index start = row * schedule_.terms;
    return emitter_.Quotient(start + (schedule_.vector - 1), schedule_.vector) * schedule_.vector -
           start;
  }

  // The thread's terms in one turn of the loop along a row.
  Coordinates Terms(const Index& head, const Index& turn) const {
    Coordinates terms;
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      const Index first =
          head + ((turn * schedule_.unroll + u) * schedule_.team + member_) * schedule_.vector;
      const NodeId fits = emitter_.Along(1, first + (schedule_.vector - 1), schedule_.terms).guard;
      for (int64_t lane = 0; lane < schedule_.vector; ++lane) terms.push_back({first + lane, fits});
    }
    return terms;
  }

  // The terms before the first whole vector of a row and after its last, one to a thread.
  Coordinates Edges(const Index& head) const {
    const Index tail =
        head + emitter_.Quotient(schedule_.terms - head, schedule_.vector) * schedule_.vector;
    return {{member_, graph_.IsNonNegative(head - member_ - 1)},
            emitter_.Below(tail + member_, schedule_.terms)};
  }

  // Calls `visit` with each part of each held load: its slot in shared memory, and the first of
  // the thread's terms that it holds. The slots are the thread's own, so they need no barrier.
  void ForEachSlot(const Index& turn,
                   absl::FunctionRef<void(NodeId, Pointer, int64_t first, int64_t count)> visit) {
    const int64_t terms = schedule_.unroll * schedule_.vector;
    int64_t offset = 0;
    for (const NodeId load : emitter_.kernel().held) {
      const Type type = graph_[load].type;
      const int64_t length = std::min(schedule_.vector, kVectorBytes / ByteWidth(type));
      const int64_t parts = terms / length;
      for (int64_t part = 0; part < parts; ++part) {
        const Index slot = ((turn * parts + part) * schedule_.team + member_) * length;
        visit(load, emitter_.Element(emitter_.ir().Offset(staging_, offset), slot, type),
              part * length, length);
      }
      offset += turns_ * terms * schedule_.team * ByteWidth(type);
    }
  }

  // Asks for the whole row before it waits for any of it.
  void Stage(const ResultLane& lane, const Index& head) {
    if (emitter_.kernel().held.empty()) return;
    Repeat(emitter_, turns_, [&](const Index& turn) {
      const Coordinates terms = Terms(head, turn);
      ForEachSlot(turn, [&](NodeId load, Pointer slot, int64_t first, int64_t count) {
        std::vector<NodeId> elements(count);
        for (int64_t i = 0; i < count; ++i) elements[i] = lane.At(terms[first + i])(load);
        emitter_.StartCopy(elements, slot);
      });
    });
    emitter_.AwaitCopies();
  }

  // The values of the held loads at each of the thread's terms.
  std::vector<Values> Held(const Index& turn) {
    std::vector<Values> values(schedule_.unroll * schedule_.vector);
    ForEachSlot(turn, [&](NodeId load, Pointer slot, int64_t first, int64_t count) {
      const Values vector = emitter_.ir().Load(slot, graph_[load].type, count);
      for (int64_t i = 0; i < count; ++i) values[first + i].push_back(vector[i]);
    });
    return values;
  }

  // Takes the `number`th set of results that go together.
  std::vector<ResultLane> EmitRows(const Point::Coordinate& number) {
    std::vector<ResultLane> lanes;
    lanes.reserve(schedule_.together);
    for (int64_t i = 0; i < schedule_.together; ++i)
      lanes.push_back({emitter_, {number.index * schedule_.together + i, number.guard}});
    const Index head = Head(number.index);
    Stage(lanes[0], head);

    for (const ReductionPass& pass : passes_) {
      StoreResults(emitter_, pass, lanes, graph_.IsBelow(member_, 1));
      if (!pass.visits_terms()) continue;
      const Values inits = InitsOf(pass, lanes);
      Values totals =
          emitter_.LoopAlong(1, turns_, inits, [&](const Index& turn, const Values& so_far) {
            return VisitTerms(emitter_, pass, lanes, Terms(head, turn), so_far, Held(turn));
          });
      if (schedule_.terms % schedule_.vector != 0) {
        totals = VisitTerms(emitter_, pass, lanes, Edges(head), totals);
      }
      if (!pass.reductions.empty()) FinishEach(pass, lanes, PoolInTeam(pass, totals, inits));
    }
    return lanes;
  }

  // Leaves every member of the team with the row's totals.
  Values PoolInTeam(const ReductionPass& pass, Values totals, const Values& inits) {
    totals = PoolInLanes(emitter_, pass, schedule_.together, totals,
                         std::min<int64_t>(schedule_.team, kWarpSize));
    const int64_t warps = schedule_.team / kWarpSize;
    if (warps <= 1) return totals;

    const SharedArrays shared(emitter_, TypesOf(totals), teams_ * warps);
    emitter_.If(graph_.IsBelow(emitter_.Remainder(emitter_.thread(), kWarpSize), 1),
                [&] { shared.Write(emitter_.Quotient(emitter_.thread(), kWarpSize), totals); });
    emitter_.ir().Barrier();
    const int64_t lanes = PowerOfTwoAtLeast(warps);
    const Index warp = emitter_.Remainder(emitter_.thread(), lanes);
    totals = shared.Read(team_ * warps + emitter_.Remainder(warp, warps));
    return PoolInLanes(emitter_, pass, schedule_.together,
                       Select(emitter_.Emit(graph_.IsBelow(warp, warps)), totals, inits), lanes);
  }

  // The block takes its rows a few at a time, and each thread keeps totals for its own terms.
  void EmitBand() {
    ReductionPass across;
    for (const Reduction& reduction : emitter_.kernel().reductions) {
      if (reduction.across_rows) across.reductions.push_back(&reduction);
    }
    const Coordinates terms = Terms(0, 0);
    const Index turns = emitter_.StepsAlong(RowSchedule::kInBand, schedule_.band / teams_);
    const Index first_row =
        emitter_.Times(emitter_.block(), turns, schedule_.results / teams_) * teams_;
    const Values inits = ResultLane(emitter_, {first_row}).Inits(across);
    Values totals;
    for (size_t i = 0; i < terms.size(); ++i) Append(totals, inits);

    totals = emitter_.Loop(
        turns, totals,
        [&](const Index& turn, const Values& so_far) {
          const std::vector<ResultLane> lane = EmitRows({first_row + turn * teams_ + team_});
          // The next rows pool their totals in the same shared memory.
          if (schedule_.team > kWarpSize) emitter_.ir().Barrier();
          Values updated;
          for (size_t i = 0; i < terms.size(); ++i) {
            Append(updated, VisitTerms(emitter_, across, lane, {&terms[i], 1},
                                       Part(so_far, i, inits.size())));
          }
          return updated;
        },
        Unrolling::kNever);
    StoreAcross(across, first_row, terms, totals);
  }

  // The teams hand their totals to the first through shared memory, one team at a time.
  Values PoolTeams(const ReductionPass& across, const Values& totals, size_t terms) {
    if (teams_ == 1) return totals;
    const size_t size = totals.size() / terms;
    const SharedArrays shared(emitter_, TypesOf(Part(totals, 0, size)), terms * schedule_.team);
    return emitter_.Loop(
        teams_ - 1, totals,
        [&](const Index& turn, const Values& so_far) {
          emitter_.If(graph_.IsWithin(team_ - turn - 1, 1), [&] {
            for (size_t i = 0; i < terms; ++i)
              shared.Write(member_ + i * schedule_.team, Part(totals, i, size));
          });
          emitter_.ir().Barrier();
          Values theirs;
          for (size_t i = 0; i < terms; ++i)
            Append(theirs, shared.Read(member_ + i * schedule_.team));
          emitter_.ir().Barrier();
          return CombineEach(emitter_, across, terms, so_far, theirs);
        },
        Unrolling::kNever);
  }

  void StoreAcross(const ReductionPass& across, const Index& first_row, const Coordinates& terms,
                   Values totals) {
    totals = PoolTeams(across, totals, terms.size());
    std::vector<Store> stores;
    for (size_t i = 0; i < terms.size(); ++i) {
      ResultLane lane(emitter_, {first_row, graph_.IsBelow(team_, 1)});
      lane.Finish(across, Part(totals, i, totals.size() / terms.size()));
      Point point = lane.At(terms[i]);
      for (const Store& store : emitter_.kernel().stores) {
        const auto yields = [&](const Reduction* r) {
          return std::ranges::count(r->results, store.value) > 0;
        };
        if (std::ranges::any_of(across.reductions, yields)) stores.push_back(point(store));
      }
    }
    emitter_.EmitStores(stores);
  }

  Emitter& emitter_;
  Graph& graph_;
  const RowSchedule& schedule_;
  const std::vector<ReductionPass> passes_;
  const int64_t teams_;
  const Index team_;
  const Index member_;
  const int64_t turns_;
  Pointer staging_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const RowSchedule& schedule) {
  RowEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
