// Keeps the updates of a scatter from waiting for each other:
//   - many updates of few totals are spread over copies of the totals, which are then reduced;
//   - updates that overwrite more than one atomic instruction can, elect the last for each element.
#include <algorithm>
#include <limits>
#include <optional>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Each element's number in row-major order.
Instruction* Numbers(Builder& b, const Dims& dims) {
  return b.Reshape(b.Iota(Type::kS32, {Product(dims)}, 0), dims);
}

int64_t WindowSize(const Instruction& scatter) {
  return Product(Pick(scatter.operands.back()->dims(), scatter.list(Attr::kWindowDims)));
}

// The indices with one more component before the others, which names one of `copies`. About a
// block's updates go to the same copy, so that a warp's still meet in few sectors.
Instruction* WithCopyNumber(Builder& b, const Instruction& scatter, int64_t copies,
                            const Target& target) {
  Instruction* indices = scatter.operands[1];
  const int64_t vector_dim = scatter.integer(Attr::kIndexVectorDim);
  if (vector_dim == indices->shape.rank())
    indices = b.Reshape(indices, Concat(indices->dims(), Dims{1}));
  // A u64 that becomes negative was out of bounds anyway.
  if (indices->type() != Type::kS32) indices = b.Convert(indices, Type::kS64);
  Dims component = indices->dims();
  component[vector_dim] = 1;
  Instruction* copy = Numbers(b, component);
  const int64_t run = CeilDiv(target.max_threads_per_block, WindowSize(scatter));
  copy = b.Rem(b.Div(copy, b.IntegerLike(copy, run)), b.IntegerLike(copy, copies));
  return b.Concatenate({b.Convert(copy, indices->type()), indices}, vector_dim);
}

Instruction* SpreadOverCopies(const Instruction& scatter, Opcode reducer, Builder& b,
                              const Target& target) {
  // The copies stay in the cache, and filling and reducing them is a small part of the work.
  constexpr int64_t kUpdatesForATotal = 64;
  constexpr int64_t kLeastCopies = 8;
  const int64_t threads = target.multiprocessors * target.max_threads_per_block;
  Instruction* totals = scatter.operands[0];
  Instruction* updates = scatter.operands[2];
  const int64_t count = updates->shape.element_count();
  const int64_t copies = std::min(threads, count / kUpdatesForATotal) / Product(totals->dims());
  if (copies < kLeastCopies || count < 2 * threads) return nullptr;

  Attributes attributes = scatter.attributes;
  for (const Attr list : {Attr::kIndexMap, Attr::kCollapsedDims, Attr::kOperandBatchingDims}) {
    Dims dims = scatter.list(list);
    for (int64_t& d : dims) ++d;
    attributes.SetList(list, list == Attr::kOperandBatchingDims ? dims : Concat(Dims{0}, dims));
  }
  attributes.Set(Attr::kIndicesAreSorted, false);
  const Type type = AccumulatorType(reducer, totals->type());
  Instruction* neutral = b.Constant(NeutralOf(reducer, type));
  Instruction* start = b.Broadcast(neutral, Concat(Dims{copies}, totals->dims()));
  Instruction* indices = WithCopyNumber(b, scatter, copies, target);
  Instruction* parts = b.AddInferred(Opcode::kScatter, {start, indices, b.Convert(updates, type)},
                                     attributes, {b.NewCombiner(reducer, type)});
  Instruction* total = b.Reduce(parts, neutral, {0}, reducer);
  return b.Convert(b.Binary(reducer, b.Convert(totals, type), total), totals->type());
}

// Whether the combiner returns the updates as they are.
bool Overwrites(const Computation& combiner) {
  const Instruction* root = combiner.root;
  const Instructions updates(combiner.parameters.begin() + std::ssize(combiner.parameters) / 2,
                             combiner.parameters.end());
  return root->opcode == Opcode::kTuple ? root->operands == updates : root == updates[0];
}

Instruction* ElectLastUpdates(const Instruction& scatter, Builder& b) {
  // An election visits every element, and updates in turn cost as much as thousands of those.
  constexpr int64_t kElementsForAWindow = 4096;
  const size_t arrays = scatter.operands.size() / 2;
  const Dims& dims = scatter.operands[0]->dims();
  const Shape& updates = scatter.operands.back()->shape;
  const int64_t count = updates.element_count();
  if (Product(dims) > count / WindowSize(scatter) * kElementsForAWindow) return nullptr;

  Instruction* nobody = b.Full(Type::kS32, dims, -1);
  Instruction* winners =
      b.AddInferred(Opcode::kScatter, {nobody, scatter.operands[arrays], Numbers(b, updates.dims)},
                    scatter.attributes, {b.NewCombiner(Opcode::kMaximum, Type::kS32)});
  const Attributes by_number = Attributes()
                                   .SetList(Attr::kCollapsedDims, {0})
                                   .SetList(Attr::kIndexMap, {0})
                                   .SetList(Attr::kSliceSizes, {1})
                                   .Set(Attr::kIndexVectorDim, std::ssize(dims));
  Instructions results;
  for (size_t i = 0; i < arrays; ++i) {
    Instruction* flat = b.Reshape(scatter.operands[arrays + 1 + i], {count});
    Instruction* won = b.AddInferred(Opcode::kGather, {flat, winners}, by_number);
    results.push_back(b.Select(b.Eq(winners, nobody), scatter.operands[i], won));
  }
  return Assemble(b, scatter.shape, results);
}

}  // namespace

Status ShapeScatters(Module& core, const Target& target) {
  return Rewrite(core, {Opcode::kScatter}, [&](Instruction& scatter, Builder& b) -> Instruction* {
    const Shape& updates = scatter.operands.back()->shape;
    const int64_t count = updates.element_count();
    if (scatter.flag(Attr::kUniqueIndices) || count > std::numeric_limits<int32_t>::max())
      return nullptr;
    const std::optional<Opcode> reducer = KnownReducer(*scatter.called[0]);
    const bool is_atomic = scatter.operands.size() == 3 && ByteWidth(updates.type) <= 8;
    if (is_atomic) return reducer ? SpreadOverCopies(scatter, *reducer, b, target) : nullptr;
    return Overwrites(*scatter.called[0]) ? ElectLastUpdates(scatter, b) : nullptr;
  });
}

}  // namespace hlod::passes
