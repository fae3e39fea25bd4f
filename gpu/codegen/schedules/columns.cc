// Emits reductions whose results are neighbours in memory.
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

using enum ColumnSchedule::Variable;

class ColumnEmitter {
 public:
  ColumnEmitter(Emitter& emitter, const ColumnSchedule& schedule)
      : emitter_(emitter),
        schedule_(schedule),
        width_(emitter.StepsAlong(kLane, schedule.lanes)),
        depth_(emitter.StepsAlong(kLevel, schedule.depth)),
        y_(emitter.thread()),
        x_(emitter.TakeDigit(y_, width_)),
        is_top_(emitter.graph().IsBelow(y_, 1)) {
    const Index first =
        (emitter.Times(emitter.block(), width_, schedule.results / schedule.vector) + x_) *
        schedule.vector;
    for (int64_t lane = 0; lane < schedule.vector; ++lane) {
      lanes_.emplace_back(emitter, emitter.Along(kResult, first + lane, schedule.results));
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
        kTerm, turns, InitsOf(pass, lanes_), [&](const Index& turn, const Values& so_far) {
          std::vector<Point::Coordinate> terms;
          const Index first = emitter_.Times(turn, depth_, schedule_.terms / schedule_.unroll);
          for (int64_t u = 0; u < schedule_.unroll; ++u) {
            const Index run = first * schedule_.unroll + depth_ * u + y_;
            for (int64_t i = 0; i < schedule_.run; ++i)
              terms.push_back(emitter_.Along(kTerm, run * schedule_.run + i, schedule_.terms));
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
        depth_ - 1, shared.Read(x_),
        [&](const Index& y, const Values& so_far) {
          const Values more = shared.Read(emitter_.Times(y + 1, width_, emitter_.threads()) + x_);
          return CombineEach(emitter_, pass, lanes_.size(), so_far, more);
        },
        Unrolling::kNever);
  }

  Emitter& emitter_;
  const ColumnSchedule& schedule_;
  const Index width_;
  const Index depth_;
  Index y_;
  const Index x_;
  const NodeId is_top_;
  std::vector<ResultLane> lanes_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const ColumnSchedule& schedule) {
  ColumnEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
