// Brings a `ragged-dot` into one of two forms, between transposes and reshapes:
//   groups of rows:   [B,M,K] x [B,G,K,N] -> [B,M,N]
//   groups of terms:  [B,M,K] x [B,K,N]   -> [G,B,M,N]
// The sizes are [B,G]. None is negative or above the ragged extent, and any two can be added.
#include <utility>

#include "compiler/hlo/ragged_dot.h"
#include "compiler/passes/expand/expand.h"

namespace hlod::passes {
namespace {

Dims From(const Dims& list, size_t first) { return {list.begin() + first, list.end()}; }
Dims Before(const Dims& list, size_t end) { return {list.begin(), list.begin() + end}; }

// Each list of dimensions becomes one.
Instruction* Regrouped(Builder& b, Instruction* x, std::initializer_list<Dims> lists) {
  Dims order;
  Dims sizes;
  for (const Dims& list : lists) {
    order = Concat(order, list);
    sizes.push_back(Product(Pick(x->dims(), list)));
  }
  return b.Reshape(b.Transpose(x, std::move(order)), std::move(sizes));
}

// `cut` is the ragged dimension of the lhs, and those that are merged with it.
Instruction* GroupSizes(Builder& b, const Instruction& op, int64_t batch, const Dims& cut) {
  const Dims extents = Pick(op.operands[0]->dims(), cut);
  const int64_t groups = op.operands[2]->dims().back();
  Instruction* sizes = b.Convert(op.operands[2], Type::kS64);
  sizes = b.Clamp(b.IntegerLike(sizes, 0), sizes, b.IntegerLike(sizes, extents[0]));
  sizes = b.Mul(sizes, b.IntegerLike(sizes, Product(From(extents, 1))));
  if (Product(extents) < (1 << 30)) sizes = b.Convert(sizes, Type::kS32);
  return sizes->shape.rank() == 1 ? b.Broadcast(sizes, {batch, groups}, {1})
                                  : b.Reshape(sizes, {batch, groups});
}

}  // namespace

Instruction* ExpandRaggedDot(Builder& b, const Instruction& op, const DotDims& dims,
                             Attributes precision) {
  const RaggedDotForm form = FormOfRaggedDot(op);
  Instruction* lhs = op.operands[0];
  Instruction* rhs = op.operands[1];
  if (form.mode == RaggedDotForm::Mode::kBatch) return b.Dot(op.type(), lhs, rhs, dims, precision);

  const Dims& group = op.list(Attr::kRhsGroupDims);
  const Dims lhs_free = OtherDims(lhs->shape.rank(), dims.lhs_batch, dims.lhs_contracting);
  const Dims rhs_free =
      OtherDims(rhs->shape.rank(), Concat(dims.rhs_batch, group), dims.rhs_contracting);
  // Dimensions of the ragged one's kind that come before it join the batch.
  const size_t joined = form.outer_dims.size() - dims.lhs_batch.size();
  const int64_t batch = Product(Pick(lhs->dims(), form.outer_dims));
  const int64_t repeats = batch / Product(Pick(lhs->dims(), dims.lhs_batch));
  const int64_t groups = op.operands[2]->dims().back();
  Attributes attributes = std::move(precision);
  attributes.SetList(Attr::kLhsBatchDims, {0})
      .SetList(Attr::kRhsBatchDims, {0})
      .SetList(Attr::kLhsContractingDims, {2});

  if (form.mode == RaggedDotForm::Mode::kFree) {
    const Dims rows = From(lhs_free, joined);
    lhs = Regrouped(b, lhs, {form.outer_dims, rows, dims.lhs_contracting});
    rhs = Regrouped(b, rhs, {dims.rhs_batch, group, dims.rhs_contracting, rhs_free});
    const Dims matrices = From(rhs->dims(), 1);
    rhs = b.Broadcast(rhs, Concat(Dims{rhs->dims()[0], repeats}, matrices), {0, 2, 3, 4});
    rhs = b.Reshape(rhs, Concat(Dims{batch}, matrices));
    attributes.SetList(Attr::kLhsRaggedDims, {1})
        .SetList(Attr::kRhsGroupDims, {1})
        .SetList(Attr::kRhsContractingDims, {2});
    const Shape shape = Shape::Array(op.type(), {batch, lhs->dims()[1], matrices.back()});
    Instruction* sizes = GroupSizes(b, op, batch, rows);
    return b.Reshape(b.Add(Opcode::kRaggedDot, shape, {lhs, rhs, sizes}, attributes), op.dims());
  }

  const Dims terms = From(dims.lhs_contracting, joined);
  lhs = Regrouped(b, lhs, {form.outer_dims, lhs_free, terms});
  rhs = Regrouped(b, rhs,
                  {Concat(dims.rhs_batch, Before(dims.rhs_contracting, joined)),
                   From(dims.rhs_contracting, joined), rhs_free});
  attributes.SetList(Attr::kLhsRaggedDims, {2}).SetList(Attr::kRhsContractingDims, {1});
  const Shape shape = Shape::Array(op.type(), {groups, batch, lhs->dims()[1], rhs->dims()[2]});
  Instruction* sizes = GroupSizes(b, op, batch, terms);
  Instruction* sums = b.Add(Opcode::kRaggedDot, shape, {lhs, rhs, sizes}, attributes);
  if (repeats > 1) {
    sums = b.Sum(
        b.Reshape(sums, {groups * batch / repeats, repeats, shape.dims[2] * shape.dims[3]}), {1});
  }
  return b.Reshape(sums, op.dims());
}

}  // namespace hlod::passes
