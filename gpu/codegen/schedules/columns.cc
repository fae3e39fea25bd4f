// Emits reductions whose results are neighbours in memory.
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

class ColumnEmitter {
 public:
  ColumnEmitter(Emitter& emitter, const ColumnSchedule& schedule)
      : emitter_(emitter),
        schedule_(schedule),
        x_(emitter.Remainder(emitter.thread(), schedule.lanes)),
        y_(emitter.Quotient(emitter.thread(), schedule.lanes)),
        is_top_(emitter.graph().IsBelow(y_, 1)) {
    const Index first = (emitter.block() * schedule.lanes + x_) * schedule.vector;
    for (int64_t lane = 0; lane < schedule.vector; ++lane) {
      lanes_.emplace_back(emitter, emitter.Along(0, first + lane, schedule.results));
    }
  }

  void Emit() {
    const std::vector<ReductionPass> passes = SplitIntoPasses(emitter_.kernel());
    StoreResults(emitter_, passes[0], lanes_, is_top_);
    for (size_t p = 0; p < passes.size() && passes[p].visits_terms(); ++p) {
      const Values totals = VisitAllTerms(passes[p]);
      if (passes[p].reductions.empty()) break;
      const std::optional<SharedArrays> shared = Publish(totals);
      // After the last visit to the terms only the threads that store need the totals.
      const ReductionPass next = p + 1 < passes.size() ? passes[p + 1] : ReductionPass();
      emitter_.If(next.visits_terms() ? kTrue : is_top_, [&] {
        FinishEach(passes[p], lanes_, shared ? Pool(passes[p], *shared) : totals);
        StoreResults(emitter_, next, lanes_, next.visits_terms() ? is_top_ : kTrue);
      });
    }
  }

 private:
  Values VisitAllTerms(const ReductionPass& pass) {
    const int64_t turns =
        CeilDiv(schedule_.terms, schedule_.depth * schedule_.unroll * schedule_.run);
    return emitter_.LoopAlong(
        1, turns, InitsOf(pass, lanes_), [&](const Index& turn, const Values& so_far) {
          std::vector<Point::Coordinate> terms;
          for (int64_t u = 0; u < schedule_.unroll; ++u) {
            const Index run = (turn * schedule_.unroll + u) * schedule_.depth + y_;
            for (int64_t i = 0; i < schedule_.run; ++i)
              terms.push_back(emitter_.Along(1, run * schedule_.run + i, schedule_.terms));
          }
          return VisitTerms(emitter_, pass, lanes_, terms, so_far);
        });
  }

  std::optional<SharedArrays> Publish(const Values& totals) {
    if (schedule_.depth == 1) return std::nullopt;
    SharedArrays shared(emitter_, TypesOf(totals), emitter_.kernel().threads);
    shared.Write(emitter_.thread(), totals);
    emitter_.ir().Barrier();
    return shared;
  }

  Values Pool(const ReductionPass& pass, const SharedArrays& shared) {
    return emitter_.Loop(
        schedule_.depth - 1, shared.Read(x_),
        [&](const Index& y, const Values& so_far) {
          const Values more = shared.Read((y + 1) * schedule_.lanes + x_);
          return CombineEach(emitter_, pass, lanes_.size(), so_far, more);
        },
        Unrolling::kNever);
  }

  Emitter& emitter_;
  const ColumnSchedule& schedule_;
  const Index x_;
  const Index y_;
  const NodeId is_top_;
  std::vector<ResultLane> lanes_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const ColumnSchedule& schedule) {
  ColumnEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
