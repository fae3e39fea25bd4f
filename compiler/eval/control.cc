// Operations that run whole computations.
#include <utility>

#include "compiler/eval/elements/strided.h"
#include "compiler/eval/interpreter.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

// A braced list would copy the value, and so share its bytes.
std::vector<Literal> OneArgument(Literal value) {
  std::vector<Literal> arguments;
  arguments.push_back(std::move(value));
  return arguments;
}

// The part of an array that has one position in `dimension`, with that dimension removed.
View Layer(const Dims& dims, int64_t dimension, int64_t position) {
  View view = View::RowMajor(dims);
  view.offset = position * view.strides[dimension];
  view.strides.erase(view.strides.begin() + dimension);
  return view;
}

}  // namespace

StatusOr<Literal> EvalAsyncStart(Operation& op) {
  Literal operands = Literal::Tuple(op.operands);
  ASSIGN_OR_RETURN(Literal result,
                   op.interpreter.Run(*op.instruction.called[0], std::move(op.operands)));
  return op.InFlight({std::move(operands), std::move(result)});
}

StatusOr<Literal> EvalConditional(Operation& op) {
  const int64_t last = std::ssize(op.instruction.called) - 1;
  int64_t branch = op.operands[0].IntegerAt(0);
  if (op.operands[0].type() == Type::kPred) branch = 1 - branch;
  if (branch < 0 || branch > last) branch = last;
  std::vector<Literal> arguments = OneArgument(std::move(op.operands[branch + 1]));
  op.operands.clear();
  return op.interpreter.Run(*op.instruction.called[branch], std::move(arguments));
}

StatusOr<Literal> EvalWhile(Operation& op) {
  const Computation& condition = *op.instruction.called[0];
  const Computation& body = *op.instruction.called[1];
  Literal state = std::move(op.operands[0]);
  while (true) {
    ASSIGN_OR_RETURN(const Literal again, op.interpreter.Run(condition, OneArgument(state)));
    if (again.IntegerAt(0) == 0) return state;
    ASSIGN_OR_RETURN(state, op.interpreter.Run(body, OneArgument(std::move(state))));
  }
}

// scan(inputs..., carries...) gives (outputs..., carries...), and so does its body for one layer.
StatusOr<Literal> EvalScan(Operation& op) {
  const Computation& body = *op.instruction.called[0];
  const Shape& shape = op.instruction.shape;
  const int64_t dimension = op.list(Attr::kDimensions)[0];
  const int64_t carry_count = op.integer(Attr::kNumCarries);
  const std::span inputs = std::span(op.operands).first(op.operands.size() - carry_count);
  const int64_t output_count = (shape.is_tuple() ? std::ssize(shape.elements) : 1) - carry_count;

  std::vector<Literal> carries(op.operands.end() - carry_count, op.operands.end());
  std::vector<Literal> results;
  results.reserve(output_count + carry_count);
  for (int64_t i = 0; i < output_count; ++i) {
    results.push_back(Literal::Zeros(shape.is_tuple() ? shape.elements[i] : shape));
  }
  const int64_t length = inputs[0].dims()[dimension];
  for (int64_t step = 0; step < length; ++step) {
    const int64_t position = op.flag(Attr::kIsReverse) ? length - 1 - step : step;
    std::vector<Literal> arguments;
    for (const Literal& input : inputs) {
      arguments.push_back(Extract(input, Layer(input.dims(), dimension, position),
                                  body.parameters[arguments.size()]->dims()));
    }
    std::ranges::move(carries, std::back_inserter(arguments));
    ASSIGN_OR_RETURN(Literal result, op.interpreter.Run(body, std::move(arguments)));
    std::vector<Literal> parts = result.shape().is_tuple() ? std::move(result).TakeElements()
                                                           : OneArgument(std::move(result));
    for (int64_t i = 0; i < output_count; ++i) {
      Insert(parts[i], results[i], Layer(results[i].dims(), dimension, position));
    }
    std::move(parts.begin() + output_count, parts.end(), carries.begin());
  }
  std::ranges::move(carries, std::back_inserter(results));
  return op.Results(std::move(results));
}

}  // namespace hlod::eval
