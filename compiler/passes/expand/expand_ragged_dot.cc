// Writes `ragged-dot` as one plain dot, whose lhs has a copy for each group with zeros outside that
// group. Those zeros would turn another group's infinities and NaNs into NaNs, so a result that has
// any NaN is computed again, group by group.
#include <algorithm>
#include <utility>

#include "compiler/hlo/formula.h"
#include "compiler/hlo/ragged_dot.h"
#include "compiler/passes/expand/expand.h"

namespace hlod::passes {
namespace {

using Mode = RaggedDotForm::Mode;

// Where the groups begin and end. Their last dimension counts the groups.
struct Bounds {
  Instruction* starts;
  Instruction* ends;
};

Bounds BoundsOf(Builder& b, const Instruction& op) {
  const int64_t extent = op.operands[0]->dims()[op.list(Attr::kLhsRaggedDims)[0]];
  Instruction* sizes = b.Convert(op.operands[2], Type::kS64);
  sizes = b.Clamp(b.IntegerLike(sizes, 0), sizes, b.IntegerLike(sizes, extent));
  Instruction* ends = b.AddInferred(
      Opcode::kPrefix, {sizes}, Attributes().SetList(Attr::kDimensions, {sizes->shape.rank() - 1}),
      {b.NewCombiner(Opcode::kAdd, Type::kS64)});
  return {b.Sub(ends, sizes), ends};
}

// The element of `x` at `index` along a dimension, without that dimension.
Instruction* Layer(Builder& b, Instruction* x, int64_t dimension, Instruction* index) {
  Instructions starts(x->shape.rank(), b.Index(0));
  starts[dimension] = index;
  Dims sizes = x->dims();
  sizes[dimension] = 1;
  return b.Reshape(b.DynamicSlice(x, starts, std::move(sizes)),
                   Pick(x->dims(), OtherDims(x->shape.rank(), Dims{dimension})));
}

class RaggedDot {
 public:
  RaggedDot(const Instruction& op, DotDims dims, const Attributes& precision)
      : op_(op),
        form_(FormOfRaggedDot(op)),
        dims_(std::move(dims)),
        precision_(precision),
        ragged_(op.list(Attr::kLhsRaggedDims)[0]),
        outer_(op.operands[2]->shape.rank() > 1 ? form_.outer_dims : Dims{}) {}

  Instruction* Expand(Builder& b) const {
    if (form_.mode == Mode::kBatch) return Dot(b, op_.operands[0], op_.operands[1], dims_);
    const Bounds bounds = BoundsOf(b, op_);
    Instruction* result = AllAtOnce(b, bounds);
    const Type rhs = op_.operands[1]->type();
    return IsFloat(rhs) || IsComplex(rhs) ? AgainIfNan(b, bounds, result) : result;
  }

 private:
  Instruction* Dot(Builder& b, Instruction* lhs, Instruction* rhs, const DotDims& dims) const {
    return b.Dot(op_.type(), lhs, rhs, dims, precision_);
  }

  // `bounds` lie along the dimensions `mapping` of `dims`, and `along` is the ragged one.
  static Formula IsOutside(Builder& b, const Bounds& bounds, const Dims& dims, const Dims& mapping,
                           int64_t along) {
    const Formula position(b, b.Iota(Type::kS64, dims, along));
    return (position < Formula(b, b.Broadcast(bounds.starts, dims, mapping))) |
           (position >= Formula(b, b.Broadcast(bounds.ends, dims, mapping)));
  }

  Instruction* AllAtOnce(Builder& b, const Bounds& bounds) const {
    Instruction* lhs = op_.operands[0];
    const int64_t rank = lhs->shape.rank();
    const Dims split = Concat(lhs->dims(), Dims{bounds.ends->dims().back()});
    lhs = Select(IsOutside(b, bounds, split, Concat(outer_, Dims{rank}), ragged_), 0,
                 {b, b.Broadcast(lhs, split, Iota(rank))})
              .value();
    DotDims dims = dims_;
    if (form_.mode == Mode::kFree) {
      dims.lhs_contracting.push_back(rank);
      dims.rhs_contracting.push_back(op_.list(Attr::kRhsGroupDims)[0]);
      return Dot(b, lhs, op_.operands[1], dims);
    }
    const Dims group = {rank - std::ssize(dims.lhs_contracting)};
    return b.Transpose(Dot(b, lhs, op_.operands[1], dims),
                       Concat(group, OtherDims(op_.shape.rank(), group)));
  }

  // A loop over the groups, which starts at its end if there is no NaN.
  Instruction* AgainIfNan(Builder& b, const Bounds& bounds, Instruction* result) const {
    const int64_t groups = bounds.ends->dims().back();
    Instruction* has_nan = b.Reduce(b.Ne(result, result), b.Integer(Type::kPred, 0),
                                    Iota(result->shape.rank()), Opcode::kOr);
    Instruction* init = b.Tuple({b.Select(has_nan, b.Index(0), b.Index(groups)), result,
                                 op_.operands[0], op_.operands[1], bounds.starts, bounds.ends});
    Computation* condition =
        b.NewComputation("more_groups", {init->shape}, [&](Builder& test, const Instructions& in) {
          Instruction* group = test.GetTupleElement(in[0], 0);
          return test.Lt(group, test.Index(groups));
        });
    Computation* body =
        b.NewComputation("group", {init->shape}, [&](Builder& step, const Instructions& in) {
          Instructions state = step.Untuple(in[0]);
          const int64_t last = bounds.ends->shape.rank() - 1;
          const Bounds own = {Layer(step, state[4], last, state[0]),
                              Layer(step, state[5], last, state[0])};
          state[1] = form_.mode == Mode::kFree
                         ? WithRows(step, state[1], state[0], own, state[2], state[3])
                         : WithSum(step, state[1], state[0], own, state[2], state[3]);
          state[0] = step.Add(state[0], step.Index(1));
          return step.Tuple(state);
        });
    return b.GetTupleElement(b.While(init, condition, body), 1);
  }

  // Rows after the group's become zeros, which later groups replace as far as they reach.
  Instruction* WithRows(Builder& b, Instruction* result, Instruction* group, const Bounds& own,
                        Instruction* lhs, Instruction* rhs) const {
    const int64_t group_dim = op_.list(Attr::kRhsGroupDims)[0];
    DotDims dims = dims_;
    for (Dims* list : {&dims.rhs_batch, &dims.rhs_contracting}) {
      for (int64_t& d : *list) d -= d > group_dim ? 1 : 0;
    }
    const Formula product(b, Dot(b, lhs, Layer(b, rhs, group_dim, group), dims));
    const Dims kept =
        Concat(dims.lhs_batch, OtherDims(lhs->shape.rank(), dims.lhs_batch, dims.lhs_contracting));
    const Formula row(
        b, b.Iota(Type::kS64, result->dims(), std::ranges::find(kept, ragged_) - kept.begin()));
    const auto spread = [&](Instruction* bound) {
      return Formula(b, b.Broadcast(bound, result->dims(), Iota(std::ssize(outer_))));
    };
    return Select(row < spread(own.starts), Formula(b, result),
                  Select(row >= spread(own.ends), 0, product))
        .value();
  }

  Instruction* WithSum(Builder& b, Instruction* result, Instruction* group, const Bounds& own,
                       Instruction* lhs, Instruction* rhs) const {
    // The outer dimensions and then the ragged one begin both lists.
    const auto masked = [&](Instruction* x, const Dims& batch, const Dims& contracting) {
      const Dims paired = Concat(batch, contracting);
      const Dims mapping = Pick(paired, Iota(std::ssize(outer_)));
      const int64_t along = paired[form_.outer_dims.size()];
      return Select(IsOutside(b, own, x->dims(), mapping, along), 0, {b, x}).value();
    };
    Instruction* sum = Dot(b, masked(lhs, dims_.lhs_batch, dims_.lhs_contracting),
                           masked(rhs, dims_.rhs_batch, dims_.rhs_contracting), dims_);
    Instructions starts(result->shape.rank(), b.Index(0));
    starts[0] = group;
    return b.DynamicUpdateSlice(result, b.Reshape(sum, Concat(Dims{1}, sum->dims())), starts);
  }

  const Instruction& op_;
  const RaggedDotForm form_;
  const DotDims dims_;
  const Attributes& precision_;
  const int64_t ragged_;
  const Dims outer_;  // The dimensions of the lhs that the groups' sizes have too.
};

}  // namespace

Instruction* ExpandRaggedDot(Builder& b, const Instruction& op, DotDims dims,
                             const Attributes& precision) {
  return RaggedDot(op, std::move(dims), precision).Expand(b);
}

}  // namespace hlod::passes
