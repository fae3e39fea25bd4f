// Reads each call's JSON configuration, and builds what it describes.
#include "compiler/rewrite/xla_library_calls.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

#include "compiler/hlo/verifier.h"
#include "compiler/rewrite/backend_config.h"
#include "compiler/rewrite/cudnn_attention.h"

namespace hlod {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kGemm = "__cublas$gemm";
constexpr std::string_view kMatmul = "__cublas$lt$matmul";
constexpr std::string_view kForward = "__cudnn$convForward";
constexpr std::string_view kFusedForward = "__cudnn$convBiasActivationForward";
constexpr std::string_view kBackwardInput = "__cudnn$convBackwardInput";
constexpr std::string_view kBackwardFilter = "__cudnn$convBackwardFilter";
constexpr std::string_view kAttentionPrefix = "__cudnn$fmha";
constexpr std::string_view kScaledProduct = "__op$block_scaled_dot";

const Shape& MainResult(const Instruction& call) {
  return call.shape.elements.empty() ? call.shape : call.shape.elements[0];
}

// Both libraries scale and activate in at least f32, and integer products in s32 or f32.
Type ArithmeticType(Type type) { return BitWidth(type) < 32 ? Type::kF32 : type; }

StatusOr<Instruction*> AddChecked(Builder& b, Opcode opcode, const Shape& result,
                                  Instructions operands, Attributes attributes) {
  Instruction* added = b.Add(opcode, Shape::Array(ArithmeticType(result.type), result.dims),
                             std::move(operands), std::move(attributes));
  ASSIGN_OR_RETURN(const Shape inferred, InferShape(*added));
  if (inferred.dims == result.dims) return added;
  return InvalidArgument("the call gives {}, but its result is declared as {}", ToString(inferred),
                         ToString(result));
}

// sum + scale * operand, where the operand's dimensions are `mapping` of those of the sum.
StatusOr<Instruction*> AddOperand(Builder& b, Instruction* sum, const Instruction& call,
                                  size_t operand, double scale, const Dims& mapping) {
  const Dims dims = Pick(sum->dims(), mapping);
  if (operand >= call.operands.size() || call.operands[operand]->dims() != dims) {
    return InvalidArgument("operand {} must be an array of [{}]", operand, Join(dims));
  }
  Instruction* term =
      b.Broadcast(b.Convert(call.operands[operand], sum->type()), sum->dims(), mapping);
  return b.Add(sum, scale == 1 ? term : b.Mul(term, b.Like(term, scale)));
}

// `name` is spelt as for a product, or as for a convolution.
StatusOr<Instruction*> Activate(Builder& b, Instruction* x, std::string_view name, double slope) {
  if (name.empty() || name == "DEFAULT" || name == "kNone") return x;
  if (!IsFloat(x->type())) return InvalidArgument("`{}` needs a floating-point result", name);
  const auto number = [&](double value) { return b.Like(x, value); };
  if (name == "RELU" || name == "kRelu") return b.Max(x, number(0));
  if (name == "SILU") return b.Mul(x, b.Unary(Opcode::kLogistic, x));
  if (name == "kRelu6") return b.Clamp(number(0), x, number(6));
  if (name == "kSigmoid") return b.Unary(Opcode::kLogistic, x);
  if (name == "kTanh") return b.Unary(Opcode::kTanh, x);
  if (name == "kElu") return b.Select(b.Gt(x, number(0)), x, b.Unary(Opcode::kExpm1, x));
  if (name == "kLeakyRelu") return b.Select(b.Gt(x, number(0)), x, b.Mul(x, number(slope)));
  if (name != "GELU") return Unimplemented("the activation `{}` is not supported", name);
  Instruction* cubic = b.Add(x, b.Mul(number(0.044715), b.Mul(x, b.Mul(x, x))));
  Instruction* tanh = b.Unary(Opcode::kTanh, b.Mul(number(std::sqrt(2 / std::numbers::pi)), cubic));
  return b.Mul(b.Mul(x, number(0.5)), b.Add(number(1), tanh));
}

Attributes DotAttributes(const BackendConfig& config) {
  const BackendConfig dims = config.Field("dot_dimension_numbers");
  Attributes attributes;
  attributes.SetList(Attr::kLhsBatchDims, dims.Integers("lhs_batch_dimensions"))
      .SetList(Attr::kRhsBatchDims, dims.Integers("rhs_batch_dimensions"))
      .SetList(Attr::kLhsContractingDims, dims.Integers("lhs_contracting_dimensions"))
      .SetList(Attr::kRhsContractingDims, dims.Integers("rhs_contracting_dimensions"));
  const BackendConfig precision = config.Field("precision_config");
  const std::string algorithm = precision.Text("algorithm");
  if (std::ranges::count(precision.Texts("operand_precision"), "HIGHEST") > 0 ||
      !(algorithm.empty() || algorithm == "ALG_UNSET" || algorithm == "ALG_DOT_TF32_TF32_F32")) {
    attributes.SetList(Attr::kOperandPrecision, {2, 2});
  }
  return attributes;
}

StatusOr<Instruction*> ScaleByAlpha(Builder& b, Instruction* x, const BackendConfig& config) {
  const double real = config.Number("alpha_real", 0);
  const double imaginary = config.Number("alpha_imag", 0);
  if (imaginary == 0) return real == 1 ? x : b.Mul(x, b.Like(x, real));
  if (!IsComplex(x->type())) return InvalidArgument("`alpha_imag` needs a complex result");
  const Type part = RealPart(x->type());
  Instruction* alpha = b.Binary(Opcode::kComplex, b.Scalar(part, real), b.Scalar(part, imaginary));
  return b.Mul(x, b.Broadcast(alpha, x->dims()));
}

// The operands are lhs, rhs, a matrix if beta is not 0, and a bias if the epilogue names one. Gives
// the result, and the value before the activation if the epilogue ends in _AUX.
StatusOr<Instructions> BuildProduct(Builder& b, const Instruction& call,
                                    const BackendConfig& config) {
  const Shape& result = MainResult(call);
  ASSIGN_OR_RETURN(Instruction * x,
                   AddChecked(b, Opcode::kDot, result, {call.operands[0], call.operands[1]},
                              DotAttributes(config)));
  ASSIGN_OR_RETURN(x, ScaleByAlpha(b, x, config));
  size_t next = 2;
  if (const double beta = config.Number("beta", 0); beta != 0) {
    ASSIGN_OR_RETURN(x, AddOperand(b, x, call, next++, beta, Iota(result.rank())));
  }
  std::string epilogue = config.Text("epilogue");
  if (epilogue.starts_with("BIAS") && result.rank() > 0) {
    ASSIGN_OR_RETURN(x, AddOperand(b, x, call, next, 1, {result.minor_to_major()[0]}));
    epilogue.erase(0, std::string_view("BIAS_").size());
  }
  const bool gives_input = epilogue.ends_with("_AUX");
  if (gives_input) epilogue.resize(epilogue.rfind('_'));
  ASSIGN_OR_RETURN(Instruction* const activated, Activate(b, x, epilogue, 0));
  return gives_input ? Instructions{activated, x} : Instructions{activated};
}

// Whichever array a call computes, its window and labels are those of the forward convolution.
Attributes ForwardAttributes(const Instruction& call) {
  Attributes attributes = call.attributes;
  for (const Attr count : {Attr::kFeatureGroupCount, Attr::kBatchGroupCount}) {
    attributes.Set(count, std::max<int64_t>(call.integer(count), 1));
  }
  return attributes.SetBytes(Attr::kCustomCallTarget, "")
      .SetBytes(Attr::kBackendConfig, "")
      .SetShapes(Attr::kOperandLayouts, {});
}

// The operands are the input, the filter, and for the fused call a bias and perhaps a side input.
StatusOr<Instruction*> BuildForward(Builder& b, const Instruction& call,
                                    const BackendConfig& config) {
  const Shape& result = MainResult(call);
  ASSIGN_OR_RETURN(Instruction * x,
                   AddChecked(b, Opcode::kConvolution, result, {call.operands[0], call.operands[1]},
                              ForwardAttributes(call)));
  if (const double scale = config.Number("conv_result_scale", 1); scale != 1) {
    x = b.Mul(x, b.Like(x, scale));
  }
  if (call.operands.size() > 2) {
    ASSIGN_OR_RETURN(x, AddOperand(b, x, call, 2, 1, {call.list(Attr::kOutputDims)[1]}));
  }
  if (call.operands.size() > 3) {
    ASSIGN_OR_RETURN(
        x, AddOperand(b, x, call, 3, config.Number("side_input_scale", 0), Iota(result.rank())));
  }
  ASSIGN_OR_RETURN(
      x, Activate(b, x, config.Text("activation_mode"), config.Number("leakyrelu_alpha", 0)));
  // cuDNN rounds to an integer result, where `convert` truncates.
  return IsInteger(result.type) && IsFloat(x->type()) ? b.Unary(Opcode::kRoundNearestEven, x) : x;
}

// Builds the forward convolution, which nothing uses, to have the call's attributes checked.
Status CheckGradient(Builder& b, const Instruction& call, const Shape& input, const Shape& filter,
                     const Shape& output) {
  if (call.integer(Attr::kBatchGroupCount) > 1) {
    return Unimplemented("the gradient of a convolution with batch groups is not supported");
  }
  const Instructions operands = {b.Full(input.type, input.dims, 0),
                                 b.Full(filter.type, filter.dims, 0)};
  return AddChecked(b, Opcode::kConvolution, output, operands, ForwardAttributes(call)).status();
}

Dims Spatial(const Dims& labels) { return {labels.begin() + 2, labels.end()}; }

Dims WithRolesSwapped(Dims labels) {
  std::swap(labels[0], labels[1]);
  return labels;
}

int64_t Dilated(int64_t size, int64_t dilation) { return (size - 1) * dilation + 1; }

// Convolves the output's gradient with the flipped filter, with strides and dilations trading
// places.
StatusOr<Instruction*> BuildInputGradient(Builder& b, const Instruction& call) {
  const Shape& input = MainResult(call);
  Instruction* gradient = call.operands[0];
  RETURN_IF_ERROR(CheckGradient(b, call, input, call.operands[1]->shape, gradient->shape));
  Attributes attributes = ForwardAttributes(call);

  // [group and output feature, input feature, ...] becomes [group and input feature, output...].
  Instruction* filter = b.Transpose(call.operands[1], call.list(Attr::kKernelDims));
  const Dims size = Spatial(filter->dims());
  const int64_t groups = attributes.integer(Attr::kFeatureGroupCount);
  const int64_t outputs = filter->dims()[0] / groups;
  const int64_t inputs = filter->dims()[1];
  filter = b.Transpose(b.Reshape(filter, {groups, outputs, inputs, Product(size)}), {0, 2, 1, 3});
  filter = b.Reshape(filter, Concat(Dims{groups * inputs, outputs}, size));

  const Dims input_size = Pick(input.dims, Spatial(call.list(Attr::kInputDims)));
  const Dims output_size = Pick(gradient->dims(), Spatial(call.list(Attr::kOutputDims)));
  Dims low = call.list(Attr::kPadLow);
  Dims high = low;
  Dims reversal = call.list(Attr::kWindowReversal);
  reversal.resize(size.size());
  for (size_t d = 0; d < size.size(); ++d) {
    high[d] = Dilated(input_size[d], call.list(Attr::kBaseDilation)[d]) + low[d] -
              Dilated(output_size[d], call.list(Attr::kWindowStride)[d]);
    low[d] = Dilated(size[d], call.list(Attr::kWindowDilation)[d]) - 1 - low[d];
    reversal[d] = reversal[d] == 0;
  }
  attributes.SetList(Attr::kInputDims, call.list(Attr::kOutputDims))
      .SetList(Attr::kKernelDims, Iota(input.rank()))
      .SetList(Attr::kOutputDims, call.list(Attr::kInputDims))
      .SetList(Attr::kWindowStride, call.list(Attr::kBaseDilation))
      .SetList(Attr::kBaseDilation, call.list(Attr::kWindowStride))
      .SetList(Attr::kPadLow, std::move(low))
      .SetList(Attr::kPadHigh, std::move(high))
      .SetList(Attr::kWindowReversal, std::move(reversal));
  return AddChecked(b, Opcode::kConvolution, input, {gradient, filter}, std::move(attributes));
}

// Convolves the input with the output's gradient, summing over the batch in place of the features.
StatusOr<Instruction*> BuildFilterGradient(Builder& b, const Instruction& call) {
  const Shape& filter = MainResult(call);
  Instruction* input = call.operands[0];
  Instruction* gradient = call.operands[1];
  RETURN_IF_ERROR(CheckGradient(b, call, input->shape, filter, gradient->shape));
  Attributes attributes = ForwardAttributes(call);

  const Dims input_size = Pick(input->dims(), Spatial(call.list(Attr::kInputDims)));
  const Dims output_size = Pick(gradient->dims(), Spatial(call.list(Attr::kOutputDims)));
  const Dims& reversal = call.list(Attr::kWindowReversal);
  Dims high(input_size.size());
  Dims reversed;
  for (size_t d = 0; d < high.size(); ++d) {
    high[d] = Dilated(call.list(Attr::kWindowSize)[d], call.list(Attr::kWindowDilation)[d]) - 1 +
              Dilated(output_size[d], call.list(Attr::kWindowStride)[d]) -
              Dilated(input_size[d], call.list(Attr::kBaseDilation)[d]) -
              call.list(Attr::kPadLow)[d];
    if (!reversal.empty() && reversal[d] != 0)
      reversed.push_back(call.list(Attr::kKernelDims)[d + 2]);
  }
  attributes.SetList(Attr::kInputDims, WithRolesSwapped(call.list(Attr::kInputDims)))
      .SetList(Attr::kKernelDims, WithRolesSwapped(call.list(Attr::kOutputDims)))
      .SetList(Attr::kOutputDims, WithRolesSwapped(call.list(Attr::kKernelDims)))
      .SetList(Attr::kWindowSize, output_size)
      .SetList(Attr::kWindowStride, call.list(Attr::kWindowDilation))
      .SetList(Attr::kWindowDilation, call.list(Attr::kWindowStride))
      .SetList(Attr::kPadHigh, std::move(high))
      .SetList(Attr::kWindowReversal, {})
      .Set(Attr::kBatchGroupCount, attributes.integer(Attr::kFeatureGroupCount))
      .Set(Attr::kFeatureGroupCount, 1);
  ASSIGN_OR_RETURN(Instruction* const sum, AddChecked(b, Opcode::kConvolution, filter,
                                                      {input, gradient}, std::move(attributes)));
  return b.Reverse(sum, std::move(reversed));
}

// [batch, rows, terms] times [batch, columns, terms], with a scale for each block of terms.
StatusOr<Instruction*> BuildScaledProduct(Builder& b, const Instruction& call) {
  const int64_t rank = call.operands[0]->shape.rank();
  if (call.operands.size() != 4 || rank < 2) {
    return InvalidArgument("a scaled product takes two matrices and their scales");
  }
  return AddChecked(b, Opcode::kScaledDot, MainResult(call), call.operands,
                    Attributes()
                        .SetList(Attr::kLhsBatchDims, Iota(rank - 2))
                        .SetList(Attr::kRhsBatchDims, Iota(rank - 2))
                        .SetList(Attr::kLhsContractingDims, {rank - 1})
                        .SetList(Attr::kRhsContractingDims, {rank - 1}));
}

StatusOr<Instructions> BuildValues(Builder& b, const Instruction& call) {
  const std::string& text = call.attributes.bytes(Attr::kBackendConfig);
  const Json json = text.empty() ? Json::object() : Json::parse(text, nullptr, false);
  if (!json.is_object()) return InvalidArgument("`backend_config` is not a JSON object");
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  if (target == kGemm || target == kMatmul) {
    return BuildProduct(b, call, BackendConfig(json).Unwrapped("gemm_backend_config"));
  }
  if (target.starts_with(kAttentionPrefix)) {
    return BuildCudnnAttention(b, call, BackendConfig(json).Unwrapped("cudnn_fmha_backend_config"));
  }
  Instructions values(1);
  if (target == kScaledProduct) {
    ASSIGN_OR_RETURN(values[0], BuildScaledProduct(b, call));
  } else if (target == kBackwardInput) {
    ASSIGN_OR_RETURN(values[0], BuildInputGradient(b, call));
  } else if (target == kBackwardFilter) {
    ASSIGN_OR_RETURN(values[0], BuildFilterGradient(b, call));
  } else {
    ASSIGN_OR_RETURN(
        values[0],
        BuildForward(b, call, BackendConfig(json).Unwrapped("cudnn_conv_backend_config")));
  }
  return values;
}

}  // namespace

bool IsXlaLibraryCall(const Instruction& call) {
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  return target == kGemm || target == kMatmul || target == kForward || target == kFusedForward ||
         target == kBackwardInput || target == kBackwardFilter || target == kScaledProduct ||
         target.starts_with(kAttentionPrefix);
}

StatusOr<Instruction*> BuildXlaLibraryCall(Builder& b, const Instruction& call) {
  const auto is_array = [](const Instruction* x) { return x->shape.is_array(); };
  const std::vector<Shape> results =
      call.shape.is_tuple() ? call.shape.elements : std::vector{call.shape};
  if (call.operands.size() < 2 || !std::ranges::all_of(call.operands, is_array) ||
      results.empty() || !std::ranges::all_of(results, &Shape::is_array)) {
    return InvalidArgument("`{}` takes two arrays or more, and gives one or more",
                           call.attributes.bytes(Attr::kCustomCallTarget));
  }
  ASSIGN_OR_RETURN(Instructions values, BuildValues(b, call));
  values.resize(results.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Shape& result = results[i];
    values[i] = values[i] ? b.Convert(values[i], result.type) : b.Full(result.type, result.dims, 0);
  }
  return call.shape.is_tuple() ? b.Tuple(std::move(values)) : values[0];
}

}  // namespace hlod
