// Replaces scatters whose updates cannot collide with operations that fuse and need no atomics:
//   - one index vector: a dynamic-slice, the combiner and a dynamic-update-slice;
//   - one update for each batch row, into an operand that is not stored: a select on an iota.
// A scatter whose combiner no kernel can hold becomes a loop over its windows.
// An update that is out of bounds is still dropped.
#include <algorithm>
#include <limits>

#include "compiler/passes/simplify/combiners.h"
#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// A scatter's operands, and what its dimension numbers say about them.
struct Scatter {
  explicit Scatter(const Instruction& scatter)
      : instruction(scatter),
        targets(OperandRange(scatter, 0, scatter.operands.size() / 2)),
        indices(scatter.operands[targets.size()]),
        updates(OperandRange(scatter, targets.size() + 1, targets.size())),
        dims(targets[0]->dims()),
        vector_dim(scatter.integer(Attr::kIndexVectorDim)),
        index_batch(OtherDims(indices->shape.rank(), Dims{vector_dim})),
        window_targets(OtherDims(std::ssize(dims), scatter.list(Attr::kCollapsedDims),
                                 scatter.list(Attr::kOperandBatchingDims))),
        window(dims.size(), 1) {
    for (size_t i = 0; i < window_targets.size(); ++i) {
      window[window_targets[i]] = updates[0]->dims()[scatter.list(Attr::kWindowDims)[i]];
    }
  }

  // A signed type for the indices that also holds the target's sizes. A u64 that becomes negative
  // was out of bounds anyway.
  Type index_type() const {
    const bool fits_s32 = (indices->type() == Type::kS32 || BitWidth(indices->type()) < 32) &&
                          Product(dims) <= std::numeric_limits<int32_t>::max();
    return fits_s32 ? Type::kS32 : Type::kS64;
  }

  // One component of every index vector.
  Instruction* Component(Builder& b, int64_t component) const {
    Instruction* x = indices;
    if (vector_dim < x->shape.rank()) x = b.SliceInDim(x, vector_dim, component, component + 1);
    return b.Convert(b.Reshape(x, Pick(indices->dims(), index_batch)), index_type());
  }

  // The dimensions of the updates, with those of a window last.
  Dims BatchThenWindow() const {
    const Dims& window_dims = instruction.list(Attr::kWindowDims);
    return Concat(OtherDims(updates[0]->shape.rank(), window_dims), window_dims);
  }

  // `current`, combined with `values` wherever `applies` is true.
  Instructions Combine(Builder& b, Instruction* applies, const Instructions& current,
                       const Instructions& values) const {
    Instructions combined = MapCombiner(b, *instruction.called[0], Joined(current, values));
    for (size_t i = 0; i < current.size(); ++i) {
      combined[i] = b.Select(applies, combined[i], current[i]);
    }
    return combined;
  }

  const Instruction& instruction;
  Instructions targets;
  Instruction* indices;
  Instructions updates;
  Dims dims;  // Of the targets.
  int64_t vector_dim;
  Dims index_batch;     // The dimensions of `indices` that list index vectors.
  Dims window_targets;  // The target's dimension for each window dimension of the updates.
  Dims window;          // A window's size in every dimension of the target.
};

// For each dimension of the target, where every window starts in it, as a flat array.
Instructions WindowStarts(const Scatter& scatter, Builder& b) {
  const Instruction& instruction = scatter.instruction;
  const Dims& index_map = instruction.list(Attr::kIndexMap);
  const Dims& batching = instruction.list(Attr::kIndicesBatchingDims);
  const Dims batch = Pick(scatter.indices->dims(), scatter.index_batch);
  Instructions starts(scatter.dims.size(), b.Full(scatter.index_type(), batch, 0));
  for (size_t i = 0; i < index_map.size(); ++i) starts[index_map[i]] = scatter.Component(b, i);
  for (size_t i = 0; i < batching.size(); ++i) {
    starts[instruction.list(Attr::kOperandBatchingDims)[i]] =
        b.Iota(scatter.index_type(), batch, batching[i] - (batching[i] > scatter.vector_dim));
  }
  return Each(starts, [&](Instruction* x) { return b.Reshape(x, {Product(batch)}); });
}

// Each of `starts` has one element, and each of `updates` as many as a window.
Instructions UpdateSlice(const Scatter& scatter, Builder& b, const Instructions& targets,
                         Instructions starts, const Instructions& updates) {
  Instruction* in_bounds = b.Integer(Type::kPred, 1);
  for (size_t d = 0; d < starts.size(); ++d) {
    starts[d] = b.Reshape(starts[d], {});
    Instruction* highest = b.IntegerLike(starts[d], scatter.dims[d] - scatter.window[d]);
    in_bounds =
        b.And(in_bounds, b.And(b.Ge(starts[d], b.Like(highest, 0)), b.Le(starts[d], highest)));
  }
  const Instructions current =
      Each(targets, [&](Instruction* x) { return b.DynamicSlice(x, starts, scatter.window); });
  const Instructions values =
      Each(updates, [&](Instruction* x) { return b.Reshape(x, scatter.window); });
  Instructions results = scatter.Combine(b, in_bounds, current, values);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = b.DynamicUpdateSlice(targets[i], results[i], starts);
  }
  return results;
}

// One window after another. The state is (targets..., starts..., updates...).
Instructions UpdateInLoop(const Scatter& scatter, Builder& outer) {
  const int64_t size = Product(scatter.window);
  const int64_t windows = scatter.updates[0]->shape.element_count() / size;
  const Instructions rows = Each(scatter.updates, [&](Instruction* x) {
    return outer.Reshape(outer.Transpose(x, scatter.BatchThenWindow()), {windows, size});
  });
  const auto step = [&](Builder& b, Instruction* i, Instructions state) {
    const auto starts = state.begin() + std::ssize(rows);
    const auto updates = state.end() - std::ssize(rows);
    const auto start = [&](Instruction* x) { return b.DynamicSlice(x, {i}, {1}); };
    const auto row = [&](Instruction* x) { return b.DynamicSlice(x, {i, b.Index(0)}, {1, size}); };
    std::ranges::copy(
        UpdateSlice(scatter, b, {state.begin(), starts}, Each({starts, updates}, start),
                    Each({updates, state.end()}, row)),
        state.begin());
    return state;
  };
  Instructions state =
      outer.For(windows, Joined(Joined(scatter.targets, WindowStarts(scatter, outer)), rows), step);
  state.resize(rows.size());
  return state;
}

// Whether each batch row gets one update, which is one element thick where it is indexed and covers
// the row elsewhere.
bool UpdatesEachRowOnce(const Scatter& scatter) {
  const Instruction& instruction = scatter.instruction;
  for (const int64_t d : scatter.index_batch) {
    const bool is_batching = Contains(instruction.list(Attr::kIndicesBatchingDims), d);
    if (!is_batching && scatter.indices->dims()[d] != 1) return false;
  }
  const Dims rows =
      OtherDims(std::ssize(scatter.dims), instruction.list(Attr::kOperandBatchingDims));
  return std::ranges::all_of(rows, [&](int64_t d) {
    const bool is_indexed = Contains(instruction.list(Attr::kIndexMap), d);
    return scatter.window[d] == (is_indexed ? 1 : scatter.dims[d]);
  });
}

// Broadcasts `x` to the target, where `mapping` need only be right for dimensions longer than 1.
Instruction* OverTarget(Builder& b, const Scatter& scatter, Instruction* x, const Dims& mapping) {
  const Dims kept = NonUnitDims(x->dims());
  return b.Broadcast(b.Reshape(x, Pick(x->dims(), kept)), scatter.dims, Pick(mapping, kept));
}

Instructions SelectOnIota(const Scatter& scatter, Builder& b) {
  const Instruction& instruction = scatter.instruction;
  Dims batch_mapping(scatter.indices->shape.rank());
  const Dims& batching = instruction.list(Attr::kIndicesBatchingDims);
  for (size_t i = 0; i < batching.size(); ++i) {
    batch_mapping[batching[i]] = instruction.list(Attr::kOperandBatchingDims)[i];
  }
  batch_mapping = Pick(batch_mapping, scatter.index_batch);

  Instruction* hit = b.Full(Type::kPred, scatter.dims, 1);
  const Dims& index_map = instruction.list(Attr::kIndexMap);
  for (size_t i = 0; i < index_map.size(); ++i) {
    Instruction* index = OverTarget(b, scatter, scatter.Component(b, i), batch_mapping);
    hit = b.And(hit, b.Eq(b.Iota(index->type(), scatter.dims, index_map[i]), index));
  }

  const Dims update_mapping = Pick(Concat(batch_mapping, scatter.window_targets),
                                   InversePermutation(scatter.BatchThenWindow()));
  return scatter.Combine(b, hit, scatter.targets, Each(scatter.updates, [&](Instruction* x) {
                           return OverTarget(b, scatter, x, update_mapping);
                         }));
}

// A stored operand is better updated in place than written out again.
bool IsComputedInPassing(const Instruction* x) {
  return x->opcode == Opcode::kBroadcast || x->opcode == Opcode::kIota || IsElementwise(*x);
}

Instruction* SimplifyScatter(Instruction& instruction, Builder& b) {
  const Scatter scatter(instruction);
  Instructions results;
  if (Product(Pick(scatter.indices->dims(), scatter.index_batch)) == 1) {
    results = UpdateSlice(scatter, b, scatter.targets, WindowStarts(scatter, b), scatter.updates);
  } else if (!CheckElementwise(*instruction.called[0]).ok()) {
    results = UpdateInLoop(scatter, b);
  } else if (UpdatesEachRowOnce(scatter) &&
             std::ranges::all_of(scatter.targets, IsComputedInPassing)) {
    results = SelectOnIota(scatter, b);
  } else {
    return nullptr;
  }
  return Assemble(b, instruction.shape, results);
}

}  // namespace

Status SimplifyScatters(Module& module) {
  return Rewrite(module, {Opcode::kScatter}, SimplifyScatter);
}

}  // namespace hlod::passes
