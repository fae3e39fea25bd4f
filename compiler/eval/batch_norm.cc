// Batch normalisation, in doubles, one feature at a time.
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

double Sum(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// Replaces x by (x - mean) / sqrt(variance + epsilon), and gives the reciprocal of the divisor.
double Normalise(std::span<double> x, double mean, double variance, double epsilon) {
  const double factor = 1 / std::sqrt(variance + epsilon);
  for (double& value : x) value = (value - mean) * factor;
  return factor;
}

// `x` is replaced by the first result. Gives the feature's element of the other two.
std::pair<double, double> Forward(const Operation& op, int64_t feature, double epsilon,
                                  std::span<double> x) {
  double mean = 0;
  double variance = 0;
  if (op.instruction.opcode == Opcode::kBatchNormInference) {
    mean = op.operands[3].DoubleAt(feature);
    variance = op.operands[4].DoubleAt(feature);
  } else {
    mean = Sum(x) / x.size();
    for (const double value : x) variance += (value - mean) * (value - mean);
    variance /= x.size();
  }
  Normalise(x, mean, variance, epsilon);
  const double scale = op.operands[1].DoubleAt(feature);
  const double offset = op.operands[2].DoubleAt(feature);
  for (double& value : x) value = value * scale + offset;
  return {mean, variance};
}

std::pair<double, double> Backward(const Operation& op, int64_t feature, double epsilon,
                                   std::span<double> x, std::span<const double> gradient) {
  const double factor =
      Normalise(x, op.operands[2].DoubleAt(feature), op.operands[3].DoubleAt(feature), epsilon) *
      op.operands[1].DoubleAt(feature);
  const double of_scale = std::inner_product(x.begin(), x.end(), gradient.begin(), 0.0);
  const double of_offset = Sum(gradient);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = factor * (gradient[i] - (of_offset + x[i] * of_scale) / x.size());
  }
  return {of_scale, of_offset};
}

}  // namespace

StatusOr<Literal> EvalBatchNorm(Operation& op) {
  const bool is_gradient = op.instruction.opcode == Opcode::kBatchNormGrad;
  const double epsilon = std::bit_cast<float>(static_cast<uint32_t>(op.integer(Attr::kEpsilon)));
  const Dims order = ToFront(op.operands[0].shape().rank(), op.integer(Attr::kFeatureIndex));
  RETURN_IF_ERROR(op.budget().Fit(16.0 * op.operands[0].element_count()));
  Literal x = Convert(Transpose(op.operands[0], order), Type::kF64);
  const Literal gradient =
      is_gradient ? Convert(Transpose(op.operands[4], order), Type::kF64) : Literal();

  const int64_t features = x.dims()[0];
  const int64_t size = x.element_count() / features;
  Literal second = Literal::Uninitialized(Type::kF64, {features});
  Literal third = Literal::Uninitialized(Type::kF64, {features});
  for (int64_t f = 0; f < features; ++f) {
    const std::span row = x.mutable_data<double>().subspan(f * size, size);
    std::tie(second.mutable_data<double>()[f], third.mutable_data<double>()[f]) =
        is_gradient ? Backward(op, f, epsilon, row, gradient.data<double>().subspan(f * size, size))
                    : Forward(op, f, epsilon, row);
  }
  std::vector<Literal> results = {Transpose(x, InversePermutation(order)), second, third};
  const std::vector<const Shape*> shapes = Leaves(op.instruction.shape);
  for (size_t i = 0; i < shapes.size(); ++i) results[i] = Convert(results[i], shapes[i]->type);
  return op.Results(std::move(results));
}

}  // namespace hlod::eval
