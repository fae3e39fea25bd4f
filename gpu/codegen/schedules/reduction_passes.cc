// Splits a kernel into passes over the terms, and emits their totals.
#include "gpu/codegen/schedules/reduction_passes.h"

#include <algorithm>

namespace hlod::codegen {
namespace {

// A key that brings together the stores whose indices differ only in their constants.
Dims InOrderOfMemory(const Store& store) {
  Dims key = {store.output};
  for (const auto& [atom, coefficient] : store.index.terms)
    key.insert(key.end(), {atom, coefficient});
  key.push_back(store.index.constant);
  return key;
}

}  // namespace

Values Part(const Values& values, size_t number, size_t size) {
  return {values.begin() + number * size, values.begin() + (number + 1) * size};
}

void Append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

std::vector<Type> TypesOf(const Values& values) {
  std::vector<Type> types(values.size());
  std::ranges::transform(values, types.begin(), &Value::type);
  return types;
}

std::vector<ReductionPass> SplitIntoPasses(const Kernel& kernel) {
  const std::vector<int> depths = ReductionDepths(kernel);
  std::vector<ReductionPass> passes;
  const auto pass_at = [&](int depth) -> ReductionPass& {
    if (depth >= std::ssize(passes)) passes.resize(depth + 1);
    return passes[depth];
  };
  std::vector<NodeId> across;
  for (const Reduction& reduction : kernel.reductions) {
    if (reduction.across_rows) {
      std::ranges::copy(reduction.results, back_inserter(across));
    } else {
      pass_at(depths[reduction.results[0]] - 1).reductions.push_back(&reduction);
    }
  }
  for (const Store& store : kernel.stores) {
    if (std::ranges::count(across, store.value) != 0) continue;
    ReductionPass& pass = pass_at(DepthOf(Roots(kernel.graph, store), depths));
    const bool per_term = (kernel.graph.indices().VariablesOf(store.index) & OnlyVariable(1)) != 0;
    (per_term ? pass.term_stores : pass.result_stores).push_back(&store);
  }
  return passes;
}

Point ResultLane::At(Point::Coordinate term) const {
  Point point = emitter_->At({result_, std::move(term)});
  point.Give(known_, known_values_);
  return point;
}

Values ResultLane::Inits(const ReductionPass& pass) const {
  Point point = At({});
  Values inits;
  for (const Reduction* reduction : pass.reductions) {
    Append(inits, emitter_->Emit(point(reduction->inits)));
  }
  return inits;
}

void ResultLane::Finish(const ReductionPass& pass, const Values& totals) {
  for (const Reduction* reduction : pass.reductions) {
    std::ranges::copy(reduction->results, back_inserter(known_));
  }
  std::ranges::copy(emitter_->Wrap(totals), back_inserter(known_values_));
}

Values Combine(Emitter& emitter, const ReductionPass& pass, const Values& a, const Values& b) {
  Values combined;
  for (const Reduction* reduction : pass.reductions) {
    const size_t from = combined.size();
    const size_t to = from + reduction->results.size();
    Append(combined, emitter.Call(reduction->function, {a.begin() + from, a.begin() + to},
                                  {b.begin() + from, b.begin() + to}));
  }
  return combined;
}

Values InitsOf(const ReductionPass& pass, std::span<const ResultLane> lanes) {
  Values inits;
  for (const ResultLane& lane : lanes) Append(inits, lane.Inits(pass));
  return inits;
}

Values CombineEach(Emitter& emitter, const ReductionPass& pass, size_t lanes, const Values& a,
                   const Values& b) {
  const size_t size = a.size() / lanes;
  Values combined;
  for (size_t i = 0; i < lanes; ++i)
    Append(combined, Combine(emitter, pass, Part(a, i, size), Part(b, i, size)));
  return combined;
}

void FinishEach(const ReductionPass& pass, std::span<ResultLane> lanes, const Values& totals) {
  for (size_t i = 0; i < lanes.size(); ++i)
    lanes[i].Finish(pass, Part(totals, i, totals.size() / lanes.size()));
}

Values PoolInLanes(Emitter& emitter, const ReductionPass& pass, size_t lanes, Values totals,
                   int64_t threads) {
  IrBuilder& ir = emitter.ir();
  for (int64_t distance = threads / 2; distance > 0; distance /= 2) {
    Values others;
    for (const Value& total : totals) {
      others.push_back(
          ir.ShuffleValue(Shuffle::kButterfly, total, ir.Integer(Type::kS32, distance)));
    }
    totals = CombineEach(emitter, pass, lanes, totals, others);
  }
  return totals;
}

void StoreResults(Emitter& emitter, const ReductionPass& pass, std::span<const ResultLane> lanes,
                  NodeId is_chosen) {
  if (pass.result_stores.empty()) return;
  std::vector<Store> stores;
  for (const ResultLane& lane : lanes) {
    Point point = lane.At({});
    for (const Store* store : pass.result_stores) stores.push_back(point(*store));
  }
  emitter.If(is_chosen, [&] { emitter.EmitStores(stores); });
}

Values VisitTerms(Emitter& emitter, const ReductionPass& pass, std::span<const ResultLane> lanes,
                  std::span<const Point::Coordinate> terms, const Values& totals,
                  std::span<const Values> held) {
  std::vector<NodeId> nodes;
  std::vector<Store> stores;
  for (size_t term = 0; term < terms.size(); ++term) {
    for (const ResultLane& lane : lanes) {
      Point point = lane.At(terms[term]);
      if (!held.empty()) point.Give(emitter.kernel().held, emitter.Wrap(held[term]));
      for (const Reduction* reduction : pass.reductions) {
        std::ranges::copy(point(reduction->terms), back_inserter(nodes));
      }
      for (const Store* store : pass.term_stores) stores.push_back(point(*store));
    }
  }
  // Asking for the stored values too puts all the loads together.
  for (const Store& store : stores) nodes.push_back(store.value);
  const Values values = emitter.Emit(nodes);
  // Neighbours in memory may be those of a term or those of a lane.
  if (lanes.size() > 1) std::ranges::sort(stores, {}, InOrderOfMemory);
  emitter.EmitStores(stores);

  const size_t size = totals.size() / lanes.size();
  Values updated;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    Values total = Part(totals, lane, size);
    for (size_t term = 0; term < terms.size(); ++term) {
      const Values more = Part(values, term * lanes.size() + lane, size);
      total = Select(emitter.Emit(terms[term].guard), Combine(emitter, pass, total, more), total);
    }
    Append(updated, total);
  }
  return updated;
}

}  // namespace hlod::codegen
