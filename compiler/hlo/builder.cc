// Works out each new instruction's shape, and skips one that would change nothing.
#include "compiler/hlo/builder.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/hlo/verifier.h"
#include "support/ranges.h"

namespace hlod {
namespace {

Attributes WithDimensions(Dims dimensions) {
  Attributes attributes;
  attributes.SetList(Attr::kDimensions, std::move(dimensions));
  return attributes;
}

Instructions Joined(Instructions first, const Instructions& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void Builder::MadeFrom(const Instruction& source) {
  provenance_ = source.provenance;
  origin_ = source.origin;
}

Instruction* Builder::Add(Opcode opcode, Shape shape, Instructions operands, Attributes attributes,
                          std::vector<Computation*> called) {
  return computation_->Add({.opcode = opcode,
                            .shape = std::move(shape),
                            .operands = std::move(operands),
                            .called = std::move(called),
                            .attributes = std::move(attributes),
                            .provenance = provenance_,
                            .origin = origin_});
}

Instruction* Builder::AddInferred(Opcode opcode, Instructions operands, Attributes attributes,
                                  std::vector<Computation*> called) {
  // The first operand supplies what inference leaves open, such as a convolution's type.
  Shape open = operands.empty() ? Shape{} : Shape::Array(operands[0]->type(), operands[0]->dims());
  Instruction* added =
      Add(opcode, std::move(open), std::move(operands), std::move(attributes), std::move(called));
  if (StatusOr<Shape> shape = InferShape(*added); shape.ok()) added->shape = *std::move(shape);
  return added;
}

Instruction* Builder::Parameter(int64_t number, Shape shape) {
  return Add(Opcode::kParameter, std::move(shape), {}, Attributes().Set(Attr::kIndex, number));
}

Instruction* Builder::Constant(Literal value) {
  Instruction* constant = Add(Opcode::kConstant, value.shape(), {});
  constant->literal = std::make_shared<const Literal>(std::move(value));
  return constant;
}

Instruction* Builder::Scalar(Type type, double value) {
  return Constant(Literal::FromDouble(type, value));
}

Instruction* Builder::Integer(Type type, int64_t value) {
  return Constant(Literal::FromInteger(type, value));
}

Instruction* Builder::Full(Type type, Dims dims, double value) {
  return Broadcast(Scalar(type, value), std::move(dims));
}

Instruction* Builder::Like(const Instruction* model, double value) {
  return Full(model->type(), model->dims(), value);
}

Instruction* Builder::IntegerLike(const Instruction* model, int64_t value) {
  return Broadcast(Integer(model->type(), value), model->dims());
}

Instruction* Builder::Iota(Type type, Dims dims, int64_t dimension) {
  return Add(Opcode::kIota, Shape::Array(type, std::move(dims)), {}, WithDimensions({dimension}));
}

Instruction* Builder::Unary(Opcode opcode, Instruction* x) {
  Type type = x->type();
  if (opcode == Opcode::kIsFinite) type = Type::kPred;
  if (opcode == Opcode::kAbs || opcode == Opcode::kReal || opcode == Opcode::kImag) {
    type = RealPart(type);
  }
  return Add(opcode, Shape::Array(type, x->dims()), {x});
}

Instruction* Builder::Binary(Opcode opcode, Instruction* a, Instruction* b) {
  Type type = a->type();
  if (opcode == Opcode::kComplex) type = type == Type::kF64 ? Type::kC128 : Type::kC64;
  return Add(opcode, Shape::Array(type, a->dims()), {a, b});
}

Instruction* Builder::Compare(Direction direction, Instruction* a, Instruction* b,
                              bool total_order) {
  return Add(Opcode::kCompare, Shape::Array(Type::kPred, a->dims()), {a, b},
             Attributes().Set(Attr::kDirection, direction).Set(Attr::kTotalOrder, total_order));
}

Instruction* Builder::Select(Instruction* condition, Instruction* if_true, Instruction* if_false) {
  return Add(Opcode::kSelect, Shape::Array(if_true->type(), if_true->dims()),
             {condition, if_true, if_false});
}

Instruction* Builder::Clamp(Instruction* low, Instruction* x, Instruction* high) {
  return Add(Opcode::kClamp, Shape::Array(x->type(), x->dims()), {low, x, high});
}

Instruction* Builder::Convert(Instruction* x, Type type) {
  if (x->type() == type) return x;
  return Add(Opcode::kConvert, Shape::Array(type, x->dims()), {x});
}

Instruction* Builder::BitcastConvert(Instruction* x, Type type) {
  if (x->type() == type) return x;
  Dims dims = x->dims();
  if (BitWidth(type) < BitWidth(x->type())) dims.push_back(BitWidth(x->type()) / BitWidth(type));
  if (BitWidth(type) > BitWidth(x->type())) dims.pop_back();
  return Add(Opcode::kBitcastConvert, Shape::Array(type, std::move(dims)), {x});
}

Instruction* Builder::Broadcast(Instruction* x, Dims dims, Dims mapping) {
  if (dims == x->dims() && std::ranges::is_sorted(mapping)) return x;
  return Add(Opcode::kBroadcast, Shape::Array(x->type(), std::move(dims)), {x},
             WithDimensions(std::move(mapping)));
}

Instruction* Builder::Reshape(Instruction* x, Dims dims) {
  if (dims == x->dims()) return x;
  return Add(Opcode::kReshape, Shape::Array(x->type(), std::move(dims)), {x});
}

Instruction* Builder::Transpose(Instruction* x, Dims permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  Shape shape = Shape::Array(x->type(), Pick(x->dims(), permutation));
  return Add(Opcode::kTranspose, std::move(shape), {x}, WithDimensions(std::move(permutation)));
}

Instruction* Builder::Slice(Instruction* x, Dims starts, Dims limits, Dims strides) {
  strides.resize(starts.size(), 1);
  Dims dims(starts.size());
  for (size_t d = 0; d < dims.size(); ++d) dims[d] = CeilDiv(limits[d] - starts[d], strides[d]);
  if (dims == x->dims()) return x;
  return Add(Opcode::kSlice, Shape::Array(x->type(), std::move(dims)), {x},
             Attributes()
                 .SetList(Attr::kSliceStarts, std::move(starts))
                 .SetList(Attr::kSliceLimits, std::move(limits))
                 .SetList(Attr::kSliceStrides, std::move(strides)));
}

Instruction* Builder::SliceInDim(Instruction* x, int64_t dimension, int64_t start, int64_t limit,
                                 int64_t stride) {
  Dims starts(x->shape.rank(), 0);
  Dims limits = x->dims();
  Dims strides(x->shape.rank(), 1);
  starts[dimension] = start;
  limits[dimension] = limit;
  strides[dimension] = stride;
  return Slice(x, std::move(starts), std::move(limits), std::move(strides));
}

Instruction* Builder::Pad(Instruction* x, Instruction* value, Dims low, Dims high, Dims interior) {
  const Dims none(low.size(), 0);
  interior.resize(low.size(), 0);
  if (low == none && high == none && interior == none) return x;
  Dims dims = x->dims();
  for (size_t d = 0; d < dims.size(); ++d) {
    dims[d] += low[d] + high[d] + std::max<int64_t>(dims[d] - 1, 0) * interior[d];
  }
  return Add(Opcode::kPad, Shape::Array(x->type(), std::move(dims)), {x, value},
             Attributes()
                 .SetList(Attr::kPadLow, std::move(low))
                 .SetList(Attr::kPadHigh, std::move(high))
                 .SetList(Attr::kPadInterior, std::move(interior)));
}

Instruction* Builder::PadInDim(Instruction* x, Instruction* value, int64_t dimension, int64_t low,
                               int64_t high) {
  Dims lows(x->shape.rank(), 0);
  Dims highs(x->shape.rank(), 0);
  lows[dimension] = low;
  highs[dimension] = high;
  return Pad(x, value, std::move(lows), std::move(highs));
}

Instruction* Builder::Concatenate(Instructions parts, int64_t dimension) {
  if (parts.size() == 1) return parts[0];
  Shape shape = Shape::Array(parts[0]->type(), parts[0]->dims());
  shape.dims[dimension] = 0;
  for (const Instruction* part : parts) shape.dims[dimension] += part->dims()[dimension];
  return Add(Opcode::kConcatenate, std::move(shape), std::move(parts), WithDimensions({dimension}));
}

Instruction* Builder::Reverse(Instruction* x, Dims dimensions) {
  if (dimensions.empty()) return x;
  return Add(Opcode::kReverse, Shape::Array(x->type(), x->dims()), {x},
             WithDimensions(std::move(dimensions)));
}

Instruction* Builder::DynamicSlice(Instruction* x, const Instructions& starts, Dims sizes) {
  Shape shape = Shape::Array(x->type(), sizes);
  return Add(Opcode::kDynamicSlice, std::move(shape), Joined({x}, starts),
             Attributes().SetList(Attr::kSliceSizes, std::move(sizes)));
}

Instruction* Builder::DynamicUpdateSlice(Instruction* x, Instruction* update,
                                         const Instructions& starts) {
  return Add(Opcode::kDynamicUpdateSlice, Shape::Array(x->type(), x->dims()),
             Joined({x, update}, starts));
}

Instruction* Builder::Reduce(const Instructions& inputs, const Instructions& inits, Dims dimensions,
                             Computation* reducer) {
  const Dims kept = Pick(inputs[0]->dims(), OtherDims(inputs[0]->shape.rank(), dimensions));
  std::vector<Shape> shapes;
  for (const Instruction* init : inits) shapes.push_back(Shape::Array(init->type(), kept));
  return Add(Opcode::kReduce, shapes.size() == 1 ? shapes[0] : Shape::Tuple(shapes),
             Joined(inputs, inits), WithDimensions(std::move(dimensions)), {reducer});
}

Instruction* Builder::Reduce(Instruction* x, Instruction* init, Dims dimensions, Opcode combine) {
  return Reduce(Instructions{x}, {init}, std::move(dimensions), NewCombiner(combine, x->type()));
}

Instruction* Builder::Sum(Instruction* x, Dims dimensions) {
  return Reduce(x, Scalar(x->type(), 0), std::move(dimensions), Opcode::kAdd);
}

Instruction* Builder::Dot(Instruction* lhs, Instruction* rhs, DotDims dims, Attributes attributes) {
  return Dot(lhs->type(), lhs, rhs, std::move(dims), std::move(attributes));
}

Instruction* Builder::Dot(Type type, Instruction* lhs, Instruction* rhs, DotDims dims,
                          Attributes attributes) {
  Dims result =
      Concat(Pick(lhs->dims(), dims.lhs_batch),
             Pick(lhs->dims(), OtherDims(lhs->shape.rank(), dims.lhs_batch, dims.lhs_contracting)),
             Pick(rhs->dims(), OtherDims(rhs->shape.rank(), dims.rhs_batch, dims.rhs_contracting)));
  attributes.SetList(Attr::kLhsContractingDims, std::move(dims.lhs_contracting))
      .SetList(Attr::kRhsContractingDims, std::move(dims.rhs_contracting))
      .SetList(Attr::kLhsBatchDims, std::move(dims.lhs_batch))
      .SetList(Attr::kRhsBatchDims, std::move(dims.rhs_batch));
  return Add(Opcode::kDot, Shape::Array(type, std::move(result)), {lhs, rhs},
             std::move(attributes));
}

Instruction* Builder::Tuple(Instructions elements) {
  Shape shape = Shape::Tuple(Mapped(elements, &Instruction::shape));
  return Add(Opcode::kTuple, std::move(shape), std::move(elements));
}

Instruction* Builder::GetTupleElement(Instruction* tuple, int64_t index) {
  if (tuple->opcode == Opcode::kTuple) return tuple->operands[index];
  return Add(Opcode::kGetTupleElement, tuple->shape.elements[index], {tuple},
             Attributes().Set(Attr::kIndex, index));
}

Instructions Builder::Untuple(Instruction* tuple) {
  Instructions elements(tuple->shape.elements.size());
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = GetTupleElement(tuple, i);
  return elements;
}

Instruction* Builder::While(Instruction* init, Computation* condition, Computation* body) {
  return Add(Opcode::kWhile, init->shape, {init}, {}, {condition, body});
}

Instructions Builder::For(int64_t count, const Instructions& state, LoopBody body) {
  Instruction* init = Tuple(Joined({Index(0)}, state));
  Computation* condition =
      NewComputation("loop_condition", {init->shape}, [&](Builder& b, const Instructions& in) {
        Instruction* counter = b.GetTupleElement(in[0], 0);
        return b.Lt(counter, b.Index(count));
      });
  Computation* step =
      NewComputation("loop_body", {init->shape}, [&](Builder& b, const Instructions& in) {
        const Instructions current = b.Untuple(in[0]);
        const Instructions next = body(b, current[0], {current.begin() + 1, current.end()});
        return b.Tuple(Joined({b.Add(current[0], b.Index(1))}, next));
      });
  Instructions last = Untuple(While(init, condition, step));
  last.erase(last.begin());
  return last;
}

Computation* Builder::NewComputation(std::string name, const std::vector<Shape>& parameters,
                                     Body body) {
  Builder nested = *this;
  nested.computation_ = module_->AddComputation(std::move(name));
  Instructions inputs(parameters.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = nested.Parameter(i, parameters[i]);
  nested.computation_->root = body(nested, inputs);
  return nested.computation_;
}

Computation* Builder::NewCombiner(Opcode combine, Type type) {
  return NewComputation(
      std::string(Name(combine)), {Shape::Scalar(type), Shape::Scalar(type)},
      [&](Builder& b, const Instructions& in) { return b.Binary(combine, in[0], in[1]); });
}

void SortComputations(Module& module) {
  struct Visit {
    Computation* computation;
    bool callees_placed;
  };
  std::vector<std::unique_ptr<Computation>>& old = module.computations;
  for (size_t i = 0; i < old.size(); ++i) old[i]->id = static_cast<int32_t>(i);
  std::vector<std::unique_ptr<Computation>> sorted;
  std::vector<Visit> stack = {{module.entry, false}};
  while (!stack.empty()) {
    const auto [computation, callees_placed] = stack.back();
    stack.pop_back();
    if (!old[computation->id]) continue;
    if (callees_placed) {
      sorted.push_back(std::move(old[computation->id]));
      continue;
    }
    stack.push_back({computation, true});
    const size_t first_callee = stack.size();
    for (const auto& instruction : computation->instructions) {
      for (Computation* callee : instruction->called) stack.push_back({callee, false});
    }
    std::reverse(stack.begin() + first_callee, stack.end());
  }
  old = std::move(sorted);
  for (size_t i = 0; i < old.size(); ++i) old[i]->id = static_cast<int32_t>(i);
}

}  // namespace hlod
