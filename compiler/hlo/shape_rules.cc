// The checks that several families of shape rules share.
#include "compiler/hlo/shape_rules.h"

#include <algorithm>
#include <string>

#include "support/ranges.h"

namespace hlod {

std::vector<Shape> OperandShapes(const Instruction& op) {
  return Mapped(op.operands, &Instruction::shape);
}

Shape OneOrTuple(std::vector<Shape> shapes) {
  return shapes.size() == 1 ? std::move(shapes[0]) : Shape::Tuple(std::move(shapes));
}

Shape WithType(const Shape& model, Type type) {
  return {.type = type, .dims = model.dims, .dynamic_dims = model.dynamic_dims};
}

Status CheckKind(const Instruction& op, Type type, int kinds) {
  if ((kinds >> static_cast<int>(Info(type).kind) & 1) != 0) return OkStatus();
  std::vector<std::string_view> names;
  if ((kinds & kPreds) != 0) names.emplace_back("pred");
  if ((kinds & kIntegers) != 0) {
    names.emplace_back((kinds & kIntegers) == kIntegers ? "integer" : "signed integer");
  }
  if ((kinds & kFloats) != 0) names.emplace_back("floating-point");
  if ((kinds & kComplexes) != 0) names.emplace_back("complex");
  std::string list(names[0]);
  for (size_t i = 1; i < names.size(); ++i) {
    list += fmt::format("{} {}", i + 1 == names.size() ? " or" : ",", names[i]);
  }
  return InvalidArgument("`{}` takes {} elements, not {}", Name(op.opcode), list, Name(type));
}

Status CheckDeclaredArray(const Instruction& op) {
  REQUIRE(op.shape.is_array(), "`{}` needs an array shape for its result, not {}", Name(op.opcode),
          ToString(op.shape));
  return OkStatus();
}

Status CheckShape(std::string_view what, const Shape& actual, const Shape& expected) {
  REQUIRE(Compatible(actual, expected), "{} must be {}, not {}", what, ToString(expected),
          ToString(actual));
  return OkStatus();
}

Status CheckExtents(std::string_view what, const Dims& list, int64_t rank, int64_t least) {
  REQUIRE(std::ssize(list) == rank, "{} has {} entries for {} dimensions", what, list.size(), rank);
  for (const int64_t value : list) {
    REQUIRE(value >= -kMaxExtent && value <= kMaxExtent, "{} {} is too large", what, value);
    REQUIRE(value >= least, "{} must be at least {}, not {}", what, least, value);
  }
  return OkStatus();
}

Status CheckDimensions(std::string_view what, const Dims& list, int64_t rank) {
  std::vector<bool> seen(rank);
  for (const int64_t d : list) {
    REQUIRE(d >= 0 && d < rank, "dimension {} in {} is out of range for rank {}", d, what, rank);
    REQUIRE(!seen[d], "dimension {} appears twice in {}", d, what);
    seen[d] = true;
  }
  return OkStatus();
}

StatusOr<int64_t> OneDimension(const Instruction& op, int64_t rank) {
  const Dims& dimensions = op.list(Attr::kDimensions);
  REQUIRE(dimensions.size() == 1, "`{}` works along one dimension, not {{{}}}", Name(op.opcode),
          Join(dimensions));
  RETURN_IF_ERROR(CheckDimensions("`dimensions`", dimensions, rank));
  return dimensions[0];
}

Status CheckSameDims(const Instruction& op, size_t count) {
  for (size_t i = 1; i < count; ++i) {
    REQUIRE(op.operands[i]->dims() == op.operands[0]->dims(),
            "operands of `{}` differ in dimensions: {} and {}", Name(op.opcode),
            ToString(OperandShape(op, 0)), ToString(OperandShape(op, i)));
  }
  return OkStatus();
}

Status CheckParameters(const Computation& callee, std::span<const Shape> expected) {
  REQUIRE(callee.parameters.size() == expected.size(), "`{}` must take {} parameters, not {}",
          callee.name, expected.size(), callee.parameters.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(callee.parameters[i] != nullptr, "`{}` has no parameter {}", callee.name, i);
    const Shape& actual = callee.parameters[i]->shape;
    REQUIRE(Compatible(actual, expected[i]), "parameter {} of `{}` must be {}, not {}", i,
            callee.name, ToString(expected[i]), ToString(actual));
  }
  return OkStatus();
}

Status CheckSignature(const Computation& callee, std::span<const Shape> parameters,
                      const Shape& result) {
  RETURN_IF_ERROR(CheckParameters(callee, parameters));
  REQUIRE(Compatible(callee.root->shape, result), "`{}` must return {}, not {}", callee.name,
          ToString(result), ToString(callee.root->shape));
  return OkStatus();
}

Status CheckReducer(const Computation& callee, std::span<Instruction* const> arrays) {
  std::vector<Shape> scalars;
  for (const Instruction* array : arrays) scalars.push_back(Shape::Scalar(array->type()));
  std::vector<Shape> parameters = scalars;
  parameters.insert(parameters.end(), scalars.begin(), scalars.end());
  return CheckSignature(callee, parameters, OneOrTuple(scalars));
}

StatusOr<Dims> WindowPositions(const Instruction& op, const Dims& dims) {
  const int64_t rank = std::ssize(dims);
  const Dims& size = op.list(Attr::kWindowSize);
  const Dims& stride = op.list(Attr::kWindowStride);
  const Dims& low = op.list(Attr::kPadLow);
  const Dims& high = op.list(Attr::kPadHigh);
  const Dims& base_dilation = op.list(Attr::kBaseDilation);
  const Dims& window_dilation = op.list(Attr::kWindowDilation);
  RETURN_IF_ERROR(CheckExtents("the window's size", size, rank, 1));
  RETURN_IF_ERROR(CheckExtents("the window's stride", stride, rank, 1));
  RETURN_IF_ERROR(CheckExtents("the window's padding", low, rank, -kMaxExtent));
  RETURN_IF_ERROR(CheckExtents("the window's padding", high, rank, -kMaxExtent));
  RETURN_IF_ERROR(CheckExtents("lhs_dilate", base_dilation, rank, 1));
  RETURN_IF_ERROR(CheckExtents("rhs_dilate", window_dilation, rank, 1));
  if (const Dims& reversal = op.list(Attr::kWindowReversal); !reversal.empty()) {
    RETURN_IF_ERROR(CheckExtents("rhs_reversal", reversal, rank, 0));
  }
  Dims positions(rank);
  int64_t window_elements = 1;
  for (int64_t d = 0; d < rank; ++d) {
    REQUIRE(dims[d] <= kMaxExtent / base_dilation[d] &&
                size[d] <= kMaxExtent / std::max(window_dilation[d], window_elements),
            "the window or its dilated input is too large in dimension {}", d);
    window_elements *= size[d];
    const int64_t input =
        (dims[d] == 0 ? 0 : (dims[d] - 1) * base_dilation[d] + 1) + low[d] + high[d];
    const int64_t window = (size[d] - 1) * window_dilation[d] + 1;
    positions[d] = input < window ? 0 : (input - window) / stride[d] + 1;
  }
  return positions;
}

}  // namespace hlod
