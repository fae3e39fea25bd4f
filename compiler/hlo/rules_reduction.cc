// Shape rules of the operations that apply a computation to elements.
#include "compiler/hlo/shape_rules.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// The operands are N arrays and then their N initial values. Returns the arrays.
StatusOr<std::span<Instruction* const>> CheckReduction(const Instruction& op) {
  REQUIRE(op.operands.size() % 2 == 0, "`{}` takes N arrays and N initial values, not {} operands",
          Name(op.opcode), op.operands.size());
  const auto inputs = std::span(op.operands).first(op.operands.size() / 2);
  RETURN_IF_ERROR(CheckSameDims(op, inputs.size()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    RETURN_IF_ERROR(CheckShape("the initial value", OperandShape(op, inputs.size() + i),
                               Shape::Scalar(inputs[i]->type())));
  }
  RETURN_IF_ERROR(CheckReducer(*op.called[0], inputs));
  return inputs;
}

Shape OneForEach(std::span<Instruction* const> inputs, const Dims& dims) {
  std::vector<Shape> results;
  for (const Instruction* input : inputs) results.push_back(Shape::Array(input->type(), dims));
  return OneOrTuple(std::move(results));
}

}  // namespace

StatusOr<Shape> InferMap(const Instruction& op) {
  const Shape& x = OperandShape(op, 0);
  RETURN_IF_ERROR(CheckSameDims(op, op.operands.size()));
  const Dims& dimensions = op.list(Attr::kDimensions);
  REQUIRE(dimensions.empty() || dimensions == Iota(x.rank()),
          "`map` applies to all dimensions in order, not to {{{}}}", Join(dimensions));
  const auto scalars = Mapped(op.operands, [](Instruction* x) { return Shape::Scalar(x->type()); });
  const Computation& callee = *op.called[0];
  RETURN_IF_ERROR(CheckParameters(callee, scalars));
  const Shape& element = callee.root->shape;
  REQUIRE(element.is_array() && element.rank() == 0, "`{}` must return a scalar, not {}",
          callee.name, ToString(element));
  return WithType(x, element.type);
}

StatusOr<Shape> InferReduce(const Instruction& op) {
  ASSIGN_OR_RETURN(const auto inputs, CheckReduction(op));
  const Shape& x = OperandShape(op, 0);
  const Dims& reduced = op.list(Attr::kDimensions);
  RETURN_IF_ERROR(CheckDimensions("`dimensions`", reduced, x.rank()));
  return OneForEach(inputs, Pick(x.dims, OtherDims(x.rank(), reduced)));
}

StatusOr<Shape> InferReduceWindow(const Instruction& op) {
  ASSIGN_OR_RETURN(const auto inputs, CheckReduction(op));
  ASSIGN_OR_RETURN(const Dims positions, WindowPositions(op, inputs[0]->dims()));
  return OneForEach(inputs, positions);
}

StatusOr<Shape> InferSelectAndScatter(const Instruction& op) {
  const Shape& x = OperandShape(op, 0);
  const Shape scalar = Shape::Scalar(x.type);
  ASSIGN_OR_RETURN(const Dims positions, WindowPositions(op, x.dims));
  RETURN_IF_ERROR(CheckShape("the source", OperandShape(op, 1), Shape::Array(x.type, positions)));
  RETURN_IF_ERROR(CheckShape("the initial value", OperandShape(op, 2), scalar));
  const Shape pair[] = {scalar, scalar};
  RETURN_IF_ERROR(CheckSignature(*op.called[0], pair, Shape::Scalar(Type::kPred)));
  RETURN_IF_ERROR(CheckSignature(*op.called[1], pair, scalar));
  return WithType(x, x.type);
}

// The callee takes a slice of each input and then the carries, and returns a slice of each output
// and then the carries.
StatusOr<Shape> InferScan(const Instruction& op) {
  const int64_t carries = op.integer(Attr::kNumCarries);
  REQUIRE(carries >= 0 && carries < std::ssize(op.operands),
          "`num_carries` {} leaves no input among {} operands", carries, op.operands.size());
  const int64_t inputs = std::ssize(op.operands) - carries;
  ASSIGN_OR_RETURN(const int64_t dimension, OneDimension(op, OperandShape(op, 0).rank()));
  const int64_t length = op.operands[0]->dims()[dimension];
  std::vector<Shape> parameters = OperandShapes(op);
  for (Shape& input : std::span(parameters).first(inputs)) {
    REQUIRE(dimension < input.rank() && input.dims[dimension] == length,
            "dimension {} of the input {} must have size {}", dimension, ToString(input), length);
    input = Shape::Array(input.type, Pick(input.dims, OtherDims(input.rank(), Dims{dimension})));
  }
  const Computation& callee = *op.called[0];
  RETURN_IF_ERROR(CheckParameters(callee, parameters));

  Shape result = callee.root->shape;
  const int64_t outputs = std::ssize(result.elements) - carries;
  REQUIRE(result.is_tuple() && outputs >= 0, "`{}` must return outputs and {} carries, not {}",
          callee.name, carries, ToString(result));
  for (Shape& output : std::span(result.elements).first(outputs)) {
    REQUIRE(output.is_array() && dimension <= output.rank(),
            "the output {} cannot be stacked along dimension {}", ToString(output), dimension);
    output = Shape::Array(output.type, output.dims);
    output.dims.insert(output.dims.begin() + dimension, length);
  }
  for (int64_t i = 0; i < carries; ++i) {
    RETURN_IF_ERROR(CheckShape("the carry", result.elements[outputs + i], parameters[inputs + i]));
  }
  return result;
}

StatusOr<Shape> InferSort(const Instruction& op) {
  RETURN_IF_ERROR(CheckSameDims(op, op.operands.size()));
  RETURN_IF_ERROR(OneDimension(op, OperandShape(op, 0).rank()).status());
  std::vector<Shape> pairs;
  for (const Instruction* operand : op.operands) {
    pairs.insert(pairs.end(), 2, Shape::Scalar(operand->type()));
  }
  RETURN_IF_ERROR(CheckSignature(*op.called[0], pairs, Shape::Scalar(Type::kPred)));
  return OneOrTuple(OperandShapes(op));
}

StatusOr<Shape> InferTopK(const Instruction& op) {
  const Shape& x = OperandShape(op, 0);
  RETURN_IF_ERROR(CheckKind(op, x.type, kPreds | kIntegers | kFloats));
  const int64_t k = op.integer(Attr::kK);
  REQUIRE(x.rank() > 0 && k >= 0 && k <= x.dims.back(), "k={} is out of range for {}", k,
          ToString(x));
  REQUIRE(x.dims.back() <= INT32_MAX, "positions in {} do not fit in s32", ToString(x));
  Dims dims = x.dims;
  dims.back() = k;
  return Shape::Tuple({Shape::Array(x.type, dims), Shape::Array(Type::kS32, dims)});
}

StatusOr<Shape> InferWindows(const Instruction& op) {
  const Shape& x = OperandShape(op, 0);
  Instruction unpadded = {.attributes = op.attributes};
  unpadded.attributes.SetList(Attr::kPadLow, Dims(x.rank(), 0))
      .SetList(Attr::kPadHigh, Dims(x.rank(), 0))
      .SetList(Attr::kBaseDilation, Dims(x.rank(), 1));
  ASSIGN_OR_RETURN(const Dims positions, WindowPositions(unpadded, x.dims));
  return Shape::Array(x.type, Concat(positions, op.list(Attr::kWindowSize)));
}

StatusOr<Shape> InferPrefix(const Instruction& op) {
  RETURN_IF_ERROR(CheckSameDims(op, op.operands.size()));
  RETURN_IF_ERROR(OneDimension(op, OperandShape(op, 0).rank()).status());
  RETURN_IF_ERROR(CheckReducer(*op.called[0], op.operands));
  return OneForEach(op.operands, op.operands[0]->dims());
}

}  // namespace hlod
