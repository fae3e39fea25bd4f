// Scans long columns in pieces.
#include "compiler/kernel/views.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

Instructions Scan(Builder& b, const Instructions& inputs, int64_t dimension, Computation* reducer) {
  Instruction* scan = b.AddInferred(
      Opcode::kPrefix, inputs, Attributes().SetList(Attr::kDimensions, {dimension}), {reducer});
  return inputs.size() == 1 ? Instructions{scan} : b.Untuple(scan);
}

StatusOr<Instruction*> SplitScan(Instruction& prefix, Builder& b, const Target& target) {
  const Axis axis = AxisOf(prefix);
  // A column gets one thread. Rows need no help, as blocks can share them.
  const int64_t length = target.max_threads_per_block / 16;
  if (axis.inner < kWarpSize || axis.lines() >= target.resident_threads() / 8 ||
      axis.along <= 4 * length) {
    return nullptr;
  }

  const int64_t pieces = CeilDiv(axis.along, length);
  const Dims split = {axis.outer, pieces, length, axis.inner};
  const auto oriented = [&](Instruction* x) {
    return prefix.flag(Attr::kIsReverse) ? b.Reverse(x, {1}) : x;
  };
  const auto padded = [&](Instruction* x, int64_t low, int64_t high) {
    return b.PadInDim(x, b.Scalar(x->type(), 0), 1, low, high);
  };
  Computation* reducer = prefix.called[0];

  const Instructions local =
      Scan(b,
           Each(prefix.operands,
                [&](Instruction* x) {
                  x = oriented(b.Reshape(x, {axis.outer, axis.along, axis.inner}));
                  return b.Reshape(padded(x, 0, pieces * length - axis.along), split);
                }),
           2, reducer);
  const Instructions totals = Each(local, [&](Instruction* x) {
    return b.Reshape(b.SliceInDim(x, 2, length - 1, length), {axis.outer, pieces, axis.inner});
  });
  const Instructions carried = Each(Scan(b, totals, 1, reducer), [&](Instruction* x) {
    return b.Broadcast(padded(x, 1, -1), split, {0, 1, 3});
  });
  ASSIGN_OR_RETURN(Instructions results, ApplyToElements(b, *reducer, Joined(carried, local)));
  Instruction* piece = b.Iota(Type::kS64, split, 1);
  Instruction* is_first = b.Eq(piece, b.Like(piece, 0));
  for (size_t i = 0; i < results.size(); ++i) {
    Instruction* whole = b.Reshape(b.Select(is_first, local[i], results[i]),
                                   {axis.outer, pieces * length, axis.inner});
    results[i] =
        b.Reshape(oriented(b.SliceInDim(whole, 1, 0, axis.along)), prefix.operands[i]->dims());
  }
  return prefix.shape.is_tuple() ? b.Tuple(results) : results[0];
}

}  // namespace

Status SplitScans(Module& core, const Target& target) {
  return Rewrite(
      core, {Opcode::kPrefix},
      [&](Instruction& prefix, Builder& b) { return SplitScan(prefix, b, target); }, Revisit::kYes);
}

}  // namespace hlod::passes
