// Rules for constants, data movement and products.
#include <algorithm>
#include <numeric>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/attribute_table.h"
#include "compiler/formats/stablehlo/tokens.h"
#include "compiler/formats/stablehlo/translation.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

constexpr std::string_view kPrecisions[] = {"DEFAULT", "HIGH", "HIGHEST"};

void SetPrecision(Translation& op) {
  constexpr std::string_view kKey = "precision_config";
  Dims precisions;
  for (AttributeValues& item : op.given.Items(kKey)) {
    precisions.push_back(item.Enum(kKey, kPrecisions));
  }
  op.attributes.SetList(Attr::kOperandPrecision, std::move(precisions));
}

// StableHLO describes an algorithm, where HLO names one.
Status SetAlgorithm(Translation& op) {
  using enum DotAlgorithm;
  constexpr struct {
    std::string_view operands;
    std::string_view accumulator;
    int64_t products;
    DotAlgorithm algorithm;
  } kAlgorithms[] = {
      {"f8", "f32", 1, kF8F32},       {"f16", "f16", 1, kF16F16},
      {"f16", "f32", 1, kF16F32},     {"bf16", "bf16", 1, kBF16BF16},
      {"bf16", "f32", 1, kBF16F32},   {"bf16", "f32", 3, kBF16F32X3},
      {"bf16", "f32", 6, kBF16F32X6}, {"bf16", "f32", 9, kBF16F32X9},
      {"tf32", "f32", 1, kTF32},      {"tf32", "f32", 3, kTF32X3},
      {"f32", "f32", 1, kF32},        {"f64", "f64", 1, kF64},
  };
  AttributeValues& given = op.given;
  if (!given.Find("algorithm")) return OkStatus();
  given.Unpack("algorithm");
  const std::string_view lhs = ReadIdentifier(given.Open("lhs_precision_type"));
  const std::string_view rhs = ReadIdentifier(given.Open("rhs_precision_type"));
  const std::string_view accumulator = ReadIdentifier(given.Open("accumulation_type"));
  const int64_t products = given.Integer("num_primitive_operations");
  const bool is_imprecise = given.Flag("allow_imprecise_accumulation");
  // The number of products says how many parts each operand has.
  given.Find("lhs_component_count");
  given.Find("rhs_component_count");
  for (const auto& row : kAlgorithms) {
    if (lhs.starts_with(row.operands) && rhs.starts_with(row.operands) &&
        accumulator == row.accumulator && products == row.products) {
      const bool is_fast = is_imprecise && row.algorithm == kF8F32;
      op.attributes.Set(Attr::kAlgorithm, is_fast ? kF8F32FastAccumulation : row.algorithm);
      return OkStatus();
    }
  }
  return Unimplemented("HLO has no algorithm that takes {} products of {} and {}, and sums in {}",
                       products, Excerpt(lhs), Excerpt(rhs), Excerpt(accumulator));
}

// "[b, 0, 1, f]" gives the positions of the two letters, and then of 0 and 1.
Dims ReadDimLabels(Scanner& in, std::string_view letters) {
  const Scanner::Position start = in.position();
  Dims roles;
  in.List('[', ']', [&] {
    const size_t letter = letters.find(in.Peek());
    if (letter != std::string_view::npos && in.Accept(letters[letter])) {
      roles.push_back(static_cast<int64_t>(letter));
    } else {
      const int64_t spatial = in.Integer();
      roles.push_back(spatial < 0 || spatial > kMaxExtent ? -1 : spatial + 2);
    }
  });
  if (roles.size() >= 2 && IsPermutation(roles, std::ssize(roles)))
    return InversePermutation(roles);
  in.Check(start, InvalidArgument("expected `{}`, `{}` and the numbers from 0, each once",
                                  letters[0], letters[1]));
  return {};
}

// "#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>", or "<raw input_batch_dimension = 0, ...>"
Status SetConvolutionDims(Translation& op) {
  Scanner& in = op.given.Open("dimension_numbers");
  if (in.Peek() == '#') {
    ReadSigilName(in, '#');
    in.Expect('<');
  }
  if (!in.AcceptWord("raw")) {
    for (const DimLabels& part : kDimLabels) {
      op.attributes.SetList(part.attr, ReadDimLabels(in, part.letters));
      in.Expect(part.attr == Attr::kInputDims ? "x" : part.separator);
    }
    return OkStatus();
  }
  absl::flat_hash_map<std::string_view, Dims> fields;
  do {
    if (in.Peek() == '>') break;
    Dims& values = fields[ReadKey(in)];
    in.Expect('=');
    values = in.Peek() == '[' ? in.Integers('[', ']') : Dims{in.Integer()};
  } while (in.Accept(','));
  const auto set = [&](Attr attr, std::string_view array, std::string_view first,
                       std::string_view second) -> Status {
    const auto take = [&](std::string_view role, std::string_view suffix, Dims fallback) {
      const auto found = fields.find(fmt::format("{}_{}_{}", array, role, suffix));
      return found == fields.end() ? std::move(fallback) : found->second;
    };
    Dims dims = Concat(take(first, "dimension", {0}), take(second, "dimension", {0}),
                       take("spatial", "dimensions", {}));
    REQUIRE(dims.size() >= 2 && IsPermutation(dims, std::ssize(dims)),
            "[{}] are not the dimensions of a convolution's {}", Join(dims), array);
    op.attributes.SetList(attr, std::move(dims));
    return OkStatus();
  };
  RETURN_IF_ERROR(set(Attr::kInputDims, "input", "batch", "feature"));
  RETURN_IF_ERROR(set(Attr::kKernelDims, "kernel", "output_feature", "input_feature"));
  return set(Attr::kOutputDims, "output", "batch", "feature");
}

}  // namespace

StatusOr<Instructions> TranslateConstant(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(0));
  auto [dims, elements] = op.given.Tensor("value");
  if (!elements.shape().is_array()) return InvalidArgument("the constant has no value");
  return Instructions{op.b.Broadcast(op.b.Constant(std::move(elements)), std::move(dims))};
}

StatusOr<Instructions> TranslateConstantLike(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(1));
  Shape& shape = op.types[0];
  TakeSizes(shape, op.operands[0]->shape);
  Instruction* scalar = op.b.Constant(ReadScalar(op.given.Open("value"), shape.type));
  return Instructions{op.b.Broadcast(scalar, shape.dims)};
}

StatusOr<Instructions> TranslateFunction(Translation& op) {
  constexpr std::string_view kModes[] = {"DEFAULT", "HIGHEST", "TOLERANCE"};
  AttributeValues accuracy = op.given.Fields("result_accuracy");
  const std::string_view mode = kModes[accuracy.Find("mode") ? accuracy.Enum("mode", kModes) : 0];
  if (mode == "DEFAULT") return op.Emit();
  RETURN_IF_ERROR(op.ExpectArrays(1));
  op.attributes.Set(Attr::kHighestAccuracy, true);
  ASSIGN_OR_RETURN(Instructions results, op.Emit());
  if (mode == "HIGHEST") return results;
  const auto number = [&](std::string_view key) {
    return accuracy.Find(key) ? ReadScalar(accuracy.Open(key), Type::kF64).DoubleAt(0) : 0;
  };
  RETURN_IF_ERROR(
      SetTolerance(*results[0], {number("atol"), number("rtol"), accuracy.Integer("ulps", 0)}));
  return results;
}

StatusOr<Instructions> TranslateCompare(Translation& op) {
  constexpr std::string_view kTypes[] = {"NOTYPE", "FLOAT",    "TOTALORDER",
                                         "SIGNED", "UNSIGNED", "WEAKORDER"};
  RETURN_IF_ERROR(op.ExpectArrays(2));
  const int64_t type = op.given.Find("compare_type") ? op.given.Enum("compare_type", kTypes) : 0;
  ASSIGN_OR_RETURN(Instructions results, op.Emit());
  if (type != 0) RETURN_IF_ERROR(SetComparisonType(*results[0], kTypes[type]));
  return results;
}

// HLO's broadcast only adds dimensions, so those that grow are dropped first.
StatusOr<Instruction*> BroadcastInDim(Builder& b, Instruction* x, const Shape& shape,
                                      Dims mapping) {
  RETURN_IF_ERROR(CheckSizesAreKnown(shape));
  REQUIRE(std::ssize(mapping) == x->shape.rank(), "`dims` has {} entries for the operand {}",
          mapping.size(), ToString(x->shape));
  RETURN_IF_ERROR(CheckDimensions("`dims`", mapping, shape.rank()));
  Dims kept;
  for (int64_t d = 0; d < x->shape.rank(); ++d) {
    const int64_t size = shape.dims[mapping[d]];
    REQUIRE(x->dims()[d] == size || x->dims()[d] == 1, "dimension {} of {} cannot grow to {}", d,
            ToString(x->shape), size);
    if (x->dims()[d] == size) kept.push_back(d);
  }
  Instruction* squeezed = b.Reshape(x, Pick(x->dims(), kept));
  return b.Broadcast(squeezed, shape.dims, Pick(mapping, kept));
}

StatusOr<Instructions> TranslateBroadcastInDim(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(1));
  ASSIGN_OR_RETURN(
      Instruction* const result,
      BroadcastInDim(op.b, op.operands[0], op.types[0], op.given.Integers("broadcast_dimensions")));
  return Instructions{result};
}

StatusOr<Instructions> TranslateBroadcast(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(1));
  Instruction* x = op.operands[0];
  const Dims sizes = op.given.Integers("broadcast_sizes");
  TakeSizes(op.types[0], Shape::Array(x->type(), Concat(sizes, x->dims())));
  REQUIRE(Concat(sizes, x->dims()) == op.types[0].dims, "{} is not {} after the sizes [{}]",
          ToString(op.types[0]), ToString(x->shape), Join(sizes));
  Dims mapping(x->shape.rank());
  std::iota(mapping.begin(), mapping.end(), std::ssize(sizes));
  return Instructions{op.b.Broadcast(x, op.types[0].dims, std::move(mapping))};
}

// The custom form has "[0:8:2, 1:3]".
StatusOr<Instructions> TranslateSlice(Translation& op) {
  if (!op.given.Find("ranges")) return op.Emit();
  Dims starts;
  Dims limits;
  Dims strides;
  Scanner& in = op.given.Open("ranges");
  in.List('[', ']', [&] {
    starts.push_back(in.Integer());
    in.Expect(':');
    limits.push_back(in.Integer());
    strides.push_back(in.Accept(':') ? in.Integer() : 1);
  });
  op.attributes.SetList(Attr::kSliceStarts, std::move(starts))
      .SetList(Attr::kSliceLimits, std::move(limits))
      .SetList(Attr::kSliceStrides, std::move(strides));
  return op.Emit();
}

StatusOr<Instructions> TranslateDotGeneral(Translation& op) {
  if (op.given.Find("block_scaling_config") || op.given.Find("sparsity_config")) {
    return UnsupportedProduct();
  }
  SetPrecision(op);
  RETURN_IF_ERROR(SetAlgorithm(op));
  return op.Emit();
}

StatusOr<Instructions> TranslateDot(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(2));
  op.attributes.SetList(Attr::kLhsContractingDims, {op.operands[0]->shape.rank() - 1})
      .SetList(Attr::kRhsContractingDims, {0});
  return TranslateDotGeneral(op);
}

Status SetWindow(Translation& op, std::string_view base_dilation,
                 std::string_view window_dilation) {
  const size_t rank = op.attributes.list(Attr::kWindowSize).size();
  const auto set = [&](Attr attr, std::string_view key, int64_t fallback) -> Status {
    Dims values = op.given.Integers(key);
    if (values.empty()) values.assign(rank, fallback);
    REQUIRE(values.size() == rank, "`{}` has {} entries for a window of {} dimensions", key,
            values.size(), rank);
    op.attributes.SetList(attr, std::move(values));
    return OkStatus();
  };
  RETURN_IF_ERROR(set(Attr::kWindowStride, "window_strides", 1));
  RETURN_IF_ERROR(set(Attr::kBaseDilation, base_dilation, 1));
  RETURN_IF_ERROR(set(Attr::kWindowDilation, window_dilation, 1));
  RETURN_IF_ERROR(set(Attr::kWindowReversal, "window_reversal", 0));

  const Dims padding = op.given.Integers("padding");
  return SetPadding(op, padding.empty() ? Dims(2 * rank, 0) : padding);
}

Status SetPadding(Translation& op, const Dims& padding) {
  const size_t rank = op.attributes.list(Attr::kWindowSize).size();
  REQUIRE(padding.size() == 2 * rank, "`padding` has {} numbers for a window of {} dimensions",
          padding.size(), rank);
  Dims ends[2];
  for (size_t i = 0; i < padding.size(); ++i) ends[i % 2].push_back(padding[i]);
  op.attributes.SetList(Attr::kPadLow, ends[0]).SetList(Attr::kPadHigh, ends[1]);
  return OkStatus();
}

StatusOr<Instructions> TranslateConvolution(Translation& op) {
  const bool takes_padding = Mnemonic(op.source.name) == "dynamic_conv";
  RETURN_IF_ERROR(op.ExpectArrays(takes_padding ? 3 : 2));
  RETURN_IF_ERROR(SetConvolutionDims(op));
  const Shape& kernel = op.operands[1]->shape;
  const Dims& labels = op.attributes.list(Attr::kKernelDims);
  REQUIRE(kernel.rank() >= 2 && std::ssize(labels) == kernel.rank(),
          "`dim_numbers` names {} dimensions of the kernel {}", labels.size(), ToString(kernel));
  op.attributes.SetList(Attr::kWindowSize, Pick(kernel.dims, std::span(labels).subspan(2)));
  RETURN_IF_ERROR(SetWindow(op, "lhs_dilation", "rhs_dilation"));
  if (takes_padding) {
    ASSIGN_OR_RETURN(const Dims padding, op.TakeKnown());
    RETURN_IF_ERROR(SetPadding(op, padding));
  }
  SetPrecision(op);
  return op.Emit();
}

StatusOr<Instructions> TranslateBatchNorm(Translation& op) {
  const Literal epsilon = ReadScalar(op.given.Open("epsilon"), Type::kF32);
  op.attributes.Set(Attr::kEpsilon, epsilon.data<uint32_t>()[0]);
  return op.Emit();
}

StatusOr<Instructions> TranslateRng(Translation& op) {
  constexpr std::string_view kDistributions[] = {"UNIFORM", "NORMAL"};
  RETURN_IF_ERROR(op.ExpectArrays(3));
  RETURN_IF_ERROR(op.TakeSizesOf(op.types[0]));
  const bool is_uniform = op.given.Enum("rng_distribution", kDistributions) == 0;
  op.attributes.Set(Attr::kDistribution,
                    is_uniform ? Distribution::kUniform : Distribution::kNormal);
  return op.Emit();
}

}  // namespace hlod::formats::stablehlo
