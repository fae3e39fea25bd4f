// What the row and column schedules share. Both go over the terms once for each reduction that has
// to wait for another, and differ in how threads divide the work and pool their totals.
#pragma once

#include <span>
#include <vector>

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

struct ReductionPass {
  std::vector<const Reduction*> reductions;
  std::vector<const Store*> term_stores;    // One element for each term.
  std::vector<const Store*> result_stores;  // One element for each result.

  bool visits_terms() const { return !reductions.empty() || !term_stores.empty(); }
};

// Leaves out the reductions across rows, and their stores.
std::vector<ReductionPass> SplitIntoPasses(const Kernel& kernel);

// A result that a thread works on, and what earlier passes have found out about it.
class ResultLane {
 public:
  ResultLane(Emitter& emitter, Point::Coordinate result)
      : emitter_(&emitter), result_(std::move(result)) {}

  Point At(Point::Coordinate term) const;
  // The totals of a pass are those of its reductions, one after another.
  Values Inits(const ReductionPass& pass) const;
  void Finish(const ReductionPass& pass, const Values& totals);

 private:
  Emitter* emitter_;
  Point::Coordinate result_;
  std::vector<NodeId> known_;
  std::vector<NodeId> known_values_;
};

Values Combine(Emitter& emitter, const ReductionPass& pass, const Values& a, const Values& b);

// These three take every lane's totals, in turn.
Values InitsOf(const ReductionPass& pass, std::span<const ResultLane> lanes);
Values CombineEach(Emitter& emitter, const ReductionPass& pass, size_t lanes, const Values& a,
                   const Values& b);
void FinishEach(const ReductionPass& pass, std::span<ResultLane> lanes, const Values& totals);

// Leaves each group of `threads` neighbours in a warp, a power of two, with the totals of them all.
Values PoolInLanes(Emitter& emitter, const ReductionPass& pass, size_t lanes, Values totals,
                   int64_t threads);

// In the threads where `is_chosen`, and only there, computes and stores the pass's results.
void StoreResults(Emitter& emitter, const ReductionPass& pass, std::span<const ResultLane> lanes,
                  NodeId is_chosen);

// Does the pass's work for each lane at each of the terms. `totals` has every lane's, in turn. If
// there are `held` values, they are those of the kernel's held loads at each of the terms.
Values VisitTerms(Emitter& emitter, const ReductionPass& pass, std::span<const ResultLane> lanes,
                  std::span<const Point::Coordinate> terms, const Values& totals,
                  std::span<const Values> held = {});

// The `number`th of the equal parts of `values` that have `size` elements each.
Values Part(const Values& values, size_t number, size_t size);
void Append(Values& values, const Values& more);
std::vector<Type> TypesOf(const Values& values);

}  // namespace hlod::codegen
