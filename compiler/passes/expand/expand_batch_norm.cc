// Writes the three batch-norm operations as reductions and elementwise arithmetic, in f32 or wider.
// The variance is the mean of the squared deviations, which does not cancel as a difference would.
#include "compiler/hlo/formula.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

class BatchNorm {
 public:
  BatchNorm(Builder& b, const Instruction& op)
      : b_(b), op_(op), x_(Operand(0)), feature_(op.integer(Attr::kFeatureIndex)) {}

  // The operands are x, scale, offset, mean and variance.
  Instruction* Inference() const { return Narrow(Normalize(x_ - Spread(Operand(3)), Operand(4))); }

  // The operands are x, scale and offset.
  Instruction* Training() const {
    const Formula mean = Sum(x_) / Count();
    const Formula deviation = x_ - Spread(mean);
    const Formula variance = Sum(deviation * deviation) / Count();
    return b_.Tuple({Narrow(Normalize(deviation, variance)), Narrow(mean), Narrow(variance)});
  }

  // The operands are x, scale, mean, variance and the result's gradient.
  Instruction* Gradient() const {
    const Formula gradient = Operand(4);
    const Formula inverse = InverseDeviation(Operand(3));
    const Formula normalized = (x_ - Spread(Operand(2))) * Spread(inverse);
    const Formula of_scale = Sum(gradient * normalized);
    const Formula of_offset = Sum(gradient);
    const Formula centred =
        gradient - Spread(of_offset / Count()) - normalized * Spread(of_scale / Count());
    return b_.Tuple(
        {Narrow(centred * Spread(Operand(1) * inverse)), Narrow(of_scale), Narrow(of_offset)});
  }

 private:
  Formula Operand(size_t i) const {
    return Formula(b_, op_.operands[i]).As(WorkingType(op_.operands[i]->type()));
  }
  Instruction* Narrow(Formula x) const { return x.As(op_.operands[0]->type()).value(); }
  Dims BatchDims() const { return OtherDims(std::ssize(x_.dims()), Dims{feature_}); }
  double Count() const { return static_cast<double>(Product(Pick(x_.dims(), BatchDims()))); }
  Formula Sum(Formula x) const { return {b_, b_.Sum(x.value(), BatchDims())}; }
  Formula Spread(Formula features) const {
    return {b_, b_.Broadcast(features.value(), x_.dims(), {feature_})};
  }

  Formula InverseDeviation(Formula variance) const {
    return (variance + DecodeFloat(Type::kF32, op_.integer(Attr::kEpsilon))).Apply(Opcode::kRsqrt);
  }

  Formula Normalize(Formula deviation, Formula variance) const {
    return deviation * Spread(Operand(1) * InverseDeviation(variance)) + Spread(Operand(2));
  }

  Builder& b_;
  const Instruction& op_;
  Formula x_;
  int64_t feature_;
};

}  // namespace

Status ExpandBatchNorms(Module& module) {
  using enum Opcode;
  return Rewrite(module, {kBatchNormGrad, kBatchNormInference, kBatchNormTraining},
                 [](Instruction& op, Builder& b) {
                   const BatchNorm norm(b, op);
                   if (op.opcode == kBatchNormGrad) return norm.Gradient();
                   return op.opcode == kBatchNormTraining ? norm.Training() : norm.Inference();
                 });
}

}  // namespace hlod::passes
