// Checks a request, binds its inputs, evaluates, and crops dynamic results.
#include "compiler/eval/constant_service.h"

#include <algorithm>
#include <utility>

#include "compiler/eval/budget.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/rewrite/dynamic_sizes.h"
#include "support/diagnostic.h"
#include "support/ranges.h"

namespace hlod::eval {
namespace {

Status CheckRequest(const Module& module, const ConstantRequest& request) {
  if (module.entry == nullptr) return InvalidArgument("the request holds no computation");
  if (!module.has_program_shape) {
    return WithHint(InvalidArgument("the module has no program shape"),
                    "set `host_program_shape` in the HloModuleProto");
  }
  const std::vector<Instruction*>& parameters = module.entry->parameters;
  if (!request.inputs && !parameters.empty()) {
    return ErrorAt(*parameters[0],
                   WithHint(InvalidArgument("a computation with parameters is not a constant"),
                            "bind them with --inputs"));
  }
  const Shape& result = module.result_shape;
  if (request.output_layout &&
      (!result.is_array() || !IsPermutation(*request.output_layout, result.rank()))) {
    return WithHint(InvalidArgument("the output layout {{{}}} does not fit the result, {}",
                                    Join(*request.output_layout), ToString(result)),
                    "a layout lists each dimension of one array once, the fastest first");
  }
  return OkStatus();
}

bool Fits(const Literal& input, const Shape& shape) {
  if (input.type() != shape.type || input.shape().rank() != shape.rank()) return false;
  return std::ranges::all_of(Iota(shape.rank()), [&](int64_t d) {
    return Contains(shape.dynamic_dims, d) ? input.dims()[d] <= shape.dims[d]
                                           : input.dims()[d] == shape.dims[d];
  });
}

Status CheckInputs(const Shape& parameters, const std::vector<Literal>& inputs,
                   const EvalLimits& limits) {
  const std::vector<const Shape*> leaves = Leaves(parameters);
  if (inputs.size() != leaves.size()) {
    return InvalidArgument("the parameters hold {} arrays, but {} were given", leaves.size(),
                           inputs.size());
  }
  double bytes = 0;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!Fits(inputs[i], *leaves[i])) {
      return InvalidArgument("input {} is {}, but the module takes {}", i,
                             ToString(inputs[i].shape()), ToString(*leaves[i]));
    }
    bytes += leaves[i]->byte_size();
  }
  return Budget(limits).Fit(bytes);
}

// A value of `shape` from the next inputs. A dynamic array becomes its padded data and its sizes.
Literal Bind(const Shape& shape, std::vector<Literal>::iterator& next) {
  if (shape.is_tuple()) {
    return Literal::Tuple(
        Mapped(shape.elements, [&](const Shape& one) { return Bind(one, next); }));
  }
  if (!shape.is_array()) return Literal::Zeros(shape);
  Literal input = std::move(*next++);
  if (!shape.is_dynamic()) return input;
  Literal padded = Literal::Zeros(shape);
  Insert(input, padded, View::RowMajor(shape.dims));
  Literal sizes = Literal::Uninitialized(Type::kS32, {shape.rank()});
  std::ranges::copy(input.dims(), sizes.mutable_data<int32_t>().begin());
  return Literal::Tuple({std::move(padded), std::move(sizes)});
}

// The reverse: crops each array that `shape` has as dynamic, and makes `shape` that of the result.
Literal Crop(const Literal& value, Shape& shape) {
  if (!shape.is_dynamic()) return value;
  if (shape.is_tuple()) {
    std::vector<Literal> elements;
    elements.reserve(shape.elements.size());
    for (size_t i = 0; i < shape.elements.size(); ++i) {
      elements.push_back(Crop(value.elements()[i], shape.elements[i]));
    }
    return Literal::Tuple(std::move(elements));
  }
  const Literal& padded = value.elements()[0];
  for (const int64_t d : std::exchange(shape.dynamic_dims, {})) {
    shape.dims[d] = std::clamp<int64_t>(value.elements()[1].IntegerAt(d), 0, shape.dims[d]);
  }
  return Extract(padded, View::RowMajor(padded.dims()), shape.dims);
}

}  // namespace

StatusOr<ConstantResult> ComputeConstant(Module module, ConstantRequest request) {
  RETURN_IF_ERROR(CheckRequest(module, request));
  RETURN_IF_ERROR(InferDynamicResult(module));
  const Shape parameters = Shape::Tuple(module.parameter_shapes);
  Shape shape = module.result_shape;
  RETURN_IF_ERROR(RemoveDynamicDimensions(module));

  std::vector<Literal> inputs = std::move(request.inputs).value_or(std::vector<Literal>());
  RETURN_IF_ERROR(CheckInputs(parameters, inputs, request.limits));
  auto next = inputs.begin();
  ASSIGN_OR_RETURN(const Literal padded,
                   Evaluate(module, Bind(parameters, next).TakeElements(), request.limits));
  Literal value = Crop(padded, shape);
  if (request.output_layout) shape.SetLayout(*request.output_layout);
  return ConstantResult{std::move(value), std::move(shape)};
}

}  // namespace hlod::eval
